"""The units in which a regression reads its features and reward, and how they follow the rows.

They are one array, so that a kernel can take them. Its columns are the intercept, the features
and the reward. Its rows are the centre and inverse sd in force, and then the running mean, sum
of squares and range. An inverse of 0 marks a column that has not varied yet. The intercept's
mean is the count of rows, and its sum of squares the count at which the units are due to change.
"""

import numpy as np

from bayesbandit.inference.likelihoods import Likelihood
from bayesbandit.jit import jit
from bayesbandit.logs.encoder import Encoder

CENTRE, INVERSE, MEAN, SQUARES, LEAST, MOST = range(6)
_OUTLIER = 100.0


def blank_units(encoder: Encoder) -> np.ndarray:
    units = np.zeros((6, encoder.width + 2))
    units[INVERSE] = 1
    units[INVERSE, 1 : len(encoder.numeric) + 1] = 0
    return units


@jit
def standardise(features: np.ndarray, units: np.ndarray, x: np.ndarray) -> None:
    x[0] = 1
    for place in range(1, len(features) + 1):
        x[place] = (features[place - 1] - units[CENTRE, place]) * units[INVERSE, place]


@jit
def count_row(features: np.ndarray, reward: float, units: np.ndarray) -> bool:
    """Add a row to the running moments, and say whether the units in force still suit it."""
    units[MEAN, 0] += 1
    rows = units[MEAN, 0]
    share, suits = 1 / rows, rows < units[SQUARES, 0]
    for place in range(1, units.shape[1]):
        value = features[place - 1] if place <= len(features) else reward
        if rows == 1:
            units[MEAN, place] = units[LEAST, place] = units[MOST, place] = value
        step = value - units[MEAN, place]
        units[MEAN, place] += step * share
        units[SQUARES, place] += step * (value - units[MEAN, place])
        units[LEAST, place] = min(units[LEAST, place], value)
        units[MOST, place] = max(units[MOST, place], value)
        if units[INVERSE, place] == 0:
            suits &= value == units[CENTRE, place]
        elif place <= len(features):
            suits &= abs(value - units[CENTRE, place]) * units[INVERSE, place] < _OUTLIER
    return suits


@jit
def count_rows(features: np.ndarray, reward: np.ndarray, units: np.ndarray) -> None:
    for row in range(len(reward)):
        count_row(features[row], reward[row], units)


def merged(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """With the running moments of both sets of rows."""
    if not (a[MEAN, 0] and b[MEAN, 0]):
        return a if a[MEAN, 0] else b
    both, rows, step = a.copy(), a[MEAN, 0] + b[MEAN, 0], b[MEAN] - a[MEAN]
    both[MEAN] += step * b[MEAN, 0] / rows
    both[SQUARES] += b[SQUARES] + step**2 * a[MEAN, 0] * b[MEAN, 0] / rows
    both[LEAST], both[MOST] = np.minimum(a[LEAST], b[LEAST]), np.maximum(a[MOST], b[MOST])
    both[MEAN, 0] = rows
    return both


def restandardise(
    units: np.ndarray, gram: np.ndarray, likelihood: Likelihood, numeric: int
) -> None:
    """Adopt the running moments as the units, and restate the evidence in them, in place."""
    rows = units[MEAN, 0]
    centre, sd = units[MEAN].copy(), np.sqrt(units[SQUARES] / max(rows, 1))
    inverse = 1 / np.where(sd > 1e-13 * np.abs(centre), sd, np.inf)
    centre[numeric + 1 : -1], inverse[numeric + 1 : -1], centre[0], inverse[0] = 0, 1, 0, 1
    if likelihood.link != "identity":
        centre[-1], inverse[-1] = _baseline(likelihood, centre[-1] * rows, rows), 1
    ratio = inverse / np.where(units[INVERSE] > 0, units[INVERSE], np.inf)
    _restate(gram, ratio, (units[CENTRE] - centre) * inverse)
    units[CENTRE], units[INVERSE] = centre, inverse
    units[SQUARES, 0] = rows + min(0.7 * rows, 100 + rows / 10)


def flag_lengths(units: np.ndarray, numeric: int) -> np.ndarray:
    """For a rare flag, how many times further from its mean it goes than a normal column would.

    That falls away to 1 as a column's values fill its range, going by its variance as a share of
    the most that the range allows (the Bhatia-Davis inequality), which only two values reach.
    """
    rows = max(units[MEAN, 0], 2)
    mean, squares, least, most = units[MEAN:, 1 : numeric + 1]
    up, down, variance = most - mean, mean - least, np.where(squares > 0, squares / rows, np.inf)
    reach = np.maximum(up, down) / np.sqrt(2 * np.log(rows) * variance)
    return np.maximum(reach, 1) ** (1 / np.maximum(up * down / variance, 1))


@jit
def _restate(gram: np.ndarray, ratio: np.ndarray, shift: np.ndarray) -> None:
    """Change the evidence from x to `ratio * x + shift`, where x[0] is and stays 1."""
    size = len(ratio)
    for matrix in gram:
        for i in range(1, size):
            for j in range(size):
                matrix[i, j] = ratio[i] * matrix[i, j] + shift[i] * matrix[0, j]
        for i in range(size):
            first = matrix[i, 0]
            for j in range(size):
                matrix[i, j] = ratio[j] * matrix[i, j] + shift[j] * first


def _baseline(likelihood: Likelihood, total: float, rows: float) -> float:
    """The link of the mean reward, smoothed where that could be 0 or 1."""
    if likelihood.link == "logit":
        return np.log((total + 0.5) / (rows - total + 0.5))
    if not rows:
        return 0.0
    return np.log(total / rows if likelihood.noisy else (total + 0.5) / rows)
