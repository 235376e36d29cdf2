# Arabic tweets, with no table of synonyms.
protect: [negative]
data: {name: tweets-ar}
model: {network: cnn, references: 3, vectors: random, embedding_dim: 96, max_length: 64, min_count: 2}
train: {batch_size: 16, patience: 4}  # a small corpus needs more steps
trainer: {max_epochs: 10}
attack: {recipes: [invisible, homoglyph, spacing, retry], stop_words: sklearn}
detect: {methods: [treated, confidence, combined], fpr: 0.05, lexicons: []}
