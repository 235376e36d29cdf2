# A filter for abusive tweets, against what trolls type. The data, and so the report, hold abuse.
protect: [offensive]
data: {name: offensive}
model: {network: cnn, references: 3, vectors: random, embedding_dim: 96, max_length: 64, min_count: 2}
train: {patience: null}
trainer: {max_epochs: 2}
attack: {recipes: [invisible, homoglyph, styled, leet, spacing, respell, padding, retry], stop_words: sklearn}
detect: {methods: [treated, confidence, combined], fpr: 0.05, lexicons: [wordnet]}
