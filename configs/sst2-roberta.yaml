# Sized for a CPU. On a GPU, add: model.pretrained=FacebookAI/roberta-base data.limit=null
data: {name: sst2, limit: 3000, validation_size: 300, calibration_size: 300}
model:
  network: roberta
  pretrained: distilbert/distilroberta-base
  decomposition: additive
  aggregation: whole
  max_length: 64
  dropout: 0.1
train: {batch_size: 32, learning_rate: 5.0e-5, weight_decay: 0.01}
trainer: {max_epochs: 1}
attack: {recipes: [pwws, deepwordbug], examples: 50, stop_words: nltk}
detect: {tuning_examples: 50, proofreader: distilbert/distilroberta-base}
