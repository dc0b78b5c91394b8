"""The few numbers for each row that every estimator is made of, and passes over them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from bayesbandit.evaluation.octaves import GROUPS, Octaves
from bayesbandit.logs.hashing import mix
from bayesbandit.logs.log import Log
from bayesbandit.logs.rows import Rows, add

CHUNK_CELLS, CHUNK_ROWS = 2**20, 2**15
SAME = 1e-6  # Weights that differ by less, as through single precision, are equal.


@dataclass(frozen=True)
class Terms:
    """One target on some rows.

    Attributes
    ----------
    w, r
        The importance weight and the reward.
    rarity
        The weight that a uniform target would have: how rarely the logger does this.
    counts
        How many rows each stands for.
    group
        The group that each row's user is hashed to, if users are known.
    direct, q
        A model's reward under the target, and for the logged action.
    """

    w: np.ndarray
    r: np.ndarray
    rarity: np.ndarray
    counts: np.ndarray
    group: np.ndarray | None = None
    direct: np.ndarray | None = None
    q: np.ndarray | None = None

    def octaves(self, weight: np.ndarray) -> Octaves:
        return Octaves.of(weight, self.r, self.rarity, self.counts, self.group)

    def difference(self, other: np.ndarray | float) -> Octaves:
        """The octaves of these weights less those of another policy."""
        change = self.w - other
        return self.octaves(change * (np.abs(change) > SAME * np.abs(other)))


def row_counts(log: Log) -> np.ndarray:
    return np.ones(len(log)) if log.weight is None else np.ascontiguousarray(log.weight)


def groups(log: Log) -> np.ndarray | None:
    return None if log.user is None else (mix(log.user) % np.uint64(GROUPS)).astype(np.int64)


class Pass[T](Protocol):
    """Summarises what was made of each chunk of a log, and adds up the summaries."""

    def __call__(self, summarise: Callable[[T], Any], /) -> Any: ...


def passes[T](log: Rows, width: int, make: Callable[[Log], T]) -> Pass[T]:
    """Passes over `make(chunk)`, for chunks in which `width` numbers a row fit in memory.

    For a log in memory each chunk's result is kept; a partitioned one makes it again each time.
    """
    rows = min(max(CHUNK_CELLS // width, 1), CHUNK_ROWS)
    if isinstance(log, Log):
        made = [make(chunk) for chunk in log.chunks(rows)]
        return lambda summarise: functools.reduce(add, map(summarise, made))
    return lambda summarise: log.reduce_chunks(rows, lambda chunk: summarise(make(chunk)))
