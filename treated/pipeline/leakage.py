"""A victim that an earlier run trained is not measured or calibrated on its training texts."""

from dataclasses import asdict, replace
from pathlib import Path

from treated.data.datasets import load_splits
from treated.data.examples import Example, Splits
from treated.data.splits import without_texts_of
from treated.errors import UserError
from treated.pipeline.out_folder import GUARD
from treated.pipeline.schema import Config
from treated.report.run_folder import read_run

_SOURCES = ("name", "train", "test")  # the keys of `data` that say which texts are split
_ADVICE = "The seed and the data sizes of the run that trained it keep them all."


def without_training_texts(splits: Splits, config: Config) -> Splits:
    """Another seed, or other sizes, split the same data differently."""
    training, seen = _training_texts(config), []
    for part in ("test", "calibration", "validation") if training else ():
        held_out = getattr(splits, part)
        if not (new := without_texts_of(held_out, training)):
            raise UserError(f"The victim was trained on all the {part} texts. {_ADVICE}")
        if len(new) < len(held_out):
            seen.append(f"{len(held_out) - len(new):,} of {len(held_out):,} {part} texts")
            splits = replace(splits, **{part: new})  # type: ignore[arg-type]
    if not seen:
        return splits
    note = f"Left out, since the victim was trained on them: {'; '.join(seen)}. {_ADVICE}"
    return replace(splits, notes=(*splits.notes, note))


def _training_texts(config: Config) -> list[Example]:
    """Empty unless the victim lies in the folder of a run that trained it on the same data."""
    guard = Path(config.model.victim or "").expanduser().parent
    if guard.name != GUARD:
        return []
    try:
        earlier = read_run(guard.parent).config
    except UserError:  # a bundle that was copied, or made by `treated calibrate`
        return []
    if not earlier or earlier["model"]["victim"]:
        return []
    data, own = earlier["data"], asdict(config.data)
    if any(data[key] != own[key] for key in _SOURCES):
        return []
    return load_splits(**data, seed=earlier["seed"], quiet=True).train
