"""From named context columns to the numbers that a model reads."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.jit import jit
from bayesbandit.logs.context import Category, Context, all_finite, as_context, numbered
from bayesbandit.logs.labels import text
from bayesbandit.logs.rows import Rows
from bayesbandit.logs.survey import Indicator, limited, survey, totals
from bayesbandit.storage import State, checked

MAX_LEVELS = 1_000
LARGEST = 1e100  # Sums of the squares of larger numbers would overflow.
_FLOATS = float, np.floating

# A log holds a boolean column as numbers, so its levels go by either name.
_TRUTHS: dict[str | None, str | None] = {"True": "1", "False": "0", "1": "True", "0": "False"}


@dataclass(slots=True)
class Encoded:
    """Rows of features, and over (row, column) where a value was of a kind never seen."""

    matrix: Any
    novel: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice) -> "Encoded":
        return Encoded(self.matrix[rows], None if self.novel is None else self.novel[rows])

    def dense(self) -> np.ndarray:
        """The features as a C-ordered array of doubles."""
        matrix = self.matrix if isinstance(self.matrix, np.ndarray) else self.matrix.toarray()
        return np.ascontiguousarray(matrix, dtype=np.float64)


@dataclass(frozen=True, eq=False)
class Encoder:
    """Matches columns by name. The features are the numeric columns, then the indicators.

    Numbers keep their units. A missing number takes its column's `fill` and sets an indicator.
    A level or a gap that has no indicator sets none, and is reported as novel. An `untyped`
    column has shown no value yet, and is a category until its first one is a number.
    """

    columns: tuple[str, ...]
    numeric: tuple[str, ...]
    fill: np.ndarray
    indicators: tuple[Indicator, ...] = ()
    untyped: tuple[str, ...] = ()

    @classmethod
    def blank(cls, context: int | Sequence[str], categorical: Collection[str] = ()) -> Self:
        """An encoder for a count or a list of columns, none of whose values have been seen."""
        names = [context] if isinstance(context, str) else context
        columns = tuple(map(str, names)) if isinstance(names, Collection) else numbered(names)
        if len(set(columns)) < len(columns) or not set(columns) >= set(categorical):
            raise DataError("Name each context column once, the categorical ones among them.")
        numeric = tuple(name for name in columns if name not in categorical)
        return cls(columns, numeric, np.zeros(len(numeric)))

    @classmethod
    def undecided(cls, context: int | Sequence[str], categorical: Collection[str] = ()) -> Self:
        """As `blank`, but a named column's kind waits for its first value."""
        blank = cls.blank(context, categorical)
        if not isinstance(context, Collection):
            return blank
        return cls(blank.columns, (), np.zeros(0), untyped=blank.numeric)

    @classmethod
    def fit(cls, data: Rows | Context, max_levels: int = MAX_LEVELS) -> Self:
        """The encoder of a log's context, or of a table such as the action features."""
        context = data if isinstance(data, Context) else data.head(0).context
        sums, counts, levels = survey(data, lambda part: part, max_levels)
        blank = cls(context.names, context.numeric, sums / np.maximum(counts, 1))
        return blank._with(levels)

    def extended(self, data: Rows | Context, max_levels: int = MAX_LEVELS) -> Self:
        """This encoder with features added for whatever in a log or context is novel."""
        typed = self._typed(data) if self.untyped and isinstance(data, Context) else self
        found = survey(data, typed.conform, max_levels)[2]
        limited(found | set(self.indicators), max_levels)
        return typed._with(found)

    def refilled(self, means: np.ndarray) -> Self:
        """With these as the fills of the numeric columns that have had no gap yet."""
        settled = [(name, None) in self._feature for name in self.numeric]
        return replace(self, fill=np.where(settled, self.fill, means))

    @cached_property
    def width(self) -> int:
        return len(self.numeric) + len(self.indicators)

    @cached_property
    def categorical(self) -> tuple[str, ...]:
        numeric = set(self.numeric)
        return tuple(name for name in self.columns if name not in numeric)

    @property
    def features(self) -> tuple[str, ...]:
        """A name for each feature, such as "age" or "device=phone"."""
        return self.numeric + tuple(
            f"{name} is missing" if level is None else f"{name}={level}"
            for name, level in self.indicators
        )

    def conform(self, data: Any) -> Context:
        """Any contexts, or one, as this encoder's columns: in its order and each of its kind."""
        if isinstance(data, Mapping) and all(np.ndim(value) == 0 for value in data.values()):
            data = [data]
        elif getattr(data, "ndim", None) == 1 and (
            hasattr(data, "iloc") or len(data) == len(self.columns)
        ):
            data = [self.values(data)]
        if not self.columns:
            rows = data.shape[0] if hasattr(data, "shape") else len(as_context(data))
            return Context((), np.empty((rows, 0)))
        by_position = self._by_position(getattr(data, "columns", ()))
        context = as_context(data, *(() if by_position else (self.columns, self.categorical)))
        if context.names == self.columns and context.numeric == self.numeric:
            return context
        by_position = self._by_position(context.names)
        if by_position and not context.categories and not self.categorical:
            return Context(self.columns, context.numbers)
        from bayesbandit.logs import frames

        frame = context.to_frame()
        if by_position:
            frame = frame.set_axis(list(self.columns), axis=1)
        parsed = {name: frames.numbers(frames.column(frame, name), name) for name in self.numeric}
        return frames.frame_context(frame.assign(**parsed), self.columns, self.categorical)

    def context_of(self, rows: Sequence[Any]) -> Context:
        """The `values` of some rows as a context."""
        declared = [name for name in self.categorical if name not in self.untyped]
        table = np.empty((len(rows), len(self.columns)), object)
        for place, row in enumerate(rows):
            table[place] = np.fromiter(row, object)
        return as_context(table, self.columns, declared) if self.columns else self.conform(table)

    def indicator_codes(self, data: Any) -> np.ndarray:
        """Over (row, categorical column), the feature that a value sets, or -1."""
        context = self.conform(data)
        found = [self._lookup(name, context.categories[name]) for name in self.categorical]
        return np.array(found, dtype=np.int64).reshape(len(found), len(context)).T

    def encode(self, data: Any) -> Encoded:
        """Encode many rows. A complete numeric context comes back as it is, without a copy."""
        context = self.conform(data)
        numbers, rows = context.numbers, np.arange(len(context))
        categories = dict(context.categories)
        if not context.sparse and not all_finite(numbers):
            gaps = np.isnan(numbers)
            numbers = np.where(gaps, self.fill, numbers)
            for place in np.flatnonzero(gaps.any(0)):
                categories[self.numeric[place]] = Category(-gaps[:, place].astype(int), ("given",))
        if not categories and not self.indicators:
            return Encoded(numbers)

        novel = np.zeros((len(rows), len(self.columns)), dtype=bool)
        hot_rows, hot_features = [rows[:0]], [rows[:0]]
        for name, column in categories.items():
            features = self._lookup(name, column)
            unknown = features < 0
            present = name in self.numeric and column.codes >= 0
            novel[:, self.columns.index(name)] = unknown & ~np.asarray(present)
            hot_rows.append(rows[~unknown])
            hot_features.append(features[~unknown])
        hot = np.concatenate(hot_rows), np.concatenate(hot_features)
        matrix = np.zeros((len(rows), self.width))
        matrix[:, : len(self.numeric)] = numbers.toarray() if context.sparse else numbers
        matrix[hot] = 1
        return Encoded(matrix, novel if novel.any() else None)

    def encode_row(self, values: Any) -> Encoded:
        """Encode the `values` of one row, without pandas."""
        if type(values) is np.ndarray:
            return Encoded(values[None])
        features, novel = [0.0] * self.width, None
        for column, (name, place, value) in enumerate(
            zip(self.columns, self._places, values, strict=True)
        ):
            if place < 0 and type(value) is str and (name, value) in self._feature:
                level: str | None = value
            elif place < 0:
                level = None if _is_missing(value) else self._spelled(name, text(value))
            else:
                number = value if type(value) is float else _number(value, name)
                if -LARGEST < number < LARGEST:
                    features[place] = number
                    continue
                if not math.isnan(number):
                    raise DataError(
                        f"Column {name!r} holds {number}. Pass None for a missing value."
                    )
                features[place], level = self.fill[place], None
            if (name, level) in self._feature:
                features[self._feature[name, level]] = 1.0
            else:
                novel = np.zeros((1, len(values)), dtype=bool) if novel is None else novel
                novel[0, column] = True
        return Encoded(np.array(features, ndmin=2), novel)

    def values(self, x: Any) -> Any:
        """A copy of one mapping, Series, one-row frame or 1-D array, in the order of `columns`.

        It is an array if the values are the features as they stand, and otherwise a list.
        """
        if not self.columns:
            return []
        values = x if type(x) is np.ndarray else self._ordered(x)
        if self._plain_shape is not None:
            try:
                row = np.array(values, np.float64)
                if row.shape == self._plain_shape and _ordinary(row):
                    return row
            except (TypeError, ValueError, OverflowError):
                pass  # `encode_row` will name the column.
        return self._ordered(values)

    def _ordered(self, x: Any) -> list[Any]:
        if hasattr(x, "iloc") and x.ndim == 2 and len(x) == 1:
            x = x.astype(object).iloc[0]  # As they are: beside floats, long integers would round.
        if hasattr(x, "iloc") and x.ndim == 1:
            names, x = _names(x.index), x.tolist()
            if names != self.columns and not self._by_position(names):
                x = dict(zip(names, x, strict=True))
        if isinstance(x, (dict, Mapping)):  # A dict is the quicker check.
            named = x if self.columns[0] in x else {str(key): x[key] for key in x}
            try:
                return [named[name] for name in self.columns]
            except KeyError as error:
                raise DataError(
                    f"There is no column {error.args[0]!r} in the context. Give each of "
                    f"{list(self.columns)!r:.300}, with None for a missing value."
                ) from None
        values = x.tolist() if isinstance(x, np.ndarray) else x
        if not isinstance(values, list | tuple) or len(values) != len(self.columns):
            raise DataError(
                f"Expected one context: a mapping, a Series or {len(self.columns)} values in the "
                f"order {list(self.columns)!r:.300}."
            )
        return list(values)

    def refuse_nan(self, values: Any) -> None:
        """Refuse a NaN in a column that has never had a gap: it is more likely a fault than one."""
        for name, value in zip(self.columns, values, strict=True):
            if isinstance(value, _FLOATS) and value != value and (name, None) not in self._feature:
                raise DataError(f"Column {name!r} is NaN. If the value is missing, pass None.")

    def to_state(self) -> State:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        columns, numeric, indicators = state["columns"], state["numeric"], state["indicators"]
        blank = cls.blank(columns, set(columns) - set(numeric))
        if (blank.columns, blank.numeric) != (columns, numeric) or not all(
            name in columns and isinstance(level, str | None) for name, level in indicators
        ):
            raise DataError("the encoder's columns disagree")
        untyped = tuple(name for name in blank.categorical if name in state["untyped"])
        return cls(columns, numeric, checked(state["fill"], (len(numeric),)), indicators, untyped)

    def _typed(self, context: Context) -> Self:
        """With the kind settled of each untyped column that has a value in `context`."""
        if self._by_position(context.names):
            context = Context(self.columns, context.numbers) if not context.categories else context
        fills = dict(zip(self.numeric, self.fill, strict=True))
        for name, total, count in zip(context.numeric, *totals(context), strict=True):
            if name in self.untyped and count:
                fills[name] = total / count
        shown = {name for name, (codes, _) in context.categories.items() if (codes >= 0).any()}
        numeric = tuple(name for name in self.columns if name in fills)
        untyped = tuple(name for name in self.untyped if name not in fills.keys() | shown)
        return replace(
            self, numeric=numeric, fill=np.array([fills[x] for x in numeric]), untyped=untyped
        )

    def _spelled(self, name: str, level: str) -> str | None:
        """An unknown level as a file's reader would have had it, if that is known: trimmed."""
        if (name, level) in self._feature:
            return level
        trimmed = level.strip() or None
        return trimmed if (name, trimmed) in self._feature else level

    def _lookup(self, name: str, column: Category) -> np.ndarray:
        levels = (*(self._spelled(name, level) for level in column.levels), None)
        features = [self._feature.get((name, level), -1) for level in levels]
        return np.array(features)[column.codes]

    def _by_position(self, names: Collection[Any]) -> bool:
        """Whether columns so named match by position: they do if either side came from an array."""
        return (
            len(names) == len(self.columns)
            and self._unnamed in (self.columns, tuple(names))
            and set(map(str, names)).isdisjoint(self.columns)
        )

    @cached_property
    def _unnamed(self) -> tuple[str, ...]:
        return numbered(len(self.columns))

    def _with(self, found: set[Indicator]) -> Self:
        def order(item: Indicator) -> tuple[int, bool, str]:
            return self.columns.index(item[0]), item[1] is None, item[1] or ""

        spelled = {(name, x if x is None else self._spelled(name, x)) for name, x in found}
        new = sorted(spelled - self._feature.keys(), key=order)
        return replace(self, indicators=self.indicators + tuple(new)) if new else self

    @cached_property
    def _feature(self) -> dict[Indicator, int]:
        places = {item: place for place, item in enumerate(self.indicators, len(self.numeric))}
        return {(name, _TRUTHS.get(x, x)): place for (name, x), place in places.items()} | places

    @cached_property
    def _places(self) -> list[int]:
        places = {name: place for place, name in enumerate(self.numeric)}
        return [places.get(name, -1) for name in self.columns]

    @cached_property
    def _plain_shape(self) -> tuple[int] | None:
        return None if self.indicators or self.categorical else (self.width,)


_last_index: tuple[Any, tuple[Any, ...]] = None, ()


def _names(index: Any) -> tuple[Any, ...]:
    """A Series' labels. They are slow to read, and a frame's rows all have the same ones."""
    global _last_index
    if not index.is_((last := _last_index)[0]):
        last = _last_index = index, tuple(index.tolist())
    return last[1]


@jit
def _ordinary(row: np.ndarray) -> bool:
    """Whether all of a row's values are present, and not too large."""
    total = 0.0
    for value in row:
        total += abs(value)
    return total < LARGEST


def _is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return False
    return value is None or type(value).__name__ in ("NAType", "NaTType") or value != value


def _number(value: Any, name: str) -> float:
    try:
        return (
            float(value) if isinstance(value, (int, Real)) or not _is_missing(value) else math.nan
        )
    except (TypeError, ValueError, OverflowError):
        raise DataError(
            f"Column {name!r} is numeric, but holds {value!r:.60}. "
            "Correct it, or list the column in `categorical`."
        ) from None
