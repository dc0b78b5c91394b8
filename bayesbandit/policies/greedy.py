"""Policies that act on the posterior mean alone."""

import math
from typing import Any

import numpy as np

from bayesbandit.errors import within
from bayesbandit.inference.posterior import Posterior
from bayesbandit.logs.encoder import Encoded
from bayesbandit.policies.choosing import evenly, highest, softmax
from bayesbandit.policies.learning import PosteriorPolicy


class Greedy(PosteriorPolicy):
    """The action with the highest expected reward."""

    def _rule(self, x: Encoded, available: np.ndarray | None) -> np.ndarray:
        return highest(self._posterior.belief(x).mean(), available)


class EpsilonGreedy(Greedy):
    """Greedy, but for a share `epsilon` of decisions made uniformly at random."""

    settings = ("epsilon",)

    def __init__(self, posterior: Posterior, epsilon: float = 0.1, **options: Any) -> None:
        self.epsilon = within("epsilon", epsilon, 0, 1, closed=True)
        super().__init__(posterior, **options)

    def _rule(self, x: Encoded, available: np.ndarray | None) -> np.ndarray:
        greedy = super()._rule(x, available)
        return (1 - self.epsilon) * greedy + self.epsilon * evenly(greedy.shape, available)


class Softmax(PosteriorPolicy):
    """Probabilities proportional to `exp(expected reward / temperature)`.

    The temperature is in the reward's units, so it has no default.
    """

    settings = ("temperature",)

    def __init__(self, posterior: Posterior, temperature: float, **options: Any) -> None:
        self.temperature = within("temperature", temperature, 0, math.inf)
        super().__init__(posterior, **options)

    def _rule(self, x: Encoded, available: np.ndarray | None) -> np.ndarray:
        return softmax(self._posterior.belief(x).mean() / self.temperature, available)
