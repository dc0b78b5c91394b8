"""What `evaluate` returns, and the verdict that follows from it."""

import html
import math
import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from bayesbandit.evaluation import plots
from bayesbandit.evaluation.intervals import Estimate
from bayesbandit.evaluation.overlap import FEWEST_REWARDED, FEWEST_ROWS, Overlap
from bayesbandit.inference.checks import Check

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Verdict = Literal["ship", "keep", "undecided"]

ESTIMATED = "The propensities were estimated, not logged, so these figures carry no guarantee."
_CURED_BY_ROWS = {"effective sample size", "rewarded rows", "Pareto k"}


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What a log says about a policy.

    Attributes
    ----------
    value, lower, upper
        The policy's expected reward, and its interval at `level`.
    lift, logger
        The paired difference from the logger, and the logger's own value.
    draws, lift_draws
        Posterior draws of the value and of the lift.
    estimates, tuning
        The classical estimators, and the thresholds that were chosen for them.
    overlap, checks
        Diagnostics of the weights, and the checks of them.
    exposure
        For each action, the share of the `logger`'s and of the `target`'s choices.
    interval
        "posterior" or "betting".
    notes
        What the reader must know besides, such as that propensities were estimated.
    """

    value: float
    lower: float
    upper: float
    lift: Estimate
    logger: Estimate
    draws: np.ndarray
    lift_draws: np.ndarray
    estimates: pd.DataFrame
    tuning: dict[str, float]
    overlap: Overlap
    checks: tuple[Check, ...]
    exposure: pd.DataFrame
    rows: int
    level: float
    interval: str
    notes: tuple[str, ...]

    @property
    def estimated_propensities(self) -> bool:
        return ESTIMATED in self.notes

    @property
    def verdict(self) -> Verdict:
        """Decided when the lift's interval lies on one side of 0 and the checks allow it."""
        failed = self._failed
        if self.lift.lower > 0 and not failed:
            return "ship"
        # A policy can be shown to be poor by the very fact that it is never rewarded.
        return "keep" if self.lift.upper <= 0 and failed <= {"rewarded rows"} else "undecided"

    @property
    def probability_better(self) -> float:
        """The posterior probability that the policy beats the logger."""
        return float(np.mean(self.lift_draws > 0))

    @property
    def expected_loss(self) -> float:
        """The reward that shipping is expected to lose on each decision, gains counting as 0."""
        return float(np.maximum(-self.lift_draws, 0).mean())

    @property
    def rows_needed(self) -> int | None:
        """About how many more rows would settle it, four times in five, at the estimated lift.

        It is 0 once there is a verdict, and None if more rows of this kind would not give one.
        """
        if self.verdict != "undecided":
            return 0
        value, lower, upper = self.lift
        if not value or not self._failed <= _CURED_BY_ROWS:
            return None
        margin = value - lower if value > 0 else upper - value
        times = max(
            2 * max(margin / abs(value), 1) ** 2,
            2 * FEWEST_ROWS / max(self.overlap.effective_rows, 1),
            2 * FEWEST_REWARDED / max(self.overlap.rewarded_rows, 1),
        )
        more = self.rows * (times - 1)
        return int(round(more, 1 - int(math.log10(more))))

    @property
    def reasons(self) -> tuple[str, ...]:
        """Why the verdict is what it is, in plain words."""
        ends = f"{self.lift.lower:+.3g} to {self.lift.upper:+.3g}"
        span = f"The lift's {self._percent} interval, {ends},"
        if self.lift.lower == self.lift.upper == 0:
            first = "The policy chooses as the logger does on every row, so there is no lift."
        elif self.lift.lower > 0 or self.lift.upper <= 0:
            first = f"{span} lies {'above' if self.lift.lower > 0 else 'below'} zero"
            first += ", but a check failed." if self.verdict == "undecided" else "."
        else:
            first = f"{span} includes zero."
        failures = (f"{c.finding} {c.remedy}" for c in self.checks if not c.passed)
        more = self.rows_needed
        advice = (
            [f"About {more:,} more rows would settle it, if the lift is as estimated."]
            if more
            else []
        )
        if more and more > 1_000 * self.rows:
            advice = [
                "A lift this close to zero would take over a thousand times the rows to show."
            ]
        return (first, *failures, *advice, *self.notes)

    def to_frame(self) -> pd.DataFrame:
        """Value, lower and upper for the policy, the logger, the lift and each estimator."""
        rows = {"policy": self._policy, "logger": self.logger, "lift": self.lift}
        frame = pd.concat([pd.DataFrame(rows.values(), index=list(rows)), self.estimates])
        return frame.assign(note=ESTIMATED) if self.estimated_propensities else frame

    def plot(self) -> "Figure":
        """The posterior of the lift, every estimate with its interval, and the weights."""
        return plots.overview(self)

    def __repr__(self) -> str:
        facts = "\n".join(f"  {name:<15}{text}" for name, text in self._facts.items())
        reasons = (
            textwrap.fill(r, 88, initial_indent="- ", subsequent_indent="  ") for r in self.reasons
        )
        table = self.estimates.to_string(float_format="{:.4g}".format, index_names=False)
        return "\n".join([self._title, facts, *reasons, "", table])

    def _repr_html_(self) -> str:
        facts = "".join(
            f"<tr><th>{name}</th><td>{text}</td></tr>" for name, text in self._facts.items()
        )
        reasons = "".join(f"<li>{html.escape(reason)}</li>" for reason in self.reasons)
        table = self.estimates.to_html(float_format="{:.4g}".format, index_names=False, border=0)
        return (
            f"<div><p><strong>{self._title}</strong></p><table>{facts}</table><ul>{reasons}</ul>"
            f"<details><summary>Other estimators</summary>{table}</details></div>"
        )

    @property
    def _failed(self) -> set[str]:
        return {check.name for check in self.checks if not check.passed}

    @property
    def _policy(self) -> Estimate:
        return Estimate(self.value, self.lower, self.upper)

    @property
    def _percent(self) -> str:
        return f"{100 * self.level:.4g}%"

    @property
    def _title(self) -> str:
        basis = f"{self.rows:,} rows, {self._percent} {self.interval} intervals"
        return f"Verdict: {self.verdict} ({basis})"

    @property
    def _facts(self) -> dict[str, str]:
        chance = self.probability_better
        return {
            "policy": f"{self._policy}",
            "logger": f"{self.logger}",
            "lift": f"{self.lift:+.3g}",
            "P(better)": "over 99.9%" if chance > 0.999 else f"{chance:.1%}",
            "expected loss": f"{self.expected_loss:.2g}",
            "effective rows": f"{self.overlap.effective_rows:,.0f}",
        }
