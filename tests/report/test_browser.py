"""The page in headless Chromium. A probe page opens it in frames and uses it as a reader would."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from treated.report.page import write_report

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")

MARKUP = '"></p><script>document.title=1</script><img src=x onerror=a()>&amp;{{7*7}}$\\x{$'


@pytest.fixture(scope="module")
def hostile(make_run):
    """Markup in every name and text, with a lone surrogate and a NUL in the texts."""
    attacks = [("pwws", "flip"), (MARKUP, "flip")]
    return make_run(MARKUP, ("treated", MARKUP), attacks, word=MARKUP + "\ud800\0")


@pytest.fixture(scope="module")
def seen(hostile, make_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    write_report([hostile], folder / "single.html")
    write_report([hostile, make_run(attacks=[("pwws", "flip")])], folder / "comparison.html")
    probe = shutil.copy(Path(__file__).with_name("probe.html"), folder)
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--allow-file-access-from-files", f"--user-data-dir={folder / 'profile'}", "--dump-dom"),
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium does not start as root without it
    command = [CHROMIUM, *flags, Path(probe).as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, check=True)
    return json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom.stdout, re.DOTALL)[1]))


@pytest.mark.parametrize(("page", "images"), [("single", 7), ("comparison", 14)])
def test_markup_stays_text_and_every_figure_loads(seen, page, images):
    found = seen[page]
    assert found["scripts"] == 1
    assert found["images"] == [True] * images
    assert found["firstText"].startswith(f"A goody {MARKUP}\\ud800\\x00. The plot")
    assert found["requests"] == 0


@pytest.mark.parametrize("page", ["single", "comparison"])
def test_nothing_sticks_out_of_a_phone_or_a_wide_screen(seen, page):
    assert seen[page]["overflow"] == {"360": 0, "1400": 0}


def test_the_filters_work(seen, hostile):
    def numbers(flagged):
        return [
            at
            for at, example in enumerate(hostile.examples)
            if at >= 12 and example["verdicts"]["treated"]["flagged"] == flagged
        ]

    assert 0 < len(numbers(True)) < 12
    assert seen["filters"] == {
        "start": list(range(8)),
        "more": list(range(24)),
        "search": [7, 19],
        "count": "2 of 24 match",
        "nothing": [],
        "attack": list(range(12, 24)),
        "flagged": numbers(True),
        "missed": numbers(False),
        "plotsFolded": 1,
        "plotsWhole": 4,
    }
