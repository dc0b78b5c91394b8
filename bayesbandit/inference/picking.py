"""From probabilities to a draw."""

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.jit import jit


@jit
def pick(chances: np.ndarray, row: int, uniform: float) -> tuple[int, float]:
    """The action of this row in which `uniform` falls, and its probability."""
    chosen = -1
    for action in range(chances.shape[1]):
        if chances[row, action] > 0:
            chosen = action
            uniform -= chances[row, action]
            if uniform < 0:
                break
    if chosen < 0:
        raise DataError("The context is too large to score. Check its units.")
    return chosen, min(chances[row, chosen], 1.0)


@jit
def pick_each(chances: np.ndarray, uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    actions, propensities = np.empty(len(chances), np.int64), np.empty(len(chances))
    for row in range(len(chances)):
        actions[row], propensities[row] = pick(chances, row, uniforms[row])
    return actions, propensities
