"""Whether a fit can be trusted."""

from typing import NamedTuple

import numpy as np


class Check(NamedTuple):
    """One diagnostic: what was found, in plain words, and what to do if it failed."""

    name: str
    passed: bool
    finding: str
    remedy: str

    def __repr__(self) -> str:
        outcome = (
            f"passed. {self.finding}" if self.passed else f"FAILED. {self.finding} {self.remedy}"
        )
        return f"<{self.name}: {outcome}>"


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
        share, k = (
            weights.mean() ** 2 / (weights**2).mean(),
            np.nan_to_num(pareto_k(np.sort(weights), len(weights))),
        )
    return Check(
        "importance sampling",
        bool(share >= (0.02 if k < 0.7 else 0.1)),
        f"Reweighted to the exact posterior, the draws are worth {share:.1%} of their number, "
        f"with Pareto k {k:.2f} (needed: 10%, or 2% with k under 0.7).",
        "The intervals may be too narrow. Use method='nuts'.",
    )


def pareto_k(largest: np.ndarray, rows: int) -> float:
    """The shape of the tail, from the largest of `rows` weights in rising order.

    The fit is Zhang and Stephens' (2009). It is NaN where there is no tail.
    """
    size = min(int(np.ceil(min(rows / 5, 3 * np.sqrt(rows)))), len(largest) - 1)
    excess = largest[len(largest) - size :] - largest[-size - 1]
    excess = excess[excess > 1e-6 * abs(largest[-1])]
    count = len(excess)
    if count < 5 or excess[0] > (1 - 1e-6) * excess[-1]:
        return np.nan
    points = 30 + int(np.sqrt(count))
    offsets = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    rates = 1 / excess[-1] + offsets / (3 * excess[int(count / 4 + 0.5) - 1])
    shapes = np.log1p(-rates[:, None] * excess).mean(1)
    profile = count * (np.log(-rates / shapes) - shapes - 1)
    rate = np.average(rates, weights=np.exp(profile - profile.max()))
    return float((count * np.log1p(-rate * excess).mean() + 5) / (count + 10))
