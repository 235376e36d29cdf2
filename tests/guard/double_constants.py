"""Double each number that `combined` scores with, and list those that no stored bundle notices.

python tests/guard/double_constants.py [PART OF A PATH]
"""

import ast
import multiprocessing
import re
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

DETECTORS = Path(__file__).parents[2] / "treated" / "detectors"
PARTS = ("checks/*.py", "plain/*.py", "restoration/*.py", "certified/*.py", "combined.py")
FILES = sorted(str(path) for part in PARTS for path in DETECTORS.glob(part))


def notices():
    import stored_checks as stored

    for check in ("disguise", "padding", "swap", "window", "certified", "all"):
        for name in stored.BUNDLES:
            expected = stored.expected(name)
            with TemporaryDirectory() as folder:
                guard = stored.opened(name, check, Path(folder))
            if any(map(stored.differs, stored.findings(guard, expected["texts"]), expected[check])):
                return True
    return False


def lines_of_scoring():
    """The lines of functions that run while the stored bundles are loaded and used."""
    import treated.detectors.combined.detector  # noqa: F401 (its import is not scoring)

    lines, files = set(), set(FILES)

    def trace(frame, event, argument):
        if frame.f_code.co_filename in files:
            lines.add((frame.f_code.co_filename, frame.f_lineno))
            return trace

    sys.settrace(trace)
    assert not notices(), "the stored bundles already give other findings"
    return lines


def constants(lines):
    """The file, line and column of each number on these lines, or in a constant that they name."""
    sources = {file: Path(file).read_text().splitlines() for file in FILES}
    named = {word for file, line in lines for word in re.findall(r"\w+", sources[file][line - 1])}
    for file, source in sources.items():
        for statement in ast.parse("\n".join(source)).body:
            pairs = [(None, statement)]
            if isinstance(statement, ast.Assign):
                targets, values = statement.targets[0], statement.value
                several = isinstance(targets, ast.Tuple) and isinstance(values, ast.Tuple)
                pairs = (
                    zip(targets.elts, values.elts, strict=True) if several else [(targets, values)]
                )
            for target, value in pairs:
                for node in ast.walk(value):
                    if type(getattr(node, "value", None)) not in (int, float) or not node.value:
                        continue
                    inline = (file, node.lineno) in lines and repr(node.value) != "1"
                    if inline if target is None else ast.unparse(target) in named:
                        yield file, node.lineno, node.col_offset


def with_doubled(place, function):
    """What `function` returns with that number doubled. A crash is noticed, too."""
    unchanged = SourceFileLoader.get_code

    def get_code(loader, name):
        if loader.path != place[0]:
            return unchanged(loader, name)
        tree = ast.parse(loader.get_source(name))
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and (node.lineno, node.col_offset) == place[1:]:
                node.value *= 2
        return compile(tree, loader.path, "exec")

    with patch.object(SourceFileLoader, "get_code", get_code):
        try:
            return function()
        except Exception:
            return True


def in_new_process(function, *arguments):
    import numpy  # noqa: F401 (once, before the forks)

    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(function, arguments)


def describe(place):
    file, line, column = place
    source = Path(file).read_text().splitlines()[line - 1]
    return f"{Path(file).relative_to(DETECTORS)}:{line}:{column + 1}: {source.strip()}"


if __name__ == "__main__":
    found = constants(in_new_process(lines_of_scoring))
    places = [place for place in found if "".join(sys.argv[1:]) in place[0]]
    missed = 0
    for place in places:
        if not in_new_process(with_doubled, place, notices):
            missed += 1
            print(describe(place), flush=True)
    print(f"The stored bundles notice {len(places) - missed} of {len(places)} doubled numbers.")
