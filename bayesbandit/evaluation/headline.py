"""The posterior of E[weight x reward], for weights whose expectation is known.

A policy's value, its lift and its difference from another are all of this form. Each is a mass of
probability times the mean reward over that mass, less the same for the negative weights. The mass
is shared out among octaves of weight by a Bayesian bootstrap; `chain` gives each one's reward.
"""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from bayesbandit.evaluation.baseline import CHANCE, Baseline
from bayesbandit.evaluation.chain import draw_odds
from bayesbandit.evaluation.octaves import Octaves, Side
from bayesbandit.jit import jit

CAUTION = 1.15  # Variances are inflated by this, since rewards are only roughly coin flips.
LEAN = 0.3  # Standard errors by which the prior leans toward mass having been missed.


def draw(
    octaves: Octaves,
    baseline: Baseline,
    expected: float,
    draws: int,
    seed: int,
    unsupported: tuple[float, float] = (0.0, 0.0),
    negative_mass: float | None = None,
) -> np.ndarray:
    """Posterior draws of E[weight x reward], where E[weight] is `expected`.

    Parameters
    ----------
    unsupported
        The positive and the negative mass known to lie where the logger never goes.
    negative_mass
        The expected negative part of the weight, if known. If not, it is estimated.
    """
    rng = np.random.default_rng(seed)
    inflation = CAUTION * baseline.design_effect(octaves)
    (gained, gained_error), (lost, lost_error) = (baseline.mass(octaves, sign) for sign in (0, 1))
    negative = np.full(draws, lost if negative_mass is None else negative_mass)
    if negative_mass is None and lost:
        negative *= _bootstrap(np.array([(lost / lost_error) ** 2]), draws, rng)[0]
        gained_error += lost_error  # A log that is short of one part has more of the other.
    if negative_mass is None and not expected:
        negative = np.maximum(negative, max(gained - CHANCE * gained_error, *unsupported))

    result = np.zeros(draws)
    for sign, side, masses, error, outside in (
        (1, octaves.positive, negative + expected, gained_error, unsupported[0]),
        (-1, octaves.negative, negative, lost_error, unsupported[1]),
    ):
        if masses.any():
            result += sign * _reward_over(side, masses, error, outside, inflation, baseline, rng)
    if expected and baseline.beyond.any():  # In a difference, the two parts' records offset.
        rank = (result.argsort().argsort() + 0.5) / draws
        result += baseline.records(np.minimum(rank, 1 - rank), rank > 0.5)
    return baseline.range[0] * expected + baseline.span * result


def _reward_over(
    side: Side,
    masses: np.ndarray,
    error: float,
    unsupported: float,
    inflation: float,
    baseline: Baseline,
    rng: np.random.Generator,
) -> np.ndarray:
    """Each draw's mass times the mean reward over it, on the unit scale.

    A mass has three parts: what the rows stand for, what they missed by chance, and what lies
    where the logger never goes.
    """
    # Weights below their own mean are never short of rows, so they form one octave.
    draws, lowest = len(masses), round(np.log2(masses.mean())) - 1
    side = side.pooled_up_to(lowest)
    found = side.u.sum() / baseline.total
    shortfall = masses.mean() - found
    unknown = np.minimum(max(unsupported, baseline.unexplained(shortfall, error)), masses)
    seen, missed = np.empty((0, draws)), masses - unknown
    if found:
        missed = _missed(masses - unknown, found, error, baseline, rng)
        seen = (side.u / baseline.total)[:, None] * _bootstrap(
            side.rows_worth / inflation, draws, rng
        )
        seen = _rescaled(seen, side.uu / side.u, masses - unknown - missed)

    # Missed mass has weights so large that about one such row was to be expected, but is no rarer
    # than the rarest thing that the logger did.
    last = max(np.log2(max(shortfall * baseline.effective_rows, 1)), side.octave.max(initial=0) + 1)
    octave, rarity = (
        np.append(side.octave, last),
        np.append(side.ul / side.u, baseline.trend[0][-1]),
    )
    gaps = np.diff(octave, prepend=float(lowest)).clip(0)
    if found:
        gaps[-1] = min(gaps[-1], max(rarity[-1] - rarity[-2], 0.1))
        gaps[1:-1] += np.diff(octave - rarity)[:-1] ** 2  # The target's preference matters most.
    mean, trials = (np.append(values, 0) for values in baseline.coin_flips(side))
    trend = np.interp(rarity, *baseline.trend)
    odds = draw_odds(mean, trials / inflation, baseline.usual, gaps, trend, draws, rng)
    means = 1 / (1 + np.exp(-odds))  # Several times as fast as `expit`.

    # Where the logger never goes, the worst and the best reward must both stay plausible.
    anything = np.choose(rng.integers(3, size=draws), [0.0, means[-1], 1.0])
    return np.einsum("od,od->d", seen, means[:-1]) + missed * means[-1] + unknown * anything


def _missed(
    masses: np.ndarray, found: float, error: float, baseline: Baseline, rng: np.random.Generator
) -> np.ndarray:
    """Draws of the mass that no row stands for: a Gaussian around the shortfall, cut off at 0.

    That no such row turned up, although weights as large as `rarest` do, tilts it downward.
    """
    centre = masses - found + LEAN * error - error**2 * baseline.total / baseline.rarest
    missed = centre - error * ndtri_exp(
        log_ndtr(centre / error) - rng.exponential(size=len(masses))
    )
    return np.clip(missed, 0, np.maximum(masses - found / 4, 0))


def _bootstrap(rows: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Factors of mean 1, over (sum, draw), by which sums of so many rows might be off."""
    # Rounded, so that the order of summation cannot change which random numbers are used.
    shape = rows.astype(np.float32).astype(float)[:, None]
    return np.maximum(rng.standard_gamma(shape, (len(rows), draws)) / shape, 1e-30)


@jit
def _rescaled(seen: np.ndarray, sizes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Masses made to sum to `totals`. The larger an octave's weights, the more it gives way."""
    gap = np.zeros(len(totals))
    for _ in range(4):  # The first round moves nothing, and only takes the sums.
        total, moment = np.zeros(len(totals)), np.zeros(len(totals))
        for octave, size in enumerate(sizes):
            for at in range(len(totals)):
                pull = size * gap[at]
                seen[octave, at] *= (1 + max(pull, 0)) / (1 - min(pull, 0))
                total[at] += seen[octave, at]
                moment[at] += size * seen[octave, at]
        gap = (totals - total) / moment
    return seen * (totals / total)
