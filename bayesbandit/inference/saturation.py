"""Keeping a logistic filter's evidence true as its slopes grow, without the rows.

A row's evidence is a parabola, taken at the score that the row had then. The likelihood flattens
away from that score and the parabola does not, so early rows would hold strong effects near their
first, timid estimates. The rows are gone, but their information-weighted mean and covariance are
not. Taking them as normal, their weights can be moved from the old scores to the new.
"""

import math

import numpy as np

from bayesbandit.inference.likelihoods import NODES, WEIGHTS
from bayesbandit.jit import jit

# Both were set by simulation, for intervals that cover as those of a Laplace fit do.
_VAGUE = 12.0  # The scores' variance at which only half of their movement is followed.
_BLUR = 0.65  # How much a unit of that variance flattens slopes, in `bend`s. To first order, 0.5.


@jit
def follow(
    gram: np.ndarray,
    anchor: np.ndarray,
    mean: np.ndarray,
    own: np.ndarray,
    inverse: np.ndarray,
    offset: float,
) -> None:
    """Move each action's evidence, and its `anchor`, to the coefficients `mean`, in place.

    An anchor is where the evidence was last made true: the scores' mean variance, the slopes in
    the features' own units, and the sum of the information, which is 0 if there is no anchor.
    """
    actions, width = mean.shape
    step = np.zeros(width)
    for action in range(actions):
        evidence, then, mass = gram[action], anchor[action], gram[action, 0, 0]
        variance = 0.0
        for i in range(width):
            for j in range(width):
                variance += evidence[i, j] * own[i, j, action] / max(mass, 1e-300)
        if then[-1] > 1e-100:  # Forgetting can leave too little to divide by.
            # Rows that came after the anchor were taken about halfway from there to here.
            share = (1 + then[-1] / mass) / 2 / (1 + variance / _VAGUE)
            for i in range(1, width):
                step[i] = share * (mean[action, i] - then[i] / inverse[i]) if inverse[i] else 0.0
            _move(evidence, mean[action], step, variance, share * (variance - then[0]), offset)
        for i in range(1, width):
            then[i] = mean[action, i] * inverse[i]
        then[0], then[-1] = variance, evidence[0, 0]


@jit
def _move(
    evidence: np.ndarray,
    mean: np.ndarray,
    step: np.ndarray,
    variance: float,
    growth: float,
    offset: float,
) -> None:
    """Move one action's evidence: slopes changed by `step`, the scores' variance by `growth`."""
    width, mass = len(mean), evidence[0, 0]
    scatter, work = np.empty((width, width)), np.empty((6, width))
    centre, middle, total = work[0], work[1], work[2]
    slopes, reach, pull = work[3], work[4], work[5]
    level = offset
    for i in range(width):
        centre[i], middle[i] = evidence[0, i] / mass, mean[i] - step[i] / 2
        level += centre[i] * mean[i]
        for j in range(width):
            scatter[i, j] = evidence[i, j] / mass - centre[i] * (evidence[0, j] / mass)

    # Around these rows' scores, log information is a parabola of curvature `bend`. Doubt over a
    # score blurs the logistic curve, so that less doubt acts like steeper slopes.
    spread, blur, bend = _spread(scatter, middle, reach), 2 + max(variance - growth / 2, 0.0), 0.0
    for node in range(len(NODES)):
        bend += WEIGHTS[node] * (1 - math.tanh((level + spread * NODES[node]) / blur) ** 2) / blur
    for i in range(width):
        total[i] = step[i] - _BLUR * bend * growth * middle[i]
    trust, steeper = 1 / max(_spread(scatter, total, pull), 1.0), 0.0
    _spread(scatter, step, reach)
    for i in range(width):
        steeper += pull[i] * middle[i]
        pull[i] = reach[i] - pull[i] / 2
    if steeper <= 0:  # Slopes also flatten when the world changes. Old rows must not gain by that.
        return

    kept = 1.0
    for sign in (1.0, -1.0):  # Weigh the rows by the new scores' information, and not the old.
        for i in range(width):
            slopes[i] = middle[i] + sign * trust * total[i] / 2
        rest = max(1 + sign * bend * _spread(scatter, slopes, reach) ** 2, 0.1)
        kept /= math.sqrt(rest)
        for i in range(width):
            for j in range(width):
                scatter[i, j] -= sign * bend / rest * (reach[i] * reach[j])

    # The log likelihood's slope at `mean` changes by what the trapezium rule finds on the way.
    _spread(scatter, total, reach)
    for i in range(width):
        evidence[i, width] += mass * trust * (pull[i] - kept * reach[i] / 2)
        for j in range(width):
            moved = mass * kept * (scatter[i, j] + centre[i] * centre[j])
            evidence[i, width] += (moved - evidence[i, j]) * mean[j]
            evidence[i, j] = moved
        evidence[width, i] = evidence[i, width]


@jit
def _spread(scatter: np.ndarray, slopes: np.ndarray, reach: np.ndarray) -> float:
    """The sd over the rows of the score that `slopes` give. Fills `reach` with its covariances."""
    variance = 0.0
    for i in range(len(slopes)):
        product = 0.0
        for j in range(len(slopes)):
            product += scatter[i, j] * slopes[j]
        reach[i] = product
        variance += product * slopes[i]
    return math.sqrt(max(variance, 0.0))
