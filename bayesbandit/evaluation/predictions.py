"""A reward model's predictions for the rows being evaluated, none of which it was fitted on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesbandit.errors import DataError, refuse_rows
from bayesbandit.evaluation.targets import ByAction, locator
from bayesbandit.inference.posterior import Posterior
from bayesbandit.logs.context import all_finite
from bayesbandit.logs.labels import Labels
from bayesbandit.logs.log import Log
from bayesbandit.logs.rows import Rows
from bayesbandit.rewards.model import RewardModel

DRAWS, DRAWN_ROWS = 200, 500


@dataclass(frozen=True)
class Modelled:
    """One posterior for all rows, or one for each half of them, fitted on the other half."""

    posteriors: tuple[Posterior, ...]
    actions: Labels
    seed: int

    def __call__(self, chunk: Log) -> np.ndarray:
        """Expected rewards over (row, action)."""
        means = np.empty((len(chunk), len(self.actions)))
        for posterior, rows in self._folds(chunk, np.ones(len(chunk), bool)):
            pieces = posterior.chunks(chunk.context.take(rows), posterior.belief_draws)
            found = np.concatenate([posterior.belief(x).mean() for x in pieces])
            means[rows] = found[:, posterior.actions.positions(self.actions)]
        return means

    def spread(self, chunk: Log, chances: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The target's total reward under each of `DRAWS` draws, then the total of the counts.

        Both are over a sample of the log's rows, which is enough to tell how much draws differ.
        """
        sampled = chunk.lottery(self.seed, by_user=False) * (chunk.total or 1) < DRAWN_ROWS
        totals = np.append(np.zeros(DRAWS), counts[sampled].sum())
        for fold, (posterior, rows) in enumerate(self._folds(chunk, sampled)):
            sampler = posterior.sampler(DRAWS, self.seed + fold)
            columns = posterior.actions.positions(self.actions)
            for x in posterior.chunks(chunk.context.take(rows), DRAWS):
                rewards = sampler(x)[:, columns]
                these, rows = rows[: len(rewards)], rows[len(rewards) :]
                totals[:-1] += np.tensordot(chances[these] * counts[these, None], rewards)
        return totals

    def _folds(self, chunk: Log, wanted: np.ndarray) -> list[tuple[Posterior, np.ndarray]]:
        fold = _fold(chunk, self.seed) if len(self.posteriors) > 1 else 0
        rows = [np.flatnonzero(wanted & (fold == k)) for k in range(len(self.posteriors))]
        return [pair for pair in zip(self.posteriors, rows, strict=True) if len(pair[1])]


def as_predictions(model: Any, log: Rows, actions: Labels, seed: int) -> ByAction:
    """Read a reward model to cross-fit, a fitted posterior, or an array over (row, action)."""
    if isinstance(model, RewardModel):
        halves = [log.filter(lambda c, k=k: _fold(c, seed) != k) for k in (0, 1)]  # type: ignore[misc]
        if not all(map(len, halves)):
            raise DataError("Cross-fitting needs at least two rows, or two users.")
        fitted = [model.fit(half, method=model.quick_method, seed=seed) for half in halves]
    elif isinstance(model, Posterior):
        fitted = [model]
    else:
        matrix, rows_of = _array(model, len(log), actions), locator(log)
        return lambda chunk: matrix[rows_of(chunk)]
    wider = (p.including(log.actions, log.action_features).including(actions) for p in fitted)
    return Modelled(tuple(wider), actions, seed)


def _fold(chunk: Log, seed: int) -> np.ndarray:
    return (chunk.lottery(seed + 1) < 0.5).astype(int)


def _array(values: Any, rows: int, actions: Labels) -> np.ndarray:
    labels = getattr(values, "columns", None)
    if "action" in getattr(values, "coords", ()):
        values = values["mean"] if hasattr(values, "data_vars") else values
        values, labels = values.transpose(..., "action"), values["action"].values
    try:
        matrix = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise DataError(
            "`reward_model` takes a model such as `rewards.Logistic()`, a fitted posterior or "
            f"predictions over (row, action), not a {type(values).__name__}."
        ) from None
    matrix = matrix[..., 0] if matrix.shape[2:] == (1,) else matrix
    if labels is not None and (columns := Labels(labels).positions(actions)).min() >= 0:
        matrix = matrix[:, columns]
    elif labels is not None and list(labels) != list(range(len(actions))):
        raise DataError(f"`reward_model` has no column for {actions[int(columns.argmin())]!r}.")
    if matrix.shape != (rows, len(actions)):
        raise DataError(f"`reward_model` has shape {matrix.shape}, not {(rows, len(actions))}.")
    if not all_finite(matrix):
        bad = ~np.isfinite(matrix).all(1)
        refuse_rows(bad, "reward_model", "is missing or infinite", "Predict every action.")
    return matrix
