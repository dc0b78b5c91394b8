"""Data laid out by action: what is available, probabilities, and the actions' own features."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from bayesbandit.errors import DataError, refuse_rows
from bayesbandit.logs.context import Context, as_context
from bayesbandit.logs.labels import Labels

SUM_TOLERANCE = 1e-4
INTEGER_MASK = "holds 0s and 1s, which would be taken for actions. Give a mask as booleans."


def offered(available: Any, actions: Labels) -> np.ndarray:
    """One request's actions, given as labels or as a boolean for each action, as a mask."""
    if _is_keyed(available):
        available = [label for label, is_offered in available.items() if is_offered]
    if isinstance(available, str) or not isinstance(available, Iterable):
        raise DataError(f"`available` must be a collection of actions, not {available!r}.")
    labels = list(available)
    if len(labels) == len(actions) and not isinstance(actions[0], bool):
        if all(isinstance(x, bool | np.bool_) for x in labels):
            return np.array(labels)
        if all(isinstance(x, Real) and x in (0, 1) for x in labels) and len(labels) > len(
            {*labels}
        ):
            raise DataError(f"`available` {INTEGER_MASK}")
    positions = actions.positions(labels)
    if (positions < 0).any():
        unknown = labels[int(positions.argmin())]
        raise DataError(
            f"`available` holds the unknown action {unknown!r}. Add it or leave it out."
        )
    mask = np.zeros(len(actions), dtype=bool)
    mask[positions] = True
    return mask


def availability(available: Any, actions: Labels, rows: int) -> np.ndarray | None:
    """A (rows, actions) mask from a mask, one collection for all rows, or one for each row."""
    if available is None:
        return None
    if getattr(available, "ndim", 1) == 2 and np.asarray(available).dtype == bool:
        mask = _by_action(available, actions, rows, "available").astype(bool, copy=False)
    else:
        is_plain = isinstance(available, Iterable) and not _is_keyed(available)
        listed = list(available) if is_plain else available
        if isinstance(listed, list) and listed and _is_collection(listed[0], actions):
            if len(listed) != rows:
                raise DataError(f"`available` has {len(listed):,} rows, not {rows:,}.")
            mask = np.array([offered(row, actions) for row in listed])
        else:
            shared = available if isinstance(available, str) else listed
            mask = np.broadcast_to(offered(shared, actions), (rows, len(actions)))
    refuse_rows(~mask.any(1), "available", "allows no action", "Offer at least one.")
    return mask


def probability_matrix(values: Any, actions: Labels, rows: int, name: str) -> np.ndarray:
    """A (rows, actions) array of probabilities. Labelled columns are matched by label."""
    try:
        matrix = _by_action(values, actions, rows, name).astype(np.float64, copy=False)
    except DataError:
        raise
    except (TypeError, ValueError):
        raise DataError(f"Column {name!r} must hold one number for each row and action.") from None
    if matrix.size and not matrix.min() >= 0:
        bad = ~(matrix >= 0).all(1)
        refuse_rows(bad, name, "is negative or missing", "Give probabilities.", matrix.min(1))
    sums = matrix @ np.ones(len(actions))
    bad = np.abs(sums - 1) > SUM_TOLERANCE
    refuse_rows(bad, name, "does not sum to 1", "Divide each row by its sum.", sums)
    return matrix


def action_table(features: Any, actions: Labels) -> Context | None:
    """One row of features for each action.

    Takes a frame indexed by action, a mapping from action to features, or an array in order.
    """
    if features is None:
        return None
    if isinstance(features, Mapping):
        index, table = Labels(features), as_context(list(features.values()))
    else:
        table = as_context(features)
        index = Labels(features.index) if hasattr(features, "iloc") else actions
    if len(index) != len(table):
        raise DataError(f"`action_features` has {len(table):,} rows for {len(index):,} actions.")
    rows = index.positions(actions)
    if (rows < 0).any():
        raise DataError(
            f"`action_features` has no row for the action {actions[int(rows.argmin())]!r}. "
            "Index the table by action."
        )
    return table.take(rows)


def _is_keyed(available: Any) -> bool:
    """Whether it is a mapping from action to a boolean, or a Series of them indexed by action."""
    if hasattr(available, "iloc"):
        is_mask = available.ndim == 1 and available.dtype.kind == "b"
        return is_mask and type(available.index).__name__ != "RangeIndex"
    return isinstance(available, Mapping) and all(
        isinstance(value, bool | np.bool_) for value in available.values()
    )


def _is_collection(item: Any, actions: Labels) -> bool:
    if isinstance(item, tuple):
        return actions.position(item) < 0
    return isinstance(item, Iterable) and not isinstance(item, str)


def _by_action(values: Any, actions: Labels, rows: int, name: str) -> np.ndarray:
    labels = getattr(values, "columns", None)
    if "action" in getattr(values, "coords", ()):
        values = values.transpose(..., "action")
        labels = values["action"].values
    matrix = np.asarray(values)
    if labels is not None and matrix.ndim == 2:
        positions = actions.positions(labels)
        if (positions >= 0).all():
            placed = np.zeros((len(matrix), len(actions)), matrix.dtype)
            placed[:, positions] = matrix
            matrix = placed
        elif list(labels) != list(range(len(actions))):
            unknown = list(labels)[int(positions.argmin())]
            raise DataError(f"Column {unknown!r} of {name!r} is not one of the log's actions.")
    if matrix.shape != (rows, len(actions)):
        raise DataError(
            f"Column {name!r} has shape {matrix.shape}, not {(rows, len(actions))}: "
            "one row for each decision and one column for each action."
        )
    return matrix
