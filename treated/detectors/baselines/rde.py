"""The detector `rde`."""

import logging
import random
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import ClassVar, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from treated.classifiers.base import Classifier, Floats, WhiteBox
from treated.console import steps
from treated.detectors.base import Detector, FitData
from treated.detectors.baselines.tuning import best_setting, paired_texts
from treated.detectors.storage import read_arrays, write_arrays
from treated.errors import UserError

DIMENSIONS = 100
FEWER_DIMENSIONS = (50, 20, 10)  # which tuning also tries
MOST_TEXTS = 4000  # the kernel matrix grows with their square
_TEXTS_PER_DIMENSION = 3  # the estimate keeps about half of a class, and must stay invertible
_WIDEST_SPREAD = 3  # beyond it, the authors' kernel is about 0 for any two texts
_BATCH_SIZE = 512
_ARRAYS = "density.safetensors"

Labels = NDArray[np.integer]

log = logging.getLogger(__name__)


class Projection(NamedTuple):
    """Kernel PCA up to a shift and a scale on each axis, which Mahalanobis distances ignore."""

    scale: Floats  # [width]
    basis: Floats  # [fitted texts, width]: their features, divided by the scale
    weights: Floats  # [fitted texts, dimensions]

    @classmethod
    def fit(cls, features: Floats, dimensions: int, seed: int, radius: float = 1.0) -> Self:
        """The kernel is exp(-mean squared difference / radius^2)."""
        from sklearn.decomposition import KernelPCA

        # One scale for all: standardising each feature would blow up the nearly dead ones.
        scale = np.full(features.shape[1], radius)
        basis = features / scale
        pca = KernelPCA(dimensions, kernel="precomputed", eigen_solver="arpack", random_state=seed)
        pca.fit(_kernel(basis, basis))
        kept = pca.eigenvalues_ > 1e-6  # the rest is rounding noise
        weights = pca.eigenvectors_[:, kept] / pca.eigenvalues_[kept] * np.sqrt(len(basis))
        return cls(scale, basis, weights - weights.mean(0))

    def __call__(self, features: Floats) -> Floats:
        return _kernel(features / self.scale, self.basis) @ self.weights

    @property
    def dimensions(self) -> int:
        return self.weights.shape[1]

    def leading(self, dimensions: int) -> Self:
        return self._replace(weights=self.weights[:, :dimensions])


