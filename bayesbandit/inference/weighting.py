"""Weighing rows in a fit, without making the data look more informative than it is."""

import numpy as np

from bayesbandit.logs.log import Log


def row_weights(log: Log, weighting: str | None) -> np.ndarray | None:
    """Each row's own weight, over (actions on offer x propensity) for "ips". None if all are 1."""
    if weighting is None:
        return log.weight
    if weighting != "ips":
        raise ValueError(f"`weighting` must be 'ips' or None, not {weighting!r}.")
    offered = len(log.actions) if log.available is None else log.available.sum(1)
    weights = 1 / (offered * log.propensities("IPS weighting"))
    return weights if log.weight is None else weights * log.weight


def tempering(total: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The factor that makes weights with these sums add up to their effective sample size."""
    return total / np.where(squares > 0, squares, 1)


def tempered_weights(log: Log, weighting: str | None) -> np.ndarray | None:
    """`row_weights`, scaled so that each action's add up to their effective sample size."""
    weights = row_weights(log, weighting)
    if weights is None:
        return None
    total, squares = (np.bincount(log.action, w, len(log.actions)) for w in (weights, weights**2))
    return weights * tempering(total, squares)[log.action]
