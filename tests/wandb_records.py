"""Read what W&B really recorded offline, from the `run-*.wandb` files under a folder."""

import json
import struct
from dataclasses import dataclass, field
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record

# The file is a LevelDB log: 32 KiB blocks of chunks, each with a checksum, a length and a kind.
BLOCK = 32768
FILE_HEADER = 7
CHUNK_HEADER = struct.Struct("<IHB")
ENDS_RECORD = (1, 4)


@dataclass
class RecordedRun:
    folder: Path
    id: str = ""
    entity: str = ""
    project: str = ""
    group: str = ""
    name: str = ""
    job_type: str = ""
    sweep_id: str = ""
    config: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    steps: list = field(default_factory=list)  # W&B's own, one for each row of the history
    artifacts: dict = field(default_factory=dict)  # name -> the paths inside it
    exit_code: int | None = None

    @property
    def summary(self):
        return {name: value for point in self.history for name, value in point.items()}

    def table(self, name):
        """A logged table, as a list of rows by column name."""
        table = json.loads((self.folder / "files" / self.summary[name]["path"]).read_text())
        return [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]


def recorded_runs(folder):
    """Every run under `folder`, oldest first. A resumed run appears once for each start."""
    paths = {path.resolve() for path in Path(folder).rglob("run-*.wandb")}
    return [_read_run(path) for path in sorted(paths, key=lambda path: path.parent.name)]


def _read_run(path):
    run = RecordedRun(path.parent)
    for record in _records(path.read_bytes()):
        kind = record.WhichOneof("record_type")
        if kind == "run":
            start = record.run
            run.id, run.project, run.group = start.run_id, start.project, start.run_group
            run.name, run.job_type = start.display_name, start.job_type
            run.sweep_id, run.entity = start.sweep_id, start.entity
            run.config |= _values(start.config.update)
        elif kind == "config":
            run.config |= _values(record.config.update)
        elif kind == "history":
            run.history.append(_values(record.history.item))
            run.steps.append(record.history.step.num)
        elif kind == "artifact":
            files = [entry.path for entry in record.artifact.manifest.contents]
            run.artifacts[record.artifact.name] = sorted(files)
        elif kind == "exit":
            run.exit_code = record.exit.exit_code
    return run


def _values(items):
    values = {}
    for item in items:
        *parents, key = item.nested_key or [item.key]
        if not (parents or [key])[0].startswith("_"):
            inner = values
            for parent in parents:
                inner = inner.setdefault(parent, {})
            inner[key] = json.loads(item.value_json)
    return values


def _records(data):
    position, pending = FILE_HEADER, b""
    while True:
        if (left := BLOCK - position % BLOCK) < CHUNK_HEADER.size:
            position += left
        if position + CHUNK_HEADER.size > len(data):
            return
        _, length, kind = CHUNK_HEADER.unpack_from(data, position)
        position += CHUNK_HEADER.size + length
        if position > len(data):  # the writer was killed
            return
        pending += data[position - length : position]
        if kind in ENDS_RECORD:
            yield Record.FromString(pending)
            pending = b""
