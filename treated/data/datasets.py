"""A named data set, or the user's files, as four parts that share no text."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from treated.data.examples import Corpus, Example, Label, Splits
from treated.data.files import Row, read_rows
from treated.data.files.formats import origin_of
from treated.data.labels import class_of_each_spelling, in_order, listed, match_labels
from treated.data.named import read_named
from treated.data.splits import (
    distinct,
    one_of_each_class,
    repeats_in_sample,
    same_text_key,
    sample,
    without_texts_of,
)
from treated.errors import UserError


def read_own_files(
    paths: Sequence[str],
    *,
    text_column: str | int | None,
    label_column: str | int | None,
    header: bool | None,
    quiet: bool,
) -> Corpus:
    """`paths` holds the training file, and the test file if there is one."""
    origins = [origin_of(path, quiet=quiet) for path in paths]
    readers = [
        read_rows(
            path,
            text_column=text_column,
            label_column=label_column,
            header=header,
            labelled=True,
            origin=origin,
        )
        for path, origin in zip(paths, origins, strict=True)
    ]
    files = [list(reader) for reader in readers]
    classes = class_of_each_spelling(cast(Label, row.label) for rows in files for row in rows)
    labels = in_order(classes.values())
    places = {label: index for index, label in enumerate(labels)}
    index_of: dict[Label | None, int] = {own: places[label] for own, label in classes.items()}

    notes = []
    if merged := [own for own, label in classes.items() if own != label]:
        notes.append(f"Labels read as another spelling of the same class: {listed(merged)}.")
    parts = []
    prefixes = ["train-", "test-"] if len(paths) > 1 else [""]
    for path, rows, prefix in zip(paths, files, prefixes, strict=True):
        if not rows:
            raise UserError(f"{path}: there are no rows.")
        ids = [str(row.id) for row in rows]
        if len(set(ids)) < len(ids):
            notes.append(f"{path}: its ids are not unique, so rows are numbered from 1 instead.")
            ids = [str(place) for place in range(1, len(rows) + 1)]
        examples = [
            Example(prefix + own_id, row.text, index_of[row.label])
            for own_id, row in zip(ids, rows, strict=True)
        ]
        notes += [f"{path}: {note}" for note in _oddities(rows, examples)]
        parts.append(examples)
    name = Path(Path(paths[0]).absolute().name.removesuffix(".gz")).stem
    test = parts[1] if len(parts) > 1 else None
    reading = tuple(note for origin in origins for note in origin.notes)
    return Corpus(name, labels, parts[0], test, notes=notes, reading=reading)


def _oddities(rows: Sequence[Row], examples: Sequence[Example]) -> Iterable[str]:
    if empty := [row.number for row in rows if not row.text.strip()]:
        yield f"rows with an empty text: {listed(empty)}."
    if len({type(row.label) for row in rows}) > 1:
        names = in_order(row.label for row in rows if isinstance(row.label, str))
        yield f"some labels are numbers, but these are not: {listed(names)}."
    sizes = Counter(example.label for example in examples)
    lone = [row.label for row, e in zip(rows, examples, strict=True) if sizes[e.label] == 1]
    if lone:
        yield f"labels that only one row has, perhaps misspelt: {listed(lone)}."
    pairs = {(same_text_key(example), example.label) for example in examples}
    if conflicts := len(pairs) - len({text for text, _ in pairs}):
        yield f"texts that appear again under another label: {conflicts:,}."


MOST_HELD_OUT = 1_500  # texts for validation, and for calibration
MOST_SPLIT_OFF_FOR_TEST = 2_500
RESERVED_SHARE = 0.2  # of a test set that calibration draws on


def load_splits(
    *,
    name: str | None,
    train: str | None = None,
    test: str | None = None,
    text_column: str | int | None = None,
    label_column: str | int | None = None,
    header: bool | None = None,
    limit: int | None = None,
    validation_size: int | None = None,
    calibration_size: int | None = None,
    test_size: int | None = None,
    seed: int,
    labels: Sequence[Label] | None = None,
    quiet: bool = False,
) -> Splits:
    """Load and split. Files take the place of `name`; `labels` are a ready-made classifier's.

    `limit` samples the training part and `test_size` the test part; neither changes another part.
    How the files were read is logged, unless `quiet`, and kept in `Splits.reading`.
    """
    for key, size in [
        ("limit", limit),
        ("validation_size", validation_size),
        ("calibration_size", calibration_size),
        ("test_size", test_size),
    ]:
        if size is not None and size < 1:
            raise UserError(f"data.{key} must be at least 1, not {size}.")

    if train or test:
        if not train and labels is None:
            raise UserError("data.test needs data.train, or a ready-made model.victim.")
        paths = [path for path in (train, test) if path]
        corpus = read_own_files(
            paths, text_column=text_column, label_column=label_column, header=header, quiet=quiet
        )
    elif name:
        corpus = read_named(name)
    else:
        raise UserError("There is no data: name a data set, or give data.train a file.")

    try:
        if labels is None:
            _check_trainable(corpus)
        else:
            corpus = _with_labels(corpus, tuple(labels), ordered=not (train or test))
    except UserError as error:  # the wrong column is a likely cause
        raise UserError(" ".join([str(error), *corpus.reading])) from None

    splits = _split(corpus, validation_size, calibration_size, seed)
    if corpus.calibrates_on_test:
        splits = _calibrated_on_test(splits, calibration_size, seed)
    limited = sample(splits.train, limit, seed) if limit else splits.train
    if lost := {e.label for e in splits.train} - {e.label for e in limited}:
        names = listed([splits.labels[index] for index in sorted(lost)])
        raise UserError(f"data.limit={limit} leaves no training text for {names}. Raise it.")
    notes = splits.notes
    if train and len(limited) < len(splits.train):
        notes += (f"data.limit keeps {len(limited):,} of {len(splits.train):,} training texts.",)
    tested, public = sample(splits.test, test_size, seed), not (train or test)
    return replace(splits, train=limited, test=tested, notes=notes, public=public)


def _check_trainable(corpus: Corpus) -> None:
    taught = {example.label for example in corpus.train}
    if len(taught) < 2:
        only = corpus.labels[taught.pop()]
        raise UserError(
            f"Every training text of {corpus.name} is {only!r}: two classes are needed."
        )
    if untaught := [label for index, label in enumerate(corpus.labels) if index not in taught]:
        raise UserError(f"data.test has labels that data.train lacks: {listed(untaught)}.")


def _with_labels(corpus: Corpus, labels: tuple[Label, ...], *, ordered: bool) -> Corpus:
    try:
        indices = match_labels(corpus.labels, labels, source=corpus.name, ordered=ordered)
    except UserError as error:
        advice = "Or give the classifier the data's names, in its own order, with model.labels."
        raise UserError(f"{error} {advice}") from error

    def relabel(examples: list[Example]) -> list[Example]:
        return [Example(e.id, e.text, indices[e.label]) for e in examples]

    renamed = [
        f"{own!r} as {labels[index]!r}"
        for own, index in zip(corpus.labels, indices, strict=True)
        if str(own).casefold() != str(labels[index]).casefold()
    ]
    notes = [f"Labels were read as the classifier's: {', '.join(renamed)}."] if renamed else []
    return replace(
        corpus,
        labels=labels,
        train=relabel(corpus.train),
        test=corpus.test and relabel(corpus.test),
        spare=corpus.spare and relabel(corpus.spare),
        notes=corpus.notes + notes,
    )


def _calibrated_on_test(splits: Splits, size: int | None, seed: int) -> Splits:
    """Calibration texts come from a reserve of the test set, the same for every seed.

    Training and validation stay as they are, so the victim does too.
    """
    count = max(round(RESERVED_SHARE * len(splits.test)), size or 0)
    reserve = sample(distinct(splits.test), count, "reserve")
    if not (test := without_texts_of(splits.test, reserve)):
        raise UserError(f"data.calibration_size={size} leaves {splits.name} no test text.")
    calibration = sample(reserve, size or len(reserve) // 2, seed)
    note = (
        f"Thresholds are set on {len(calibration):,} texts of the official test set. They come "
        f"from a reserve of {len(reserve):,}, which is never scored or trained on."
    )
    return replace(
        splits, calibration=calibration, repeats=(), test=test, notes=(*splits.notes, note)
    )


def _split(
    corpus: Corpus, validation_size: int | None, calibration_size: int | None, seed: int
) -> Splits:
    notes = list(corpus.notes)
    train = without_texts_of(corpus.train, corpus.test or [])
    if overlap := len(corpus.train) - len(train):
        notes.append(
            f"Training rows left out because their text is also in the test set: {overlap:,}."
        )
    if not train:
        raise UserError(f"Every training text of {corpus.name} is also in the test set.")
    train = sample(train, None, seed)

    if corpus.spare:
        pool = sample(distinct(without_texts_of(corpus.spare, corpus.test or [])), None, seed)
        # A half each, unless a size that is given leaves less.
        half = len(pool) // 2
        usual_validation = max(1, min(half, len(pool) - (calibration_size or 0)))
        usual_calibration = max(1, len(pool) - max(half, validation_size or 0))
        usual_test = 0
    else:
        texts = distinct(train)
        # However rare a class is, training keeps a text of it.
        pool = without_texts_of(texts, one_of_each_class(texts))
        usual_validation = min(MOST_HELD_OUT, max(1, len(texts) // 10))
        # A threshold needs about 1 / fpr texts, so small files give a larger share.
        usual_calibration = max(usual_validation, min(100, len(texts) // 5))
        usual_test = 0 if corpus.test else min(MOST_SPLIT_OFF_FOR_TEST, max(1, len(texts) // 5))
    sizes = [usual_test, calibration_size or usual_calibration, validation_size or usual_validation]
    if sum(sizes) > len(pool):
        raise UserError(
            f"{corpus.name} has {len(pool):,} distinct texts to spare, but test, calibration and "
            f"validation need {sizes[0]:,}, {sizes[1]:,} and {sizes[2]:,} of them. Add texts, or "
            "lower data.calibration_size and data.validation_size."
        )

    held_out = pool[: sum(sizes)]
    kept = without_texts_of(train, held_out)
    if repeats := len(train) - len(kept) - (0 if corpus.spare else len(held_out)):
        notes.append(f"Training rows left out because they repeat a held-out text: {repeats:,}.")
    calibration = held_out[sizes[0] : sizes[0] + sizes[1]]
    return Splits(
        name=corpus.name,
        labels=corpus.labels,
        train=kept,
        validation=held_out[sizes[0] + sizes[1] :],
        calibration=calibration,
        test=corpus.test or held_out[: sizes[0]],
        notes=tuple(notes),
        reading=corpus.reading,
        repeats=() if corpus.spare else repeats_in_sample(corpus.train, len(calibration)),
    )
