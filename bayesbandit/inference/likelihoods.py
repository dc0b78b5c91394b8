"""The likelihoods of the built-in regressions. Each is a value and a branch of two kernels."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bayesbandit.jit import jit

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
WEIGHTS = WEIGHTS / WEIGHTS.sum()

_NORMAL, _BERNOULLI, _POISSON, _GAMMA = range(4)


@dataclass(frozen=True)
class Likelihood:
    """How a reward varies about its mean. `noise` is a scale that only `noisy` ones have.

    Attributes
    ----------
    variance
        Of the reward, from the mean, the mean's expected square and the noise.
    density, distribution
        The name and arguments of the SciPy distribution, and of the PyMC one.
    """

    code: int
    link: Literal["identity", "logit", "log"]
    noisy: bool
    support: str
    allows: Callable[[Any], Any]
    variance: Callable[[Any, Any, Any], Any]
    density: Callable[[Any, Any], tuple[Any, ...]]
    distribution: Callable[[Any, Any], tuple[str, dict[str, Any]]]

    def __reduce__(self) -> str:
        return next(name.upper() for name, value in LIKELIHOODS.items() if value is self)


NORMAL = Likelihood(
    _NORMAL,
    "identity",
    noisy=True,
    support="a number of ordinary size",
    allows=lambda y: abs(y) < 1e100,
    variance=lambda mean, square, noise: noise**2 + 0 * mean,
    density=lambda mean, noise: ("norm", mean, noise),
    distribution=lambda mean, noise: ("Normal", {"mu": mean, "sigma": noise}),
)
BERNOULLI = Likelihood(
    _BERNOULLI,
    "logit",
    noisy=False,
    support="0 or 1",
    allows=lambda y: (y == 0) | (y == 1),
    variance=lambda mean, square, noise: mean - square,
    density=lambda mean, noise: ("bernoulli", mean),
    distribution=lambda mean, noise: ("Bernoulli", {"p": mean}),
)
POISSON = Likelihood(
    _POISSON,
    "log",
    noisy=False,
    support="a count",
    allows=lambda y: (y >= 0) & (y % 1 == 0) & (y < 1e15),
    variance=lambda mean, square, noise: mean,
    density=lambda mean, noise: ("poisson", mean),
    distribution=lambda mean, noise: ("Poisson", {"mu": mean}),
)
GAMMA = Likelihood(
    _GAMMA,
    "log",
    noisy=True,
    support="zero or positive",
    allows=lambda y: (y >= 0) & (y < 1e100),
    variance=lambda mean, square, noise: square * noise**2,
    density=lambda mean, noise: ("gamma", noise**-2, 0, mean * noise**2),
    distribution=lambda mean, noise: ("Gamma", {"alpha": noise**-2, "beta": noise**-2 / mean}),
)
LIKELIHOODS = {"normal": NORMAL, "bernoulli": BERNOULLI, "poisson": POISSON, "gamma": GAMMA}


@jit
def terms(code: int, reward: float, score: float) -> tuple[float, float]:
    """The log likelihood's slope in the score, and its Fisher information, at a noise of 1."""
    if code == _NORMAL:
        return reward - score, 1.0
    mean = math.exp(min(max(score, -200.0), 200.0))
    if code == _BERNOULLI:
        rest = 1 / (1 + mean)
        return reward * rest - (1 - reward) * mean * rest, mean * rest * rest
    if code == _POISSON:
        return reward - mean, mean
    return reward / mean - 1, 1.0


@jit
def log_density(code: int, reward: float, score: float) -> float:
    """The log likelihood at a noise of 1, less what does not depend on the score."""
    if code == _NORMAL:
        return -0.5 * (reward - score) ** 2
    if code == _BERNOULLI:
        return reward * score - max(score, 0) - math.log1p(math.exp(-abs(score)))
    if code == _POISSON:
        return reward * score - math.exp(min(score, 200.0))
    return -reward * math.exp(min(-score, 200.0)) - score


@jit
def expected_terms(code: int, reward: float, score: float, variance: float) -> tuple[float, float]:
    """`terms` averaged over a normal score, by three-point quadrature."""
    step = math.sqrt(3 * min(variance, 4.0))
    low, middle = terms(code, reward, score - step), terms(code, reward, score)
    high = terms(code, reward, score + step)
    return (low[0] + 4 * middle[0] + high[0]) / 6, (low[1] + 4 * middle[1] + high[1]) / 6


@jit
def site(
    code: int, reward: float, mean: float, variance: float, power: float
) -> tuple[float, float]:
    """The information and residual of the normal observation that stands in for a reward.

    Given a N(mean, variance) score and the likelihood raised to `power`, it moves the mean
    exactly as far as the reward would, and adds the information expected afterwards.
    """
    if code == _NORMAL:
        return 1.0, reward - mean
    # An outlying context can put the score hundreds of steps from where the reward says it is.
    mode, information = math.log(reward if code == _GAMMA else reward + 0.5), 0.0
    gain = power * (log_density(code, reward, mode) - log_density(code, reward, mean))
    if gain < 0.5 * (mode - mean) ** 2 / variance:
        mode = mean
    for _ in range(100):
        slope, information = terms(code, reward, mode)
        curvature = information + max(slope, 0.0) * (code == _GAMMA)
        step = (power * slope - (mode - mean) / variance) / (power * curvature + 1 / variance)
        mode += min(max(step, -1.0), 1.0)
        if abs(step) < 0.05 / math.sqrt(1 + power * information):
            break
    sd = 1 / math.sqrt(power * information + 1 / variance)
    peak = power * log_density(code, reward, mode) - 0.5 * (mode - mean) ** 2 / variance
    total = shift = information = 0.0
    for node in range(len(NODES)):
        score = mode + sd * NODES[node]
        height = power * log_density(code, reward, score) - 0.5 * (score - mean) ** 2 / variance
        weight = WEIGHTS[node] * math.exp(min(height - peak + 0.5 * NODES[node] ** 2, 50.0))
        total += weight
        shift += weight * (score - mean)
        information += weight * terms(code, reward, score)[1]
    information = max(information / total, 1e-12)
    return information, shift / total * (1 + 1 / (power * information * variance))
