"""The normalised text: a text with its disguises undone, learnt from a clean corpus alone."""
