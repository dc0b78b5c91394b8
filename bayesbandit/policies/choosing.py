"""From scores to probabilities."""

import numpy as np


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