class Rde(Detector):
    """Robust density estimation: Yoo, Kim, Jang and Kwak (2022), arXiv 2203.01677.

        score = sqrt((z - mean_y)' covariance_y^-1 (z - mean_y))

    where z is the RBF kernel PCA, to 100 dimensions, of the text's penultimate features, y is the
    predicted class, and each class's Gaussian is a minimum-covariance-determinant estimate.
    """

    needs = frozenset({"white_box", "corpus", "attacks"})
    attacks_optional = True
    allowed_options: ClassVar = {"dimensions": range(1, 1001)}
    version = 2

    def __init__(
        self, classifier: Classifier, projection: Projection, means: Floats, whiteners: Floats
    ) -> None:
        super().__init__(classifier)
        # Laid out as when loaded, since BLAS rounds differently for a transposed array.
        self.projection = Projection(*map(np.ascontiguousarray, projection))
        self.means = means  # [classes, dimensions]
        self.whiteners = whiteners  # [classes, dimensions, dimensions]

    def score(self, texts: Sequence[str]) -> Floats:
        scores = np.empty(len(texts))
        for start in range(0, len(texts), _BATCH_SIZE):
            batch = texts[start : start + _BATCH_SIZE]
            scores[start : start + _BATCH_SIZE] = self._distances(*_read(self.classifier, batch))
        return scores

    def _distances(self, features: Floats, labels: Labels) -> Floats:
        return np.array(
            [
                np.linalg.norm((point - self.means[label]) @ self.whiteners[label])
                for point, label in zip(self.projection(features), labels, strict=True)
            ]
        )

    def adapted(self, classifier: Classifier, texts: Sequence[str], fpr: float) -> Self:
        if classifier is not self.classifier:
            raise UserError("rde models one classifier's features. Calibrate a new guard.")
        return self

    def save(self, folder: Path) -> None:
        arrays = {**self.projection._asdict(), "means": self.means, "whiteners": self.whiteners}
        write_arrays(folder / _ARRAYS, arrays)

    @classmethod
    def load(cls, classifier: Classifier, folder: Path) -> Self:
        arrays = read_arrays(folder / _ARRAYS)
        means, whiteners = arrays.pop("means"), arrays.pop("whiteners")
        return cls(classifier, Projection(**arrays), means, whiteners)

    @classmethod
    def fit(cls, classifier: Classifier, data: FitData) -> Self:
        most = data.options.get("dimensions", DIMENSIONS)
        paired = [] if data.options else paired_texts(classifier, data)
        with steps("Fitting rde", 4 if paired else 3) as begin:
            begin("features")
            features, labels = _sample(classifier, data)
            typical_class = int(np.median(np.unique_counts(labels).counts))
            dimensions = int(np.clip(typical_class // _TEXTS_PER_DIMENSION, 1, most))
            fitted = partial(cls._with_gaussians, classifier, features, labels, data.seed)
            begin("kernel PCA")
            authors = Projection.fit(features, dimensions, data.seed)
            if not authors.dimensions:  # the features lie so close that the kernel is 1 for all
                authors = Projection.fit(features, dimensions, data.seed, _spread(features))
            begin("robust covariances")
            detector = untuned = fitted(authors)
            if paired:
                begin("tuning")
                read = _read(classifier, paired)
                # A robust estimate is slow, so plain ones choose which setting gets one.
                others = _other_projections(authors, features, data.seed)
                plain = (fitted(each, robust=False) for each in others)
                challenger = best_setting({one: one._distances(*read) for one in plain}, data.fpr)
                pair = untuned, fitted(challenger.projection)
                detector = best_setting({one: one._distances(*read) for one in pair}, data.fpr)
        if not paired and _spread(features) > _WIDEST_SPREAD:
            log.warning(
                "Warning: this model's features spread too widely for rde's kernel, so most texts "
                "will score alike. Give it attacks, on which it tunes the kernel."
            )
        detector.variant = _variant(detector.projection, most, tuned=detector is not untuned)
        return detector

    @classmethod
    def _with_gaussians(
        cls,
        classifier: Classifier,
        features: Floats,
        labels: Labels,
        seed: int,
        projection: Projection,
        robust: bool = True,
    ) -> Self:
        points = projection(features)
        classes = [points[labels == label] for label in range(len(classifier.labels))]
        return cls(classifier, projection, *_gaussians(classes, seed, robust))


def _other_projections(authors: Projection, features: Floats, seed: int) -> list[Projection]:
    # The authors' radius suits features of BERT's spread, and a victim's may be far from that.
    rescaled = Projection.fit(features, authors.dimensions, seed, _spread(features))
    fewer = [
        projection.leading(count)
        for projection in (authors, rescaled)
        for count in FEWER_DIMENSIONS
        if count < projection.dimensions
    ]
    return [rescaled, *fewer]


def _spread(features: Floats) -> float:
    return float(np.sqrt(features.var(0).mean()))


def _variant(projection: Projection, most: int, *, tuned: bool) -> str:
    notes = [f"{projection.dimensions} dimensions"] if projection.dimensions < most else []
    if (radius := projection.scale[0]) != 1:
        notes.append(f"kernel radius {radius:.2g}")
    return ("tuned to " if tuned else "") + ", ".join(notes)


def _sample(classifier: Classifier, data: FitData) -> tuple[Floats, Labels]:
    """The features and classes of a seeded sample of the corpus."""
    rows = list({text: row for row, text in enumerate(data.corpus)}.values())
    rows = random.Random(data.seed).sample(rows, min(len(rows), MOST_TEXTS))
    texts = [data.corpus[row] for row in rows]
    features = cast(WhiteBox, classifier.raw).features(texts)
    if len(np.unique(features, axis=0)) < 2 * _TEXTS_PER_DIMENSION:
        raise UserError(
            f"rde needs at least {2 * _TEXTS_PER_DIMENSION} corpus texts "
            "that the model can tell apart."
        )
    if data.corpus_labels is None:
        return features, classifier(texts).argmax(-1)
    return features, np.asarray(data.corpus_labels)[rows]


def _read(classifier: Classifier, texts: Sequence[str]) -> tuple[Floats, Labels]:
    return cast(WhiteBox, classifier.raw).features(texts), classifier(texts).argmax(-1)


def _kernel(points: Floats, basis: Floats) -> Floats:
    distances = (points**2).sum(1)[:, None] + (basis**2).sum(1) - 2 * points @ basis.T
    return np.exp(-distances / basis.shape[1])


def _gaussians(classes: list[Floats], seed: int, robust: bool) -> tuple[Floats, Floats]:
    """Each class's mean, and the matrix that turns its Mahalanobis distances into lengths."""
    from sklearn.covariance import EmpiricalCovariance, MinCovDet

    # A class with too few texts for a Gaussian of its own gets that of all texts.
    pooled = EmpiricalCovariance().fit(np.concatenate(classes))
    means, whiteners = [], []
    for points in classes:
        gaussian = pooled
        if len(np.unique(points.round(6), axis=0)) > 2 * points.shape[1] + 2:
            with warnings.catch_warnings(), suppress(ValueError):  # raised if most points coincide
                warnings.simplefilter("ignore")  # about single trials that were discarded
                estimator = MinCovDet(random_state=seed) if robust else EmpiricalCovariance()
                gaussian = estimator.fit(points)
        variances, axes = np.linalg.eigh(gaussian.covariance_)
        means.append(gaussian.location_)
        whiteners.append(axes / np.sqrt(np.maximum(variances, 1e-8)))
    return np.array(means), np.array(whiteners)
