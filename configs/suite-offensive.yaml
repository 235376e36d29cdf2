# A frozen benchmark: see docs/suite.md. With suite=null, this is how it was made.
# The data, and so the report, hold abuse.
suite: offensive
protect: [offensive]
data: {name: offensive}
model:
  victim: unitary/toxic-bert
  label: [toxic, severe_toxic, obscene, threat, insult, identity_hate]
attack:
  recipes: [pwws, deepwordbug, leet, respell, spacing]
  examples: 240
  stop_words: nltk
detect: {methods: [confidence], guard: "${detect.methods[0]}", fpr: 0.05, tuning_examples: 100}
eval: {defence_examples: 0}
