"""Everything that stands on TextAttack.

Left alone, importing TextAttack downloads files, redirects other libraries' caches and resets
logging. This runs before any module of the package, and imports it without those effects.
"""

import importlib
import os
import sys
import tempfile
import warnings
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

_USUAL_CACHE = "~/.cache/textattack"


def _import_textattack() -> None:
    corpora = vars(importlib.import_module("nltk.corpus"))
    expand = os.path.expanduser
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("os.path.expanduser", lambda p: folder if p == _USUAL_CACHE else expand(p)),
        mock.patch.dict(os.environ),
        mock.patch.dict(corpora, stopwords=SimpleNamespace(words=lambda language: [])),
        mock.patch("logging.config.dictConfig"),
        warnings.catch_warnings(action="ignore"),
    ):
        # With this variable set, TextAttack overwrites HF_HOME and XDG_CACHE_HOME.
        cache = os.environ.pop("TA_CACHE_DIR", expand(_USUAL_CACHE))
        Path(folder, "post_install_check_3").touch()  # its mark that the downloads were made
        textattack = importlib.import_module("textattack")
    textattack.shared.utils.install.TEXTATTACK_CACHE_DIR = cache


if "textattack" not in sys.modules:
    _import_textattack()

# TextAttack drops whatever follows this marker in a text. U+FDD0 is reserved as a non-character.
sys.modules["textattack.shared"].AttackedText.SPLIT_TOKEN = "\0\ufdd0\0"
