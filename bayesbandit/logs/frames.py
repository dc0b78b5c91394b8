"""The columns of a DataFrame as numbers, categories and contexts."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesbandit.errors import DataError, refuse_rows
from bayesbandit.logs.context import Category, Context, numeric_context
from bayesbandit.logs.labels import text


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas or Polars frame, a mapping of columns or a list of rows as a pandas frame."""
    if isinstance(data, pd.DataFrame):
        return data
    if hasattr(data, "to_pandas"):
        return data.to_pandas()
    if not isinstance(data, Mapping | list | tuple):
        raise DataError(f"Expected a DataFrame or a 2-D array, not a {type(data).__name__}.")
    try:
        return pd.DataFrame(data).infer_objects()
    except ValueError as error:
        raise DataError(f"Expected columns of equal length or a list of rows: {error}") from None


def column(frame: pd.DataFrame, name: Any) -> pd.Series:
    """The one column that goes by `name`."""
    found = [place for place, label in enumerate(frame.columns) if str(label) == str(name)]
    if len(found) > 1:
        raise DataError(f"Column {name!r} occurs {len(found)} times. Rename all but one.")
    if not found:
        raise DataError(f"There is no column {name!r}. The columns: {list(frame.columns)!r:.300}")
    return frame.iloc[:, found[0]]


def numbers(values: Any, name: str) -> np.ndarray:
    """A column as floats, with NaN for missing."""
    values = pd.Series(values, copy=False)
    if not pd.api.types.is_numeric_dtype(values):
        parsed = pd.to_numeric(values.astype(object), errors="coerce")
        bad = (parsed.isna() & values.notna()).to_numpy()
        refuse_rows(bad, name, "is not a number", "Correct those values.", values)
        values = parsed
    return values.to_numpy(np.float64, na_value=np.nan)


def category(values: Any) -> Category:
    """A column as a category, its levels being the texts of its values."""
    codes, found = pd.factorize(values)
    merged, levels = pd.factorize(np.array([text(value) for value in found], dtype=object))
    return Category(np.append(merged, -1).astype(np.int32)[codes], tuple(levels))


def frame_context(data: Any, names: Sequence[Any] | None, categorical: Collection[Any]) -> Context:
    """Columns of numbers are numeric unless listed in `categorical`; the others are categorical."""
    frame = as_frame(data)
    chosen = tuple(str(name) for name in (frame.columns if names is None else names))
    declared = {str(name) for name in categorical}
    if strays := sorted(declared - set(chosen)):
        raise DataError(f"Columns {strays} are listed as categorical but not as context.")
    if len(set(chosen)) < len(chosen):
        raise DataError(f"A context column is named twice among {chosen!r:.300}.")
    places = {str(label): place for place, label in enumerate(frame.columns)}
    if len(places) < frame.shape[1] or not places.keys() >= set(chosen):
        for name in chosen:
            column(frame, name)

    kinds = [dtype.kind for dtype in frame.dtypes]
    categories = {}
    for name in chosen:
        if name in declared or kinds[places[name]] not in "iuf":
            values = frame.iloc[:, places[name]]
            if values.dtype.kind in "mM" and name not in declared:
                raise DataError(
                    f"Column {name!r} holds times. Derive features from it, such as the hour, "
                    "or pass it as `time=`."
                )
            if name in declared or not _holds_numbers(values):
                categories[name] = category(values)
    numeric = tuple(name for name in chosen if name not in categories)
    block = frame.iloc[:, [places[name] for name in numeric]]
    matrix = block.to_numpy(np.float64, na_value=np.nan)
    return Context(chosen, numeric_context(matrix, numeric).numbers, categories)


def _holds_numbers(values: pd.Series) -> bool:
    return values.dtype == object and pd.api.types.infer_dtype(values) in {
        "integer",
        "floating",
        "mixed-integer-float",
        "decimal",
    }
