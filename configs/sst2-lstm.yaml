# The winner of docs/results.md.
data: {name: sst2}
model: {network: lstm, references: 6, vectors: glove, max_length: 64, vocabulary_size: 20000}
train: {patience: null}
trainer: {max_epochs: 2}
attack: {recipes: [pwws, deepwordbug], examples: 872, stop_words: nltk}
detect: {lexicons: [wordnet, glove, counterfitted], proofreader: distilbert/distilroberta-base}
