"""Choosing the prior's strength and the policy's sharpness by cross-validation on the log."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesbandit.crm.batches import EVERY_FOLD, FOLDS, Batch
from bayesbandit.crm.objectives import Gains, Objective, Sample
from bayesbandit.crm.optimiser import Fit, Logits, by_action, minimise
from bayesbandit.logs.log import Log
from bayesbandit.progress import progress

SHARPNESSES = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0)
PATH = tuple(300 / 4**k for k in range(9))
PATH_STEPS = 12
PATIENCE = 2
CAUTION = 0.5  # Standard errors taken off a candidate's estimated lift.
LARGE = 2e7  # From this many products in a pass, one fold validates instead of each in turn.


class Choice(NamedTuple):
    """Settings, their validation score, and weights fitted with them to start from."""

    score: float
    strength: float
    sharpness: float
    centre: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Problem:
    """An objective on a log. `judge` gives the terms that candidates are compared by."""

    logits: Logits
    objective: Objective
    gains: Gains
    judge: Gains

    def sample(self, folds: Collection[int] = EVERY_FOLD) -> Sample:
        weight, rows = self._sizes[:, list(folds)].sum(1)
        return Sample(self.logits, self.gains, folds, weight or 1.0, rows or 1.0)

    def solve(
        self,
        start: np.ndarray,
        centre: np.ndarray,
        strength: float,
        steps: int,
        folds: Collection[int] = EVERY_FOLD,
    ) -> Fit:
        loss, prior_strength = self.objective.loss(self.sample(folds), strength)
        return minimise(loss, start, centre, prior_strength, steps)

    def tune(
        self,
        centres: Sequence[np.ndarray],
        strengths: Sequence[float] | None,
        sharpnesses: Sequence[float],
    ) -> Choice:
        """Follow each centre's path from strong to weak priors, until it stops improving."""
        rows, (features, columns) = self.sample().rows, self.logits.shape
        if strengths is None:
            strengths = self.objective.strengths or [step / rows for step in PATH]
        held = EVERY_FOLD[:1] if rows * (features + 100) * columns > LARGE else EVERY_FOLD
        choices = []
        for centre in centres:
            fits, path = dict.fromkeys(held, centre), list[Choice]()
            for strength in progress(strengths, "Tuning"):
                for fold in held:
                    others = [other for other in EVERY_FOLD if other != fold]
                    fit = self.solve(fits[fold], centre, strength, PATH_STEPS, others)
                    fits[fold] = fit.weights
                scores = self._scores(fits, sharpnesses)
                start = np.mean(list(fits.values()), axis=0)
                path.append(
                    Choice(scores.max(), strength, sharpnesses[scores.argmax()], centre, start)
                )
                if np.argmax([choice.score for choice in path]) < len(path) - PATIENCE:
                    break
            choices += path
        return max(choices, key=lambda choice: choice.score)

    def _scores(self, fits: dict[int, np.ndarray], sharpnesses: Sequence[float]) -> np.ndarray:
        """For each sharpness, a cautious lift over the logger on rows that the fits never saw."""
        combined = {fold: by_action(fit, self.logits.shared) for fold, fit in fits.items()}
        judge = self.judge

        def summarise(batch: Batch) -> np.ndarray:
            logits = batch.scores(combined[batch.fold])
            chances = np.array([batch.softmax(x * logits)[batch.logged] for x in sharpnesses])
            lifts = (chances - batch.propensity) * judge.of(batch) * batch.weight
            return np.stack([lifts.sum(1), np.square(lifts).sum(1)])

        sample = self.sample(fits.keys())
        lift, squares = self.logits.batches.sum(summarise, tuple(fits))
        error = np.sqrt(np.maximum(squares - lift**2 / sample.rows, 0))
        # Rounding lets the first of equal candidates win, whatever the order of the sums.
        return ((lift - CAUTION * error) / sample.weight).round(7)

    @cached_property
    def _sizes(self) -> np.ndarray:
        """The weight and the rows of each fold."""
        seed = self.logits.batches.seed

        def count(chunk: Log) -> np.ndarray:
            folds = (FOLDS * chunk.lottery(seed)).astype(int)
            return np.stack([np.bincount(folds, x, FOLDS) for x in (chunk.weight, None)])

        return self.logits.batches.log.reduce(count)
