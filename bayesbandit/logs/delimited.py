"""CSV and TSV files as people save them. Arrow parses; this finds the table and its types."""

import csv
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from bayesbandit.errors import DataError
from bayesbandit.logs import cells, files
from bayesbandit.logs.frames import as_frame
from bayesbandit.logs.layout import Layout

SEPARATORS = ",;\t|"
TITLE_LINES = 100
SAMPLE_LINES = 1_000
LEVELS = pa.dictionary(pa.int32(), pa.string())


@dataclass(frozen=True)
class Table:
    """Where in a file the table starts, and how it is written."""

    path: Path
    encoding: str
    skipped: int
    separator: str
    header: list[str]
    padded: bool

    def rows(self, lines: Iterable[str]) -> Iterator[list[str]]:
        """The rows below the header that hold anything. Slow, but it takes `a, "b"`."""
        below = islice(lines, self.skipped, None)
        reader = csv.reader(below, delimiter=self.separator, skipinitialspace=True)
        return (row for row in reader if "".join(row).strip())

    def ragged(self, fields: int, row: str) -> DataError:
        return DataError(
            f"A row of {self.path.name} has {fields} fields, and the header {len(self.header)}: "
            f"{row!r:.120}. Remove the row, or quote values that hold {self.separator!r}."
        )


def read_delimited(path: Path, layout: Layout, encoding: str, decimal: str | None) -> pd.DataFrame:
    """The columns that `layout` names, under those names."""
    top = list(islice(files.lines(path, encoding), TITLE_LINES + SAMPLE_LINES))
    table = _find(path, encoding, top, layout.columns)
    places = files.located(layout.columns, table.header)
    layout.unused(files.spare(table.header, places))
    sample: list[list[str]] = []
    with suppress(csv.Error):
        sample.extend(table.rows(top))
    if sample and all(row[len(table.header) :] == [""] for row in sample):
        table.header.append("")  # Each row ends in a separator, and the header does not.

    shown = {
        name: pd.Series([row[place] for row in sample if place < len(row)], dtype="str")
        for name, place in places.items()
    }
    mark = decimal or cells.decimal_mark(shown[name] for name in cells.measured(layout))
    types = {places[name]: _quickest(x, name, layout, mark or ".") for name, x in shown.items()}
    if table.padded:
        frame = _parse_padded(table, places)
    else:
        try:
            frame = _parse(table, places, types, mark or ".", careful=False)
        except pa.ArrowInvalid:
            frame = _parse_carefully(table, places)
    frame = cells.typed(_without_filler(frame, table, places), layout, decimal, mark)
    for name in {layout.names.get("action"), *layout.categorical} & set(frame):
        if frame[name].dtype == "category":
            frame[name] = cells.as_labels(frame[name])
    return frame


