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


def _import_textattack() -> None:
    # These fix their cache folders when imported, and must do so before TextAttack sets HF_HOME.
    for name in ("huggingface_hub.constants", "transformers", "datasets"):
        importlib.import_module(name)
    corpora = vars(importlib.import_module("nltk.corpus"))
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, TA_CACHE_DIR=folder),
        mock.patch.dict(corpora, stopwords=SimpleNamespace(words=lambda language: [])),
        mock.patch("logging.config.dictConfig"),
        warnings.catch_warnings(action="ignore"),
    ):
        Path(folder, "post_install_check_3").touch()  # its mark that the downloads were made
        textattack = importlib.import_module("textattack")
    usual_cache = os.environ.get("TA_CACHE_DIR", os.path.expanduser("~/.cache/textattack"))
    textattack.shared.utils.install.TEXTATTACK_CACHE_DIR = usual_cache


if "textattack" not in sys.modules:
    _import_textattack()

# TextAttack drops whatever follows this marker in a text. U+FDD0 is reserved as a non-character.
sys.modules["textattack.shared"].AttackedText.SPLIT_TOKEN = "\0\ufdd0\0"
