"""Downloading one file: with a progress bar, resumed after a break, and checked."""

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

import requests
from tqdm import tqdm

ATTEMPTS = 3
TIMEOUT_SECONDS = (10, 60)  # to connect, and between two reads


class Source(NamedTuple):
    url: str
    sha256: str | None = None  # without one, the conversion must check the content


class DownloadError(Exception):
    """The cause alone; the caller knows what was wanted and where it belongs."""


def download(source: Source, path: Path) -> None:
    """Fill `path`. What a broken transfer left there is continued, if a hash can vouch for it."""
    for attempt in range(1, ATTEMPTS + 1):
        if source.sha256 is None:
            path.unlink(missing_ok=True)
        try:
            _transfer(source.url, path)
            break
        except requests.RequestException as error:
            # With nothing received the host is out of reach, and more attempts only delay the news.
            if attempt == ATTEMPTS or not path.exists():
                raise DownloadError(f"{source.url} failed: {type(error).__name__}") from error
    with path.open("rb") as file:
        is_page = re.match(rb"\s*<(!doctype|html|head|body|\?xml)", file.read(512), re.IGNORECASE)
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if is_page or source.sha256 not in (None, digest):
        path.unlink()
        fault = "a web page" if is_page else f"a file with sha256 {digest}, not {source.sha256}"
        raise DownloadError(f"{source.url} gave {fault}")


def _transfer(url: str, path: Path) -> None:
    have = path.stat().st_size if path.exists() else 0
    # Ranges and sizes count the bytes of the file only if the server does not compress it.
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if have and response.status_code == 416:  # nothing is missing
            return
        if not response.ok:
            raise DownloadError(f"{url} answered {response.status_code} {response.reason}")
        if response.status_code != 206:
            have = 0
        length = response.headers.get("Content-Length", "")
        total = have + int(length) if length.isdigit() else None
        name = url.rpartition("/")[2]
        with (
            path.open("ab" if have else "wb") as file,
            tqdm(desc=name, total=total, initial=have, unit="B", unit_scale=True) as progress,
        ):
            for chunk in response.iter_content(1 << 16):
                file.write(chunk)
                progress.update(len(chunk))
