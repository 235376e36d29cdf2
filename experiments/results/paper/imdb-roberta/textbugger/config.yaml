out: runs/experiments/paper/imdb-roberta/textbugger
seed: 0
device: auto
data:
  name: imdb
  train: null
  test: null
  text_column: null
  label_column: null
  limit: null
  validation_size: null
  calibration_size: null
  test_size: 2500
model:
  network: roberta
  references: 3
  decomposition: additive
  aggregation: whole
  max_length: 256
  victim: null
  pretrained: FacebookAI/roberta-base
  vectors: glove
  vocabulary_size: 40000
  min_count: 1
  embedding_dim: 300
  filters: 128
  kernel_size: 3
  units: 128
  hidden_dim: 100
  dropout: 0.1
  embedding_dropout: 0.0
  word_dropout: 0.0
  spread: 0.5
train:
  batch_size: 32
  learning_rate: 2.0e-05
  weight_decay: 0.01
  schedule: linear
  freeze_vectors: false
  patience: 2
trainer:
  max_epochs: 2
  precision: bf16-mixed
attack:
  recipes:
  - textbugger
  goals:
  - flip
  examples: 100
  workers: 1
  query_budget: null
  time_limit: null
  accelerate: true
  file: null
  stop_words: nltk
detect:
  methods:
  - treated
  - stm
  - fgws
  - confidence
  fpr: 0.1
  guard: treated
  lexicons:
  - wordnet
  - glove
  - counterfitted
  proofreader: null
  tuning_recipe: pwws
  tuning_examples: 40
eval:
  split: test
cluster:
  executor: slurm
  partition: null
  account: null
  qos: null
  constraint: null
  shards: 4
  max_parallel_shards: null
  max_timeouts: 3
  warning_seconds: 90
  wait: false
  setup: []
  sbatch: {}
  train:
    minutes: 240
    cpus: null
    memory_gb: null
    gpus: null
    partition: null
  attack:
    minutes: 240
    cpus: null
    memory_gb: null
    gpus: null
    partition: null
  eval:
    minutes: 240
    cpus: null
    memory_gb: null
    gpus: null
    partition: null
wandb:
  mode: null
  project: treated
  group: null
  name: null