def _quickest(sample: pd.Series, name: str, layout: Layout, mark: str) -> pa.DataType:
    """The type to try for a column. None of them can misread a later cell: it fails instead."""
    numbers = sample.str.fullmatch(rf"-?[0-9]+([{mark}][0-9]+)?([eE][+-]?[0-9]+)?")
    fractions = numbers & sample.str.contains(mark, regex=False)
    if name in cells.measured(layout):
        if (fractions if name in (layout.context or ()) else numbers).any():
            return pa.float64()
        return pa.large_string() if numbers.any() and sample.nunique() > 200 else LEVELS
    if name == layout.names.get("time"):
        for kind in (pa.int64(), pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
            with suppress(pa.ArrowInvalid):
                return pa.array(sample[sample != ""]).cast(kind).type
    return pa.large_string() if name == layout.names.get("user") else LEVELS


def _find(path: Path, encoding: str, top: list[str], wanted: Collection[str]) -> Table:
    """The header is the first line that, split at some separator, names the most wanted columns."""
    names = set(map(files.loosely, wanted))
    best, table = (0, 0), None
    for number, line in enumerate(top[:TITLE_LINES], 1):
        for separator in SEPARATORS:
            with suppress(csv.Error):
                header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                found = len(names.intersection(map(files.loosely, header)))
                score = found, 0 if found else len(header)
                if score > best and line.strip():
                    padded = f"{separator} " in line
                    best, table = score, Table(path, encoding, number, separator, header, padded)
        if best[0] == len(names):
            break
    if table is None:
        raise DataError(f"{path.name} has no header and no rows: the log is empty.")
    return table


def _parse(
    table: Table, places: dict[str, int], kinds: dict[int, Any], mark: str, careful: bool
) -> pd.DataFrame:
    """The located columns. `careful` is slower, and takes line breaks in cells and uneven gaps."""
    last, ragged = len(table.header) - 1, []

    def uneven(row: Any) -> str:
        if row.text.replace(table.separator, "").strip():
            ragged.append(table.ragged(row.actual_columns, row.text))
        return "error" if ragged else "skip"

    types = {str(place): kind for place, kind in {last: pa.binary(), **kinds}.items()}
    read = pyarrow.csv.ReadOptions(
        skip_rows=table.skipped,
        column_names=list(map(str, range(last + 1))),
        encoding=table.encoding,
        block_size=files.MAX_LINE if careful else 2**22,
    )
    parse = pyarrow.csv.ParseOptions(
        delimiter=table.separator,
        newlines_in_values=careful,
        invalid_row_handler=uneven if careful else None,
    )
    convert = pyarrow.csv.ConvertOptions(
        column_types=types,
        include_columns=list(types),
        null_values=cells.MISSING,
        decimal_point=mark,
    )
    with files.opened(table.path) as stream:
        try:
            parsed = pyarrow.csv.read_csv(stream, read, parse, convert)
        except UnicodeError:
            raise files.not_text(table.path, table.encoding) from None
        except pa.ArrowInvalid as error:
            raise (ragged[0] if ragged else error) from None
    # Arrow lets a quote that is never closed swallow the rest of the file.
    if len(parsed) and not pa.types.is_primitive(types[str(last)]):
        end = parsed[str(last)][-1].cast(pa.binary()).as_py()
        if len(end.splitlines()) > 1 and end.count(table.separator.encode()) >= last:
            raise DataError(f"A quote in {table.path.name} is never closed: {end!r:.80}")
    columns = {name: parsed[str(place)] for name, place in places.items()}
    return as_frame(pa.table(columns))


def _parse_carefully(table: Table, places: dict[str, int]) -> pd.DataFrame:
    try:
        return _parse(table, places, dict.fromkeys(places.values(), LEVELS), ".", careful=True)
    except pa.ArrowInvalid as error:
        if "invalid UTF8" in str(error):
            raise files.not_text(table.path, table.encoding) from None
        if "Empty CSV" in str(error) or "Could not skip" in str(error):
            return pd.DataFrame(columns=list(places), dtype="category")
        raise DataError(f"{table.path.name} cannot be read as a table: {error}") from None


def _parse_padded(table: Table, places: dict[str, int]) -> pd.DataFrame:
    rows = []
    try:
        for row in table.rows(files.lines(table.path, table.encoding)):
            if len(row) != len(table.header):
                raise table.ragged(len(row), table.separator.join(row))
            rows.append([row[place] for place in places.values()])
    except csv.Error as error:
        raise DataError(f"{table.path.name} cannot be read as a table: {error}") from None
    return pd.DataFrame(rows, columns=list(places), dtype="str").astype("category")


def _without_filler(frame: pd.DataFrame, table: Table, places: dict[str, int]) -> pd.DataFrame:
    """Leave out blank rows, and the repeats of the header where files were joined."""
    filler = np.ones(len(frame), bool)
    for name, place in places.items():
        column, blank = frame[name], ["", table.header[place].strip()]
        if column.dtype == "category":
            marked = column.cat.categories.astype("str").str.strip("\ufeff \t").isin(blank)
            if not marked.any():
                return frame
            filler &= marked[column.cat.codes]
        elif column.dtype == "str":
            filler &= column.str.strip("\ufeff \t").isin(blank).to_numpy()
        else:
            filler &= column.isna().to_numpy()
    kept = frame[~filler].reset_index(drop=True)
    return kept.apply(lambda x: x.cat.remove_unused_categories() if x.dtype == "category" else x)
