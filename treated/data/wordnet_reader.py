"""NLTK's WordNet reader over one zip file, independent of NLTK's global data path."""

import io
import zipfile
from pathlib import Path
from typing import IO

from nltk.corpus.reader.wordnet import WordNetCorpusReader
from nltk.data import PathPointer


class _Member(PathPointer):
    """A name inside a zip archive that is held in memory, so forked workers share no file."""

    def __init__(self, archive: zipfile.ZipFile, path: str) -> None:
        self.archive = archive
        self.path = path

    def open(self, encoding: str | None = None) -> IO[str]:
        return io.TextIOWrapper(io.BytesIO(self.archive.read(self.path)), encoding or "utf-8")

    def file_size(self) -> int:
        return self.archive.getinfo(self.path).file_size

    def join(self, fileid: str) -> "_Member":
        return _Member(self.archive, f"{self.path}/{fileid}")


class EnglishWordNet(WordNetCorpusReader):
    def __init__(self, path: Path) -> None:
        root = _Member(zipfile.ZipFile(io.BytesIO(path.read_bytes())), "wordnet")
        # NLTK warns of `None` for the other languages' reader, but never uses a false one.
        super().__init__(root, omw_reader=False)

    def open(self, file: str) -> IO[str]:
        return self.root.join(file).open()

    def map_wn(self, version: str = "wordnet") -> None:
        """Only other languages need this map, and building it loads NLTK's global WordNet."""
