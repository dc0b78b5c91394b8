"""Beta-distributed rates, and the population that they come from."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesbandit.inference import best


@dataclass(frozen=True)
class Beta:
    """A `Belief` of independent Beta distributions over (row, action)."""

    alpha: np.ndarray
    beta: np.ndarray

    def mean(self) -> np.ndarray:
        return self.alpha / (self.alpha + self.beta)

    def sd(self) -> np.ndarray:
        return np.sqrt(self.mean() * (1 - self.mean()) / (self.alpha + self.beta + 1))

    def quantile(self, level: float) -> np.ndarray:
        return special.betaincinv(self.alpha, self.beta, level)

    def chance_best(self, temperature: float, available: np.ndarray | None) -> np.ndarray:
        alpha, beta = self.alpha, self.beta
        if temperature != 1:
            strength = np.maximum((alpha + beta + 1) / temperature**2 - 1, 0.1)
            alpha, beta = self.mean() * strength, (1 - self.mean()) * strength
        offered = np.ones(alpha.shape, bool) if available is None else available
        rows: np.ndarray | slice = slice(None)
        if len(alpha) > 16:  # Rows of one context repeat, and the Beta CDF is slow.
            table = np.concatenate([alpha, beta, offered], axis=1)
            _, first, rows = np.unique(table @ np.cos(np.arange(table.shape[1])), True, True)
            alpha, beta, offered = alpha[first], beta[first], offered[first]
        return best.among_betas(alpha, beta, offered)[rows]


def population(wins: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """The Beta prior of all rates, given the successes and failures of each.

    It has the mean and variance of one more rate, averaged over a grid of Beta populations. Their
    prior is vague about the mean, and favours an alpha near 1: rates that differ about twofold.
    """
    tried = wins + losses > 0
    if not tried.any():
        return np.ones(2)
    pairs, repeats = np.unique(np.stack([wins[tried], losses[tried]]), axis=1, return_counts=True)
    odds = (wins.sum() + 0.5) / (losses.sum() + 0.5) * np.exp(np.linspace(-3, 3, 31))[:, None]
    mean, size = odds / (1 + odds), np.exp(np.linspace(-1.5, 5, 14))
    strength = size / np.minimum(mean, 1 - mean)
    alpha, beta = mean * strength, (1 - mean) * strength
    weight = -0.5 * (np.log(odds) / 3) ** 2 - 0.5 * np.log(size) ** 2
    for start in range(0, len(repeats), 1_000):
        won, lost = pairs[:, start : start + 1_000, None, None]
        fits = special.betaln(alpha + won, beta + lost) - special.betaln(alpha, beta)
        weight = weight + np.tensordot(repeats[start : start + 1_000], fits, 1)
    weight = special.softmax(weight)
    first = (weight * mean).sum()
    second = (weight * mean * (alpha + 1) / (strength + 1)).sum()
    return np.array([first, 1 - first]) * (first - second) / (second - first**2)
