"""Parquet, a batch of rows at a time."""

from collections.abc import Iterator, Sequence
from typing import IO

import pyarrow
from pyarrow.parquet import ParquetFile

from treated.data.files.columns import Column, Record, find_columns
from treated.data.files.origin import Origin


def read_parquet(file: IO[bytes], wanted: Sequence[Column], origin: Origin) -> Iterator[Record]:
    try:
        table = ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
        names = table.schema_arrow.names
        keys = {role: names[index] for role, index in find_columns(names, wanted, origin).items()}
        batches = table.iter_batches(batch_size=256, columns=list(keys.values()), use_threads=False)
        rows = (row for batch in batches for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            yield Record(number, {role: row[key] for role, key in keys.items()})
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise origin.error(f"the Parquet data is damaged ({error}).") from error
