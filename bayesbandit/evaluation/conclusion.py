"""From a target's sums to its `Evaluation`: the same for single actions and for slates."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bayesbandit.evaluation import headline, overlap
from bayesbandit.evaluation.intervals import Estimate, jeffreys, quantiles
from bayesbandit.evaluation.result import ESTIMATED, Evaluation
from bayesbandit.evaluation.survey import Logger, Target
from bayesbandit.inference.checks import Check
from bayesbandit.logs.labels import Labels
from bayesbandit.logs.log import Log

HIGHEST_LEVEL = 0.9999


@dataclass(frozen=True)
class Settings:
    level: float
    seed: int

    @staticmethod
    def of(level: float, seed: int | None, claims: int = 1) -> "Settings":
        """Settings under which `claims` intervals hold together at `level` (Bonferroni)."""
        if not 0 < level <= HIGHEST_LEVEL:
            raise ValueError(f"`level` must lie between 0 and {HIGHEST_LEVEL}, not {level}.")
        if not isinstance(seed, Integral):
            seed = np.random.default_rng(seed).integers(2**31)
        return Settings(level if claims == 1 else 1 - (1 - level) / claims, int(seed))

    @property
    def draws(self) -> int:
        return int(np.clip(round(100 / (1 - self.level)), 4_000, 200_000))


def unsupported(logger: Logger, target: Target) -> float:
    """The target's share on what the logger could not take or, if that is unknown, never took."""
    never = target.exposure[logger.exposure == 0].sum()
    return float((never if np.isnan(target.outside) else target.outside) / target.exposure.sum())


def unknown_share(logger: Logger, target: Target) -> float:
    """The target's share about whose reward the log says nothing."""
    mean, error = headline.mass(target.weights, logger.baseline)
    return max(unsupported(logger, target), headline.unexplained(1 - mean, error, logger.baseline))


def conclude(
    logger: Logger,
    target: Target,
    head: Log,
    actions: Labels,
    settings: Settings,
    model_checks: tuple[Check, ...],
) -> Evaluation:
    """The evaluation, with its table of `estimates` still empty. `head` is the log's first rows."""
    baseline, outside = logger.baseline, unsupported(logger, target)
    sampling: dict[str, Any] = {
        "draws": settings.draws,
        "seed": settings.seed,
        "unsupported": (outside, 0.0),
    }
    values = np.clip(headline.draw(target.weights, baseline, 1, **sampling), *baseline.range)
    lifts = np.clip(
        headline.draw(target.changes, baseline, 0, **sampling), -baseline.span, baseline.span
    )
    lift, (_, lower, upper) = quantiles(lifts, settings.level), quantiles(values, settings.level)

    # Quantiles never reach an end of the range, which is plausible if every reward lies there.
    side, (low, high) = target.weights.positive, baseline.range
    lower = low if np.allclose(side.ur, low * side.u, rtol=1e-12, atol=0) else lower
    upper = high if np.allclose(side.ur, high * side.u, rtol=1e-12, atol=0) else upper

    uniform, error = logger.uniform.mean_and_error(baseline) if logger.uniform else (np.nan, 0.0)
    found = overlap.diagnose(target.weights, target.largest, outside, uniform, baseline)
    shares = {"logger": logger.exposure, "target": target.exposure}
    exposure = pd.DataFrame(shares, pd.Index(actions.array(), name="action", tupleize_cols=False))
    rows = baseline.effective_rows / headline.design_effect(baseline.octaves, baseline)
    noise = np.sqrt(baseline.sums.squares(baseline.mean)) / baseline.total
    return Evaluation(
        value=min(max(baseline.mean + lift.value, lower), upper),
        lower=lower,
        upper=upper,
        lift=lift,
        logger=jeffreys(baseline.mean, noise, rows, 0, baseline, settings.level),
        draws=values,
        lift_draws=lifts,
        estimates=table({}),
        tuning={},
        overlap=found,
        checks=(*overlap.checks(found, target.weights, error, baseline), *model_checks),
        exposure=exposure / exposure.sum(),
        rows=int(baseline.sums.rows),
        level=settings.level,
        interval="posterior",
        estimated_propensities=head.estimated_propensities,
        notes=(ESTIMATED,) if head.estimated_propensities else (),
    )


def table(estimates: dict[str, Estimate]) -> pd.DataFrame:
    index = pd.Index(list(estimates), name="estimator")
    return pd.DataFrame(list(estimates.values()), index, list(Estimate._fields))
