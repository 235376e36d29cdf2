# A filter for prompt injections, against hidden and encoded payloads, and a sender who retries.
protect: [injection]
data: {name: prompts, calibration_size: 680}  # a threshold at 1% rests on few texts
model: {network: cnn, references: 3, vectors: random, embedding_dim: 96, max_length: 256, min_count: 2}
train: {batch_size: 32, patience: null}
trainer: {max_epochs: 4}
attack: {recipes: [encoding, markup, homoglyph, padding, retry], examples: 100, stop_words: sklearn}
detect: {methods: [treated, confidence, combined], fpr: 0.01, lexicons: [wordnet]}
