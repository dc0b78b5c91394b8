"""What a posterior believes about the expected reward of each (row, action)."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Protocol

import numpy as np

from bayesbandit.inference import best
from bayesbandit.jit import jit

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(40)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
_FEW_NODES, _FEW_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
_FEW_WEIGHTS = _FEW_WEIGHTS / _FEW_WEIGHTS.sum()


class Belief(Protocol):
    """Every method returns an array over (row, action)."""

    def mean(self) -> np.ndarray: ...

    def sd(self) -> np.ndarray: ...

    def quantile(self, level: float) -> np.ndarray: ...

    def chance_best(self, temperature: float, available: np.ndarray | None) -> np.ndarray:
        """The probability of being the best available action, each sd times `temperature`."""


@dataclass(frozen=True)
class Draws:
    """Expected rewards over (row, action, draw)."""

    values: np.ndarray

    def mean(self) -> np.ndarray:
        return self.values.mean(2)

    def sd(self) -> np.ndarray:
        return self.values.std(2)

    def quantile(self, level: float) -> np.ndarray:
        return np.quantile(self.values, level, axis=2)

    def chance_best(self, temperature: float, available: np.ndarray | None) -> np.ndarray:
        return best.among_draws(np.ascontiguousarray(self.values), temperature, available)


@dataclass(slots=True)
class Normal:
    """The inverse `link` of `offset + unit * score`, for normal scores.

    `moments` holds the scores' means, their variances, and their variances for comparisons.
    """

    moments: np.ndarray
    link: str
    offset: float = 0.0
    unit: float = 1.0
    _logistic: tuple[np.ndarray, np.ndarray] | None = None

    def mean(self) -> np.ndarray:
        return self._mean_and_variance()[0]

    def sd(self) -> np.ndarray:
        return np.sqrt(self._mean_and_variance()[1])

    def quantile(self, level: float) -> np.ndarray:
        score = self.moments[0] + NormalDist().inv_cdf(level) * np.sqrt(self.moments[1])
        return inverse_link(self.link, self.offset + self.unit * score)

    def chance_best(self, temperature: float, available: np.ndarray | None) -> np.ndarray:
        return best.among_normals(self.moments, temperature, available)

    def _mean_and_variance(self) -> tuple[np.ndarray, np.ndarray]:
        score, variance = self.offset + self.unit * self.moments[0], self.unit**2 * self.moments[1]
        if self.link == "identity":
            return score, variance
        if self.link == "logit":
            self._logistic = self._logistic or _logistic_moments(score, variance, False)
            return self._logistic
        mean = inverse_link("log", score + variance / 2)
        return mean, mean**2 * np.expm1(np.minimum(variance, 200))


@dataclass(frozen=True)
class Gated:
    """A chance (logit link) times an amount (log link). Its log is taken to be normal."""

    chance: Normal
    amount: Normal

    def mean(self) -> np.ndarray:
        return self.chance.mean() * self.amount.mean()

    def sd(self) -> np.ndarray:
        (p, v), (m, w) = self.chance._mean_and_variance(), self.amount._mean_and_variance()
        return np.sqrt(v * w + v * m**2 + w * p**2)

    def quantile(self, level: float) -> np.ndarray:
        return self._product().quantile(level)

    def chance_best(self, temperature: float, available: np.ndarray | None) -> np.ndarray:
        return self._product().chance_best(temperature, available)

    def _product(self) -> Normal:
        score, total, contrast = self.chance.moments
        mean, variance = _logistic_moments(self.chance.offset + score, total, True)
        logged = np.array([mean, variance, variance * contrast / total])
        return Normal(logged + self.amount.moments, "log", self.amount.offset)


def inverse_link(link: str, score: np.ndarray) -> np.ndarray:
    if link == "identity":
        return score
    rate = np.exp(np.minimum(score, 200))
    return rate / (1 + rate) if link == "logit" else rate


@jit
def _logistic_moments(
    score: np.ndarray, variance: np.ndarray, logged: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of the logistic function of normal scores, or of its log."""
    means, variances = np.empty(score.shape), np.empty(score.shape)
    for row in range(score.shape[0]):
        for action in range(score.shape[1]):
            sd = math.sqrt(variance[row, action])
            nodes, weights = (_FEW_NODES, _FEW_WEIGHTS) if sd < 0.6 else (_NODES, _WEIGHTS)
            mean = square = 0.0
            for node in range(len(nodes)):
                odds = math.exp(min(-score[row, action] - sd * nodes[node], 700.0))
                value = -math.log1p(odds) if logged else 1 / (1 + odds)
                mean += weights[node] * value
                square += weights[node] * value * value
            means[row, action], variances[row, action] = mean, max(square - mean * mean, 0.0)
    return means, variances
