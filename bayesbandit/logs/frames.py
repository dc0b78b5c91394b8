"""The columns of a DataFrame as numbers, categories and contexts."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesbandit.errors import DataError, refuse_rows
from bayesbandit.logs.context import Category, Context, Integers, numeric_context
from bayesbandit.logs.labels import text


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas or Polars frame, a mapping of columns or a list of rows as a pandas frame."""
    if isinstance(data, pd.DataFrame):
        return data
    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pd.Series):
        return pa.table(data).to_pandas(types_mapper=_exact_type, split_blocks=True)
    if hasattr(data, "in_memory"):
        data.in_memory("Scoring each row", "Summarise the log with `evaluate`")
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
    if values.dtype.kind not in "biuf":
        parsed = pd.to_numeric(values.astype(object), errors="coerce")
        bad = (parsed.isna() & values.notna()).to_numpy()
        refuse_rows(bad, name, "is not a number", "Correct those values.", values)
        values = parsed
    return values.to_numpy(np.float64, na_value=np.nan)


def distinct(values: pd.Series, name: str) -> tuple[np.ndarray, list[Any]]:
    """Each row's place among the values that occur, or -1 where it is missing, and those values."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, levels = values.array.codes, values.cat.categories
        used = np.zeros(len(levels) + 1, bool)
        used[codes] = True
        if used[:-1].all():
            return codes, levels.tolist()
    if values.dtype.kind == "f":
        exact = 2.0 ** (24 if values.dtype in ("float32", "Float32") else 53)
        remedy = "Store ids as integers or text: pandas makes floats of integers that have gaps."
        rounded = np.abs(numbers(values, name)) >= exact
        refuse_rows(rounded, name, "holds ids that lost digits as floats", remedy, values)
    try:
        codes, found = pd.factorize(values)
    except (TypeError, NotImplementedError):
        raise DataError(
            f"Column {name!r} holds lists or objects. Give each of their items a column."
        ) from None
    return codes, found.tolist()


def category(values: pd.Series, name: str) -> Category:
    """A column as a category, its levels being the texts of its values."""
    codes, found = distinct(values, name)
    levels: dict[str, int] = {}
    merged = [levels.setdefault(text(value), len(levels)) for value in found]
    whole = all(isinstance(x, Real) and not isinstance(x, bool) and x % 1 == 0 for x in found)
    kind = Integers if whole and levels else tuple
    return Category(np.array([*merged, -1], np.int32)[codes], kind(levels))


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

    dtypes = frame.dtypes.tolist()
    categories = {}
    for name in chosen:
        if name in declared or dtypes[places[name]].kind not in "bf":
            values = frame.iloc[:, places[name]]
            if not holds_numbers(values, name, declared):
                categories[name] = category(values, name)
    numeric = tuple(name for name in chosen if name not in categories)
    block = frame.iloc[:, [places[name] for name in numeric]]
    for place in np.flatnonzero(block.dtypes == "object").tolist():
        block.isetitem(place, numbers(block.iloc[:, place], numeric[place]))
    matrix = block.to_numpy(np.float64, na_value=np.nan)
    return Context(chosen, numeric_context(matrix, numeric).numbers, categories)


def holds_numbers(values: pd.Series, name: str, categorical: Collection[str]) -> bool:
    """Whether a column is numeric. Integers too long for a float to tell apart are ids."""
    if name in categorical:
        return False
    if values.dtype.kind in "mM":
        raise DataError(
            f"Column {name!r} holds times. Derive features from it, such as the hour, "
            "or pass it as `time=`."
        )
    kind = "integer" if values.dtype.kind in "iu" else pd.api.types.infer_dtype(values)
    if kind == "integer":
        present = values.dropna()
        return present.empty or max(-int(present.min()), int(present.max())) < 2**53
    return kind in ("boolean", "floating", "mixed-integer-float", "decimal", "empty")


def _exact_type(kind: pa.DataType) -> Any:
    """By default a gap would turn 64-bit ids into floats, and each list into an object."""
    if kind in (pa.int64(), pa.uint64(), pa.bool_()) or pa.types.is_nested(kind):
        return pd.ArrowDtype(kind)
    return None
