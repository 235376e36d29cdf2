"""Named data sets and lexicons: from TREATED_DATA, else the cache, else a download."""

import hashlib
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from treated.data import installed
from treated.data.locations import data_root, download_root
from treated.errors import UserError

PATHS = {
    "imdb": "imdb",
    "sst2": "sst2",
    "wordnet": "nltk_data/corpora/wordnet.zip",
    "stopwords": "nltk_data/corpora/stopwords.zip",
    "tagger": "nltk_data/taggers/averaged_perceptron_tagger_eng.zip",
    "glove": "vectors/glove.840B.300d.subset.npz",
    "counterfitted": "synonyms/counterfitted_top8_full_vocab.json",
    "counterfitted-genetic": "synonyms/counterfitted_neighbors.json",
    "counterfitted-vectors": "vectors/counter-fitted-vectors.npz",
}


def _find(name: str) -> Path | None:
    paths = (root / PATHS[name] for root in (data_root(), download_root()) if root)
    return next((path for path in paths if path.exists()), None)


def available(name: str) -> bool:
    return bool(_find(name) or (name == "wordnet" and installed.wordnet_folder()))


def locate(name: str) -> Path:
    if path := _find(name):
        return path
    target = download_root() / PATHS[name]
    if name == "wordnet" and (folder := installed.wordnet_folder()):
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_suffix(".partial")
        with zipfile.ZipFile(partial, "w") as archive:
            for file in sorted(folder.iterdir()):
                content = file.read_bytes().replace(b"\r\n", b"\n")
                archive.writestr(zipfile.ZipInfo(f"wordnet/{file.name}"), content)
        return partial.replace(target)
    raise UserError(f"{name} was not found. Put it at {target}.")


def fingerprint(name: str) -> str:
    path = locate(name)
    digest = hashlib.sha256()
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        digest.update(file.read_bytes())
    return digest.hexdigest()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to parse a located file into a message that says what to do."""
    try:
        yield
    except (OSError, EOFError, ValueError, LookupError, TypeError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is damaged ({error}). Replace or delete it.") from error
