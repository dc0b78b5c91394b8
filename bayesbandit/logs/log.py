"""A validated log of decisions, in memory."""

import os
import zlib
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.logs.context import Context, stacked
from bayesbandit.logs.hashing import hash_texts, mix, shuffled
from bayesbandit.logs.labels import Labels, text
from bayesbandit.logs.rows import Rows, add

if TYPE_CHECKING:
    import pandas as pd

_PER_ROW = (
    "action",
    "reward",
    "propensity",
    "weight",
    "available",
    "logging_probabilities",
    "user",
    "time",
    "origin",
)


@dataclass(frozen=True, eq=False, repr=False)
class Log(Rows):
    """Rows of context, action, propensity and reward. Build one with a `from_` method.

    Attributes
    ----------
    action
        Each row's position in `actions`, which gives the order of every array.
    weight
        How many rows each one stands for, where the log was subsampled.
    available, logging_probabilities
        Over (row, action): what could be chosen, and the logger's whole distribution.
    user, time
        Integers: a hash of the user's id, and any number that rises with time.
    action_features
        One row for each action.
    reward_range
        The lowest and highest possible reward, where stated or where all rewards are 0 or 1.
    origin
        Identifies a row by the log it was first part of and its place there.
    start, total
        Where these rows begin in the log that they are a chunk of, and that log's length.
    """

    context: Context
    action: np.ndarray
    reward: np.ndarray
    propensity: np.ndarray | None
    actions: Labels
    weight: np.ndarray | None = None
    available: np.ndarray | None = None
    logging_probabilities: np.ndarray | None = None
    user: np.ndarray | None = None
    time: np.ndarray | None = None
    action_features: Context | None = None
    reward_range: tuple[float, float] | None = None
    estimated_propensities: bool = False
    origin: np.ndarray | None = None
    start: int = 0
    total: int | None = None

    @staticmethod
    def from_arrays(
        *,
        context: Any = None,
        action: Any,
        reward: Any,
        propensity: Any,
        actions: Iterable[Hashable] | None = None,
        categorical: Collection[str] = (),
        **optional: Any,
    ) -> "Log":
        """Build a log from one array for each role.

        `optional` takes `weight`, `available`, `logging_probabilities`, `user`, `time`,
        `action_features` and `reward_range`.

        >>> Log.from_arrays(action=["b", "a"], reward=[1, 0], propensity=[0.5, 0.5]).actions
        ('a', 'b')
        """
        from bayesbandit.logs.validation import build_log

        return build_log(context, action, reward, propensity, actions, categorical, {}, **optional)

    @staticmethod
    def from_frame(
        frame: Any,
        *,
        action: str = "action",
        reward: str = "reward",
        propensity: str | None = "propensity",
        context: Sequence[str] | None = None,
        categorical: Collection[str] = (),
        actions: Iterable[Hashable] | None = None,
        **optional: Any,
    ) -> Any:
        """Build a log from a pandas or Polars DataFrame, or a `PartitionedLog` from a Dask one.

        Only the columns listed in `context` are context, since a log also holds what was known
        only after the decision. `optional` is as in `from_arrays`; a string names a column.
        A frame from `to_frame` remembers its own context and optional columns.
        """
        from bayesbandit.logs.frames import as_frame
        from bayesbandit.logs.layout import Layout
        from bayesbandit.logs.validation import frame_log

        roles = {"action": action, "reward": reward, "propensity": propensity, "actions": actions}
        layout = Layout.of(context, categorical, **roles, **optional)
        if hasattr(frame, "to_delayed"):
            from bayesbandit.logs.partitioning import from_dask

            return from_dask(frame, layout)
        table = as_frame(frame)
        layout = layout.recorded([table.attrs], table.columns)
        layout.unused(table.columns)
        return frame_log(table, layout)

    @staticmethod
    def from_obp(feedback: Mapping[str, Any], **optional: Any) -> Any:
        """Build a log from Open Bandit Pipeline's dict, or a `SlateLog` from its slate dict.

        Several positions become the categorical context column "position". `optional` is as in
        `from_arrays`.
        """
        from bayesbandit.logs.obp import from_obp

        return from_obp(feedback, **optional)

    def __len__(self) -> int:
        return len(self.action)

    def __repr__(self) -> str:
        mean = f", mean reward {np.average(self.reward, weights=self.weight):.4g}" if self else ""
        return (
            f"Log({len(self):,} rows, {len(self.actions):,} actions, "
            f"{len(self.context.names):,} context columns{mean})"
        )

    def to_frame(self) -> "pd.DataFrame":
        """Columns action, reward and propensity, then the context, then any optional columns.

        `Log.from_frame` gives the same log back, with no other arguments.
        """
        from bayesbandit.logs.exporting import to_frame

        return to_frame(self)

    def to_parquet(self, path: str | os.PathLike[str]) -> None:
        """Write a file from which `read_log(path)` gives the same log back."""
        from bayesbandit.logs.exporting import to_parquet

        to_parquet(self, path)

    def to_obp(self) -> dict[str, Any]:
        """Open Bandit Pipeline's dict. A context column "position" becomes its position."""
        from bayesbandit.logs.obp import to_obp

        return to_obp(self)

    def propensities(self, purpose: str) -> np.ndarray:
        """The propensities, or a `DataError` saying that `purpose` needs them."""
        if self.propensity is None:
            raise DataError(
                f"{purpose} needs propensities, and the log has none. Log them, or accept "
                "estimates with no guarantee from `bayesbandit.estimate_propensities(log)`."
            )
        return self.propensity

    def take(self, rows: np.ndarray | slice) -> "Log":
        """A log of the rows at these positions, or of those that a mask marks."""
        return self._identified()._rows(rows, 0, None)

    def chunks(self, rows: int) -> Iterator["Log"]:
        """Consecutive views of at most `rows` rows: always at least one, which may be empty."""
        for start in range(0, max(len(self), 1), rows):
            yield self._rows(
                slice(start, start + rows), self.start + start, self.total or len(self)
            )

    def reduce[T](self, summarise: Callable[["Log"], T], merge: Callable[[T, T], T] = add) -> T:
        return summarise(self)

    def filter(self, keep: Callable[["Log"], np.ndarray]) -> "Log":
        return self.take(np.flatnonzero(keep(self)))

    def head(self, rows: int = 5) -> "Log":
        return self.take(slice(rows)) if rows else self._rows(slice(0), 0, None)

    def in_memory(self, purpose: str, alternative: str) -> "Log":
        return self

    def lottery(self, seed: int, by_user: bool = True) -> np.ndarray:
        """A uniform number in (0, 1) for each row, the same however the log is partitioned.

        A user's rows share a number. Without users the numbers are evenly spaced, so that a
        threshold cuts off an exact share of the rows.
        """
        total = self.total or len(self)
        if by_user and self.user is not None:
            # With the seed alone, splitting one side of a split again would move no user.
            key = hash_texts([f"{seed} of {total}"])[0]
            return ((mix(self.user ^ key) >> np.uint64(12)) + 0.5) / 2**52
        key = hash_texts([str(seed)])[0]
        return (shuffled(self.start, len(self), total, key) + 0.5) / max(total, 1)

    def moments(self) -> np.ndarray:
        """Each row's time, or its place in the log where there is no time column."""
        return self.start + np.arange(len(self)) if self.time is None else self.time

    def action_hashes(self) -> np.ndarray:
        return hash_texts(text(label) for label in self.actions)[self.action]

    def fingerprint(self) -> int:
        """This chunk's share of a hash of the whole log's actions: the shares add up to it.

        Rewards are left out, since the same decisions can be read with another reward column.
        """
        places = np.arange(self.start, self.start + len(self), dtype=np.uint64)
        return int(mix(self.action_hashes() + places).sum())

    def origins(self, fingerprint: int | None = None) -> np.ndarray:
        """Each row's `origin`. A chunk of a log that has none yet needs the whole's fingerprint."""
        if self.origin is not None:
            return self.origin
        if fingerprint is None:
            fingerprint = self.fingerprint()
            # Two logs may well share actions that are this few or this regular.
            if len(zlib.compress(self.action[:4096].astype(np.uint8))) < 64 + len(self.actions):
                fingerprint += zlib.crc32(self.reward.astype(np.float32)) << 32
        places = np.arange(self.start, self.start + len(self), dtype=np.uint64)
        return places + np.uint64(fingerprint % 2**64)

    def _identified(self) -> "Log":
        if self.origin is None:
            object.__setattr__(self, "origin", self.origins())
        return self

    def _rows(self, rows: np.ndarray | slice, start: int, total: int | None) -> "Log":
        present = {name: getattr(self, name) for name in _PER_ROW}
        taken = {name: values[rows] for name, values in present.items() if values is not None}
        return replace(self, context=self.context.take(rows), start=start, total=total, **taken)


def joined(logs: Sequence[Log]) -> Log:
    """Chunks of one log, as one."""
    present = [name for name in _PER_ROW if getattr(logs[0], name) is not None]
    columns: Any = {x: np.concatenate([getattr(log, x) for log in logs]) for x in present}
    context = stacked([log.context for log in logs])
    return replace(logs[0], context=context, start=0, total=None, **columns)
