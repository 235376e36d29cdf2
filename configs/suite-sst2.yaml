# A frozen benchmark: see docs/suite.md. With suite=null, this is how it was made.
suite: sst2
data: {name: sst2}
model: {victim: distilbert/distilbert-base-uncased-finetuned-sst-2-english}
attack:
  recipes: [pwws, textfooler, bert-attack, deepwordbug, textbugger]
  examples: 350
  stop_words: nltk
  neighbours: table
detect: {methods: [confidence], guard: "${detect.methods[0]}", fpr: 0.05}
