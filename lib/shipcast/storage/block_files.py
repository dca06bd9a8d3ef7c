"""Serialize blocks, either into their Spark row or into a file that the row refers to. Tasks run this."""

import json
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa

from shipcast.engine.rows import Block

INDEX_SCHEMA = pa.schema(
    {"label": pa.string(), "group": pa.int32(), "sequence": pa.int32(), "row_count": pa.int64(), "payload": pa.binary()}
)
FULL_SCHEMA_KEY = b"full_schema"
# A reference is JSON, and an Arrow stream starts with another byte.
REFERENCE_PREFIX = b"["
ALIGNMENT_BYTES = 64
IndexRow = dict[str, Any]


def write_blocks(blocks: Iterable[Block], directory: str | None) -> Iterator[IndexRow]:
    """Yield a row of INDEX_SCHEMA for each block with any rows. With a `directory`, the data goes to one new file."""
    with ExitStack() as stack:
        path = Path(directory or "", f"{uuid.uuid4().hex}.arrows")
        file = None
        for block in (block for block in blocks if len(block.table)):
            if directory is None:
                _write_table(sink := pa.BufferOutputStream(), block.table, "lz4")
                payload = sink.getvalue().to_pybytes()
            else:
                if file is None:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    file = stack.enter_context(pa.output_stream(path, compression=None, buffer_size=2**16))
                file.write(bytes(-file.tell() % ALIGNMENT_BYTES))
                start = file.tell()
                _write_table(file, block.table, None)
                payload = json.dumps([str(path), start, file.tell() - start]).encode()
            keys = {"label": block.label, "group": block.group, "sequence": block.sequence}
            yield keys | {"row_count": len(block.table), "payload": payload}


def read_block(row: IndexRow) -> Block:
    """A block in a file is memory-mapped, so columns that are not used cost nothing."""
    content = row["payload"]
    if content.startswith(REFERENCE_PREFIX):
        path, start, length = json.loads(content)
        with pa.memory_map(path) as file:
            file.seek(start)
            content = file.read_buffer(length)
    stored = pa.ipc.open_stream(content).read_all()
    schema = pa.ipc.read_schema(pa.py_buffer(stored.schema.metadata[FULL_SCHEMA_KEY]))
    columns = dict(zip(stored.column_names, stored.columns, strict=True))
    arrays = [columns[field.name] if field.name in columns else pa.nulls(len(stored), field.type) for field in schema]
    return Block(row["label"], row["group"], row["sequence"], pa.Table.from_arrays(arrays, schema=schema))


def _write_table(sink: pa.NativeFile, table: pa.Table, compression: str | None) -> None:
    """Leave out the columns that hold only nulls, which take as much space as full ones. The first always stays."""
    kept = [index for index, column in enumerate(table.columns) if index == 0 or column.null_count < len(table)]
    stored = table.select(kept).replace_schema_metadata({FULL_SCHEMA_KEY: table.schema.serialize().to_pybytes()})
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_stream(sink, stored.schema, options=options) as writer:
        writer.write_table(stored)
