"""The context of many rows, in one form whatever it was given as."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayesbandit.errors import DataError, refuse_rows

if TYPE_CHECKING:
    import pandas as pd

MAX_COLUMNS = 2**22


class Integers(tuple[str, ...]):
    """Levels that were given as integers, and go back into a frame as such."""


class Category(NamedTuple):
    """A categorical column: each row's position in `levels`, or -1 where it is missing."""

    codes: np.ndarray
    levels: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Context:
    """Named columns. `numbers` holds the numeric ones, dense or CSR, with NaN for missing."""

    names: tuple[str, ...]
    numbers: Any
    categories: Mapping[str, Category] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.numbers.shape[0]

    @property
    def numeric(self) -> tuple[str, ...]:
        """The names of the columns of `numbers`."""
        return tuple(name for name in self.names if name not in self.categories)

    @property
    def sparse(self) -> bool:
        return not isinstance(self.numbers, np.ndarray)

    def take(self, rows: np.ndarray | slice) -> "Context":
        categories = {
            name: Category(codes[rows], levels) for name, (codes, levels) in self.categories.items()
        }
        return Context(self.names, self.numbers[rows], categories)

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        numbers = self.numbers.toarray() if self.sparse else self.numbers
        frame = pd.DataFrame(numbers, columns=list(self.numeric))
        categories = {
            name: pd.Categorical.from_codes(
                codes,
                pd.Index(list(map(int, levels)))
                if isinstance(levels, Integers)
                else pd.Index(levels, dtype="str"),
            )
            for name, (codes, levels) in self.categories.items()
        }
        return pd.concat([frame, pd.DataFrame(categories)], axis=1)[list(self.names)]


def stacked(parts: Sequence[Context]) -> Context:
    """The rows of dense contexts that have the same columns."""
    categories = {}
    for name in parts[0].categories:
        places: dict[str, int] = {}
        codes = []
        for own, levels in (part.categories[name] for part in parts):
            merged = [places.setdefault(level, len(places)) for level in levels]
            codes.append(np.array([*merged, -1], np.int32)[own])
        whole = all(isinstance(part.categories[name].levels, Integers) for part in parts)
        categories[name] = Category(np.concatenate(codes), (Integers if whole else tuple)(places))
    return Context(parts[0].names, np.concatenate([part.numbers for part in parts]), categories)


def numbered(count: int) -> tuple[str, ...]:
    """The names of an array's columns."""
    if count > MAX_COLUMNS:
        raise DataError(f"The context has {count:,} columns, and the limit is {MAX_COLUMNS:,}.")
    return tuple(f"x{column}" for column in range(count))


def as_context(
    data: Any, names: Sequence[str] | None = None, categorical: Collection[str] = ()
) -> Context:
    """Read a log, frame, 2-D array, sparse matrix, mapping of columns or list of rows.

    Given `names`, labelled data gives up those columns, and an array's are so named in order.
    """
    if isinstance(data, Context):
        return data
    if isinstance(vars(data).get("context") if hasattr(data, "__dict__") else None, Context):
        return data.context
    if isinstance(data, list | tuple) and not (data and isinstance(data[0], Mapping)):
        data = _as_array(data)
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(float if data.dtype.kind in "biuf" else object), np.nan)
    if not (isinstance(data, np.ndarray) or hasattr(data, "tocsr")):
        from bayesbandit.logs.frames import frame_context

        return frame_context(data, names, categorical)

    if data.ndim != 2 or (names is not None and data.shape[1] != len(names)):
        width = "columns" if names is None else len(names)
        raise DataError(
            f"The context has shape {data.shape}, not (rows, {width}). "
            "Give one row for each decision and one column for each feature."
        )
    names = numbered(data.shape[1]) if names is None else tuple(names)
    if isinstance(data, np.ndarray) and (categorical or data.dtype.kind not in "biuf"):
        from bayesbandit.logs.frames import frame_context

        return frame_context(dict(zip(names, data.T, strict=True)), names, categorical)
    return numeric_context(data, names)


def numeric_context(matrix: Any, names: tuple[str, ...]) -> Context:
    """A context of numbers alone. Floats keep their precision and their memory."""
    dtype = np.float32 if matrix.dtype == np.float32 else np.float64
    if isinstance(matrix, np.ndarray):
        numbers = values = np.asarray(matrix, dtype=dtype)
    else:
        from scipy.sparse import csr_array

        numbers = csr_array(matrix, dtype=dtype)
        values = numbers.data
    if not all_finite(values):
        if values is not numbers:
            raise DataError("A sparse context holds NaN or infinity. Pass it as a dense array.")
        for column in np.flatnonzero(np.isinf(numbers).any(0)):
            bad, remedy = np.isinf(numbers[:, column]), "Use NaN for a missing value."
            refuse_rows(bad, names[column], "is infinite", remedy)
    return Context(names, numbers)


def all_finite(values: np.ndarray) -> bool:
    """Whether no value is NaN or infinite, found without allocating."""
    return values.size == 0 or bool(np.isfinite(values.min()) and np.isfinite(values.max()))


def _as_array(rows: Sequence[Any]) -> np.ndarray:
    try:
        array = np.asarray(rows)
    except ValueError:
        raise DataError("The rows of the context differ in length.") from None
    return array if array.dtype.kind in "biuf" else np.array(rows, dtype=object)
