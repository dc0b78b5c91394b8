"""Whether a fit can be trusted."""

from typing import NamedTuple

import numpy as np


class Check(NamedTuple):
    """One diagnostic: what was found, in plain words, and what to do if it failed."""

    name: str
    passed: bool
    finding: str
    remedy: str


def importance_check(log_weights: np.ndarray) -> Check:
    """Whether an approximation covers the posterior, from about 1,000 of its draws.

    A draw's log weight is its log density under the model less that under the approximation.
    Pareto k alone is too strict: it is about 0.7 for hierarchical fits that predict as NUTS does.

    >>> importance_check(np.zeros(1_000)).passed
    True
    """
    log_weights = np.where(np.isfinite(log_weights), log_weights, -np.inf)
    share, k = 0.0, np.inf
    if np.isfinite(log_weights.max()):
        weights = np.exp(log_weights - log_weights.max())
        share, k = weights.mean() ** 2 / (weights**2).mean(), pareto_k(weights)
    return Check(
        "importance sampling",
        bool(share >= (0.02 if k < 0.7 else 0.1)),
        f"Reweighted to the exact posterior, the draws are worth {share:.1%} of their number, "
        f"with Pareto k {k:.2f} (needed: 10%, or 2% with k under 0.7).",
        "The intervals may be too narrow. Use method='nuts'.",
    )


def pareto_k(weights: np.ndarray) -> float:
    """The shape of the weights' upper tail, by Zhang and Stephens' (2009) estimator."""
    count = int(min(len(weights) / 5, 3 * np.sqrt(len(weights))))
    top = np.sort(weights)[-count - 1 :]
    tail = top[1:] - top[0]
    if count < 5 or (quartile := tail[int(count / 4 + 0.5) - 1]) < 1e-100:
        return 0.0 if top[0] > 0.5 * top[-1] else np.inf
    points = 30 + int(np.sqrt(count))
    grid = 1 / tail[-1] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-np.outer(grid, tail)).mean(1)
    profile = count * (np.log(-grid / shapes) - shapes - 1)
    best = np.average(grid, weights=np.exp(profile - profile.max()))
    return float((count * np.log1p(-best * tail).mean() + 5) / (count + 10))
