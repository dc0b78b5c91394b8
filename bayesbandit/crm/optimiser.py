"""The one optimiser: L-BFGS on a loss over the logged actions' probabilities, plus a prior."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from bayesbandit.crm.batches import EVERY_FOLD, Batch, Batches

NOISE_ROWS = 509

# Takes weights, returns a loss and its gradient.
type Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]

# Takes the probability of each logged action. Returns each row's term, and that term's
# derivative in the logarithm of the probability.
type Term = Callable[[Batch, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Fit(NamedTuple):
    """Where an optimisation ended, and its loss at the start and after each step."""

    weights: np.ndarray
    history: np.ndarray


def minimise(loss: Loss, start: np.ndarray, centre: np.ndarray, strength: float, steps: int) -> Fit:
    """Minimise `loss(weights) + strength * |weights - centre|^2` for at most `steps` steps."""
    history: list[float] = []

    def penalised(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(start.shape)
        value, gradient = loss(weights)
        value += strength * np.square(weights - centre).sum()
        history[:1] = history[:1] or [value]
        return value, (gradient + 2 * strength * (weights - centre)).ravel()

    result = minimize(
        penalised,
        start.ravel(),
        jac=True,
        method="L-BFGS-B",
        callback=lambda intermediate_result: history.append(intermediate_result.fun),
        options={"maxiter": steps, "ftol": 1e-7, "gtol": 1e-9},
    )
    return Fit(result.x.reshape(start.shape), np.array(history))


@dataclass(frozen=True, eq=False)
class Logits:
    """Sums of terms over a log, for the logits `features @ weights @ loadings`.

    Attributes
    ----------
    shared
        Action features over (action, trait). Weights have a column for each action, then one
        for each trait, which all actions share.
    """

    batches: Batches
    shared: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        """That of the weights."""
        return self.batches.basis.width, sum(self.shared.shape)

    def total(
        self, term: Term, weights: np.ndarray, folds: Collection[int] = EVERY_FOLD
    ) -> tuple[float, np.ndarray]:
        """The sum of the terms, and its gradient."""
        combined = by_action(weights, self.shared)

        def summarise(batch: Batch) -> tuple[float, np.ndarray]:
            value, slopes = _differentiate(term, batch, batch.scores(combined))
            return value, batch.pull_back(slopes)

        value, gradient = self.batches.sum(summarise, folds)
        return value, np.hstack([gradient, gradient @ self.shared])

    def expected_total(
        self, term: Term, mean: np.ndarray, sd: np.ndarray, pairs: int
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The sum's expectation under Gaussian weights, and its gradients in `mean` and `sd`.

        Independent weights give independent Gaussian scores, so each row draws those directly:
        `pairs` of opposite draws, the same in every call.
        """
        shared, count = self.shared, len(self.shared)
        shape = (pairs, mean.shape[1], NOISE_ROWS)
        table = np.random.default_rng(self.batches.seed).standard_normal(shape)

        def summarise(batch: Batch) -> tuple[float, np.ndarray, np.ndarray]:
            squared = batch._replace(features=batch.features * batch.features)
            centre, spread = batch.scores(by_action(mean, shared)), np.sqrt(squared.scores(sd**2))
            places = (batch.lottery * 2**31).astype(int) % NOISE_ROWS
            value, slopes, spreads = 0.0, np.zeros_like(centre), np.zeros_like(spread)
            for draws in table:
                noise = draws.take(places, 1)
                shift = noise * spread
                shift = shift[:count] + shared @ shift[count:]
                up, down = (_differentiate(term, batch, centre + x) for x in (shift, -shift))
                value += up[0] + down[0]
                slopes += up[1] + down[1]
                spreads += noise * np.vstack([gap := up[1] - down[1], shared.T @ gap])
            return value, batch.pull_back(slopes), squared.pull_back(spreads / spread)

        value, gradient, widening = (x / (2 * pairs) for x in self.batches.sum(summarise))
        return value, np.hstack([gradient, gradient @ shared]), widening * sd


def by_action(weights: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Each action's weights in all, over (..., feature, action)."""
    return weights[..., : len(shared)] + weights[..., len(shared) :] @ shared.T


def _differentiate(term: Term, batch: Batch, logits: np.ndarray) -> tuple[float, np.ndarray]:
    """The sum of a batch's terms, and its gradient in the logits."""
    chances, logged = batch.softmax(logits), batch.logged
    values, slopes = term(batch, chances[logged])
    chances[logged] -= 1
    chances *= -slopes * batch.weight
    return float(values @ batch.weight), chances
