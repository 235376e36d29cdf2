"""Run TextAttack's own recipes, in a process that holds none of this project's attack code.

It takes a classifier's folder, reads [recipe, text, label, seed] lists as JSON, and prints
[perturbed, outcome, queries] lists. NLTK's data must be in place.
"""

import json
import random
import sys
from pathlib import Path

import nltk
import numpy as np

OUTCOMES = {
    "SuccessfulAttackResult": "success",
    "FailedAttackResult": "failed",
    "SkippedAttackResult": "skipped",
}


def refuse_the_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise RuntimeError(f"{event}{arguments}")


def main(folder):
    sys.addaudithook(refuse_the_network)
    nltk.download = lambda *arguments: True  # TextAttack calls it even where the data is there
    import textattack

    from treated.classifiers.loading import load_classifier

    class Victim(textattack.models.wrappers.ModelWrapper):
        model = load_classifier(Path(folder))

        def __call__(self, texts):
            # One at a time: rounding varies with the batch, and TextAttack takes it for progress.
            return np.concatenate([self.model([text]) for text in texts])

    attacks, rows = {}, []
    for recipe, text, label, seed in json.load(sys.stdin):
        if recipe not in attacks:
            attacks[recipe] = getattr(textattack.attack_recipes, recipe).build(Victim())
        random.seed(seed)
        np.random.seed(seed)
        result = attacks[recipe].attack(text, label)
        rows.append([result.perturbed_text(), OUTCOMES[type(result).__name__], result.num_queries])
    assert not any(name.startswith("treated.attacks") for name in sys.modules)
    print(json.dumps(rows))


if __name__ == "__main__":
    main(sys.argv[1])
