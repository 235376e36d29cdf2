"""Parquet, a batch of rows at a time."""

import os
from collections.abc import Iterator
from typing import IO, Any

import pyarrow
from pyarrow.parquet import ParquetFile
from pyarrow.types import is_binary, is_nested

from treated.data.files.columns import Record, Request
from treated.data.files.origin import MAX_COLUMNS, ROW_BYTES, Origin
from treated.data.files.table import mapping_records

_BATCH_ROWS = 8  # few, since each may hold megabytes


def read_parquet(file: IO[bytes], request: Request, origin: Origin) -> Iterator[Record]:
    try:
        yield from mapping_records(enumerate(_rows(file, request, origin), 1), request, origin)
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise origin.error(f"the Parquet data is damaged ({error}).") from error


def _rows(file: IO[bytes], request: Request, origin: Origin) -> Iterator[dict[str, Any]]:
    packed = file.seek(0, os.SEEK_END)
    table = ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
    if table.metadata.num_columns > MAX_COLUMNS:
        raise origin.too_many_columns()
    schema = table.schema_arrow
    named = {index for column in request.columns for index in column.matches(schema.names)}
    # Images and vectors can be large, and are neither texts nor labels.
    light = [
        field.name
        for index, field in enumerate(schema)
        if index in named or not (is_nested(field.type) or is_binary(field.type))
    ]
    size = ROW_BYTES * table.metadata.num_rows
    origin.check_packing(size + _stored_size(table, set(light)), packed)
    blank = dict.fromkeys(schema.names)
    for batch in table.iter_batches(_BATCH_ROWS, columns=light, use_threads=False):
        size += batch.nbytes  # a value that is stored once can fill any number of rows
        origin.check_packing(size, packed)
        yield from (blank | row for row in batch.to_pylist())


def _stored_size(table: ParquetFile, names: set[str]) -> int:
    groups = map(table.metadata.row_group, range(table.num_row_groups))
    return sum(
        chunk.total_uncompressed_size + chunk.num_values
        for group in groups
        for chunk in map(group.column, range(group.num_columns))
        if names & {chunk.path_in_schema, chunk.path_in_schema.partition(".")[0]}
    )
