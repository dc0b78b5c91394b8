"""What a log's context columns hold: the sums of their numbers, and their levels and gaps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.logs.context import Context, all_finite
from bayesbandit.logs.rows import Rows

type Indicator = tuple[str, str | None]  # A column and one of its levels; None is "missing".


def survey(
    data: Rows | Context, read: Callable[[Context], Context], max_levels: int
) -> tuple[Any, ...]:
    """`totals` and `_levels` of a whole log or context."""

    def one(context: Context) -> tuple[Any, ...]:
        context = read(context)
        return *totals(context), limited(_levels(context), max_levels)

    def merge(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
        return a[0] + b[0], a[1] + b[1], limited(a[2] | b[2], max_levels)

    return one(data) if isinstance(data, Context) else data.reduce(lambda x: one(x.context), merge)


def totals(context: Context) -> tuple[np.ndarray, np.ndarray]:
    """The sum and the count of each numeric column's present values."""
    sums = np.asarray(context.numbers.sum(0, dtype=np.float64))
    counts = np.full(len(sums), len(context))
    for column in np.flatnonzero(np.isnan(sums)):
        values = context.numbers[:, column]
        sums[column], counts[column] = np.nansum(values), np.isfinite(values).sum()
    return sums, counts


def _levels(context: Context) -> set[Indicator]:
    found: set[Indicator] = set()
    if not context.sparse and not all_finite(context.numbers):
        gaps = np.isnan(context.numbers).any(0)
        found = {(name, None) for name, gap in zip(context.numeric, gaps, strict=True) if gap}
    for name, (codes, levels) in context.categories.items():
        choices = (None, *levels)
        found |= {(name, choices[code]) for code in np.flatnonzero(np.bincount(codes + 1))}
    return found


def limited(found: set[Indicator], max_levels: int) -> set[Indicator]:
    counts: dict[str, int] = {}
    for name, _ in found:
        counts[name] = counts.get(name, 0) + 1
    for name, count in counts.items():
        if count > max_levels:
            raise DataError(
                f"Column {name!r} has {count:,} levels; the limit is {max_levels:,}, since each "
                "becomes a feature. If it identifies users, pass it as `user=` and not as "
                "context. Otherwise group its rare levels."
            )
    return found
