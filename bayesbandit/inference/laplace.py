"""Fitting a `Pooled` Gaussian to a log, in passes that each sum over the rows.

This is Laplace's method with each row's slope and curvature averaged over the uncertainty of its
score. The plain mode would overstate rare rates, whose posteriors are skewed.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesbandit.inference.checks import Check, importance_check
from bayesbandit.inference.likelihoods import NORMAL, expected_terms, log_density
from bayesbandit.inference.pooled import Pooled
from bayesbandit.inference.units import CENTRE, INVERSE, count_rows, merged, standardise
from bayesbandit.inference.weighting import tempering
from bayesbandit.jit import jit
from bayesbandit.logs.log import Log
from bayesbandit.logs.rows import Rows, add
from bayesbandit.progress import progress

MAX_PASSES = 100
TOLERANCE = 0.02  # Passes end when the next would move no coefficient by this many posterior sds.
CHECKED_ROWS, CHECK_DRAWS = 10_000, 400
_RESIDUALS_A_DIRECTION = 10
_CHUNK_CELLS, _BLOCK = 2**21, 256


class Batch(NamedTuple):
    features: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    weight: np.ndarray | None


type Reader = Callable[[Log], Batch]


def fit(gaussian: Pooled, log: Rows, read: Reader) -> tuple[Check, ...]:
    """Fit a blank `gaussian` in place to what `read` makes of each chunk of the log."""
    actions, width = len(log.actions), gaussian.layout.width
    weighted = read(log.head(0)).weight is not None

    def over[T](summarise: Callable[[Batch], T], merge: Callable[[T, T], T] = add) -> T:
        rows = max(_CHUNK_CELLS // width, 32 * actions)
        return log.reduce_chunks(rows, lambda chunk: summarise(read(chunk)), merge)

    gaussian.units, by_action = over(
        partial(_survey, gaussian.units, actions), lambda a, b: (merged(a[0], b[0]), a[1] + b[1])
    )
    gaussian.restandardise()
    factor = tempering(by_action[1], by_action[2])[:, None, None]

    code, units = gaussian.likelihood.code, gaussian.units
    exact = gaussian.likelihood is NORMAL and not weighted
    mean, covariance = np.zeros((actions, width)), np.zeros((actions, width, width))
    rate, moved, passes, noise = 1.0, np.inf, 0, gaussian.noise
    for _ in progress(range(MAX_PASSES), "Laplace"):
        sums = over(partial(_sums, code, units, mean, covariance))
        sums *= factor ** np.array([1, 2, 2, 4])[: len(sums), None, None, None]
        gram = _sandwich(sums, noise) if weighted else sums[0]
        # The sums are about residuals; adding the fitted scores back makes them evidence.
        shift = np.tile(np.eye(width + 1), (actions, 1, 1))
        shift[:, -1, :-1] = mean
        gaussian.gram, passes = shift @ gram @ shift.mT, passes + 1
        settled = gaussian.settle(200 if exact else 10 if passes > 2 else 0)
        target, spread = gaussian.marginals()
        before, moved = (
            moved,
            1e-12 + np.max(np.abs(target - mean) / np.sqrt(np.diagonal(spread, 0, 1, 2))),
        )
        converged = settled and (exact or moved * min(2 * moved / before, 1) < TOLERANCE)
        if exact or converged:
            break
        rate = max(rate * 0.7, 0.2) if before < moved < 3 and passes > 4 else rate
        length = np.linalg.norm(target - mean, axis=1, keepdims=True)
        reach = np.maximum(np.linalg.norm(mean, axis=1, keepdims=True) / 2, 2)
        mean = mean + (target - mean) * rate / np.maximum(length / reach, 1)
        noise += (gaussian.noise - noise) * (0.5 * rate if passes > 3 else 1)
        covariance += (spread - covariance) * 0.6 * rate

    finding = f"The fit {'settled' if converged else 'had not settled'} after {passes} passes."
    checks = (Check("convergence", bool(converged), finding, "Use method='nuts'."),)
    if gaussian.likelihood is NORMAL or weighted:
        return checks
    return checks + _importance(gaussian, by_action[0], over)


def _survey(blank: np.ndarray, actions: int, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """The rows' units, and each action's count, sum of weights and sum of squared weights."""
    weight, units = (
        np.ones(len(batch.action)) if batch.weight is None else batch.weight,
        blank.copy(),
    )
    count_rows(batch.features, batch.reward, units)
    return units, np.array(
        [np.bincount(batch.action, w, actions) for w in (None, weight, weight**2)]
    )


def _sums(
    code: int, units: np.ndarray, mean: np.ndarray, covariance: np.ndarray, batch: Batch
) -> np.ndarray:
    """Over (kind, action, ., .): the sum of weight x information x [x, residual][x, residual]'.

    Weighted rows add three kinds for the sandwich: with weight squared, and with the square and
    the fourth power of the weighted slope in place of weight x information.
    """
    weight, kinds = (np.ones(len(batch.action)), 1) if batch.weight is None else (batch.weight, 4)
    sums = np.zeros((kinds, len(mean), units.shape[1], units.shape[1]))
    ends = np.cumsum(np.bincount(batch.action, minlength=len(mean)))
    order = np.argsort(batch.action.astype(np.min_scalar_type(len(mean))), kind="stable")
    _add_rows(
        batch.features, batch.reward, weight, order, ends, code, units, mean, covariance, sums
    )
    return sums


@jit
def _add_rows(
    features: np.ndarray,
    reward: np.ndarray,
    weight: np.ndarray,
    order: np.ndarray,
    ends: np.ndarray,
    code: int,
    units: np.ndarray,
    mean: np.ndarray,
    covariance: np.ndarray,
    sums: np.ndarray,
) -> None:
    width = mean.shape[1]
    x, scaled = np.zeros((_BLOCK, width + 1)), np.zeros((_BLOCK, width + 1))
    both, factors = np.zeros((width + 1, width + 1)), np.empty((4, _BLOCK))
    product = np.empty((width + 1, width + 1))
    for action in range(len(mean)):
        for i in range(width):
            both[i, width] = mean[action, i]
            for j in range(width):
                both[i, j] = covariance[action, i, j]
        for start in range(ends[action - 1] if action else 0, ends[action], _BLOCK):
            count = min(_BLOCK, ends[action] - start)
            for row in range(count):
                standardise(features[order[start + row]], units, x[row])
            np.dot(x[:count], both, scaled[:count])
            for row in range(count):
                variance, y, w = 0.0, reward[order[start + row]], weight[order[start + row]]
                for i in range(width):
                    variance += x[row, i] * scaled[row, i]
                score = scaled[row, width] + units[CENTRE, -1]
                if code == 0:
                    y, score = (y - units[CENTRE, -1]) * units[INVERSE, -1], scaled[row, width]
                slope, information = expected_terms(code, y, score, max(variance, 0.0))
                information = max(information, 1e-12)
                x[row, width] = slope / information
                factors[0, row], factors[1, row] = w * information, w * w * information
                factors[2, row], factors[3, row] = (w * slope) ** 2, (w * slope) ** 4
            for kind in range(len(sums)):
                for row in range(count):
                    for i in range(width + 1):
                        scaled[row, i] = factors[kind, row] * x[row, i]
                np.dot(x[:count].T, scaled[:count], product)
                for i in range(width + 1):
                    for j in range(width + 1):
                        sums[kind, action, i, j] += product[i, j]


def _sandwich(sums: np.ndarray, noise: float) -> np.ndarray:
    """Evidence whose precision is H J^-1 H, where H is the weighted curvature.

    J is the variance of the weighted slope: in each direction, the larger of what the model
    predicts and what the residuals show. A few large residuals, such as rare clicks, would then
    discount only themselves. So an action's own residuals count as far as they are many, and
    otherwise their average excess over all actions and directions stands in.
    """
    gram, predicted, shown = sums[0], sums[1, :, :-1, :-1], sums[2, :, :-1, :-1] / noise**2
    sizes, axes = np.linalg.eigh(predicted)
    real = sizes > 1e-10 * sizes[:, -1:]
    whiten = axes * np.where(real, 1 / np.sqrt(np.where(real, sizes, 1)), 0)[:, None]
    excess, axes = np.linalg.eigh(whiten.mT @ shown @ whiten)
    many = sums[2, :, :1, 0] ** 2 / np.maximum(sums[3, :, :1, 0], 1e-300)  # Their effective number.
    trust = many / (many + _RESIDUALS_A_DIRECTION * np.maximum(real.sum(1, keepdims=True), 1))
    excess = trust * excess + (1 - trust) * excess.sum() / max(real.sum(), 1)
    root = gram[:, :, :-1] @ whiten @ (axes / np.sqrt(np.maximum(excess, 1))[:, None])
    evidence, slope = root @ root.mT, gram[:, :-1, -1:]
    explained = slope.mT @ np.linalg.pinv(gram[:, :-1, :-1], 1e-10, hermitian=True) @ slope
    evidence[:, -1, -1] += gram[:, -1, -1] - explained[:, 0, 0]
    return evidence


def _importance(gaussian: Pooled, counts: np.ndarray, over: Callable) -> tuple[Check, ...]:
    """Weigh draws of the least informed actions by their true likelihood over its stand-in."""
    order = np.argsort(gaussian.gram[:, 0, 0])
    order = order[counts[order] > 0]
    chosen = order[np.cumsum(counts[order]) <= CHECKED_ROWS][:20]
    if not len(chosen):
        return ()
    mean, covariance = (values[chosen] for values in gaussian.marginals())
    noise = np.random.default_rng(0).normal(size=(*mean.shape, CHECK_DRAWS))
    draws = mean[..., None] + np.linalg.cholesky(covariance) @ noise
    code, offset, design = gaussian.likelihood.code, gaussian.offset, gaussian.design

    def densities(batch: Batch) -> np.ndarray:
        result = np.zeros((len(chosen), CHECK_DRAWS))
        for place, action in enumerate(chosen):
            rows = batch.action == action
            scores = offset + design(batch.features[rows]) @ draws[place]
            _add_densities(code, batch.reward[rows], scores, result[place])
        return result

    fit = np.concatenate([draws, -np.ones((len(chosen), 1, CHECK_DRAWS))], axis=1)
    stand_in = -0.5 * (fit * (gaussian.gram[chosen] @ fit)).sum(1)
    log_weights = (over(densities) - stand_in) / gaussian.noise**2
    return (importance_check(log_weights[log_weights.std(1).argmax()]),)


@jit
def _add_densities(code: int, reward: np.ndarray, scores: np.ndarray, total: np.ndarray) -> None:
    for row in range(len(reward)):
        for draw in range(len(total)):
            total[draw] += log_density(code, reward[row], scores[row, draw])
