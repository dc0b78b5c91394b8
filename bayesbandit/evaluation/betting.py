"""Bounds that assume only a range for the rewards, and hold however often they are looked at.

For terms x >= 0 whose mean given the past is at most m, the product of (1 + b x) / (1 + b m) is the
wealth of a gambler who cannot expect to gain. So is its average over fixed bets b, and by Ville's
inequality it ever reaches 1 / alpha with probability at most alpha (Waudby-Smith et al. 2022).
Fixed bets make it a sum over rows, in any order and any partitioning.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from bayesbandit.errors import DataError
from bayesbandit.evaluation.conclusion import Study
from bayesbandit.evaluation.intervals import Estimate
from bayesbandit.evaluation.result import Evaluation
from bayesbandit.evaluation.terms import Terms
from bayesbandit.logs.log import Log

BETS = 2.0 ** np.arange(-18, 6)


def require_bettable(head: Log) -> None:
    """Raise `DataError` for a log on which the bound would not hold."""
    if head.reward_range is None:
        raise DataError("A betting bound needs bounded rewards. Give the log a `reward_range`.")
    if head.weight is not None or head.user is not None:
        raise DataError(
            "A betting bound takes each row as one fresh draw, which rows with weights or users "
            "are not. Use the default interval, or a log of one unweighted row for each user."
        )


def with_bounds(result: Evaluation, study: Study) -> Evaluation:
    """The evaluation of a study's first target, with betting bounds for its intervals."""
    low, span = study.baseline.range[0], study.baseline.span
    sums = study.over(lambda chunk: _winnings(chunk.terms[0], low, span))
    least, most, lost, gained = _refuted(sums, result.rows, result.level)
    value = _around(result.value, low + span * least, low + span * (1 - most))
    lift = _around(result.lift.value, span * (lost - 1), span * (1 - gained))
    return replace(result, **value._asdict(), lift=lift, interval="betting")


def _winnings(terms: Terms, low: float, span: float) -> np.ndarray:
    """Sums of ln(1 + b x) over (term, bet), for terms of mean V, 1 - V, 1 + lift and 1 - lift."""
    won = (terms.r - low) / span
    gained, missed = terms.w * won, terms.w * (1 - won)
    stakes = (x[x > 0] for x in (gained, missed, gained + 1 - won, missed + won))
    return np.array([[np.log1p(bet * x).sum() for bet in BETS] for x in stakes])


def _refuted(sums: np.ndarray, rows: int, level: float) -> np.ndarray:
    """For each term, the highest mean that its winnings rule out."""
    below, above = np.zeros(4), np.array([1.0, 1.0, 2.0, 2.0])
    for _ in range(60):
        middle = (below + above) / 2
        wealth = logsumexp(sums - rows * np.log1p(middle[:, None] * BETS), axis=1, b=1 / len(BETS))
        refuted = wealth >= np.log(2 / (1 - level))
        below, above = np.where(refuted, middle, below), np.where(refuted, above, middle)
    return below


def _around(point: float, *ends: float) -> Estimate:
    lower, upper = sorted(map(float, ends))
    return Estimate(min(max(point, lower), upper), lower, upper)
