# A spam filter, against what spammers type. docs/results.md has the results.
protect: [spam]
data: {name: sms-spam, calibration_size: 1000}  # a threshold at 1% rests on few texts
model: {network: cnn, references: 3, vectors: random, embedding_dim: 96, max_length: 64, min_count: 2}
train: {patience: null}
trainer: {max_epochs: 5}
attack: {recipes: [invisible, homoglyph, styled, leet, spacing, respell, padding, retry], stop_words: sklearn}
detect: {methods: [treated, confidence, combined], fpr: 0.01, lexicons: [wordnet]}
