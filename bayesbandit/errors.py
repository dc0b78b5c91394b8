"""The one error that bad data raises, and the checks that several packages make."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

SHOWN_ROWS = 3

_first_row = ContextVar("first_row", default=0)


class DataError(ValueError):
    """Data that cannot be used. The message names the column, the first bad rows and the remedy."""


def refuse_rows(
    bad: np.ndarray, column: str, problem: str, remedy: str, values: Any = None
) -> None:
    """Raise `DataError` if `bad` marks any row. Rows count from 0."""
    if not bad.any():
        return
    rows = np.flatnonzero(bad)
    first = rows[:SHOWN_ROWS]
    shown = [f"row {row + _first_row.get()}" for row in first]
    if values is not None:
        found = np.asarray(values)[first].tolist()
        shown = [f"{row}: {value!r:.60}" for row, value in zip(shown, found, strict=True)]
    count = f"{len(rows):,} rows" if len(rows) > 1 else "1 row"
    raise DataError(f"Column {column!r} {problem} in {count} ({', '.join(shown)}). {remedy}")


@contextmanager
def refusing(problem: str) -> Iterator[None]:
    """Turn whatever goes wrong while interpreting a file's contents into a `DataError`."""
    try:
        yield
    except DataError:
        raise
    except Exception as error:
        raise DataError(f"{problem} ({type(error).__name__}: {error!s:.200}).") from error


@contextmanager
def rows_from(start: int) -> Iterator[None]:
    """Have errors count rows from `start`, while checking a part of a longer log."""
    token = _first_row.set(start)
    try:
        yield
    finally:
        _first_row.reset(token)


def within(name: str, value: float, low: float, high: float, closed: bool = False) -> float:
    """A setting, refused unless it lies between `low` and `high`."""
    if not (low <= value <= high if closed else low < value < high):
        interval = f"[{low:g}, {high:g}]" if closed else f"({low:g}, {high:g})"
        raise ValueError(f"`{name}` must lie in {interval}, not {value}.")
    return float(value)


def warn(message: str) -> None:
    """Warn at the line of the user's code that led here."""
    warnings.warn(message, skip_file_prefixes=(str(Path(__file__).parent),))
