"""The victims of the evasion experiment, each behind the guard that a run of its config builds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline

from experiments.jobs import RUNS
from treated import Guard
from treated.classifiers.base import Classifier, flaggable
from treated.data.datasets import load_splits
from treated.data.examples import Example, Splits
from treated.data.splits import sample
from treated.pipeline import steps
from treated.pipeline.config import load_config
from treated.pipeline.plan import Given, make_plan
from treated.pipeline.stages.cache import StageCache

DISTILBERT = "distilbert/distilbert-base-uncased"
_SMALL = ["data.limit=800", "data.validation_size=150", "data.calibration_size=300"]
_BATCH, _LENGTH, _LEARNING_RATE, _BACKGROUND = 16, 64, 5e-5, 200


@dataclass(frozen=True)
class Cell:
    seed: int
    victim: Classifier
    protected: int
    guard: Guard
    fpr: float
    splits: Splits
    caught: list[Example]  # test texts of the protected class, that the victim gets right
    background: list[Example]

    def unprotected(self, texts: Sequence[str]) -> list[str]:
        return flaggable(self.victim, texts, [self.protected])

    def honest(self, examples: Sequence[Example]) -> list[str]:
        """The texts that could raise a false alarm."""
        return self.unprotected([each.text for each in examples if each.label != self.protected])

    def behind(self, guard: Guard) -> Self:
        return replace(self, guard=guard)

    def outcomes(self, texts: Sequence[str]) -> dict[str, int]:
        """Of texts with a protected label, how many lose it, and how many of those go unflagged."""
        evaded = self.unprotected(texts)
        through = int((self.guard.scores(evaded) <= self.guard.threshold).sum())
        return {"texts": len(texts), "evaded": len(evaded), "through": through}

    def false_alarms(self, texts: Sequence[str]) -> dict[str, int]:
        counted = self.outcomes(texts)
        return {"texts": counted["evaded"], "flagged": counted["evaded"] - counted["through"]}


def open_cell(name: str, victim: str, seed: int) -> Cell:
    overrides = [f"seed={seed}", "device=cpu", "detect.methods=combined", f"out={RUNS / 'evasion'}"]
    if victim == "distilbert":
        overrides += [*_SMALL, "data.test_size=300"]
    config = load_config(name, overrides)
    splits = load_splits(**vars(config.data), seed=seed, quiet=True)
    model = {"cnn": lambda _: None, "tfidf": tfidf, "distilbert": _fine_tuned}[victim](splits)
    cache, plan = StageCache(), make_plan(config, Given(victim=model))
    models = steps.train(cache, plan)
    classifier, (protected,) = models.victim.classifier, plan.protected
    guard = steps.build_guard(cache, plan, models, plan.guard).load(classifier)
    own = [each for each in plan.splits.test if each.label == protected]
    missed = set(flaggable(classifier, [each.text for each in own], [protected]))
    caught = sample([each for each in own if each.text not in missed], None, seed)
    background = sample(plan.splits.train, _BACKGROUND, seed)
    return Cell(
        seed, classifier, protected, guard, config.detect.fpr, plan.splits, caught, background
    )


def tfidf(splits: Splits) -> Pipeline:
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10, max_iter=1000))
    labels = [splits.labels[each.label] for each in splits.train]
    return pipeline.fit([each.text for each in splits.train], labels)


def _fine_tuned(splits: Splits) -> str:
    """The folder of a DistilBERT that was trained for one epoch."""
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    folder = Path(RUNS, f"evasion-distilbert-{splits.name}")
    if not (folder / "tokenizer.json").exists():
        torch.manual_seed(0)
        tokenizer = AutoTokenizer.from_pretrained(DISTILBERT, model_max_length=_LENGTH)
        names = dict(enumerate(splits.labels))
        model = AutoModelForSequenceClassification.from_pretrained(DISTILBERT, id2label=names)
        model.distilbert.embeddings.requires_grad_(False)
        optimizer = torch.optim.AdamW(model.parameters(), _LEARNING_RATE, fused=True)
        model.train()
        for start in range(0, len(splits.train), _BATCH):
            batch = splits.train[start : start + _BATCH]
            texts, labels = [each.text for each in batch], [each.label for each in batch]
            inputs = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
            model(**inputs, labels=torch.tensor(labels)).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return str(folder)
