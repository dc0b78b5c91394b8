"""The first pass over a log: what it holds about the logger and about each target."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.evaluation.baseline import Baseline
from bayesbandit.evaluation.octaves import Octaves
from bayesbandit.evaluation.overlap import Largest
from bayesbandit.evaluation.predictions import Modelled
from bayesbandit.evaluation.targets import ByAction
from bayesbandit.evaluation.terms import Terms, groups, row_counts
from bayesbandit.jit import jit
from bayesbandit.logs.log import Log

TINY = 1e-50  # Squares of weights must not overflow.


class Logger(NamedTuple):
    """`exposure` counts the rows of each action."""

    baseline: Baseline
    exposure: np.ndarray


class Target(NamedTuple):
    """One target's sums.

    Attributes
    ----------
    exposure
        Its total probability for each action.
    outside
        Its total probability where the logger's is known to be 0, or NaN if that is not known.
    spread
        See `Modelled.spread`. Empty unless the reward model is a posterior.
    distances
        How much probability it places differently from each of the targets, or NaN.
    """

    weights: Octaves
    changes: Octaves
    largest: Largest
    exposure: np.ndarray
    outside: float
    spread: np.ndarray
    distances: np.ndarray


class Surveyed(NamedTuple):
    """A chunk's sums, and its terms for the second pass."""

    logger: Logger
    targets: tuple[Target, ...]
    terms: tuple[Terms, ...]


def baseline_of(
    terms: Terms, propensity: np.ndarray, stated: tuple[float, float] | None
) -> Baseline:
    ends = float(terms.r.min(initial=np.inf)), float(terms.r.max(initial=-np.inf))
    rarest = float((terms.counts / propensity).max(initial=0))
    return Baseline(
        terms.octaves(np.ones(len(terms.r))), terms.octaves(terms.rarity), *ends, rarest, stated
    )


def weights_of(terms: Terms) -> tuple[Octaves, Octaves, Largest]:
    return terms.octaves(terms.w), terms.difference(1.0), Largest.of(terms.w)


def survey(chunk: Log, targets: Sequence[ByAction], model: ByAction | None) -> Surveyed:
    propensity, logged = chunk.propensities("Evaluating"), (np.arange(len(chunk)), chunk.action)
    if propensity.min(initial=1) < TINY:
        row = chunk.start + propensity.argmin()
        raise DataError(
            f"Column 'propensity' is under {TINY} in row {row}. Check how it was logged."
        )
    counts, group, reward = row_counts(chunk), groups(chunk), np.ascontiguousarray(chunk.reward)
    offered = len(chunk.actions) if chunk.available is None else chunk.available.sum(1)
    rarity = 1 / (offered * propensity)
    matrices = [target(chunk) for target in targets]
    predicted = None if model is None else model(chunk)

    found, all_terms = [], []
    for chances, distances in zip(matrices, _distances(matrices, counts), strict=True):
        direct = None if predicted is None else np.einsum("ra,ra->r", chances, predicted)
        q = None if predicted is None else predicted[logged]
        terms = Terms(chances[logged] / propensity, reward, rarity, counts, group, direct, q)
        outside = np.nan
        if chunk.logging_probabilities is not None and not chunk.estimated_propensities:
            inside = chances[:, : len(chunk.actions)] * (chunk.logging_probabilities > 0)
            outside = counts @ (chances.sum(1) - inside.sum(1)).round(12)
        spread = (
            model.spread(chunk, chances, counts) if isinstance(model, Modelled) else np.zeros(0)
        )
        found.append(Target(*weights_of(terms), counts @ chances, outside, spread, distances))
        all_terms.append(terms)

    logger = Logger(
        baseline_of(terms, propensity, chunk.reward_range),
        np.bincount(chunk.action, counts, chances.shape[1]),
    )
    return Surveyed(logger, tuple(found), tuple(all_terms))


def _distances(matrices: Sequence[np.ndarray], counts: np.ndarray) -> np.ndarray:
    distances = np.zeros((len(matrices), len(matrices)))
    for first, second in combinations(range(len(matrices)), 2):
        distances[first, second] = _distance(matrices[first], matrices[second], counts)
    return distances + distances.T


@jit
def _distance(first: np.ndarray, second: np.ndarray, counts: np.ndarray) -> float:
    total = 0.0
    for row in range(min(len(first), len(second), len(counts))):
        for action in range(min(first.shape[1], second.shape[1])):
            total += counts[row] * abs(first[row, action] - second[row, action])
    return total / 2
