data: {name: imdb}
model: {network: cnn, references: 3, vectors: glove, max_length: 400}
trainer: {max_epochs: 3}
attack: {recipes: [pwws, deepwordbug], examples: 1000, stop_words: nltk}
