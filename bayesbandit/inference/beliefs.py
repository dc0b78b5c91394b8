"""What a posterior believes about the expected reward of each (row, action)."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayesbandit.inference import best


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
