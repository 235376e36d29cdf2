"""Networks, and classifiers that turn texts into probabilities."""
