"""Non-linear features: a row's Gaussian similarity to each of many cluster centres."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesbandit.storage import State, checked


@dataclass(frozen=True, eq=False)
class Kernel:
    """Features `exp(-|(x - shift) * gain - centre|^2)`, one for each centre."""

    shift: np.ndarray
    gain: np.ndarray
    centres: np.ndarray

    def place(self, matrix: Any) -> np.ndarray:
        """Rows in the centres' coordinates."""
        dense = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
        return (dense - self.shift) * self.gain

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Squared distances over (point, centre)."""
        squares = points @ self._doubled
        squares += np.einsum("ij,ij->i", points, points)[:, None]
        squares += self._lengths
        return squares

    def extend(self, matrix: Any) -> np.ndarray:
        """The features of `matrix`, then the similarities."""
        dense = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
        return np.hstack([dense, np.exp(-self.distances(self.place(dense)))])

    def to_state(self) -> State:
        return {"shift": self.shift, "gain": self.gain, "centres": self.centres}

    @classmethod
    def from_state(cls, state: State, width: int) -> Self:
        shift, gain = (checked(state[name], (width,)) for name in ("shift", "gain"))
        return cls(shift, gain, checked(state["centres"], (None, width)))

    @cached_property
    def _doubled(self) -> np.ndarray:
        return -2 * self.centres.T

    @cached_property
    def _lengths(self) -> np.ndarray:
        return np.square(self.centres).sum(1)
