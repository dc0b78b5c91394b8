"""How much the log can say about a target, and the checks that the verdict obeys."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesbandit.evaluation.baseline import CHANCE, Baseline
from bayesbandit.evaluation.octaves import Octaves
from bayesbandit.inference.checks import Check, pareto_k

FEWEST_ROWS, FEWEST_REWARDED = 10, 3
HEAVY_TAIL, ROWS_DESPITE_TAIL = 0.7, 50
MOST_UNSUPPORTED, TOLERANCE = 0.05, 0.1
TAIL, LOWEST_SHOWN = 3_000, -7


@dataclass(frozen=True)
class Largest:
    """The largest weights, in rising order."""

    weights: np.ndarray

    @staticmethod
    def of(weights: np.ndarray) -> "Largest":
        if len(weights) > TAIL:
            weights = np.sort(weights)[-TAIL - 1 :].copy()
        return Largest(np.sort(weights))

    def __add__(self, other: "Largest") -> "Largest":
        return Largest.of(np.concatenate([self.weights, other.weights]))


class Overlap(NamedTuple):
    """Diagnostics of the importance weights.

    Attributes
    ----------
    effective_rows
        How many rows of the target's own log would be worth as much.
    rewarded_rows
        The same count for the rows whose rewards carry the estimate.
    mean_weight, uniform_mean_weight
        Of this target and of a uniform one. Both should be near 1. The second is NaN for slates.
    pareto_k
        The shape of the weights' tail; above 0.7 is heavy. NaN if they have no tail.
    unsupported
        The target's probability on actions that the logger never took.
    histogram
        For each range of weights from `lower` to `upper`: its `rows`, their `share` of the log,
        the `target_share` they stand for, and their mean `reward`. Weights of 0 are left out.
    """

    effective_rows: float
    rewarded_rows: float
    mean_weight: float
    max_weight: float
    pareto_k: float
    unsupported: float
    uniform_mean_weight: float
    histogram: pd.DataFrame


def diagnose(
    weights: Octaves, largest: Largest, unsupported: float, baseline: Baseline, single: bool
) -> Overlap:
    side, low = weights.positive, baseline.range[0]
    mass = side.u.sum() - weights.negative.u.sum()
    squares = side.uu.sum() + weights.negative.uu.sum()
    carried = side.squares(low).sum()
    shown = side.pooled_up_to(LOWEST_SHOWN)
    histogram = {
        "lower": 2.0**shown.octave * (shown.octave > LOWEST_SHOWN),
        "upper": 2.0 ** (shown.octave + 1),
        "rows": shown.rows.astype(int),
        "share": shown.v / baseline.total,
        "target_share": shown.u / baseline.total,
        "reward": shown.ur / shown.u,
    }
    return Overlap(
        float(max(mass, 0) ** 2 / squares) if squares else 0.0,
        float((side.ur.sum() - low * side.u.sum()) ** 2 / carried) if carried else 0.0,
        float(mass / baseline.total),
        float(largest.weights[-1]),
        pareto_k(largest.weights, int(baseline.sums.rows)),
        unsupported,
        baseline.mass(baseline.uniform)[0] if single else np.nan,
        pd.DataFrame(histogram),
    )


def checks(overlap: Overlap, weights: Octaves, baseline: Baseline) -> tuple[Check, ...]:
    """A failed check rules out "ship"."""
    o, error = overlap, baseline.mass(weights)[1]
    closer = "Log more rows, explore more, or keep the policy closer to the logger."
    short = baseline.unexplained(1 - o.mean_weight, error) > MOST_UNSUPPORTED
    over = o.mean_weight - CHANCE * error > 1 + TOLERANCE
    heavy, few = o.pareto_k > HEAVY_TAIL, o.effective_rows < ROWS_DESPITE_TAIL
    tail = f"The weights' tail is {'heavy' if heavy else 'light'}"
    tail += "" if np.isnan(o.pareto_k) else f" (Pareto k {o.pareto_k:.2f})"
    if heavy:
        tail += ", and effective rows are few" if few else ", but effective rows are enough"
    return (
        Check(
            "effective sample size",
            o.effective_rows >= FEWEST_ROWS,
            f"The log is worth {_count(o.effective_rows)} rows of this policy's own "
            f"(at least {FEWEST_ROWS} needed).",
            closer,
        ),
        Check(
            "rewarded rows",
            o.rewarded_rows >= FEWEST_REWARDED,
            f"In effect {_count(o.rewarded_rows)} rewarded rows carry the estimate "
            f"(at least {FEWEST_REWARDED} needed).",
            closer,
        ),
        Check(
            "mean weight",
            not (short or over),
            f"The mean weight is {o.mean_weight:.3g}, "
            + ("too far from 1 for chance." if short or over else "and should be near 1."),
            "The policy goes where the logger does not, or the propensities are wrong.",
        ),
        Check(
            "Pareto k",
            not (heavy and few),
            f"{tail}.",
            closer,
        ),
        Check(
            "support",
            o.unsupported <= MOST_UNSUPPORTED,
            f"{o.unsupported:.1%} of the policy's probability is on actions that the logger "
            f"never took (limit {MOST_UNSUPPORTED:.0%}).",
            "Let the logger explore those actions, or take them out of the policy.",
        ),
        *_propensities(o.uniform_mean_weight, short, baseline),
    )


def _count(rows: float) -> str:
    return f"{rows:,.{int(rows < 100)}f}"


def _propensities(mean: float, short: bool, baseline: Baseline) -> list[Check]:
    """A low mean can also be a logger that skips actions: harmless if the target skips them too."""
    if np.isnan(mean):
        return []
    error = baseline.mass(baseline.uniform)[1]
    finding = f"A uniform policy's mean weight is {mean:.3g}, and should be near 1."
    high = mean - CHANCE * error > 1 + TOLERANCE
    low = baseline.reach < 1 - TOLERANCE
    if high:
        finding += " The propensities cannot be right."
    elif low:
        finding += " The propensities cannot be right, unless the logger rules some actions out."
    remedy = "Log the probability with which the action was drawn, after every filter and rule."
    return [Check("propensities", not (high or (low and short)), finding, remedy)]
