"""The kernels that score contexts and take in one reward, on a `Pooled` Gaussian's arrays.

Actions run along the last axis, so that the loops over them are vectorised.
"""

import numpy as np

from bayesbandit.inference.best import among_normals
from bayesbandit.inference.likelihoods import site
from bayesbandit.inference.picking import pick
from bayesbandit.inference.units import CENTRE, INVERSE, count_row, standardise
from bayesbandit.jit import jit

_BLOCK = 16


@jit
def score_moments(
    features: np.ndarray,
    units: np.ndarray,
    own: np.ndarray,
    link: np.ndarray,
    coefficient: np.ndarray,
    shared: np.ndarray,
) -> np.ndarray:
    """Each score's mean, its variance and its variance for comparisons, over (3, row, action).

    What all actions have in common cannot change which is best, so the last leaves out their
    average, weighted by precision. The rest is taken as independent, which is exact for two.
    """
    width, actions = own.shape[0], own.shape[2]
    rows, effects = len(features), len(coefficient)
    moments = np.zeros((3, rows, actions))
    x = np.empty((min(rows, _BLOCK), width))
    products = np.empty((len(x), (width + 1) * actions))
    work = np.zeros((2 * effects + 3, actions))
    reach, spread, weight, common = work[:effects], work[effects:-2], work[-2], work[-1]
    for place in range(width):
        for action in range(actions):
            weight[action] += own[place, place, action]
    weights = 0.0
    for action in range(actions):
        weight[action] = 1 / weight[action]
        weights += weight[action]
    for action in range(actions):
        weight[action] /= weights
    for start in range(0, rows, _BLOCK):
        count = min(_BLOCK, rows - start)
        for row in range(count):
            standardise(features[start + row], units, x[row])
        if count == 1:  # A product of matrices would first copy `own` into blocks.
            np.dot(x[0], own.reshape(width, -1), products[0])
        else:
            np.dot(x[:count], own.reshape(width, -1), products[:count])
        for row in range(count):
            product = products[row].reshape(width + 1, actions)
            mean, total, contrast = (
                moments[0, start + row],
                moments[1, start + row],
                moments[2, start + row],
            )
            for place in range(width):
                for action in range(actions):
                    contrast[action] += x[row, place] * product[place, action]
            for effect in range(effects):
                source = product[coefficient[effect]]
                for action in range(actions):
                    reach[effect, action] = link[effect, action] * source[action]
            if effects:
                np.dot(shared, reach, spread)
            for action in range(actions):
                mean[action] = product[width, action] + spread[effects, action]
                common[action] = 0
            centre = 0.0
            for effect in range(effects):
                typical = 0.0
                for action in range(actions):
                    typical += weight[action] * reach[effect, action]
                for action in range(actions):
                    total[action] += reach[effect, action] * spread[effect, action]
                    common[action] += typical * spread[effect, action]
            for action in range(actions):
                centre += weight[action] * common[action]
            for action in range(actions):
                apart = max(total[action] - 2 * common[action] + centre, 0.0)
                total[action] += contrast[action]
                contrast[action] += apart / max(1 - weight[action], 1e-6)
    return moments


@jit
def pick_best(
    features: np.ndarray,
    units: np.ndarray,
    own: np.ndarray,
    link: np.ndarray,
    coefficient: np.ndarray,
    shared: np.ndarray,
    temperature: float,
    available: np.ndarray | None,
    uniform: float,
) -> tuple[int, float]:
    """A Thompson decision in one call: a return to Python costs as much as one of its steps."""
    moments = score_moments(features, units, own, link, coefficient, shared)
    return pick(among_normals(moments, temperature, available), 0, uniform)


@jit
def absorb(
    features: np.ndarray,
    action: int,
    reward: float,
    weight: float,
    counted: bool,
    code: int,
    noise: float,
    units: np.ndarray,
    own: np.ndarray,
    link: np.ndarray,
    coefficient: np.ndarray,
    shared: np.ndarray,
    gram: np.ndarray,
) -> bool:
    """Condition on one reward. Unless `counted`, stop short where the units must change first."""
    if not counted and not count_row(features, reward, units):
        return False
    width, effects = own.shape[0], len(coefficient)
    work = np.zeros(2 * (width + 1) + 2 * effects + 1)
    x, product = work[: width + 1], work[width + 1 : 2 * (width + 1)]
    reach, spread = work[2 * (width + 1) : -effects - 1], work[-effects - 1 :]
    standardise(features, units, x)
    for i in range(width):
        for j in range(width + 1):
            product[j] += x[i] * own[i, j, action]
    for effect in range(effects):
        reach[effect] = link[effect, action] * product[coefficient[effect]]
    for i in range(effects + 1):
        for j in range(effects):
            spread[i] += shared[i, j] * reach[j]
    alone = variance = 0.0
    for i in range(width):
        alone += x[i] * product[i]
    for i in range(effects):
        variance += reach[i] * spread[i]
    mean, variance = product[width] + spread[effects], variance + alone

    offset = units[CENTRE, -1]
    if code == 0:
        reward, offset = (reward - offset) * units[INVERSE, -1], 0.0
    information, residual = site(code, reward, offset + mean, variance, weight / noise**2)
    information *= weight
    x[width] = mean + residual

    # A mean is stored as one more row or column of its covariance, and moves by the same rule.
    product[width] -= x[width]
    spread[effects] = -residual
    gain = information / (noise**2 + information * alone)
    for i in range(width):
        for j in range(width + 1):
            own[i, j, action] -= gain * (product[i] * product[j])
    gain = information / (noise**2 + information * variance)
    for i in range(effects + 1):
        for j in range(effects):
            shared[i, j] -= gain * (spread[i] * spread[j])
    for i in range(width + 1):
        for j in range(width + 1):
            gram[action, i, j] += information * (x[i] * x[j])
    return True
