"""The posterior of E[weight x reward], for weights whose expectation is known.

A policy's value, its lift and its difference from another are all of this form. Each is a mass of
probability times the mean reward over that mass, less the same for the negative weights. The mass
is shared out among octaves of weight by a Bayesian bootstrap; `chain` gives each one's reward.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtrit

from bayesbandit.evaluation.chain import draw_means
from bayesbandit.evaluation.octaves import Octaves, Side

CHANCE = 3.0  # Standard errors by which the weights may fall short of their mass by chance.


@dataclass(frozen=True)
class Baseline:
    """The log as the logger saw it, with every weight 1.

    `rarest` is the largest weight that any target could have had on a logged row.
    """

    octaves: Octaves
    lowest: float
    highest: float
    rarest: float
    stated: tuple[float, float] | None

    def __add__(self, other: "Baseline") -> "Baseline":
        ends = min(self.lowest, other.lowest), max(self.highest, other.highest)
        rarest = max(self.rarest, other.rarest)
        return Baseline(self.octaves + other.octaves, *ends, rarest, self.stated)

    @cached_property
    def sums(self) -> Side:
        return Side(*(float(column.sum()) for column in self.octaves.positive))  # type: ignore[arg-type]

    @property
    def total(self) -> float:
        return float(self.sums.v)

    @property
    def mean(self) -> float:
        return float(self.sums.ur / self.sums.u)

    @property
    def effective_rows(self) -> float:
        return float(self.sums.u**2 / self.sums.uu)

    @cached_property
    def range(self) -> tuple[float, float]:
        """The stated range, else the rewards' own with a margin that does not cross zero."""
        if self.stated is not None:
            return self.stated
        seen = self.highest - self.lowest
        margin = 4 * seen / self.effective_rows if seen else abs(self.mean) or 1.0
        low, high = self.lowest - margin, self.highest + margin
        return max(low, 0) if self.lowest >= 0 else low, min(
            high, 0
        ) if self.highest <= 0 > self.lowest else high

    @property
    def span(self) -> float:
        return self.range[1] - self.range[0]

    def unit(self, reward: np.ndarray | float) -> np.ndarray:
        """Rewards on a scale from 0 to 1."""
        return np.clip((reward - self.range[0]) / self.span, 0, 1)

    @cached_property
    def dispersion(self) -> float:
        """The rewards' variance as a share of that of coin flips with the same mean."""
        seen, mean = (self.highest - self.lowest) / self.span, self.unit(self.mean)
        if not seen:
            return 1.0
        variance = self.sums.squares(self.mean) / self.sums.uu / self.span**2
        rows = self.effective_rows
        return float((rows * variance + seen**2 / 2) / (rows * mean * (1 - mean) + seen / 2))

    @property
    def usual(self) -> float:
        """The mean on the unit scale, kept off its ends."""
        trials = self.effective_rows / self.dispersion
        return float((trials * self.unit(self.mean) + 0.5) / (trials + 1))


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
    inflation = design_effect(octaves, baseline)
    (gained, gained_error), (lost, lost_error) = (mass(octaves, baseline, sign) for sign in (0, 1))
    if negative_mass is not None:
        negative = np.full(draws, negative_mass)
    else:
        shape = (lost / lost_error) ** 2 if lost else 0.0
        negative = lost * _bootstrap(np.array([shape]), draws, rng)[0] if lost else np.zeros(draws)
        if not expected:
            negative = np.maximum(negative, max(gained - CHANCE * gained_error, unsupported[0]))

    result = np.zeros(draws)
    parts = (
        (1, octaves.positive, negative + expected, gained_error, unsupported[0]),
        (-1, octaves.negative, negative, lost_error, unsupported[1]),
    )
    for sign, side, masses, error, outside in parts:
        if masses.any():
            result += sign * _reward_over(side, masses, error, outside, inflation, baseline, rng)
    return baseline.range[0] * expected + baseline.span * result


def mass(octaves: Octaves, baseline: Baseline, sign: int = 0) -> tuple[float, float]:
    """The mean of the weights' positive (0) or negative (1) part, and its standard error."""
    side = octaves.negative if sign else octaves.positive
    mean = side.u.sum() / baseline.total
    squares = side.uu.sum() - 2 * mean * side.uv.sum() + mean**2 * baseline.sums.uu
    if len(octaves.groups):
        by_group = octaves.groups[:, sign, 0] - mean * baseline.octaves.groups[:, 0, 0]
        squares = max(squares, by_group @ by_group)
    return float(mean), float(np.sqrt(max(squares, 0) + mean**2) / baseline.total)


