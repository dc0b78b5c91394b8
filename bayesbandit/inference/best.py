"""The probability that each action's uncertain score is the highest.

For independent scores, the maximum has the CDF F = prod F_a. A grid cuts its range into cells,
and each cell's mass goes to the actions in proportion to their part of the rise in log F there.
That is exact for identical scores on any grid, and sums to one by construction.
"""

import math

import numpy as np

from bayesbandit.jit import jit

CELLS = 16
_REACH = 3.3  # The grid spans this many standard deviations on each side.
_STEPS = 128  # Table entries for each standard deviation.
_LOG_PHI = np.array(
    [math.log1p(-0.5 * math.erfc(z / math.sqrt(2))) for z in np.arange(-4, 8, 1 / _STEPS)] + [0, 0]
)


@jit
def fill_grid(mean: np.ndarray, sd: np.ndarray, grid: np.ndarray) -> None:
    """Points across the range of the maximum, closer at the low end where sharp scores lie."""
    low, high = -np.inf, -np.inf
    for action in range(len(mean)):
        low = max(low, mean[action] - _REACH * sd[action])
        high = max(high, mean[action] + _REACH * sd[action])
    sharpest = high - low
    for action in range(len(mean)):
        if mean[action] + 2 * sd[action] > low:
            sharpest = min(sharpest, 2 * _REACH * sd[action])
    stretch = min(max((high - low) / sharpest, 1.001), 1e4)
    ratio, power = stretch ** (1 / (len(grid) - 1)), 1.0
    for point in range(len(grid)):
        grid[point] = low + (high - low) * (power - 1) / (stretch - 1)
        power *= ratio


@jit
def share(log_cdf: np.ndarray, chances: np.ndarray) -> None:
    """Fill `chances` from log F_a over (point, action), whose last row is 0, for infinity."""
    chances[:] = 0
    below = log_cdf[0].sum()
    first = under = math.exp(below)
    for point in range(1, len(log_cdf)):
        level = 0.0
        for action in range(len(chances)):
            level += log_cdf[point, action]
        if level > below:
            reached = math.exp(level)
            rate = (reached - under) / (level - below) / (1 - first)
            for action in range(len(chances)):
                chances[action] += rate * (log_cdf[point, action] - log_cdf[point - 1, action])
            below, under = level, reached
    chances /= chances.sum()


@jit
def among_normals(
    moments: np.ndarray, temperature: float, available: np.ndarray | None
) -> np.ndarray:
    """For independent normal scores: `moments[0]` holds their means and `[-1]` their variances."""
    _, rows, actions = moments.shape
    chances = np.empty((rows, actions))
    work = np.zeros((CELLS + 5, actions))
    log_cdf, mean, sd, steps = work[: CELLS + 2], work[-1], work[-2], work[-3]
    grid = np.empty(CELLS + 1)
    for row in range(rows):
        for action in range(actions):
            mean[action] = moments[0, row, action]
            sd[action] = temperature * math.sqrt(moments[-1, row, action])
            sd[action] = max(sd[action], 1e-12 * abs(mean[action]), 1e-150)
            steps[action] = _STEPS / sd[action]
            if available is not None and not available[row, action]:
                mean[action] = -np.inf
        fill_grid(mean, sd, grid)
        for point in range(CELLS + 1):
            for action in range(actions):
                place = (grid[point] - mean[action]) * steps[action] + 4 * _STEPS
                place = min(place, len(_LOG_PHI) - 2.0) if place > 0 else 0.0
                entry = np.uint32(place)
                slope = _LOG_PHI[entry + 1] - _LOG_PHI[entry]
                log_cdf[point, action] = _LOG_PHI[entry] + (place - entry) * slope
        share(log_cdf, chances[row])
    return chances


@jit
def among_draws(values: np.ndarray, temperature: float, available: np.ndarray | None) -> np.ndarray:
    """The share of draws that each action wins, over (row, action, draw). Ties are split."""
    rows, actions, draws = values.shape
    chances = np.zeros((rows, actions))
    scores = np.empty((actions, draws))
    for row in range(rows):
        top, ties = np.full(draws, -np.inf), np.zeros(draws)
        for action in range(actions):
            shift = (1 - temperature) * values[row, action].mean()
            if available is not None and not available[row, action]:
                shift = -np.inf
            for draw in range(draws):
                scores[action, draw] = temperature * values[row, action, draw] + shift
                top[draw] = max(top[draw], scores[action, draw])
        for action in range(actions):
            for draw in range(draws):
                ties[draw] += scores[action, draw] == top[draw]
        for action in range(actions):
            for draw in range(draws):
                chances[row, action] += (scores[action, draw] == top[draw]) / ties[draw]
    return chances / draws


@jit
def among_betas(alpha: np.ndarray, beta: np.ndarray, offered: np.ndarray) -> np.ndarray:
    """For independent Beta rates. The grid is laid out in arcsine units, where they look normal."""
    rows, actions = alpha.shape
    chances, work = np.empty((rows, actions)), np.zeros((CELLS + 5, actions))
    log_cdf, mean, sd, scale = work[: CELLS + 2], work[-1], work[-2], work[-3]
    grid = np.empty(CELLS + 1)
    for row in range(rows):
        for action in range(actions):
            a, b = alpha[row, action], beta[row, action]
            mean[action] = math.asin(math.sqrt(a / (a + b))) if offered[row, action] else -np.inf
            sd[action] = 0.5 / math.sqrt(a + b + 1)
            scale[action] = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
        fill_grid(mean, sd, grid)
        low, high = max(grid[0], 0.0), min(grid[-1], math.pi / 2)
        for point in range(CELLS + 1):
            angle = low + (high - low) * (grid[point] - grid[0]) / (grid[-1] - grid[0])
            x = min(max(math.sin(angle) ** 2, 1e-12), 1 - 1e-12)
            log_x, log_rest = math.log(x), math.log1p(-x)
            for action in range(actions):
                a, b = alpha[row, action], beta[row, action]
                front = scale[action] + a * log_x + b * log_rest
                if not offered[row, action]:
                    log_cdf[point, action] = 0
                elif x < (a + 1) / (a + b + 2):
                    log_cdf[point, action] = front + math.log(_fraction(a, b, x) / a)
                else:
                    log_cdf[point, action] = math.log1p(
                        -math.exp(front) * _fraction(b, a, 1 - x) / b
                    )
        share(log_cdf, chances[row])
    return chances


@jit
def _fraction(a: float, b: float, x: float) -> float:
    """The incomplete beta function's continued fraction (DLMF 8.17.22), to five digits."""
    top, bottom, value, below = 0.0, 1.0, 1.0, 1.0
    for m in range(100_000):
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        top, bottom, last = value + odd * top, below + odd * bottom, value
        value, below = top + even * value, bottom + even * below
        top, bottom, value, below = top / below, bottom / below, value / below, 1.0
        if abs(value - last) < 1e-5 * value:
            break
    return value
