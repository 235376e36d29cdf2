"""TextAttack's logs: its marks on changed words, in each colour style, and its text log."""

import re
from collections.abc import Iterator
from pathlib import Path

from treated.data.files.columns import Record
from treated.data.files.decoding import decode
from treated.data.files.origin import Origin
from treated.data.files.streams import read_bytes

OUTCOMES = {
    "successful": "success",
    "maximized": "success",  # its goal has no end; scoring checks whether the label changed
    "failed": "failed",
    "skipped": "skipped",
}

_BRACKETED = re.compile(r"\[\[([^\[\]]*)\]\]")  # the `file` style
_COLOURED = re.compile(  # the `html` and `ansi` styles
    r"<font color = \w+>([^<]*)</font>|\x1b\[[1-9][\d:;]*m([^\x1b]*)\x1b\[0m"
)
_FIELD = r"(?:Premise|Hypothesis|Question|Sentence|Text)\d?: "
_PAIR_OF_TEXTS = re.compile(
    rf"(?s)\[\[\[\[\w+\]\]\]\]: |<font color = bold>|\x1b\[1m|{_FIELD}.*(\n|<SPLIT>){_FIELD}"
)
_HEADING = re.compile(r"-{45} Result (\d+) -{45}[^\n]*\n")
_OUTPUTS = re.compile(r"\[*(.+?) \([\d.]+%\)\]* --> (?:\[+(FAILED|SKIPPED)\]+|.+%\)\]*)\s*")
# The summary after the last result, and what a terminal shows between results.
_AFTERWORD = re.compile(
    r"^(Number of successful attacks:|\+-+\+-+\+$|-{90}$|\[Succeeded / Failed| *\d+%\|)", re.M
)


def is_pair_of_texts(text: str) -> bool:
    return bool(_PAIR_OF_TEXTS.match(text))


def without_marks(original: str, perturbed: str) -> tuple[str, str]:
    """Undo the log's marks around changed words, and its `<SPLIT>` for line breaks."""
    texts = [text.replace("<SPLIT>", "\n") for text in (original, perturbed)]
    if any(map(_COLOURED.search, texts)):
        return _without_colours(texts[0]), _without_colours(texts[1])
    # Only changed words are marked, so brackets that both texts have in one place are their own.
    own = set(_marks_in_context(texts[0])) & set(_marks_in_context(texts[1]))

    def restore(text: str) -> str:
        marks = iter(_marks_in_context(text))
        return _BRACKETED.sub(lambda mark: mark[0] if next(marks) in own else mark[1], text)

    return restore(texts[0]), restore(texts[1])


def read_text_log(path: Path, origin: Origin) -> list[Record] | None:
    """The results of `--log-to-txt`, or of a saved terminal. None for a file of another kind."""
    with origin.explaining_errors(), path.open("rb") as file:
        head, chunks = read_bytes(file, origin)
        if not re.search(rb"(?m)(^|\]|\xbf|\xfe)-{45} Result \d", head.replace(b"\0", b"")):
            return None
        content = re.sub(r"\r*\n|\r", "\n", "".join(decode(chunks, origin)))
    origin.say("it is read as TextAttack's text log, whose labels are its victim's answers.")
    return list(_results(content, origin))


def _results(content: str, origin: Origin) -> Iterator[Record]:
    _, *parts = _HEADING.split(content)
    for number, result in zip(map(int, parts[::2]), parts[1::2], strict=True):
        line, _, body = _AFTERWORD.split(result)[0].strip("\n").partition("\n\n")
        outputs = _OUTPUTS.fullmatch(_without_colours(line))
        if not outputs:
            raise origin.error(f"result {number} is not a classifier's: {line[:60]!r}.")
        label, outcome = outputs[1], (outputs[2] or "Successful").title()
        original = perturbed = body
        if outcome == "Successful":
            # A blank line divides the two texts, and each has as many of its own.
            paragraphs = body.split("\n\n")
            half, odd = divmod(len(paragraphs), 2)
            if odd:
                raise origin.error(f"result {number} does not hold two texts. Use the CSV log.")
            original, perturbed = "\n\n".join(paragraphs[:half]), "\n\n".join(paragraphs[half:])
        values = {"original": original, "perturbed": perturbed, "label": label, "outcome": outcome}
        yield Record(number, values | {"label is wrong": outcome == "Skipped"})


def _without_colours(text: str) -> str:
    return _COLOURED.sub(lambda mark: mark[1] or mark[2] or "", text)


def _marks_in_context(text: str) -> list[tuple[str, ...]]:
    """Each marked word with the unmarked text on either side of it."""
    parts = _BRACKETED.split(text)
    return [tuple(parts[index - 1 : index + 2]) for index in range(1, len(parts), 2)]
