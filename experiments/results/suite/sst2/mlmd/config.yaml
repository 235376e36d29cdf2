out: runs/experiments/suite/sst2/mlmd
seed: 0
device: auto
suite: sst2
protect: []
data:
  name: sst2
  train: null
  test: null
  text_column: null
  label_column: null
  header: null
  limit: null
  validation_size: null
  calibration_size: null
  test_size: null
model:
  network: cnn
  references: 3
  decomposition: split
  aggregation: probabilities
  max_length: null
  victim: distilbert/distilbert-base-uncased-finetuned-sst-2-english
  labels: null
  label: null
  decision_threshold: null
  spelling: false
  pretrained: FacebookAI/roberta-base
  vectors: random
  vocabulary_size: 40000
  min_count: 1
  embedding_dim: 300
  filters: 128
  kernel_size: 3
  units: 128
  hidden_dim: 100
  dropout: 0.2
  embedding_dropout: 0.0
  word_dropout: 0.0
  spread: 0.5
train:
  batch_size: 64
  learning_rate: 0.002
  weight_decay: 0.0
  schedule: linear
  freeze_vectors: false
  balance: true
  patience: 2
  adversarial: null
  adversarial_examples: 2000
trainer:
  max_epochs: 5
attack:
  recipes:
  - pwws
  - textfooler
  - bert-attack
  - deepwordbug
  - textbugger
  goals:
  - flip
  examples: 350
  workers: 1
  query_budget: null
  time_limit: null
  accelerate: true
  file: null
  original_column: null
  perturbed_column: null
  label_column: null
  stop_words: nltk
  neighbours: table
  lazy_constraints: false
  bae_window: null
detect:
  methods:
  - mlmd
  fpr: 0.05
  guard: mlmd
  lexicons:
  - wordnet
  proofreader: null
  certify: null
  shares: {}
  options: {}
  tuning_recipe: pwws
  tuning_examples: 200
eval:
  split: test
  defence_examples: 40
  defence_queries: 200
  texts_a_day: 100000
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
  project: null
  group: null
  name: null
  upload: null
