"""How probable a model finds rewards that it did not learn from."""

from typing import NamedTuple

import numpy as np

from bayesbandit.inference.checks import Check

SMOOTHED_ROWS = 300
HIGH_K, MOST_INFLUENTIAL = 0.7, 0.01
CHANCE = 3  # Standard errors.


class Score(NamedTuple):
    """The mean log density of a row's reward. Higher is better.

    Attributes
    ----------
    kind
        "held out", or "LOO" where the rows were fitted on and are left out one at a time.
    pareto_k
        For LOO, the shape of the importance weights of the rows that sway the fit most.
    """

    kind: str
    value: float
    error: float
    pareto_k: np.ndarray


def held_out(log_likelihood: np.ndarray, weight: np.ndarray) -> Score:
    """From log densities over (row, draw), and row weights that sum to 1."""
    return Score("held out", *_mean(_pointwise(log_likelihood), weight), np.empty(0))


def loo(log_likelihood: np.ndarray, weight: np.ndarray) -> Score:
    """ArviZ's PSIS-LOO on the rows that sway the fit most.

    It takes a millisecond a row, so the others get the variance term to which it tends.
    """
    import arviz_stats.base

    variance = log_likelihood.var(1)
    pointwise = _pointwise(log_likelihood) - variance
    rows = np.argsort(-variance)[:SMOOTHED_ROWS]
    # ArviZ raises on a flat tail, which stuck chains give.
    rows = rows[np.ptp(np.sort(log_likelihood[rows])[:, :20], axis=1) > 1e-9]
    shapes = np.empty(0)
    if len(rows):
        with np.errstate(all="ignore"):
            smoothed, shapes, _ = arviz_stats.base.array_stats.loo(log_likelihood[rows, None])
        pointwise[rows] = smoothed
    return Score("LOO", *_mean(pointwise, weight), np.nan_to_num(shapes, nan=np.inf, posinf=np.inf))


def loo_check(score: Score, rows: int) -> Check:
    high = int((score.pareto_k > HIGH_K).sum())
    return Check(
        "LOO",
        high <= MOST_INFLUENTIAL * rows,
        f"Leaving each row out in turn, the log score is {score.value:.4g} a row (standard error "
        f"{score.error:.2g}). {high:,} of {rows:,} rows have a Pareto k above {HIGH_K} "
        f"(limit {MOST_INFLUENTIAL:.0%}).",
        "Single rows sway the fit, so LOO flatters it. Look for outliers, tighten the priors, "
        "and judge the model on held-out rows.",
    )


def skill_check(
    score: Score, reward: np.ndarray, expected: np.ndarray, weight: np.ndarray
) -> Check:
    """On held-out rows, a model must not be clearly worse than their own average."""
    constant = (reward - weight @ reward) ** 2
    saved, error = _mean(constant - (reward - expected) ** 2, weight)
    finding = (
        f"The log score on these rows is {score.value:.4g} a row (standard error "
        f"{score.error:.2g})."
    )
    if not np.ptp(reward):
        return Check("held-out score", True, f"{finding} Every reward is the same.", "")
    share = saved / (weight @ constant)
    return Check(
        "held-out score",
        bool(saved >= -CHANCE * error or share > -0.01),
        f"{finding} The squared error is {abs(share):.1%} {'below' if share >= 0 else 'above'} "
        "that of predicting their average for everyone.",
        "The model has fitted noise, or these rows differ from those it learned from. Use fewer "
        "context columns or tighter priors, or fit on more recent rows.",
    )


def _pointwise(log_likelihood: np.ndarray) -> np.ndarray:
    top = log_likelihood.max(1)
    return top + np.log(np.exp(log_likelihood - top[:, None]).mean(1))


def _mean(values: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    mean = weight @ values
    return float(mean), float(np.linalg.norm(weight * (values - mean)))
