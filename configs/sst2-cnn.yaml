data: {name: sst2}
model: {network: cnn, references: 3, vectors: glove, max_length: 64}
trainer: {max_epochs: 3}
attack: {recipes: [pwws, deepwordbug], examples: 872, stop_words: nltk}
