# Needs a GPU. On one with bfloat16, trainer.precision=bf16-mixed trains faster.
data: {name: imdb}
model: {network: roberta, decomposition: additive, aggregation: whole, max_length: 256, dropout: 0.1}
train: {batch_size: 32, learning_rate: 2.0e-5, weight_decay: 0.01}
trainer: {max_epochs: 2}
attack: {recipes: [pwws, deepwordbug], examples: 1000, stop_words: nltk}
