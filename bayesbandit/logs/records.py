"""JSON Lines files: one object a row, with nested objects as columns such as "user.age"."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.json

from bayesbandit.errors import DataError
from bayesbandit.logs import cells, files
from bayesbandit.logs.frames import as_frame
from bayesbandit.logs.labels import text
from bayesbandit.logs.layout import Layout

SAMPLE_RECORDS = 1_000
MAX_DEPTH = 32


def read_records(path: Path, layout: Layout, encoding: str, decimal: str | None) -> pd.DataFrame:
    """The columns that `layout` names, under those names."""
    sample = [record for _, record in islice(files.json_lines(path, encoding), SAMPLE_RECORDS)]
    if not sample:
        raise DataError(f"{path.name} has no rows: the log is empty.")
    table = _uniform(path, sample, layout) if encoding == "utf-8" else None
    if table is None:
        table = _varied((record for _, record in files.json_lines(path, encoding)), layout)
    return cells.typed(as_frame(table), layout, decimal, None)


def flattened(record: Mapping[str, Any], prefix: str = "", depth: int = 0) -> Iterator[Any]:
    """The names and values of a record's leaves."""
    if depth > MAX_DEPTH:
        raise DataError(f"The field {prefix!r:.80} is nested more than {MAX_DEPTH} deep.")
    for key, value in record.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.", depth + 1)
        else:
            yield f"{prefix}{key}", value


def column_of(values: list[Any]) -> pa.Array:
    """JSON values as one column, which is text if their types differ or an integer is too long."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError):
        texts = (None if x is None or x != x else text(x).encode(errors="replace") for x in values)
        return pa.array(texts, pa.string())


def _uniform(path: Path, sample: list[dict[str, Any]], layout: Layout) -> pa.Table | None:
    """Arrow's much faster reading, if the columns are flat and keep the types they start with."""
    keys = list(dict.fromkeys(key for record in sample for key, _ in flattened(record)))
    if not all(any(name in record for record in sample) for name in layout.columns):
        return None
    types = {name: column_of([row.get(name) for row in sample]).type for name in layout.columns}
    for name in cells.measured(layout):
        if name in layout.names.values() and types[name] == pa.int64():
            types[name] = pa.float64()
    options = pyarrow.json.ParseOptions(
        explicit_schema=pa.schema(types), unexpected_field_behavior="ignore"
    )
    with files.opened(path) as stream:
        try:
            table = pyarrow.json.read_json(stream, parse_options=options)
            table.validate(full=True)
        except pa.ArrowException:
            return None
    layout.unused(keys)
    return table


def _varied(records: Iterable[dict[str, Any]], layout: Layout) -> pa.Table:
    wanted = set(map(files.loosely, layout.columns))
    columns: dict[str, dict[int, Any] | None] = {}
    row = 0
    for row, record in enumerate(records):
        for key, value in flattened(record):
            if key not in columns:
                columns[key] = {} if files.loosely(key) in wanted else None
            if (found := columns[key]) is not None:
                found[row] = value
    keys, values = list(columns), list(columns.values())
    places = files.located(layout.columns, keys)
    layout.unused(files.spare(keys, places))
    cells_of = {name: map((values[at] or {}).get, range(row + 1)) for name, at in places.items()}
    return pa.table({name: column_of(list(found)) for name, found in cells_of.items()})
