"""From the sums of a first pass to each target's `Evaluation`, for actions and slates alike."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesbandit.evaluation import headline, overlap
from bayesbandit.evaluation.baseline import CHANCE, Baseline
from bayesbandit.evaluation.intervals import Estimate, jeffreys, quantiles
from bayesbandit.evaluation.octaves import Octaves
from bayesbandit.evaluation.result import Evaluation
from bayesbandit.evaluation.survey import Logger, Surveyed, Target
from bayesbandit.evaluation.terms import Pass
from bayesbandit.logs.labels import Labels

HIGHEST_LEVEL = 0.9999
SLACK = 0.99  # Rounded propensities can take a little off a mean weight.


@dataclass(frozen=True)
class Settings:
    level: float
    seed: int

    @staticmethod
    def of(level: float, seed: int | None, claims: int = 1) -> "Settings":
        """Settings under which `claims` intervals hold together at `level` (Bonferroni)."""
        if not 0 < level <= HIGHEST_LEVEL:
            raise ValueError(f"`level` must lie between 0 and {HIGHEST_LEVEL}, not {level}.")
        fixed = np.random.default_rng().integers(2**31) if seed is None else seed
        return Settings(level if claims == 1 else 1 - (1 - level) / claims, int(fixed))

    @property
    def draws(self) -> int:
        return int(np.clip(round(50 / (1 - self.level)), 4_000, 100_000))


@dataclass(frozen=True)
class Study:
    """Some targets on one log.

    Attributes
    ----------
    failures
        Notes on the checks that the reward model failed.
    choices
        How many actions the log has, or 0 if its rows are not single actions.
    """

    over: Pass[Surveyed]
    actions: Labels
    rows: int
    settings: Settings
    notes: tuple[str, ...]
    failures: tuple[str, ...] = ()
    choices: int = 0

    @cached_property
    def _sums(self) -> tuple[Logger, tuple[Target, ...]]:
        return self.over(lambda chunk: (chunk.logger, chunk.targets))

    @property
    def baseline(self) -> Baseline:
        return self._sums[0].baseline

    @property
    def targets(self) -> tuple[Target, ...]:
        return self._sums[1]

    def unsupported(self, target: Target) -> float:
        """Its share on what the logger could not take or, if that is unknown, never took."""
        never = target.exposure[self._sums[0].exposure == 0].sum()
        return float(
            (never if np.isnan(target.outside) else target.outside) / target.exposure.sum()
        )

    def unknown(self, target: Target) -> float:
        """The target's share about whose reward the log says nothing.

        A uniform target's weights rest on more rows than most. If they show that the logger rules
        actions out, any shortfall in this target's weights is taken as real.
        """
        baseline, taken = self.baseline, np.count_nonzero(self._sums[0].exposure)
        (gained, error), (lost, more) = (baseline.mass(target.weights, sign) for sign in (0, 1))
        shortfall, error = 1 - gained + lost, error + more
        if not np.isnan(target.outside):
            return max(self.unsupported(target), baseline.unexplained(shortfall, error))
        if not target.changes.sums.any():
            return 0.0
        # Among very many actions some go untaken by chance, which the weights then make up for.
        untaken = min(self.unsupported(target), shortfall + CHANCE * error)
        skips = self.choices and baseline.reach < SLACK * taken / self.choices
        missing = shortfall + error if skips else baseline.unexplained(shortfall, error)
        return float(np.clip(max(untaken, missing), 0, 1))

    def headlines(self) -> list[Evaluation]:
        """Each target's evaluation, with its table of `estimates` still empty."""
        return list(map(self._conclude, self.targets))

    def value(self, target: Target) -> tuple[np.ndarray, float, float]:
        """Posterior draws of the target's value, and the ends of its interval."""
        baseline = self.baseline
        values = self._draw(target, target.weights, 1).clip(*baseline.range)
        _, lower, upper = quantiles(values, self.settings.level)

        # Quantiles never reach an end of the range, which is plausible if every reward lies there.
        side, (low, high) = target.weights.positive, baseline.range
        lower = low if np.allclose(side.ur, low * side.u, rtol=1e-12, atol=0) else lower
        upper = high if np.allclose(side.ur, high * side.u, rtol=1e-12, atol=0) else upper
        return values, lower, upper

    def _draw(self, target: Target, octaves: Octaves, expected: float) -> np.ndarray:
        sampling = self.settings.draws, self.settings.seed, (self.unknown(target), 0.0)
        return headline.draw(octaves, self.baseline, expected, *sampling)

    def _conclude(self, target: Target) -> Evaluation:
        baseline, outside, level = self.baseline, self.unsupported(target), self.settings.level
        values, lower, upper = self.value(target)
        lifts = self._draw(target, target.changes, 0).clip(-baseline.span, baseline.span)
        lift = quantiles(lifts, level)
        found = overlap.diagnose(
            target.weights, target.largest, outside, baseline, bool(self.choices)
        )
        shares = {"logger": self._sums[0].exposure, "target": target.exposure}
        index = pd.Index(self.actions.array(), name="action", tupleize_cols=False)
        rows = baseline.effective_rows / baseline.design_effect(baseline.octaves)
        noise = np.sqrt(baseline.variance / baseline.effective_rows)
        return Evaluation(
            value=min(max(baseline.mean + lift.value, lower), upper),
            lower=lower,
            upper=upper,
            lift=lift,
            logger=jeffreys(baseline.mean, noise, rows, 0, baseline, level),
            draws=values,
            lift_draws=lifts,
            estimates=_NO_ESTIMATES.copy(),
            tuning={},
            overlap=found,
            checks=overlap.checks(found, target.weights, baseline),
            exposure=pd.DataFrame({name: x / x.sum() for name, x in shares.items()}, index),
            rows=self.rows,
            level=level,
            interval="posterior",
            notes=self.notes + self.failures,
        )


def table(estimates: dict[str, Estimate]) -> pd.DataFrame:
    index = pd.Index(list(estimates), name="estimator")
    return pd.DataFrame(list(estimates.values()), index, list(Estimate._fields))


_NO_ESTIMATES = table({})
