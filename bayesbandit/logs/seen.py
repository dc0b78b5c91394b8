"""Recognising the rows that something was fitted on, from hashes alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from bayesbandit.logs.hashing import hash_numbers, hash_texts, mix
from bayesbandit.logs.log import Log
from bayesbandit.logs.rows import Rows
from bayesbandit.storage import State, checked

KEPT = 32_768


def _none() -> np.ndarray:
    return np.empty(0, np.uint64)


@dataclass(frozen=True, eq=False)
class Seen:
    """The smallest hashes of a log's rows: all of a small log, a uniform sample of a large one.

    `identities` also cover where a row came from, so a match is certain. `contents` cover only
    what it holds, and so survive being cut out of a frame by hand; since discrete rows repeat by
    chance, they count only when far more match than the log's own repeats predict.
    """

    columns: tuple[str, ...] = ()
    identities: np.ndarray = field(default_factory=_none)
    contents: np.ndarray = field(default_factory=_none)

    @classmethod
    def of(cls, log: Rows, columns: Sequence[str] | None = None) -> "Seen":
        names = tuple(log.head(0).context.names if columns is None else columns)

        def summarise(chunk: Log) -> Seen:
            contents = _contents(chunk, names)
            return cls(names, _smallest(mix(contents + chunk.origins())), _smallest(contents))

        return log.reduce(summarise, cls.__or__)

    def __or__(self, other: "Seen") -> "Seen":
        identities = _smallest(np.concatenate([self.identities, other.identities]))
        contents = _smallest(np.concatenate([self.contents, other.contents]))
        return Seen(self.columns or other.columns, identities, contents)

    def overlap(self, log: Rows) -> float:
        """About what share of `log` was seen; exactly 0 when there is no sign that any was."""
        if not len(self.identities):
            return 0.0
        other = Seen.of(log, self.columns)
        ours, theirs = _comparable(self.identities, other.identities)
        if matches := np.isin(theirs, ours).sum():
            return float(matches / len(theirs))

        ours, theirs = _comparable(self.contents, other.contents)
        (known, times), (found, repeats) = (
            np.unique(x, return_counts=True) for x in (ours, theirs)
        )
        matches = np.isin(found[repeats == 1], known[times == 1]).sum()
        # Good-Turing: a fresh row equals one seen once with probability 2 (pairs seen) / rows.
        expected = len(theirs) * 2 * (np.sum(times == 2) + 1) / max(len(ours), 1)
        return float(matches / len(theirs)) if matches > 3 * expected + 8 else 0.0

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State) -> Self:
        hashes = (checked(state[name], (None,), np.uint64) for name in ("identities", "contents"))
        return cls(tuple(map(str, state["columns"])), *hashes)


def _contents(log: Log, columns: tuple[str, ...]) -> np.ndarray:
    context, wanted = log.context, set(columns)
    salts = hash_texts(context.numeric) | np.uint64(1)
    salts[[name not in wanted for name in context.numeric]] = 0
    hashes = log.action_hashes()
    if context.sparse:
        projected = context.numbers @ (salts / 2.0**64)
        hashes += hash_numbers(projected[:, None], hash_texts(["sparse"]))
    else:
        hashes += hash_numbers(context.numbers, salts)
    for name, (codes, levels) in context.categories.items():
        if name in wanted:
            hashes += hash_texts([*(f"{name}={level}" for level in levels), name])[codes]
    if log.propensity is not None and not log.estimated_propensities:
        hashes += hash_numbers(log.propensity[:, None], hash_texts(["propensity"]))
    return mix(hashes)


def _smallest(hashes: np.ndarray) -> np.ndarray:
    return np.sort(np.partition(hashes, KEPT)[:KEPT] if len(hashes) > KEPT else hashes)


def _comparable(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both samples cut to the range of hashes in which each is complete."""
    ends = [hashes[-1] for hashes in (ours, theirs) if len(hashes) == KEPT]
    return (ours[ours < min(ends)], theirs[theirs < min(ends)]) if ends else (ours, theirs)
