"""A log as blocks of features to sum over: kept if it is in memory, rebuilt on each pass if not."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from bayesbandit.crm.basis import Basis, block_rows
from bayesbandit.logs.log import Log
from bayesbandit.logs.rows import Rows, add

FOLDS = 4
EVERY_FOLD = tuple(range(FOLDS))
KEPT_BLOCKS = 512  # 2 GB of features.


class Batch(NamedTuple):
    """Rows of one fold. Arrays with an action axis have it first, where sums over it are fast.

    Attributes
    ----------
    barred
        Added to the logits: minus infinity for the actions that were not available.
    lottery
        A number for each row that does not depend on the partitioning.
    target
        The logger's whole distribution, where it is known and still needed.
    """

    fold: int
    features: Any
    action: np.ndarray
    reward: np.ndarray
    propensity: np.ndarray
    weight: np.ndarray
    lottery: np.ndarray
    barred: np.ndarray | None
    target: np.ndarray | None

    def scores(self, weights: np.ndarray) -> np.ndarray:
        """`features @ weights`, over (column of weights, row)."""
        return np.ascontiguousarray((self.features @ weights).T)

    def pull_back(self, slopes: np.ndarray) -> np.ndarray:
        """A gradient in `scores` as one in the weights."""
        return (slopes @ self.features).T

    def softmax(self, logits: np.ndarray) -> np.ndarray:
        """Probabilities over (..., action, row)."""
        if self.barred is not None:
            logits = logits + self.barred
        # The floor keeps logarithms finite, and products clear of slow subnormal numbers.
        chances = np.exp(np.maximum(logits - logits.max(-2, keepdims=True), -40))
        chances /= chances.sum(-2, keepdims=True)
        return chances

    @property
    def logged(self) -> tuple[Any, ...]:
        """The index of each row's logged action in an array over (..., action, row)."""
        return ..., self.action, np.arange(len(self.action))


@dataclass(frozen=True, eq=False)
class Batches:
    """The rows that a policy learns from.

    Attributes
    ----------
    target
        Gives the logger's probabilities for a chunk, over (row, action).
    needed
        Marks the rows of a chunk that can affect the sums, so that the others are skipped.
    """

    log: Rows
    basis: Basis
    seed: int
    target: Callable[[Log], np.ndarray] | None = None
    needed: Callable[[Log], np.ndarray] | None = None

    def sum[T](self, summarise: Callable[[Batch], T], folds: Collection[int] = EVERY_FOLD) -> T:
        """Add up the summaries of these folds' batches."""

        def precisely(batch: Batch) -> T:
            # The optimiser would magnify single-precision rounding, which depends on partitioning.
            return summarise(batch._replace(features=batch.features.astype(float, copy=False)))

        if self._kept is not None:
            return reduce(add, (precisely(batch) for batch in self._kept if batch.fold in folds))
        build = replace(self, log=self.log.head(0))._of  # Workers are not sent the log.
        return self.log.reduce(lambda part: reduce(add, map(precisely, build(part, folds))))

    @cached_property
    def _kept(self) -> list[Batch] | None:
        log = self.log
        if isinstance(log, Log) and len(log) / block_rows(log, self.basis) < KEPT_BLOCKS:
            return list(self._of(log, EVERY_FOLD))
        return None

    def _of(self, log: Log, folds: Collection[int]) -> Iterator[Batch]:
        for chunk in log.chunks(FOLDS * block_rows(log, self.basis, 8 * len(log.actions))):
            fold_of = (FOLDS * chunk.lottery(self.seed)).astype(int)
            if self.needed is not None:
                fold_of[~self.needed(chunk)] = -1
            lottery = chunk.lottery(self.seed + 1, by_user=False)
            target = None if self.target is None else self.target(chunk)
            ones, available = np.ones(len(chunk)), chunk.available
            for fold in folds:
                rows = np.flatnonzero(fold_of == fold)
                yield Batch(
                    fold,
                    self.basis.features(chunk.context.take(rows)),
                    chunk.action[rows],
                    chunk.reward[rows],
                    (ones if chunk.propensity is None else chunk.propensity)[rows],
                    (ones if chunk.weight is None else chunk.weight)[rows],
                    lottery[rows],
                    None if available is None else np.where(available[rows].T, 0, -np.inf),
                    None if target is None else target[rows].T,
                )
