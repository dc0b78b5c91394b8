"""Choosing the prior's strength and centre, and the policy's sharpness, by cross-validation."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayesbandit.crm.batches import EVERY_FOLD, FOLDS, Batch
from bayesbandit.crm.optimiser import by_action
from bayesbandit.crm.problem import Problem
from bayesbandit.progress import progress

SHARPNESSES = tuple(2.0**power for power in range(12))
PATH = tuple(1024 / 4**step for step in range(8))  # Strengths, times the number of rows.
PATH_STEPS = 8
VALIDATED = (
    4_000  # Where passes are dear, only enough folds are fitted to validate on so many rows.
)
DECISIVE = 0.97  # Sharpening stops once the favourite action has this probability on average.
TOLL = 0.2  # Standard errors of lift that each step to a weaker prior has to earn.
CLEAR = 2.0  # Standard errors from which a lift counts as found.


class Choice(NamedTuple):
    """Settings, weights to start from, and any validated lift over the logger with its error."""

    strength: float
    sharpness: float
    centre: np.ndarray
    start: np.ndarray
    lift: float = np.nan
    error: float = np.nan

    @property
    def assured(self) -> float:
        return self.lift - CLEAR * self.error


class _Stop(NamedTuple):
    """One strength on a path, at each sharpness up to the decisive one."""

    score: float
    choices: list[Choice]


def tune(problem: Problem, sharpnesses: Sequence[float]) -> Choice:
    """The best settings, made decisive if their lift is clear; with no clear lift, the safest."""
    stops = list(_path(problem, problem.centre, sharpnesses))
    if problem.centre.any():
        # A prior at a poor logger does harm. The uniform one is followed for as long as it leads.
        leaders = [stop.score for stop in stops]
        for step, stop in enumerate(_path(problem, 0 * problem.centre, sharpnesses)):
            stops.append(stop)
            if stop.score <= max(leaders[: step + 1]):
                break
    best = max(stops, key=lambda stop: stop.score).choices
    if any(x.assured > 0 for x in best):  # Sharpening widens the error more than it risks the lift.
        return [x for x in best if x.lift > 0][-1]
    return max((x for stop in stops for x in stop.choices), key=lambda x: x.assured)


def _path(problem: Problem, centre: np.ndarray, sharpnesses: Sequence[float]) -> Iterator[_Stop]:
    """From strong to weak priors, each fit starting where the last one ended."""
    strengths = problem.objective.strengths or [x / problem.sample().rows for x in PATH]
    folds = math.ceil(FOLDS * VALIDATED / problem.sample().rows) if problem.large else FOLDS
    others = {fold: [x for x in EVERY_FOLD if x != fold] for fold in EVERY_FOLD[:folds]}
    # A centre that has seen a fold's propensities would look better there than it is.
    refit = problem.centre_from if centre is problem.centre else None
    centres = {fold: refit(others[fold]) if refit else centre for fold in others}
    fits, best = dict(centres), -np.inf
    for step, strength in enumerate(progress(strengths, "Tuning")):
        for fold, start in fits.items():
            fit = problem.solve(start, centres[fold], strength, PATH_STEPS, others[fold])
            fits[fold] = fit.weights
        start, choices = np.mean(list(fits.values()), axis=0), []
        for sharpness, lift, error, top in zip(
            sharpnesses, *_validate(problem, fits, sharpnesses), strict=True
        ):
            choices.append(Choice(strength, sharpness, centre, start, lift, error))
            if top >= DECISIVE:
                break
        score = choices[-1].lift - TOLL * step * choices[-1].error
        yield _Stop(score, choices)
        if score < best and step >= (3 if problem.large else 5):
            return
        best = max(best, score)


def _validate(
    problem: Problem, fits: dict[int, np.ndarray], sharpnesses: Sequence[float]
) -> list[list[float]]:
    """For each sharpness: the lift on unseen rows, its error, and the favourite's probability."""
    combined = {fold: by_action(fit, problem.logits.shared) for fold, fit in fits.items()}
    judge = problem.judge

    def summarise(batch: Batch) -> np.ndarray:
        logits, gains, sums = batch.scores(combined[batch.fold]), judge.of(batch) * batch.weight, []
        for sharpness in sharpnesses:
            chances = batch.softmax(sharpness * logits)
            lifts = (chances[batch.logged] - batch.propensity) * gains
            sums.append([lifts.sum(), lifts @ lifts, chances.max(0).sum(), len(gains)])
        return np.transpose(sums)

    sample = problem.sample(fits.keys())
    lift, squares, top, rows = problem.logits.batches.sum(summarise, tuple(fits))
    error = np.sqrt(np.maximum(squares - lift**2 / sample.rows, 0))
    # Rounding lets the first of equal candidates win, whatever the order of the sums.
    return np.round([lift / sample.weight, error / sample.weight, top / rows.clip(1)], 8).tolist()