def unexplained(shortfall: float, error: float, baseline: Baseline) -> float:
    """The part of a shortfall in the mean weight that is too large to be chance."""
    return max(shortfall - CHANCE * np.hypot(error, baseline.rarest / baseline.total), 0.0)


def few_users(baseline: Baseline) -> float:
    """The factor by which a variance must grow for having been estimated from so few users."""
    sizes = baseline.octaves.groups[:, 0, 0]
    if not len(sizes):
        return 1.0
    freedom = max(sizes.sum() ** 2 / (sizes @ sizes) - 1, 0.5)
    return float((1 + 1 / freedom) * (stdtrit(freedom, 0.975) / ndtri(0.975)) ** 2)


def design_effect(octaves: Octaves, baseline: Baseline) -> float:
    """How many times larger the variance is for each user's rows being correlated."""
    if not len(octaves.groups):
        return 1.0
    by_group, by_row = np.zeros(len(octaves.groups)), 0.0
    for sign, side in enumerate((octaves.positive, octaves.negative)):
        if len(side.u):
            mean = side.ur.sum() / side.u.sum()
            by_group += (-1) ** sign * (octaves.groups[:, sign] @ [-mean, 1])
            by_row += side.squares(mean).sum()
    sizes = baseline.octaves.groups[:, 0, 0]
    if (
        np.count_nonzero(sizes) == 1
        or by_row <= 1e-12 * baseline.span**2 * octaves.sums[..., 5].sum()
    ):
        return max(float(sizes @ sizes / baseline.sums.uu), 1.0)  # Assume that they are copies.
    return max(float(by_group @ by_group / by_row) * few_users(baseline), 1.0)


def _reward_over(
    side: Side,
    masses: np.ndarray,
    error: float,
    unsupported: float,
    inflation: float,
    baseline: Baseline,
    rng: np.random.Generator,
) -> np.ndarray:
    """Each draw's mass times the mean reward over it, on the unit scale."""
    draws, rows = len(masses), side.u**2 / side.uu
    shortfall = masses.mean() - side.u.sum() / baseline.total
    unknown = np.minimum(max(unsupported, unexplained(shortfall, error, baseline)), masses)
    seen = (side.u / baseline.total)[:, None] * _bootstrap(rows / inflation, draws, rng)
    beyond = np.maximum(masses - unknown - seen.sum(0) - error, 0)
    if len(rows):
        seen = _rescaled(seen, side.uu / side.u, masses - unknown - beyond)
    else:
        beyond = masses - unknown

    # Mass that no row stands for has weights so large that about one such row was to be expected.
    last = np.log2(max(shortfall * baseline.effective_rows, 1.0))
    octave = np.append(side.octave, max(last, side.octave.max(initial=0) + 1))
    mean, trials = _coin_flips(side, baseline)
    means = draw_means(
        octave, np.append(mean, 0), np.append(trials / inflation, 0), baseline.usual, draws, rng
    )
    # Where the logger never goes, the worst and the best reward must both stay plausible.
    anything = np.choose(np.arange(draws) % 3, [0.0, means[-1], 1.0])
    return (seen * means[:-1]).sum(0) + beyond * means[-1] + unknown * rng.permutation(anything)


def _coin_flips(side: Side, baseline: Baseline) -> tuple[np.ndarray, np.ndarray]:
    """Each octave's mean reward, and how many coin flips would pin a mean down as well."""
    rows, mean = side.u**2 / side.uu, baseline.unit(side.ur / side.u)
    centre = (rows * mean + baseline.usual) / (rows + 1)
    squares = side.squares(baseline.range[0] + baseline.span * centre) / baseline.span**2
    own = squares / (side.uu * centre * (1 - centre))
    return mean, rows / np.maximum(own, baseline.dispersion)


def _bootstrap(rows: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Factors of mean 1, over (sum, draw), by which sums of so many rows might be off."""
    # Rounded, so that the order of summation cannot change which random numbers are used.
    shape = rows.astype(np.float32).astype(float)[:, None]
    return np.maximum(rng.standard_gamma(shape, (len(rows), draws)) / shape, 1e-30)


def _rescaled(seen: np.ndarray, sizes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Masses made to sum to `totals`. The larger an octave's weights, the more it gives way."""
    for _ in range(3):
        pull = sizes[:, None] * ((totals - seen.sum(0)) / (sizes @ seen))
        seen = seen * (1 + np.maximum(pull, 0)) / (1 - np.minimum(pull, 0))
    return seen * (totals / seen.sum(0))
