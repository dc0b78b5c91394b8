"""An estimate with its interval, and the intervals of the classical estimators."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri

from bayesbandit.evaluation.baseline import Baseline
from bayesbandit.evaluation.octaves import GROUPS


class Estimate(NamedTuple):
    """A value and the ends of its interval."""

    value: float
    lower: float
    upper: float

    def __format__(self, spec: str) -> str:
        spec = spec or ".4g"
        return f"{self.value:{spec}} ({self.lower:{spec}} to {self.upper:{spec}})"

    def stretched(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value, min(self.lower, other.lower), max(self.upper, other.upper))


class Sums(NamedTuple):
    """Sums of a per-row term x with row weights v, from which its mean and error follow."""

    vx: float
    vvx: float
    vvxx: float
    by_group: np.ndarray

    @staticmethod
    def of(x: np.ndarray, counts: np.ndarray, group: np.ndarray | None) -> "Sums":
        vx = counts * x
        by_group = np.zeros(0) if group is None else np.bincount(group, vx, GROUPS)
        return Sums(vx.sum(), vx @ counts, vx @ vx, by_group)

    def mean_and_error(self, baseline: Baseline) -> tuple[float, float]:
        mean = self.vx / baseline.total
        squares = max(self.vvxx - 2 * mean * self.vvx + mean**2 * baseline.sums.uu, 0)
        if len(self.by_group):
            residuals = self.by_group - mean * baseline.group_sizes
            squares = max(squares, residuals @ residuals * baseline.few_users)
        return float(mean), float(np.sqrt(squares) / baseline.total)


def quantiles(draws: np.ndarray, level: float) -> Estimate:
    """The median and the equal-tailed interval.

    A tail that would hold under ten draws is extrapolated as an exponential one.
    """
    tail = (1 - level) / 2
    reached = max(tail, 10 / len(draws))
    median, *ends = np.quantile(draws, [0.5, reached, 1 - reached])
    if reached > tail:
        ends = median + (np.array(ends) - median) * np.log(2 * tail) / np.log(2 * reached)
    return Estimate(float(median), *map(float, ends))


def jeffreys(
    mean: float, error: float, rows: float, unknown: float, baseline: Baseline, level: float
) -> Estimate:
    """A Beta interval that claims no more than either the standard error or `rows` rows allow.

    It is for the policy's value, and so stays inside the rewards' range even if `mean` does not.
    A share `unknown` of the policy's choices may have any reward.
    """
    if np.isnan(mean) or not rows:
        return Estimate(mean, *baseline.range)
    centre, trials = float(baseline.unit(mean)), rows / baseline.dispersion
    if error and 0 < centre < 1:
        trials = min(trials, centre * (1 - centre) * (baseline.span / error) ** 2)
    tails = [(1 - level) / 2, (1 + level) / 2]
    lower, upper = betaincinv(trials * centre + 0.5, trials * (1 - centre) + 0.5, tails)
    down, up = baseline.records(np.array(tails[0]), np.array([False, True]))
    ends = (
        max(min(lower, centre) + down, 0) * (1 - unknown),
        min(max(upper, centre) + up + unknown, 1),
    )
    return Estimate(mean, *(float(baseline.range[0] + baseline.span * end) for end in ends))


def modelled(
    mean: float, error: float, spread: np.ndarray, baseline: Baseline, level: float
) -> Estimate:
    """The direct method's interval: the posterior's spread and the contexts' sampling error."""
    _, lower, upper = quantiles(spread[:-1] / spread[-1], level)
    average, margin = spread[:-1].mean() / spread[-1], ndtri((1 + level) / 2) * error
    ends = mean - np.hypot(average - lower, margin), mean + np.hypot(upper - average, margin)
    return Estimate(mean, *np.clip(ends, *(baseline.stated or (None, None))).tolist())
