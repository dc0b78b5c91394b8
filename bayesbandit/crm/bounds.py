"""Lower bounds on the value of the very policy served, for rewards rescaled to [0, 1].

That policy averages a few fixed draws of the weights. A PAC-Bayes bound holds for such an
average once the KL divergence is replaced by the draws' mean log density ratio: the exponential
moment behind the bound is the same for one draw, and by Jensen's inequality covers their mean.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesbandit.crm.certificate import Certificate
from bayesbandit.crm.holdout import Held
from bayesbandit.crm.problem import Rewards
from bayesbandit.logs.log import Log
from bayesbandit.logs.rows import Rows
from bayesbandit.policies.policy import Policy

GROUPS = 2**16
THEOREM_SHARE = 0.01  # Of the risk. Theorem 1 pays ln(n) nats anyway, and is rarely the tighter.


class Bound(NamedTuple):
    name: str
    lower: float
    kl: float
    rows: int


def certify(
    policy: Policy,
    log: Rows,
    held: list[Held],
    kl: float | None,
    truncation: float,
    level: float,
    seed: int,
) -> Certificate:
    """The tightest of the bounds that apply, which share the risk between them.

    `kl` is None unless the prior was fixed before the log. Of the `held` sets the worst counts,
    which is too high only if all are, and so costs no risk.
    """
    low, high = log.reward_range or (-np.inf, np.inf)
    blank = Certificate(float(low), float(level), "none", 0.0, 0, Rewards.of(log).mean, float(low))
    if log.estimated_propensities:
        return blank.void("the propensities are estimates, and were not logged")
    if log.reward_range is None:
        return blank.void("the rewards have no stated range; give the log a `reward_range`")
    kl = kl if independent_rows(log) else None
    if not held and kl is None:
        return blank.void("no rows were held out")

    bounds: list[Bound] = []
    risk = (1 - level) / (bool(held) + (kl is not None))
    if held:
        each = [(x.rows, held_out_bounds(policy, *x, truncation, risk, seed)) for x in held]
        worst, bounds = min(each, key=lambda pair: max(x.lower for x in pair[1]))
        if log.head(0).time is not None:  # Rates drift: compare like with like.
            blank = replace(blank, logger_value=Rewards.of(worst).mean)
    if kl is not None:
        bounds += whole_log_bounds(policy, log, truncation, kl, risk)
    lowers = {x.name: float(low + (high - low) * max(x.lower, 0)) for x in bounds}
    best = max(bounds, key=lambda x: x.lower)
    reason = "" if best.lower > 0 else "the bound is vacuous on so few rewarded rows"
    found = replace(blank, bound=best.name, kl=best.kl, rows=best.rows, reason=reason)
    return replace(found, lower=lowers[best.name], bounds=lowers)


def smoothing_bound(
    mean_log: np.ndarray, smoothing: np.ndarray, nats: float, count: float
) -> np.ndarray:
    """Logarithmic smoothing (Sakhi et al., 2024), from the mean of `ln(1 + smoothing * term)`.

    It bounds the mean expectation of `count` independent terms, none negative. `nats` is the KL
    term plus `ln(1 / risk)`.
    """
    return np.expm1(mean_log - nats / count) / smoothing


def theorem_1_bound(estimate: float, rows: int, truncation: float, kl: float, risk: float) -> float:
    """Theorem 1 of London and Sandler (2019), from the truncated-IPS estimate of the reward."""
    slack = (kl + np.log(rows / risk)) / (truncation * max(rows - 1, 1e-9))
    return float(estimate - np.sqrt(2 * max(1 / truncation - estimate, 0) * slack) - 2 * slack)


def independent_rows(log: Rows) -> bool:
    """Whether each row is a draw of its own from the traffic."""
    return log.head(0).user is None and log.head(0).weight is None


def held_out_bounds(
    policy: Policy, held: Rows, learning: Rows, truncation: float, risk: float, seed: int
) -> list[Bound]:
    """Bounds from rows that had no part in the policy, whose prior is then the policy itself.

    The smoothing is chosen on about as many of the `learning` rows.
    """
    portion = len(held) / len(learning)
    rehearsal = learning.filter(lambda chunk: chunk.lottery(seed + 1) < portion)
    actual, practice = (_grouped(policy, log, truncation, seed) for log in (held, rehearsal))
    bounds = []
    if independent_rows(held):
        share, estimate = THEOREM_SHARE * risk, actual.truncated / len(held)
        lower = theorem_1_bound(estimate, len(held), truncation, 0, share)
        bounds, risk = [Bound("Theorem 1, held-out rows", lower, 0.0, len(held))], risk - share

    traffic = actual.weight.mean()
    if not independent_rows(held):
        # The traffic that a user or a weighted row stands for is an estimate too.
        most, risk = max(actual.weight.max(), _heaviest(learning, seed)), risk / 2
        traffic = _mean_at_most(actual.weight, most, risk)
    lower = _mean_at_least(actual.gain, practice.gain, risk) / float(traffic)
    return [*bounds, Bound("logarithmic smoothing, held-out rows", lower, 0.0, len(held))]


def whole_log_bounds(
    policy: Policy, log: Rows, truncation: float, kl: float, risk: float
) -> list[Bound]:
    """Bounds from the training rows themselves, for a prior that was fixed before the log."""
    rows, share = len(log), THEOREM_SHARE * risk
    smoothings = 2.0 ** -np.arange(-1, np.log2(rows) / 2 + 3)

    def summarise(chunk: Log, chance: np.ndarray, reward: np.ndarray) -> tuple[np.ndarray, float]:
        propensity = chunk.propensities("A guarantee")
        logs = chance @ np.log1p(np.outer(reward / propensity, smoothings))
        return logs, chance @ (reward / np.maximum(propensity, truncation))

    logs, truncated = _summed(policy, log, summarise)
    nats = kl + np.log(len(smoothings) / (risk - share))
    smoothed = float(smoothing_bound(logs / rows, smoothings, nats, rows).max())
    theorem = theorem_1_bound(truncated / rows, rows, truncation, kl, share)
    return [
        Bound("Theorem 1, all rows", theorem, kl, rows),
        Bound("logarithmic smoothing, all rows", smoothed, kl, rows),
    ]


class _Groups(NamedTuple):
    """Sums over independent groups: a row each or, in a large log, many. No user is in two."""

    gain: np.ndarray
    weight: np.ndarray
    truncated: float


def _grouper(log: Rows, seed: int) -> Callable[[Log, np.ndarray | float], np.ndarray]:
    """A function that adds up a chunk's values by group, each times its row's weight."""
    count = min(len(log), GROUPS) if log.head(0).user is None else GROUPS

    def by_group(chunk: Log, values: np.ndarray | float) -> np.ndarray:
        weight = np.ones(len(chunk)) if chunk.weight is None else chunk.weight
        return np.bincount((count * chunk.lottery(seed)).astype(int), weight * values, count)

    return by_group


def _grouped(policy: Policy, log: Rows, truncation: float, seed: int) -> _Groups:
    by_group = _grouper(log, seed)

    def summarise(chunk: Log, chance: np.ndarray, reward: np.ndarray) -> _Groups:
        gain, propensity = chance * reward, chunk.propensities("A guarantee")
        truncated = np.sum(gain / np.maximum(propensity, truncation))
        return _Groups(by_group(chunk, gain / propensity), by_group(chunk, 1), truncated)

    gain, weight, truncated = _summed(policy, log, summarise)
    return _Groups(gain[weight > 0], weight[weight > 0], truncated)


def _summed[T](
    policy: Policy, log: Rows, summarise: Callable[[Log, np.ndarray, np.ndarray], T]
) -> T:
    """Add up summaries of a chunk, the policy's chance of each logged action, and the rewards."""
    low, high = log.reward_range or (0, 1)

    def scored(chunk: Log) -> T:
        paid, chance = np.flatnonzero(chunk.reward > low), np.zeros(len(chunk))
        available = None if chunk.available is None else chunk.available[paid]
        chances = policy.probability_matrix(chunk.context.take(paid), available)
        chance[paid] = chances[np.arange(len(paid)), chunk.action[paid]]
        return summarise(chunk, chance, (chunk.reward - low) / (high - low))

    return log.reduce_chunks(2**14, scored)


def _mean_at_least(terms: np.ndarray, practice: np.ndarray, risk: float) -> float:
    """The smoothing bound on `terms`, at the smoothing that would have been best on `practice`."""
    nats, count = -np.log(risk), len(terms)
    grid = 2.0 ** np.arange(-16, 2, 0.25) / (practice.mean() if practice.any() else 1)
    rehearsed = np.array([np.log1p(x * practice).sum() for x in grid]) / max(len(practice), 1)
    best = grid[smoothing_bound(rehearsed, grid, nats, count).argmax()]
    return float(smoothing_bound(np.log1p(best * terms).mean(), best, nats, count))


def _mean_at_most(terms: np.ndarray, most: float, risk: float) -> float:
    """The empirical Bernstein bound (Maurer and Pontil, 2009) for terms between 0 and `most`."""
    nats = np.log(2 / risk) / max(len(terms) - 1, 1e-9)
    return min(terms.mean() + terms.std() * np.sqrt(2 * nats) + 7 / 3 * most * nats, most)


def _heaviest(log: Rows, seed: int) -> float:
    by_group = _grouper(log, seed)
    return log.reduce(lambda chunk: by_group(chunk, 1)).max()
