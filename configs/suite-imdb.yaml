# A frozen benchmark: see docs/suite.md. With suite=null, this is how it was made.
suite: imdb
data: {name: imdb, calibration_size: 1000, test_size: 1000}
model: {network: cnn, references: 4, embedding_dim: 128, vocabulary_size: 15000, dropout: 0, word_dropout: 0.3}
train: {patience: null}
trainer: {max_epochs: 5}
attack:
  recipes: [pwws, textfooler, deepwordbug, charmer]
  examples: 200
  stop_words: nltk
  neighbours: table
  lazy_constraints: true
detect: {methods: [confidence], guard: "${detect.methods[0]}", fpr: 0.05}
