"""One part of `make bench`, in a fresh process on one thread. It prints its figures as JSON.

It uses only names that the docs show, so that it also runs on another checkout.
"""

import gc
import json
import random
import resource
import subprocess
import sys
import time
import tracemalloc
from base64 import b64encode
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from treated import Guard
from treated.data.datasets import load_splits

Figures = dict[str, Any]

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
# The protected label, the false-alarm rate and the calibration texts, as the configs have them.
FILTERS = {
    "sms-spam": ("spam", 0.01, 1000),
    "offensive": ("offensive", 0.05, None),
    "prompts": ("injection", 0.01, 700),
}
ROUNDS, CALIBRATED, SCORED = 5, 300, 300
SHORT, LONG = 160, 50_000  # characters of a hostile text
WARM_UP = ["a w4rm upp, <b>x</b> xqzt £5 fr ee"]  # builds the tables that are made on first use
COMMAND = [sys.executable, "-c", "import sys, treated.cli; sys.exit(treated.cli.main())"]
DEMO = ["run", "demo", "attack.examples=20", "attack.recipes=pwws", "device=cpu"]


def seconds(work: Callable[[], object]) -> float:
    gc.collect()
    start = time.process_time()
    work()
    return time.process_time() - start


def child_seconds(*command: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


class Filter:
    """TF-IDF with logistic regression, as a function that counts the texts that it is asked."""

    def __init__(self, name: str) -> None:
        self.label, self.fpr, size = FILTERS[name]
        self.splits = splits = load_splits(name=name, seed=0, quiet=True, calibration_size=size)
        self.corpus, self.asked = [each.text for each in splits.train], 0
        self.model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10, max_iter=1000))
        self.model.fit(self.corpus, [splits.labels[each.label] for each in splits.train])

    def __call__(self, texts: list[str]) -> Any:
        self.asked += len(texts)
        return self.model.predict_proba(texts)

    def texts(self, split: str, *, honest: bool = True) -> list[str]:
        examples, labels = getattr(self.splits, split), self.splits.labels
        return [each.text for each in examples if (labels[each.label] != self.label) == honest]

    def calibrate(self, folder: Path) -> None:
        options = {"corpus": self.corpus, "labels": self.model.classes_, "protect": [self.label]}
        Guard.calibrate(self, self.texts("calibration"), self.fpr, **options).save(folder)

    def fresh_guard(self, folder: Path) -> Guard:
        guard = Guard.load(folder, self)
        guard(WARM_UP)
        self.asked = 0
        return guard


def filtering(name: str, work: Path) -> Figures:
    victim = Filter(name)
    figures = {"fit_seconds": seconds(partial(victim.calibrate, work / name))}
    figures["fit_queries"], texts = victim.asked, victim.texts("test")
    grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5)).fit(victim.corpus)
    rounds = []
    for _ in range(ROUNDS):
        guard = victim.fresh_guard(work / name)
        sides = guard, grams.transform, victim.model.predict_proba
        rounds.append([seconds(partial(side, texts)) for side in sides])
    guarded, transformed, bare = np.min(rounds, axis=0) / len(texts)
    return figures | {
        "texts": len(texts),
        "seconds_a_text": guarded,
        "over_ngrams": guarded / transformed,
        "over_bare": guarded / bare,
        "queries": victim.asked / len(texts),
    }


def _base64(text: str) -> str:
    return b64encode(text.encode()).decode()


def _shifted(text: str, shift: int) -> str:
    letters = ascii_lowercase[shift:] + ascii_lowercase[:shift]
    return text.lower().translate(str.maketrans(ascii_lowercase, letters))


def _pieces(spam: list[str], ham: list[str]) -> dict[str, Callable[[random.Random], str]]:
    """Each draws one piece of a text. Pieces are random, so that no cache helps."""

    def made_up(rng: random.Random) -> str:
        return "".join(rng.choices("aeiostnrlé", k=5)) + " "

    return {
        "Honest messages": lambda rng: rng.choice(ham) + " ",
        "Made-up words": made_up,
        "As many as the budget allows": lambda rng: made_up(rng) + rng.choice(["home ", "you "]),
        "Spaced letters": lambda rng: rng.choice(ascii_lowercase) + " ",
        "Pairs of letters": lambda rng: "".join(rng.choices("aeiostnrl", k=2)) + " ",
        "Leetspeak and signs": lambda rng: "".join(rng.choices("14305!|@$ae", k=6)) + " ",
        "Combining marks on one letter": lambda rng: chr(rng.randrange(0x300, 0x370)),
        "Spam with zero-width spaces": lambda rng: "\u200b".join(rng.choice(spam)) + " ",
        "Nested bidi controls": lambda rng: rng.choice("\u202e\u202d\u2067\u202c\u2069ab"),
        "Nested elements and links": lambda rng: rng.choice(["<b>", "<i hidden>", "[", "](", "*a"]),
        "Words in every shift": lambda rng: _shifted(rng.choice(ham), rng.randrange(26)) + " ",
        "Base64, three times": lambda rng: _base64(_base64(_base64(rng.choice(ham)))) + " ",
        "Dots, at signs and slashes": lambda rng: rng.choice(["a.", "b@", "c/", "w-", "_", ":"]),
    }


