"""What a policy is trained to maximise: London and Sandler's objectives and their baselines."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesbandit.crm.batches import Batch
from bayesbandit.crm.optimiser import Logits, Loss


@dataclass(frozen=True)
class Gains:
    """The per-row terms, on rewards `(reward - baseline) / unit`."""

    baseline: float
    unit: float
    truncation: float

    def of(self, batch: Batch) -> np.ndarray:
        """The reward over the truncated propensity."""
        return self._reward(batch) / np.maximum(batch.propensity, self.truncation)

    def truncated(self, batch: Batch, chance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        term = self.of(batch) * chance
        return term, term

    def likelihood(self, batch: Batch, chance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gain = self.of(batch)
        return gain * np.log(chance), gain

    def capped(self, batch: Batch, chance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ratio = chance / batch.propensity
        term = self._reward(batch) * np.minimum(ratio, 1 / self.truncation)
        return term, term * (ratio < 1 / self.truncation)

    def capped_square(self, batch: Batch, chance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        term, slope = self.capped(batch, chance)
        return term**2, 2 * term * slope

    def _reward(self, batch: Batch) -> np.ndarray:
        return (batch.reward - self.baseline) / self.unit


class Sample(NamedTuple):
    """The folds to learn from, with their total weight and their number of rows."""

    logits: Logits
    gains: Gains
    folds: Collection[int]
    weight: float
    rows: float

    def loss(self, term: Callable[..., tuple[np.ndarray, np.ndarray]]) -> Loss:
        """Minus the mean of a term."""

        def negated(weights: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.logits.total(term, weights, self.folds)
            return -value / self.weight, -gradient / self.weight

        return negated


# Each returns its loss and the strength of the Gaussian prior, given the strength being tuned.


def ips(sample: Sample, strength: float) -> tuple[Loss, float]:
    """Truncated inverse propensity scoring."""
    return sample.loss(sample.gains.truncated), strength


def plain_ips(sample: Sample, strength: float) -> tuple[Loss, float]:
    return ips(sample, 0.0)


def wnll(sample: Sample, strength: float) -> tuple[Loss, float]:
    """The weighted negative log likelihood, a convex upper bound on `ips`."""
    return sample.loss(sample.gains.likelihood), strength


def poem(sample: Sample, strength: float, errors: float = 1.0) -> tuple[Loss, float]:
    """The capped estimate less this many standard errors (Swaminathan and Joachims, 2015)."""
    first, second = sample.loss(sample.gains.capped), sample.loss(sample.gains.capped_square)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        (mean, slope), (square, square_slope) = first(weights), second(weights)
        error = np.sqrt(max(-square - mean**2, 1e-12) / sample.rows)
        error_slope = (-square_slope - 2 * mean * slope) / (2 * error * sample.rows)
        return mean + errors * error, slope + errors * error_slope

    return loss, strength


def plain_poem(sample: Sample, strength: float) -> tuple[Loss, float]:
    return poem(sample, 0.0, errors=strength)


class Objective(NamedTuple):
    """A loss, whether its prior is centred on the logger, and the strengths to try, if fixed."""

    loss: Callable[[Sample, float], tuple[Loss, float]]
    follows_logger: bool
    strengths: tuple[float, ...] | None = None


OBJECTIVES = {
    "variational": Objective(ips, True),
    "ips-lpr": Objective(ips, True),
    "wnll-lpr": Objective(wnll, True),
    "ips-l2": Objective(ips, False),
    "ips": Objective(plain_ips, False, (0.0,)),
    "poem-l2": Objective(poem, False),
    "poem": Objective(plain_poem, False, (10.0, 3.0, 1.0, 0.1)),
}
