"""Parquet files, and folders of them."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from bayesbandit.errors import DataError, refusing
from bayesbandit.logs import files
from bayesbandit.logs.frames import as_frame
from bayesbandit.logs.layout import Layout
from bayesbandit.logs.rows import Rows
from bayesbandit.logs.validation import frame_log

HIVE_MISSING = "__HIVE_DEFAULT_PARTITION__"
MAX_ROWS_WITHOUT_DASK = 10_000_000
PARTITION_CELLS = 2**23  # Row groups are joined into partitions of up to this many values.


@dataclass(frozen=True)
class Piece:
    """Some row groups of one file, and the values that its folders' names give to columns."""

    path: Path
    groups: tuple[int, ...]
    rows: int
    columns: dict[str, str]
    keys: dict[str, Any]
    coded: tuple[str, ...]  # Columns whose texts repeat, which are quicker to read as codes.

    def read(self) -> pd.DataFrame:
        stored = [x for x in self.columns.values() if x not in self.keys]
        coded = [column for column in self.coded if column in stored]
        with _reading(self.path), pq.ParquetFile(self.path, read_dictionary=coded) as file:
            table = file.read_row_groups(self.groups, stored)
        columns = {
            name: table[column] if column in stored else pa.repeat(self.keys[column], len(table))
            for name, column in self.columns.items()
        }
        return as_frame(pa.table(columns))


def read_parquet(path: Path, layout: Layout) -> Rows:
    """A file as a log in memory, and a folder as a partitioned one."""
    pieces, layout = _pieces(path, layout)
    if path.is_dir() and find_spec("dask"):
        from bayesbandit.logs.partitioning import from_readers

        return from_readers([piece.read for piece in pieces], layout)
    rows = sum(piece.rows for piece in pieces)
    if path.is_dir() and rows > MAX_ROWS_WITHOUT_DASK:
        raise DataError(
            f"{path.name} has {rows:,} rows, and a folder of over {MAX_ROWS_WITHOUT_DASK:,} is "
            "read in partitions. Install the extra for that: pip install '.[dask]' in a clone."
        )
    return frame_log(pd.concat([piece.read() for piece in pieces], ignore_index=True), layout)


def _pieces(path: Path, layout: Layout) -> tuple[list[Piece], Layout]:
    """Pieces that each fit in memory, and the layout as filled in by the files' records."""
    if (path / "_delta_log").exists() or (path / ".hoodie").exists():
        raise DataError(
            f"{path.name} is a Delta or Hudi table, whose files also hold rows since deleted. "
            "Load it with that format's library, and pass the frame to `Log.from_frame`."
        )
    with _reading(path):
        dataset = ds.dataset(path, format="parquet")
        fragments = sorted(dataset.get_fragments(), key=lambda file: _naturally(file.path))
        if not fragments:
            raise DataError(f"{path.name} has no Parquet files in it: the log is empty.")
        keys = _keys([Path(file.path).relative_to(path) for file in fragments])
        stored = (name for file in fragments for name in file.physical_schema.names)
        header = [name for name in dict.fromkeys([*stored, *keys[0]]) if not name.startswith("__")]
        layout = layout.recorded([_attrs(file.physical_schema) for file in fragments], header)
        places = files.located(layout.columns, header)
        layout.unused(files.spare(header, places))
        columns = {name: header[place] for name, place in places.items()}
        coded = tuple(
            columns[x] for x in (layout.names.get("action"), *(layout.context or ())) if x
        )
        pairs = zip(fragments, keys, strict=True)
        return [piece for file, own in pairs for piece in _cut(file, own, columns, coded)], layout


def _keys(paths: list[Path]) -> list[dict[str, Any]]:
    """What folders such as slot=7 say of each file. Arrow's own reading turns 007 into 7."""
    keys: list[dict[str, Any]] = []
    for path in paths:
        pairs = (map(unquote, part.split("=", 1)) for part in path.parts[:-1] if "=" in part)
        keys.append({name: None if value == HIVE_MISSING else value for name, value in pairs})
    for name in keys[0]:
        present = [own for own in keys if own.get(name)]
        if all(re.fullmatch("0|-?[1-9][0-9]{0,17}", own[name]) for own in present):
            for own in present:
                own[name] = int(own[name])
    return keys


def _cut(
    file: Any, keys: dict[str, Any], columns: dict[str, str], coded: tuple[str, ...]
) -> Iterator[Piece]:
    if absent := [x for x in columns.values() if x not in (*keys, *file.physical_schema.names)]:
        raise DataError(f"There is no column {absent[0]!r} in {file.path}.")
    groups: list[int] = []
    rows = 0
    for group in file.row_groups:
        if groups and (rows + group.num_rows) * len(columns) > PARTITION_CELLS:
            yield Piece(Path(file.path).absolute(), tuple(groups), rows, columns, keys, coded)
            groups, rows = [], 0
        groups.append(group.id)
        rows += group.num_rows
    yield Piece(Path(file.path).absolute(), tuple(groups), rows, columns, keys, coded)


def _attrs(schema: pa.Schema) -> dict[str, Any]:
    """The `attrs` of the frame that pandas wrote the file from."""
    with refusing("The file's pandas metadata is damaged"):
        return dict(json.loads((schema.metadata or {}).get(b"PANDAS_ATTRS", "{}")))


def _naturally(path: str) -> list[Any]:
    """Sorts part.2 before part.10."""
    return [int(x) if place % 2 else x for place, x in enumerate(re.split("([0-9]+)", path))]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError, MemoryError):
        raise
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{path.name} cannot be read as Parquet: {error}") from None
