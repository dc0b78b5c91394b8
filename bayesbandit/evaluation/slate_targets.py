"""A target's probability for each logged slot."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.evaluation.targets import as_target, placed
from bayesbandit.evaluation.terms import CHUNK_CELLS, row_counts
from bayesbandit.logs.labels import Labels
from bayesbandit.logs.log import Log
from bayesbandit.logs.slates import SlateLog
from bayesbandit.policies.policy import Policy


class Chances(NamedTuple):
    """For each slot, the logged action's probability given the slots above and regardless of them.

    `exposure` is each action's total probability, along the logged slates if need be.
    """

    conditional: np.ndarray | None
    marginal: np.ndarray | None
    exposure: np.ndarray


def slot_chances(target: Any, log: SlateLog, actions: Labels) -> Chances:
    """Read a policy, or chosen actions or probabilities for each slot."""
    if isinstance(target, Policy):
        return _of_policy(target, log, actions)
    if isinstance(target, Mapping):
        if not target or not target.keys() <= {"conditional", "marginal"}:
            raise DataError("A slate target's keys are 'conditional' and 'marginal'.")
        found = {name: _given(values, log, actions) for name, values in target.items()}
        chances = {name: logged for name, (logged, _) in found.items()}
        return Chances(chances.get("conditional"), chances.get("marginal"), found[max(found)][1])
    logged, exposure = _given(target, log, actions)
    # Slots that are filled independently would repeat actions, unless each is certain.
    independent = log.repeats or np.isin(logged, (0, 1)).all()
    return Chances(logged if independent else None, logged, exposure)


def _given(values: Any, log: SlateLog, actions: Labels) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(values, list | tuple | np.ndarray):
        array, grid = np.asarray(values), (len(log), log.slot.max() + 1)
        if array.shape[:2] == grid:
            values = array[log.slate, log.slot]
    read, slots = as_target(values, log.slots, actions), log.slots
    parts = [_logged(read(c), c) for c in slots.chunks(max(CHUNK_CELLS // len(actions), 1))]
    return np.concatenate([part[0] for part in parts]), np.sum([part[1] for part in parts], 0)


def _logged(matrix: np.ndarray, slots: Log) -> tuple[np.ndarray, np.ndarray]:
    return matrix[np.arange(len(slots)), slots.action], row_counts(slots) @ matrix


def _of_policy(policy: Policy, log: SlateLog, actions: Labels) -> Chances:
    columns, count = actions.positions(policy.actions), len(log.slots)
    conditional, exposure = np.empty(count), np.zeros(len(actions))
    marginal = (
        np.empty(count) if log.marginal is not None and not log.repeats and _alike(log) else None
    )
    step = max(CHUNK_CELLS // (len(actions) * (log.slot.max() + 1)), 1)
    cuts = np.append(log.starts[::step], count)
    for rows in map(slice, cuts[:-1], cuts[1:]):
        slots, slot = log.slots.take(rows), log.slot[rows]
        offered = np.ones((len(slots), len(actions)), bool)
        if slots.available is not None:
            offered = placed(slots.available, np.arange(len(log.actions)), len(actions)) > 0
        left = offered if log.repeats else offered & ~_above(slots.action, slot, len(actions))
        matrix = placed(policy.probability_matrix(slots, left[:, columns]), columns, len(actions))
        conditional[rows], shown = _logged(matrix, slots)
        if marginal is not None:
            matrix = _marginals(policy, slots, slot, offered[:, columns])
            marginal[rows], shown = _logged(placed(matrix, columns, len(actions)), slots)
        exposure += shown
    return Chances(conditional, conditional if log.repeats else marginal, exposure)


def _above(action: np.ndarray, slot: np.ndarray, width: int) -> np.ndarray:
    """Over (slot's row, action): whether a higher slot of the same slate holds the action."""
    taken = action[:, None] == np.arange(width)
    before = np.cumsum(taken, axis=0) - taken
    return before > before[np.arange(len(slot)) - slot]


def _marginals(policy: Policy, slots: Log, slot: np.ndarray, offered: np.ndarray) -> np.ndarray:
    starts, matrix = np.flatnonzero(slot == 0), np.empty(offered.shape)
    sizes = np.diff(starts, append=len(slot))
    for size in np.unique(sizes).tolist():
        first = starts[sizes == size]
        found = policy.slate_marginals(slots.context.take(first), size, offered[first])
        matrix[first[:, None] + np.arange(size)] = found
    return matrix


def _alike(log: SlateLog) -> bool:
    """Whether each slate's slots share one context and one set of actions, as marginals need."""
    first, context = log.starts[log.slate], log.slots.context
    columns = [log.slots.available, *(codes for codes, _ in context.categories.values())]
    if context.sparse and (context.numbers != context.numbers[first]).nnz:
        return False
    columns += [] if context.sparse else [context.numbers]
    return all(x is None or np.array_equal(x, x[first], equal_nan=True) for x in columns)
