"""Which rows are kept back for the certificate.

A logger that learns passes a row's reward on to later rows, and a user's rows give away one
another's. So the policy must see neither the rows after a held-out one, nor its user's others.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from bayesbandit.crm.basis import blockwise, raw_basis
from bayesbandit.crm.problem import Rewards
from bayesbandit.errors import DataError
from bayesbandit.logs.encoder import Encoder
from bayesbandit.logs.log import Log
from bayesbandit.logs.rows import Rows

FALSE_ALARM = 1e-3  # About how often each test takes a log in time order for a sorted one.


class Held(NamedTuple):
    """Rows to certify on, and rows that were learned from and are like them."""

    rows: Rows
    alike: Rows


def hold_out(log: Rows, share: float, steady: bool, seed: int) -> tuple[Rows, list[Held]]:
    """Rows to learn from, and each set that the guarantee must hold on: none if rows are too few.

    `steady` says that the logger is known not to have changed while it made the log.
    """
    if not share:
        return log, []
    head, learning, held = log.head(0), log, []
    if head.time is not None:
        by_time = head.user is None or not steady
    else:
        by_time = not steady and not looks_sorted(log, share)
    latest = None
    if by_time:
        with suppress(DataError):
            learning, latest = log.split(share, by="time")
    if latest is None or head.user is not None:
        with suppress(DataError):
            learning, drawn = learning.split(share, seed=seed)
            held.append(Held(drawn, learning))
    if latest is not None:
        held.append(Held(latest, learning))
        if head.user is not None:  # A user has fewer rows in a short period than in a long one.
            with suppress(DataError):
                held[-1] = Held(latest, learning.split(share, by="time")[1])
    return learning, held


def looks_sorted(log: Rows, share: float) -> bool:
    """Whether the rows are plainly in some other order than that of time.

    Learning changes a logger's actions, propensities and rewards, but sets off none of these tests.
    """
    rewards = Rewards.of(log)
    return _monotone(log) or _crowded(log, share, rewards) or _unlike(log, share, rewards)


def _monotone(log: Rows) -> bool:
    """Whether the rewards or the actions only ever rise, or only ever fall."""

    def turns(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        steps, ends = np.diff(table, axis=0), np.concatenate([table[:1], table[-1:]])
        return ends, np.stack([(steps > 0).any(0), (steps < 0).any(0)])

    def merge(a: tuple[np.ndarray, ...], b: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
        ends, between = turns(np.concatenate([a[0], b[0]]))
        return ends, a[1] | between | b[1]

    rises, falls = log.reduce(lambda chunk: turns(np.c_[chunk.reward, chunk.action]), merge)[1]
    return bool((rises != falls).any())


def _crowded(log: Rows, share: float, rewards: Rewards) -> bool:
    """Whether either end of the log has more of some actions than their propensities allow.

    Counted as 1 / propensity, an action averages at most 1 a row under any logger. So a bet on
    more, for one action or for all, rarely multiplies its stake by much.
    """
    count, total = len(log.actions), len(log)

    def winnings(chunk: Log) -> np.ndarray:
        counted = _over_propensity(chunk) * total / (rewards.weight * count)
        found = []
        for end in (chunk.moments() < share * total, chunk.moments() >= (1 - share) * total):
            won = np.bincount(chunk.action[end], np.log1p(counted[end]), count)
            rows = np.count_nonzero(end)
            found.append([*(won - rows * np.log1p(1 / count)), won.sum() - rows * np.log(2)])
        return np.array(found)

    won = log.reduce(winnings)
    return bool(won.max() > np.log(won.size / FALSE_ALARM))


def _unlike(log: Rows, share: float, rewards: Rewards) -> bool:
    """Whether the last rows differ in a feature's mean, or pay more over their propensities."""
    encoder, cut = Encoder.fit(log), (1 - share) * len(log)

    def moments(chunk: Log) -> tuple[np.ndarray, ...]:
        sides = np.stack([np.ones(len(chunk)), chunk.moments() >= cut])
        x, paid = encoder.encode(chunk).matrix, chunk.reward - rewards.least
        paid *= _over_propensity(chunk)
        return sides.sum(1), *(np.c_[sides @ paid**power, sides @ x**power] for power in (1, 2))

    rows, *sums = blockwise(log, raw_basis(encoder), moments)
    if not rows[0] > rows[1] > 0:
        return False
    means, squares = (x / rows[:, None] for x in sums)
    # The larger variance, and its floor, keep rare values and rounding from passing for a gap.
    variance = (squares - (1 - 1e-12) * means**2).max(0) * (1 / rows[1] - 1 / rows[0])
    gaps, errors = means[1] - means[0], np.sqrt(variance)
    paid_more = gaps[0] > -ndtri(FALSE_ALARM) * errors[0]
    differ = abs(gaps[1:]) > -ndtri(FALSE_ALARM / 2 / len(gaps)) * errors[1:]
    return bool(paid_more or differ.any())


def _over_propensity(chunk: Log) -> np.ndarray:
    return (1 if chunk.weight is None else chunk.weight) / chunk.propensities("A guarantee")
