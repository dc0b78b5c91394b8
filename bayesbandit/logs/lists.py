"""Columns whose cells are lists: the available actions, and the logger's probabilities."""

import ast
import json
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesbandit.errors import DataError, refuse_rows, refusing
from bayesbandit.logs import frames
from bayesbandit.logs.actions import INTEGER_MASK
from bayesbandit.logs.labels import Labels, text


def as_mask(column: pd.Series, name: str, actions: Labels) -> np.ndarray:
    """Lists of actions, or of one boolean for each action, as a mask over (row, action)."""
    items, lengths = _flattened(column, name)
    if pd.api.types.is_bool_dtype(items) and not isinstance(actions[0], bool):
        return as_matrix(column, name, len(actions)) == 1
    codes, found = frames.distinct(items, name)
    places = np.append(actions.positions(found), -1)[codes]
    rows = np.repeat(np.arange(len(column)), lengths)
    if (places < 0).any():
        problem = f"holds an unknown action, such as {items.iloc[places.argmin()]!r},"
        bad = np.isin(np.arange(len(column)), rows[places < 0])
        refuse_rows(bad, name, problem, "List every action in `actions`.")
    mask = np.zeros((len(column), len(actions)), bool)
    mask[rows, places] = True
    if set(found) <= {0, 1} and mask.sum() < len(items):
        raise DataError(f"Column {name!r} {INTEGER_MASK}")
    return mask


def as_matrix(column: pd.Series, name: str, width: int) -> np.ndarray:
    """Lists of one number for each action, as an array over (row, action)."""
    items, lengths = _flattened(column, name)
    remedy = "Give one for each of `actions`, in their order."
    refuse_rows(lengths != width, name, f"does not have {width} values", remedy)
    return frames.numbers(items, name).reshape(-1, width)


def _parsed(cell: str) -> Any:
    """A list in JSON, or as pandas writes one to CSV."""
    try:
        return json.loads(cell)
    except ValueError:
        if "' '" in cell:  # NumPy's way, which Python would read as one joined string.
            raise
        return ast.literal_eval(cell)


def _flattened(column: pd.Series, name: str) -> tuple[pd.Series, np.ndarray]:
    """Every list's items in turn, and each list's length."""
    refuse_rows(column.isna().to_numpy(), name, "is missing", "Give each row a list.")
    with refusing(f'Column {name!r} must hold a list in each row, such as ["a", "b"]'):
        if isinstance(column.iloc[0], str):
            column = pd.Series(list(map(cache(_parsed), column)))
        try:
            cells = pa.array(column)
        except (pa.ArrowException, OverflowError):  # Labels of mixed types match by their text.
            cells = pa.array([[text(item) for item in cell] for cell in column])
        items = frames.as_frame(pa.table({name: pc.list_flatten(cells)}))[name]
        return items, np.asarray(pc.list_value_length(cells))
