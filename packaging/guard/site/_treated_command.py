"""Keep the `treated` command when pip removes one of the two distributions that install it.

A command is one file, which pip deletes even if another distribution lists it too. Both write the
same file, so it is put back as it was. treated-guard.pth imports this only for `pip uninstall`.
"""

import atexit
from importlib.metadata import distributions
from pathlib import Path

_FOLDER = [str(Path(__file__).parent)]
_OWNERS = [
    owner
    for name in ("treated", "treated-guard")
    for owner in distributions(name=name, path=_FOLDER)
]


def _put_back(path: Path, content: bytes, mode: int) -> None:
    if not path.exists() and any(owner.read_text("RECORD") for owner in _OWNERS):
        path.write_bytes(content)
        path.chmod(mode)


if len(_OWNERS) == 2:
    full, light = (set(owner.files or ()) for owner in _OWNERS)
    for shared in (Path(name.locate()).resolve() for name in full & light):
        if shared.is_file():
            atexit.register(_put_back, shared, shared.read_bytes(), shared.stat().st_mode)