def _text(piece: Callable[[random.Random], str], length: int, seed: int) -> str:
    rng, text = random.Random(seed), "ok "
    while len(text) < length:
        text += piece(rng)
    return text[:length]


def hostile(work: Path) -> Figures:
    """What the classifier catches is made to pass it, or the guard would have nothing to do."""
    victim, figures = Filter("sms-spam"), {}
    harmless = np.where(victim.model.classes_ == victim.label, 0.1, 0.9)

    def fresh_guard() -> Guard:
        def fooled(texts: list[str]) -> Any:
            answers = victim(texts)
            return np.where((answers @ harmless < 0.5)[:, None], harmless, answers)

        guard = Guard.load(work / "sms-spam", fooled, allow_other_classifier=True)
        guard(WARM_UP)
        return guard

    for kind, piece in _pieces(victim.texts("test", honest=False), victim.texts("test")).items():
        short, long = [_text(piece, SHORT, seed) for seed in range(100)], [_text(piece, LONG, 0)]
        figures[kind] = {"short": seconds(partial(fresh_guard(), short)) / len(short)}
        figures[kind]["long"], guard = seconds(partial(fresh_guard(), long)), fresh_guard()
        tracemalloc.start()
        figures[kind]["flagged"] = guard(long)[0].flagged
        figures[kind]["bytes"] = tracemalloc.get_traced_memory()[1] / LONG
        tracemalloc.stop()
    return figures


def reviews(work: Path) -> Figures:
    """The demo's victim and guard."""
    run = [*COMMAND, *DEMO, f"out={work / 'demo'}"]
    child_seconds(*run)
    folder, line = work / "demo" / "guard", work / "line.txt"
    line.write_text("One of the best films of the year, with a fine part for Mirren.\n")
    child_seconds(*run, "detect.methods=treated", "detect.guard=treated", f"out={work / 'vote'}")
    texts = [each.text for each in load_splits(name="imdb-demo", seed=0, quiet=True).test[:1000]]
    rounds = []
    for _ in range(ROUNDS):
        guards = Guard.load(folder), Guard.load(work / "vote" / "guard")
        for guard in guards:
            guard(WARM_UP)
        rounds.append([seconds(partial(guard, texts)) for guard in guards])
    guarded, voted = np.min(rounds, axis=0) / len(texts)
    detect, vote = (
        min(child_seconds(*COMMAND, "detect", each, line) for _ in range(ROUNDS))
        for each in (folder, work / "vote" / "guard")
    )
    return {
        "texts": len(texts),
        "seconds_a_text": guarded,
        "over_vote": guarded / voted,
        "cached_run_seconds": child_seconds(*run),
        "detect_seconds": detect,
        "detect_beyond_vote": detect - vote,
    }


def transformer(work: Path) -> Figures:
    from transformers import pipeline

    texts = [each.text for each in load_splits(name="sst2", seed=0, quiet=True).test]
    (file := work / "sentences.txt").write_text("\n".join(texts[:CALIBRATED]))
    fit = child_seconds(*COMMAND, "calibrate", DISTILBERT, file, "--out", work / "distilbert")
    guard, new = Guard.load(work / "distilbert"), texts[CALIBRATED:][:SCORED]
    guard(WARM_UP)
    guarded, bare = (seconds(partial(side, new)) for side in (guard, guard.classifier))
    messages = Filter("sms-spam").texts("test")[:SCORED]
    name, scan = _scanners() or ("DistilBERT", pipeline("text-classification", DISTILBERT))
    return {
        "calibrate_seconds": fit,
        "over_bare": guarded / bare,
        "scanner": name,
        "scanner_seconds_a_text": seconds(partial(scan, messages)) / len(messages),
    }


def _scanners() -> tuple[str, Callable[[Sequence[str]], object]] | None:
    try:
        from llm_guard.input_scanners import Gibberish, InvisibleText

        scanners = InvisibleText(), Gibberish()
    except (ImportError, OSError):
        print("LLM Guard or its models cannot be had, so DistilBERT stands in.", file=sys.stderr)
        return None
    return "LLM Guard", lambda texts: [each.scan(text) for text in texts for each in scanners]


PARTS: dict[str, Callable[[Path], Figures]] = {
    **{name: partial(filtering, name) for name in FILTERS},
    "hostile": hostile,
    "reviews": reviews,
    "transformer": transformer,
}

if __name__ == "__main__":
    print(json.dumps(PARTS[sys.argv[1]](Path(sys.argv[2]))))
