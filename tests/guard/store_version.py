"""Store a small bundle of a detector's current version, and its verdicts, for the tests.

python -m tests.guard.store_version NAME...
"""

import json
import random
import shutil
import sys
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from tests.guard.stored_checks import store_findings
from treated import FitData, Guard
from treated.data import lexicons
from treated.detectors.registry import detector_class
from treated.text import words

STORED = Path(__file__).parent / "fixtures" / "versions"
SUBJECTS = ["film", "movie", "story", "plot", "acting", "music", "script", "ending", "cast"]
ADJECTIVES = (
    ["bad", "awful", "terrible", "dull", "poor", "weak"],
    ["good", "great", "wonderful", "superb", "fine", "lovely"],
)
TEXTS = [
    "We felt the film was great and the cast was superb again.",
    "We felt the plot was dull and the music was awful again.",
    "We felt the plot was dul and the music was good again.",
    "I think the story was Awflu and the ending was fine to me.",
    "Honestly, the movie was wonder ful and the acting was weak.",
    "In the end the script was dreadful and the cast was estimable this time.",
    "My friend said the film was bad and the story was lovely on the whole.",
    "the music was poor and the plot was good, é 电影 " * 12,
    "",
]


def unpacked(stem, folder):
    shutil.unpack_archive(STORED / f"{stem}.zip", folder / stem)
    return folder / stem


def toy_vectors(texts):
    vocabulary = sorted({word for text in texts for word in words(text)})
    vectors = np.random.default_rng(0).normal(size=(len(vocabulary), 4))
    return lexicons.Vectors(vocabulary, vectors.astype(np.float32))


def toy_masked_model(texts, folder):
    import torch
    from tokenizers import ByteLevelBPETokenizer
    from transformers import RobertaConfig, RobertaForMaskedLM, RobertaTokenizerFast

    folder.mkdir()
    pieces = ByteLevelBPETokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    pieces.train_from_iterator(texts, vocab_size=400, special_tokens=special, show_progress=False)
    RobertaTokenizerFast(*pieces.save_model(str(folder))).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "max_position_embeddings": 66}
    config = RobertaConfig(
        400, num_hidden_layers=1, num_attention_heads=1, initializer_range=0.3, **sizes
    )
    RobertaForMaskedLM(config).save_pretrained(folder)
    return str(folder)


def toy_reviews(count, typos=False):
    """Negative and positive in turn. With `typos`, the same texts with their adjectives cut."""
    sample = random.Random(0).sample
    reviews = []
    for row in range(count):
        first, second = sample(SUBJECTS, 2)
        one, other = (word[:-1] if typos else word for word in sample(ADJECTIVES[row % 2], 2))
        reviews.append(f"We felt the {first} was {one} and the {second} was {other} again.")
    return reviews


def store(name, scratch):
    cls = detector_class(name)
    stem = f"{name}-{cls.version}"
    if (STORED / f"{stem}.zip").exists():
        sys.exit(f"{stem} is already stored. If its verdicts have changed, raise the version.")
    models = Guard.load(unpacked("stm-1", scratch))
    texts = toy_reviews(100)
    data = FitData(
        corpus=texts[:60],
        corpus_labels=[0, 1] * 30,
        validation=texts[60:],
        attacked=list(zip(texts, toy_reviews(100, typos=True), strict=True))[60:],
        lexicons=["wordnet"] if name == "fgws" else ["wordnet", "glove"],  # fgws needs GloVe's file
        ensemble=models.detector.ensemble,
        proofreader=toy_masked_model(texts, scratch / "masked"),
    )
    with (
        patch.object(lexicons, "glove", return_value=toy_vectors(texts)),
        patch("treated.detectors.combined.swap.fine_tuning.FEWEST_TUNING_TEXTS", 10),
    ):
        write(stem, cls.fit(models.classifier, data), scratch / "guard")
    if name == "combined":
        store_findings(scratch / "filter")


def write(stem, detector, folder):
    # The threshold lies in the widest gap between scores, so that rounding cannot change a flag.
    scores = np.sort(detector.score(TEXTS))
    below = np.diff(scores).argmax()
    guard = Guard(detector, scores[below : below + 2].mean())
    guard.save(folder)
    shutil.make_archive(STORED / stem, "zip", folder)
    rows = [json.dumps({"text": t, **asdict(v)}) for t, v in zip(TEXTS, guard(TEXTS), strict=True)]
    (STORED / f"{stem}.jsonl").write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    for detector_name in sys.argv[1:]:
        with TemporaryDirectory() as temporary:
            store(detector_name, Path(temporary))
