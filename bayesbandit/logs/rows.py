"""What every log offers, whether it is in memory or partitioned.

A computation is a summary of one chunk plus a merge, and runs on either kind through `reduce`.
"""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.logs.labels import Labels

if TYPE_CHECKING:
    from bayesbandit.logs.context import Context
    from bayesbandit.logs.log import Log


def add(first: Any, second: Any) -> Any:
    """The default merge: `+`, item by item within tuples and dicts."""
    if isinstance(first, tuple):
        sums = map(add, first, second)
        return type(first)(*sums) if hasattr(first, "_fields") else tuple(sums)
    if isinstance(first, dict):
        return {key: add(value, second[key]) for key, value in first.items()}
    return first + second


def require_log(log: Any) -> None:
    if not isinstance(log, Rows):
        raise DataError(
            f"Expected a log, not a {type(log).__name__}. Make one with `Log.from_frame`."
        )


class Rows(ABC):
    """Logged decisions, with the facts that hold for the log as a whole."""

    actions: Labels
    action_features: "Context | None"
    reward_range: tuple[float, float] | None
    estimated_propensities: bool

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def reduce[T](self, summarise: "Callable[[Log], T]", merge: Callable[[T, T], T] = add) -> T:
        """Summarise each partition and merge the summaries in row order."""

    @abstractmethod
    def filter(self, keep: "Callable[[Log], np.ndarray]") -> Self:
        """The rows that `keep` marks in each partition."""

    @abstractmethod
    def head(self, rows: int = 5) -> "Log":
        """The first rows, in memory. `head(0)` shows which optional columns the log has."""

    @abstractmethod
    def in_memory(self, purpose: str, alternative: str) -> "Log":
        """This log if it is in memory, else a `DataError` that names the alternative."""

    def reduce_chunks[T](
        self, rows: int, summarise: "Callable[[Log], T]", merge: Callable[[T, T], T] = add
    ) -> T:
        """As `reduce`, but `summarise` is given at most `rows` rows at a time."""
        return self.reduce(
            lambda part: functools.reduce(merge, map(summarise, part.chunks(rows))), merge
        )

    def split(
        self,
        test_share: float = 0.3,
        *,
        by: Literal["row", "user", "time"] | None = None,
        seed: int | None = None,
    ) -> tuple[Self, Self]:
        """Split into a training log and a test log, each in the original order.

        Parameters
        ----------
        by
            "row" splits at random, "user" keeps each user's rows together, and "time" tests on
            the latest rows. The default is "user" when the log has a user column, else "row".
        """
        if not 0 < test_share < 1:
            raise ValueError(f"The test share must lie between 0 and 1, not {test_share}.")
        if by not in (None, "row", "user", "time"):
            raise ValueError(f"Split by 'row', 'user' or 'time', not {by!r}.")
        if by == "user" and self.head(0).user is None:
            raise DataError("The log has no user column. Name one with `user=` when reading it.")
        draw = int(np.random.default_rng(seed).integers(2**62))
        cut = self._latest(math.ceil(test_share * len(self))) if by == "time" else None

        def is_test(chunk: "Log") -> np.ndarray:
            if cut is not None:
                return chunk.moments() >= cut
            return chunk.lottery(draw, by_user=by != "row") < test_share

        train, test = self.filter(lambda chunk: ~is_test(chunk)), self.filter(is_test)
        if not len(train) or not len(test):
            raise DataError(
                f"Splitting {len(self):,} rows leaves one side empty. "
                "Use more rows, another share or another `by`."
            )
        return train, test

    def _latest(self, count: int) -> Any:
        """The last moment at or after which there are `count` rows, narrowed down by histograms."""
        low, high = self.reduce(
            lambda chunk: (
                chunk.moments().min(initial=2**62),
                chunk.moments().max(initial=-(2**62)),
            ),
            lambda a, b: (min(a[0], b[0]), max(a[1], b[1])),
        )
        low, high = int(low), int(high) + 1
        while high - low > 1:
            edges = np.array(range(low, high, -((low - high) // 65_536)))

            def at_or_after(chunk: "Log", edges: np.ndarray = edges) -> np.ndarray:
                return len(chunk) - np.searchsorted(np.sort(chunk.moments()), edges)

            last = np.flatnonzero(self.reduce(at_or_after) >= count)[-1]
            low, high = int(edges[last]), int(edges[last + 1]) if last + 1 < len(edges) else high
        return low
