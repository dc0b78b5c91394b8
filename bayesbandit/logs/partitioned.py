"""A log too large for one machine: Dask runs each summary on its partitions."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import dask
import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.logs.labels import Labels
from bayesbandit.logs.log import Log, joined
from bayesbandit.logs.rows import Rows, add

FAN_IN = 8  # Summaries merged by one task.


@dataclass(frozen=True, eq=False)
class Partition:
    """A recipe for some rows: `steps`, applied in turn to a Dask value or a plain one.

    They run as one task with the summary, so rows neither wait in memory nor change workers.
    """

    source: Any
    steps: tuple[Callable[[Any], Any], ...] = ()

    def then(self, step: Callable[..., Any], *arguments: Any) -> "Partition":
        """This recipe, followed by `step(*arguments, rows)`."""
        return Partition(self.source, (*self.steps, functools.partial(step, *arguments)))

    def task(self, last: Any = None) -> Any:
        return dask.delayed(functools.partial(_follow, self.steps))(self.source, last)


def tasks(partitions: Iterable[Partition], function: Callable[[Any], Any]) -> list[Any]:
    """`function` of each partition, as tasks that share one copy of what it closes over."""
    shared = dask.delayed(functools.partial(_identity, function))()
    return [partition.task(shared) for partition in partitions]


def each(partitions: Iterable[Partition], function: Callable[[Any], Any]) -> tuple[Any, ...]:
    """`function` of each partition, computed."""
    return dask.compute(*tasks(partitions, function))


@dataclass(frozen=True, eq=False, repr=False)
class PartitionedLog(Rows):
    """A log that is read a partition at a time, on your Dask cluster or else on this machine.

    `read_log` gives one for a folder of Parquet files, and `Log.from_frame` for a Dask DataFrame.

    Attributes
    ----------
    sizes
        The rows in each partition. Empty ones are left out.
    blank
        A `Log` with the same columns and actions, and no rows.
    """

    partitions: tuple[Partition, ...]
    sizes: tuple[int, ...]
    blank: Log
    actions: Labels
    action_features: Any
    reward_range: tuple[float, float] | None
    estimated_propensities: bool

    @classmethod
    def of(cls, partitions: Iterable[Partition], sizes: Sequence[int], blank: Log) -> Self:
        """The log whose chunks, in order, these partitions give."""
        starts, total = np.cumsum([0, *sizes]).tolist(), sum(sizes)
        placed = tuple(
            partition.then(_placed, start, size, total)
            for partition, start, size in zip(partitions, starts, sizes, strict=False)
            if size
        )
        facts = blank.actions, blank.action_features, blank.reward_range
        return cls(placed, tuple(filter(None, sizes)), blank, *facts, blank.estimated_propensities)

    def __len__(self) -> int:
        return sum(self.sizes)

    def __repr__(self) -> str:
        return (
            f"PartitionedLog({len(self):,} rows in {len(self.sizes):,} partitions, "
            f"{len(self.actions):,} actions, {len(self.blank.context.names):,} context columns)"
        )

    def reduce[T](self, summarise: Callable[[Log], T], merge: Callable[[T, T], T] = add) -> T:
        if not self.partitions:
            return summarise(self.blank)
        level = tasks(self.partitions, summarise)
        merged = dask.delayed(functools.partial(functools.reduce, merge))
        while len(level) > 1:
            level = [merged(level[at : at + FAN_IN]) for at in range(0, len(level), FAN_IN)]
        return level[0].compute()

    def filter(self, keep: Callable[[Log], np.ndarray]) -> Self:
        """The rows that `keep` marks. It is called again on each pass, and must mark the same."""
        sizes = each(self.partitions, lambda chunk: int(np.count_nonzero(keep(chunk))))
        return self.of((part.then(_kept, keep) for part in self.partitions), sizes, self.blank)

    def head(self, rows: int = 5) -> Log:
        if not rows or not self.partitions:
            return self.blank
        starts = np.cumsum([0, *self.sizes[:-1]]).tolist()
        heads = [
            partition.then(_first, rows - start).task()
            for partition, start in zip(self.partitions, starts, strict=True)
            if start < rows
        ]
        return joined(dask.compute(*heads))

    def collect(self) -> Log:
        """Every row, in this process's memory."""
        return self.head(len(self))

    def persist(self) -> Self:
        """The same log, kept in the workers' memory so that each pass need not read it again."""
        held = dask.persist(*(partition.task() for partition in self.partitions))
        return replace(self, partitions=tuple(map(Partition, held)))

    def in_memory(self, purpose: str, alternative: str) -> Log:
        raise DataError(
            f"{purpose} needs every row in one process, and this log of {len(self):,} rows is "
            f"partitioned. {alternative.rstrip('.')}. To bring rows here, call `log.collect()` "
            "on the log or on one side of a `split`."
        )


def changed() -> DataError:
    return DataError(
        "The log's rows have changed since they were read. Read it again, and if a Dask shuffle "
        "or sample produces it, persist the frame or write it to Parquet first."
    )


def _follow(steps: Sequence[Callable[[Any], Any]], value: Any, last: Any) -> Any:
    for step in steps:
        value = step(value)
    return value if last is None else last(value)


def _identity(value: Any) -> Any:
    return value


def _placed(start: int, size: int, total: int, chunk: Log) -> Log:
    if len(chunk) != size:
        raise changed()
    return replace(chunk, start=start, total=total)


def _kept(keep: Callable[[Log], np.ndarray], chunk: Log) -> Log:
    return chunk.filter(keep)


def _first(rows: int, chunk: Log) -> Log:
    return chunk.head(rows)
