"""From scores to probabilities, and from probabilities to a draw."""

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.jit import jit


def evenly(shape: tuple[int, ...], available: np.ndarray | None) -> np.ndarray:
    """Equal probabilities on the available actions."""
    if available is None:
        return np.full(shape, 1 / shape[1])
    return available / available.sum(1, keepdims=True)


def highest(scores: np.ndarray, available: np.ndarray | None) -> np.ndarray:
    """All probability on the highest available score. Ties, up to rounding, are split evenly."""
    if available is not None:
        scores = np.where(available, scores, -np.inf)
    top = scores.max(1, keepdims=True)
    return evenly(scores.shape, scores >= np.where(top > 0, top * (1 - 1e-13), top * (1 + 1e-13)))


def softmax(logits: np.ndarray, available: np.ndarray | None) -> np.ndarray:
    """The softmax over each row's available actions."""
    if available is not None:
        logits = np.where(available, logits, -np.inf)
    weights = np.exp(logits - logits.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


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
