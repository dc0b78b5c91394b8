"""Making a `PartitionedLog` of tables: one pass finds the actions, and a second checks each row."""

import operator
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesbandit.errors import DataError, rows_from
from bayesbandit.logs import frames
from bayesbandit.logs.actions import action_table
from bayesbandit.logs.layout import Layout
from bayesbandit.logs.log import Log
from bayesbandit.logs.partitioned import Partition, PartitionedLog, changed, each
from bayesbandit.logs.validation import frame_log


def from_dask(frame: Any, layout: Layout) -> PartitionedLog:
    """The log of a Dask DataFrame, with its partitions."""
    layout = layout.recorded([frame._meta.attrs], frame.columns)
    layout.unused(frame.columns)
    used = [frames.column(frame._meta, name).name for name in layout.columns]
    return _validated([Partition(part) for part in frame[used].to_delayed()], layout)


def from_readers(readers: Sequence[Callable[[], pd.DataFrame]], layout: Layout) -> PartitionedLog:
    """The log of the tables that these functions return."""
    return _validated([Partition(None).then(_read, reader) for reader in readers], layout)


def _validated(tables: list[Partition], layout: Layout) -> PartitionedLog:
    surveys = each(tables, lambda frame: _survey(layout, frame))
    lengths, found, categorical = zip(*surveys, strict=True)
    if not sum(lengths):
        raise DataError(f"Column {layout.names.get('action')!r} has no rows: the log is empty.")
    actions = layout.actions({label for labels in found for label in labels})
    features = action_table(layout.given.get("action_features"), actions)
    layout = replace(
        layout,
        given={**layout.given, "actions": actions, "action_features": features},
        recorded_actions=None,
        categorical=tuple(dict.fromkeys(name for names in categorical for name in names)),
    )
    sizes = [length for length in lengths if length]
    starts = np.cumsum([0, *sizes[:-1]]).tolist()
    filled = (table for table, length in zip(tables, lengths, strict=True) if length)
    chunks = [x.then(_built, layout, start) for x, start in zip(filled, starts, strict=True)]

    checks = each(chunks, lambda chunk: (_checksum(chunk), chunk.fingerprint(), chunk.reward_range))
    sums, shares, ranges = zip(*checks, strict=True)
    facts = sum(shares), None if None in ranges else ranges[0]
    chunks = [x.then(_identified, own, *facts) for x, own in zip(chunks, sums, strict=True)]
    blank = chunks[0].task(operator.methodcaller("take", np.arange(0))).compute()
    return PartitionedLog.of(chunks, sizes, blank)


def _read(reader: Callable[[], pd.DataFrame], _: None) -> pd.DataFrame:
    return reader()


def _survey(layout: Layout, frame: pd.DataFrame) -> tuple[int, list[Any], list[str]]:
    """A table's length, its actions, and the context columns that it shows to be categorical."""
    if not len(frame):
        return 0, [], []
    name = layout.names["action"]
    kinds = [
        column
        for column in layout.context or ()
        if not frames.holds_numbers(frames.column(frame, column), column, layout.categorical)
    ]
    actions = frames.distinct(frames.column(frame, name), name)[1]
    return len(frame), actions, [*layout.categorical, *kinds]


def _built(layout: Layout, start: int, frame: pd.DataFrame) -> Log:
    with rows_from(start):
        return replace(frame_log(frame, layout), start=start)


def _checksum(chunk: Log) -> int:
    return zlib.crc32(chunk.action.astype(np.uint16), zlib.crc32(chunk.reward.astype(np.float32)))


def _identified(checksum: int, whole: int, reward_range: Any, chunk: Log) -> Log:
    # Rows that came in another order would cross from the test side of a split to the training.
    if _checksum(chunk) != checksum:
        raise changed()
    return replace(chunk, origin=chunk.origins(whole), reward_range=reward_range)
