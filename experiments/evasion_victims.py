"""The victims of the evasion experiment, each behind the guard that a run of its config builds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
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

_BACKGROUND = 200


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
    config = load_config(name, overrides)
    splits = load_splits(**vars(config.data), seed=seed, quiet=True)
    model = tfidf(splits) if victim == "tfidf" else None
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
