"""Slates without repeats: each slot follows the policy's rule over the actions that are left."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.inference.picking import pick
from bayesbandit.logs.hashing import mix
from bayesbandit.logs.labels import Labels

MAX_PREFIXES = 2_000
_CELLS = 2**20

# The probabilities for the contexts at these positions, each under its mask of available actions.
type Rule = Callable[[np.ndarray, np.ndarray], np.ndarray]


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


def draw_slate(
    rule: Rule, offered: np.ndarray, size: int, rng: np.random.Generator, actions: Labels
) -> Slate:
    by_slot = marginals(rule, offered, size, rng)[0]
    left, chosen, conditional, marginal = offered.copy(), [], [], []
    for slot in range(size):
        action, chance = pick(rule(np.zeros(1, int), left), 0, rng.random())
        left[0, action] = False
        chosen.append(actions[action])
        conditional.append(chance)
        marginal.append(min(max(float(by_slot[slot, action]), math.prod(conditional)), 1.0))
    return Slate(tuple(chosen), math.prod(conditional), tuple(conditional), tuple(marginal))


def marginals(rule: Rule, offered: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Probabilities over (row, slot, action), summed over the sets that earlier slots can take.

    They are exact while there are at most `MAX_PREFIXES` such sets, and unbiased beyond.
    """
    (rows, actions), fewest = offered.shape, offered.sum(1).min(initial=offered.shape[1])
    if not 1 <= size <= fewest:
        raise DataError(f"A slate of {size} cannot be filled from {fewest} actions.")
    sets = math.comb(actions, min(size - 1, actions // 2))
    step = max(_CELLS // (sets * actions), 1) if sets <= MAX_PREFIXES else 1
    result, salts = np.zeros((rows, size, actions)), mix(np.arange(1, actions + 1, dtype=np.uint64))
    for start in range(0, rows, step):
        row = np.arange(start, min(start + step, rows))
        left, chances, keys = offered[row], np.ones(len(row)), row.astype(np.uint64)
        for slot in range(size):
            joint = chances[:, None] * rule(row, left)
            present, firsts = np.unique(row, return_index=True)
            result[present, slot] = np.add.reduceat(joint, firsts)
            if slot + 1 < size:
                kept, chances = _thinned(joint.ravel(), MAX_PREFIXES * (slot + 1) * step, rng)
                prefix, action = np.divmod(kept, actions)
                # Orderings of one set share a key, and from here on are one prefix.
                keys = keys[prefix] + salts[action]
                _, first, same = np.unique(keys, return_index=True, return_inverse=True)
                chances, first = np.bincount(same, chances)[np.argsort(first)], np.sort(first)
                row, left, keys = row[prefix[first]], left[prefix[first]], keys[first]
                left[np.arange(len(left)), action[first]] = False
    return result


def _thinned(chances: np.ndarray, most: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """At most `most` positions and their chances, by stratified resampling if need be."""
    kept = np.flatnonzero(chances)
    if len(kept) <= most:
        return kept, chances[kept]
    total = np.cumsum(chances)
    drawn = np.searchsorted(total, (rng.random(most) + np.arange(most)) / most * total[-1], "right")
    kept, counts = np.unique(drawn, return_counts=True)
    return kept, counts / most
