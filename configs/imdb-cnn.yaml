# The winner of docs/results.md.
data: {name: imdb}
model:
  network: cnn
  references: 4
  vectors: glove
  max_length: 400
  vocabulary_size: 20000
  dropout: 0
  word_dropout: 0.3
train: {patience: null}
trainer: {max_epochs: 4}
attack: {recipes: [pwws, deepwordbug], examples: 1000, stop_words: nltk}
detect: {fpr: 0.05, lexicons: [wordnet, glove, counterfitted]}
