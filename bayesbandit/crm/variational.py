"""The variational fit: the optimum that `pm.fit` seeks on `policy.model`, found by L-BFGS."""

from typing import Any

import numpy as np
from scipy import sparse

from bayesbandit.crm.batches import Batch
from bayesbandit.crm.objectives import Sample
from bayesbandit.crm.optimiser import minimise

NOISE_CELLS = 2**17  # Rows times actions times pairs of draws: small logs need more pairs.
MOST_PAIRS = 32


def fit_gaussians(
    sample: Sample,
    start: np.ndarray,
    centre: np.ndarray,
    prior_sd: float,
    strength: float,
    steps: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The means and standard deviations of the weights, and the loss at each step.

    The loss is minus the expected truncated-IPS reward, plus `2 * strength * prior_sd^2` times
    the KL divergence. The means' share of that is `strength * |mean - centre|^2`.
    """
    pairs = int(np.clip(NOISE_CELLS // (sample.rows * start.shape[1]), 1, MOST_PAIRS))
    unit = np.sqrt(2) * prior_sd  # So that the loss curves in the spreads as it does in the means.

    def log_ratio(spread: np.ndarray) -> np.ndarray:
        """Of each sd to the prior's. It grows slowly, so that a long step cannot overflow."""
        return np.arcsinh(spread / unit)

    def loss(both: np.ndarray) -> tuple[float, np.ndarray]:
        mean, logs = both[0], log_ratio(both[1])
        sd, gap = prior_sd * np.exp(logs), mean - centre
        value, rise, widening = sample.logits.expected_total(
            sample.gains.truncated, mean, sd, pairs
        )
        penalty = np.sum(gap**2 + sd**2 - prior_sd**2 * (2 * logs + 1))
        by_mean = 2 * strength * gap - rise / sample.weight
        by_log = 2 * strength * (sd**2 - prior_sd**2) - widening * sd / sample.weight
        gradient = np.stack([by_mean, by_log / np.hypot(unit, both[1])])
        return strength * penalty - value / sample.weight, gradient

    both = np.stack([start, np.zeros_like(start)])
    (mean, spread), history = minimise(loss, both, both, 0.0, steps)
    return mean, prior_sd * np.exp(log_ratio(spread)), history


def potential(sample: Sample, prior_sd: float, strength: float) -> dict[str, Any]:
    """The arrays behind the model's potential, which weighs the reward as the loss above does."""
    shared, scale = sample.logits.shared, 1 / (2 * strength * prior_sd**2 * sample.weight)
    batches: list[Batch] = sample.logits.batches.sum(lambda batch: [batch])
    features = [batch.features for batch in batches]
    barred = [batch.barred.T for batch in batches if batch.barred is not None]
    return {
        "features": sparse.csr_matrix(sparse.vstack(features))
        if sparse.issparse(features[0])
        else np.vstack(features),
        "loadings": np.vstack([np.eye(len(shared)), shared.T]),
        "barred": np.maximum(np.vstack(barred), -1e9) if barred else 0.0,
        "action": np.concatenate([batch.action for batch in batches]),
        "gain": scale * np.concatenate([sample.gains.of(x) * x.weight for x in batches]),
    }
