"""Slates without repeats: each slot follows the policy's rule over the actions that are left."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.logs.labels import Labels
from bayesbandit.policies.choosing import pick

MAX_PREFIXES = 2_000

# One context's probabilities under each of several masks of available actions.
type Rule = Callable[[np.ndarray], np.ndarray]


class Slate(NamedTuple):
    """The actions in slot order, and the propensities that slate estimators need.

    Attributes
    ----------
    propensity
        The probability of the whole slate.
    conditional
        For each slot, its action's probability given the slots above.
    marginal
        For each slot, the probability that it holds its action, whatever the others hold.
    """

    actions: tuple[Any, ...]
    propensity: float
    conditional: tuple[float, ...]
    marginal: tuple[float, ...]
    id: str


def draw_slate(
    rule: Rule, offered: np.ndarray, size: int, rng: np.random.Generator, actions: Labels, id: str
) -> Slate:
    by_slot = marginals(rule, offered, size, rng)
    left, chosen, conditional, marginal = offered[None].copy(), [], [], []
    for slot in range(size):
        action, chance = pick(rule(left), 0, rng.random())
        left[0, action] = False
        chosen.append(actions[action])
        conditional.append(chance)
        marginal.append(min(max(float(by_slot[slot, action]), math.prod(conditional)), 1.0))
    return Slate(tuple(chosen), math.prod(conditional), tuple(conditional), tuple(marginal), id)


def marginals(rule: Rule, offered: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Probabilities over (slot, action), summed over the sets of actions that earlier slots took.

    They are exact while there are at most `MAX_PREFIXES` such sets, and unbiased beyond.
    """
    if not 1 <= size <= offered.sum():
        raise DataError(f"A slate of {size} cannot be filled from {offered.sum()} actions.")
    result = np.empty((size, len(offered)))
    taken, chances = np.empty((1, 0), int), np.ones(1)
    for slot in range(size):
        left = np.tile(offered, (len(taken), 1))
        np.put_along_axis(left, taken, False, axis=1)
        joint = chances[:, None] * rule(left)
        result[slot] = joint.sum(0)
        if slot + 1 < size:
            kept, chances = _thinned(joint.ravel(), MAX_PREFIXES * (slot + 1), rng)
            prefix, action = np.divmod(kept, len(offered))
            taken = np.sort(np.column_stack([taken[prefix], action]), axis=1)
            taken, same = np.unique(taken, axis=0, return_inverse=True)
            chances = np.bincount(same.ravel(), chances)
    return result


def _thinned(chances: np.ndarray, most: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """At most `most` positions and their chances, by systematic resampling if need be."""
    kept = np.flatnonzero(chances)
    if len(kept) <= most:
        return kept, chances[kept]
    total = np.cumsum(chances)
    drawn = np.searchsorted(total, (rng.random() + np.arange(most)) / most * total[-1], "right")
    kept, counts = np.unique(drawn, return_counts=True)
    return kept, counts / most
