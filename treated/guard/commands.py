"""`treated detect` and `treated calibrate`."""

import logging
import os
import sys
from itertools import chain, islice
from pathlib import Path

from treated.data.files import read_rows
from treated.detectors.base import FitData
from treated.detectors.registry import detector_class
from treated.detectors.wdr import Wdr
from treated.errors import UserError
from treated.guard import bundle
from treated.guard.calibration import divide_texts
from treated.guard.guard import Guard
from treated.guard.inputs import check_device
from treated.guard.streaming import answer_rows

log = logging.getLogger(__name__)


def detect(
    guard_dir: str | Path,
    file: str | Path,
    *,
    text_column: str | None = None,
    device: str = "cpu",
    detector: str | None = None,
) -> None:
    """Print a JSON verdict for each row of `file`, which may be "-" for standard input."""
    rows = read_rows(file, text_column=text_column, labelled=False)
    path = Path(file)
    live = str(file) == "-" or path.is_fifo() or path.is_char_device() or path.is_socket()
    if not live:  # refuse a bad file before the model is loaded
        rows = chain(list(islice(rows, 1)), rows)
    guard = Guard.load(guard_dir, detector=detector, device=device)
    try:
        answer_rows(guard, rows, sys.stdout, live=live)
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants. Python would fail to flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def calibrate(
    model: str,
    file: str | Path,
    *,
    out: str | Path,
    fpr: float,
    detector: str,
    corpus: str | Path | None = None,
    text_column: str | None = None,
    device: str = "cpu",
    max_length: int | None = None,
    proofreader: str | None = None,
) -> Guard:
    """Save a guard for a Hugging Face classifier, calibrated on the clean texts in `file`."""
    bundle.check_replaceable(Path(out).expanduser())
    check_device(device)
    kind = detector_class(detector)
    if kind is Wdr:
        raise UserError("wdr learns from successful attacks: `treated run` makes them.")
    if kind.needs & {"references", "ensemble"}:
        raise UserError(
            f"{detector} needs reference models, which a Hugging Face classifier does not have."
        )
    clean_texts = _texts(file, text_column)
    corpus_texts = None if corpus is None else _texts(corpus, text_column)
    divide_texts(kind, clean_texts, corpus_texts, FitData(fpr=fpr))  # refuse too few texts early

    from treated.models.pretrained import PretrainedClassifier  # slow to import

    classifier = PretrainedClassifier.open(str(model), max_length=max_length, device=device)
    log.info("Fitting and calibrating %s on %s.", detector, file)
    guard = Guard.calibrate(
        classifier,
        clean_texts,
        fpr,
        corpus=corpus_texts,
        detector=detector,
        proofreader=proofreader,
    )
    guard.save(out)
    log.info("Saved %r to %s.", guard, out)
    return guard


def _texts(file: str | Path, text_column: str | None) -> list[str]:
    rows = [row.text for row in read_rows(file, text_column=text_column, labelled=False)]
    texts = [text for text in rows if text.strip()]
    if len(texts) < len(rows):  # they all score alike, and would drag the threshold
        log.warning("%s: left out %d blank texts.", file, len(rows) - len(texts))
    return texts
