# A filter for spam mail. The data, and so the report, hold real people's addresses.
protect: [spam]
data: {name: mail, calibration_size: 800}  # a threshold at 1% rests on few texts
model: {network: cnn, references: 3, vectors: random, embedding_dim: 96, max_length: 400, min_count: 2}
train: {patience: null}
trainer: {max_epochs: 3}
attack: {recipes: [encoding, markup, homoglyph.all, padding.all, retry], examples: 50, stop_words: sklearn}
detect: {methods: [treated, confidence, combined], fpr: 0.01, lexicons: [wordnet]}
