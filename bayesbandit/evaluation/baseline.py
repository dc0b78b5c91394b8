"""The log as the logger saw it, against which every target's sums are read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtrit

from bayesbandit.evaluation.chain import draw_odds
from bayesbandit.evaluation.octaves import Octaves, Side

CHANCE = 3.0  # Standard errors by which a mean weight may be off by chance.


@dataclass(frozen=True)
class Baseline:
    """Sums that do not depend on the target.

    Attributes
    ----------
    octaves, uniform
        With every weight 1, and with a uniform target's weights.
    rarest
        The largest weight that any target could have had on a logged row.
    stated
        The log's `reward_range`.
    """

    octaves: Octaves
    uniform: Octaves
    lowest: float
    highest: float
    rarest: float
    stated: tuple[float, float] | None

    def __add__(self, other: "Baseline") -> "Baseline":
        sums = self.octaves + other.octaves, self.uniform + other.uniform
        ends = min(self.lowest, other.lowest), max(self.highest, other.highest)
        return Baseline(*sums, *ends, max(self.rarest, other.rarest), self.stated)

    @cached_property
    def sums(self) -> Side:
        return Side(*(column.sum() for column in self.octaves.positive))

    @property
    def total(self) -> float:
        return float(self.sums.v)

    @property
    def mean(self) -> float:
        return float(self.sums.ur / self.sums.u)

    @property
    def variance(self) -> float:
        return float(self.sums.squares(self.mean) / self.sums.uu)

    @property
    def effective_rows(self) -> float:
        return float(self.sums.rows_worth)

    @cached_property
    def range(self) -> tuple[float, float]:
        """The stated range, else the rewards' own with a margin that does not cross zero."""
        if self.stated is not None:
            return self.stated
        seen = self.highest - self.lowest
        margin = 4 * seen / self.effective_rows if seen else abs(self.mean) or 1.0
        low, high = self.lowest - margin, self.highest + margin
        if self.lowest >= 0:
            return max(low, 0), high
        return low, min(high, 0) if self.highest <= 0 else high

    @property
    def span(self) -> float:
        return self.range[1] - self.range[0]

    @cached_property
    def beyond(self) -> np.ndarray:
        """How far a new lowest and a new highest reward would move a mean, on the unit scale.

        About one row in as many again sets such a record, and is taken to go twice as far from
        the mean if it can. With rewards as skewed as spending, that is much of the uncertainty.
        """
        ends = np.array([self.lowest, self.highest])
        limits = self.stated or (-np.inf if ends[0] < 0 else 0, np.inf if ends[1] > 0 else 0)
        return (np.clip(2 * ends - self.mean, *limits) - ends) / (self.span * self.effective_rows)

    def records(self, tail: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """How far records move a lower or an `upper` quantile out, given the share beyond it."""
        return -np.log(2 * tail) * np.where(upper, *self.beyond[::-1])

    def unit(self, reward: np.ndarray | float) -> np.ndarray:
        """Rewards on a scale from 0 to 1."""
        return np.clip((reward - self.range[0]) / self.span, 0, 1)

    @cached_property
    def dispersion(self) -> float:
        """The rewards' variance as a share of that of coin flips with the same mean."""
        seen, mean = (self.highest - self.lowest) / self.span or 1.0, self.unit(self.mean)
        squares = self.effective_rows * self.variance / self.span**2 + seen**2 / 2
        return float(squares / (self.effective_rows * mean * (1 - mean) + seen / 2))

    @cached_property
    def usual(self) -> float:
        """The mean on the unit scale, kept off its ends."""
        trials = self.effective_rows / self.dispersion
        return float((trials * self.unit(self.mean) + 0.5) / (trials + 1))

    @cached_property
    def trend(self) -> tuple[np.ndarray, np.ndarray]:
        """Log rarities, and how far from the usual the reward is there, in log-odds.

        All actions count, so it rests on many more rare rows than any one target has.
        """
        side, rng = self.uniform.positive, np.random.default_rng(0)
        mean, trials = self.coin_flips(side)
        trials, gaps = (
            trials / self.design_effect(self.uniform),
            np.diff(side.octave, prepend=side.octave[0]),
        )
        odds = draw_odds(mean, trials, self.usual, gaps, np.zeros(len(mean)), 1_000, rng).mean(1)
        return side.ul / side.u, odds - np.average(odds, weights=side.v)

    def coin_flips(self, side: Side) -> tuple[np.ndarray, np.ndarray]:
        """Each octave's mean reward, and how many coin flips would pin a mean down as well."""
        rows, mean = side.rows_worth, self.unit(side.ur / side.u)
        centre = (rows * mean + self.usual) / (rows + 1)
        squares = side.squares(self.range[0] + self.span * centre) / self.span**2
        own = squares / (side.uu * centre * (1 - centre))
        pooled = self.dispersion * self._dropping(centre) / self._dropping(self.usual)
        return mean, rows / np.maximum(own, pooled)

    def mass(self, octaves: Octaves, sign: int = 0) -> tuple[float, float]:
        """The mean of the weights' positive (0) or negative (1) part, and its standard error."""
        side = octaves.negative if sign else octaves.positive
        mean = side.u.sum() / self.total
        squares = max(side.uu.sum() - 2 * mean * side.uv.sum() + mean**2 * self.sums.uu, 0)
        by_group = octaves.groups[:, sign, 0] - mean * self.group_sizes
        error = np.sqrt(max(squares, by_group @ by_group)) / self.total
        return float(mean), float(np.hypot(error, mean / self.effective_rows))

    def unexplained(self, shortfall: float, error: float) -> float:
        """The part of a shortfall in a mean weight that is too large to be chance."""
        return max(shortfall - CHANCE * float(np.hypot(error, self.rarest / self.total)), 0.0)

    @property
    def reach(self) -> float:
        """The most that a uniform target's mean weight could be: under 1 if actions are skipped."""
        mean, error = self.mass(self.uniform)
        heaviest = 2.0 ** (self.uniform.positive.octave[-1] + 1) * self.sums.uu / self.total**2
        return mean + CHANCE * float(np.hypot(error, heaviest))

    @property
    def group_sizes(self) -> np.ndarray:
        return self.octaves.groups[:, 0, 0]

    @cached_property
    def few_users(self) -> float:
        """The factor by which a variance must grow for having been estimated from few users."""
        freedom = max(self.total**2 / (self.group_sizes @ self.group_sizes) - 1, 0.5)
        return float((1 + 1 / freedom) * (stdtrit(freedom, 0.975) / ndtri(0.975)) ** 2)

    def design_effect(self, octaves: Octaves) -> float:
        """How many times larger the variance is for each user's rows being correlated."""
        if not len(octaves.groups):
            return 1.0
        by_group, by_row, size = np.zeros(len(octaves.groups)), 0.0, 0.0
        for sign, side in enumerate((octaves.positive, octaves.negative)):
            if len(side.u):
                mean = side.ur.sum() / side.u.sum()
                by_group += (-1) ** sign * (octaves.groups[:, sign] @ [-mean, 1])
                by_row, size = by_row + side.squares(mean).sum(), size + side.uurr.sum()
        copies = max(float(self.group_sizes @ self.group_sizes / self.sums.uu), 1.0)
        if by_row <= 1e-12 * size or np.count_nonzero(octaves.groups.any((1, 2))) < 2:
            return copies  # Nothing shows that a user's rows are more than copies of one.
        return max(float(by_group @ by_group / by_row) * self.few_users, 1.0)

    def _dropping(self, mean: np.ndarray | float) -> np.ndarray:
        """The dispersion of coin flips whose row weights depend on the outcome as this log's do."""
        s = self.sums
        typical, share = s.uu / s.u, self.unit(self.mean)
        of_squares = self.unit(s.uur / s.uu)
        paid = (of_squares * s.uu + typical**2) / (share * s.u + typical)
        unpaid = ((1 - of_squares) * s.uu + typical**2) / ((1 - share) * s.u + typical)
        return (paid + mean * (unpaid - paid)) / (unpaid + mean * (paid - unpaid))
