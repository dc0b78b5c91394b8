"""Evaluating slates and visits.

Each estimator is a weight for each slate or for each slot, so all of them get the same posterior,
checks and verdict as a single action does. A slot's reward is scaled to be worth a whole slate.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from bayesbandit.errors import DataError
from bayesbandit.evaluation import betting
from bayesbandit.evaluation.conclusion import Settings, Study, table
from bayesbandit.evaluation.intervals import Estimate
from bayesbandit.evaluation.result import Evaluation
from bayesbandit.evaluation.slate_targets import Chances, slot_chances
from bayesbandit.evaluation.survey import Logger, Surveyed, Target, baseline_of, weights_of
from bayesbandit.evaluation.targets import all_actions, refuse_seen
from bayesbandit.evaluation.terms import Pass, Terms, groups, row_counts
from bayesbandit.jit import jit
from bayesbandit.logs.slates import SlateLog

# Terms whose rarity is 1 over the logger's probability, and the range of their rewards.
type Weighted = tuple[Terms, tuple[float, float] | None]


def slate_ips(log: SlateLog, target: Chances) -> Weighted | None:
    """The slate's reward, weighted by the ratio of its probabilities as a whole."""
    if log.propensity is None or target.conditional is None:
        return None
    w = np.multiply.reduceat(target.conditional, log.starts) / log.propensity
    return _by_slate(log, w, log.propensity)


def per_decision_ips(log: SlateLog, target: Chances) -> Weighted | None:
    """Each reward, weighted by the ratios down to its slot (Precup, Sutton and Singh 2000)."""
    if log.slots.propensity is None or target.conditional is None or not log.slot_rewards:
        return None
    p = log.slots.propensity
    w, p = (_running_product(x, log.slot) for x in (target.conditional / p, p.copy()))
    return _by_slot(log, w, p, padded=True)


def independent_ips(log: SlateLog, target: Chances) -> Weighted | None:
    """Each reward, weighted by the ratio of its slot's marginals (Li et al. 2018)."""
    if log.marginal is None or target.marginal is None or not log.slot_rewards:
        return None
    return _by_slot(log, target.marginal / log.marginal, log.marginal, padded=False)


def pseudo_inverse(log: SlateLog, target: Chances) -> Weighted | None:
    """The slate's reward, weighted by 1 + the sum of (w - 1) over slots (Swaminathan et al. 2017).

    That form holds only for a logger that fills slots independently.
    """
    if log.marginal is None or target.marginal is None:
        return None
    product = np.multiply.reduceat(log.marginal, log.starts)
    if not (
        log.repeats if log.propensity is None else np.allclose(product, log.propensity, 1e-2, 0)
    ):
        return None
    w = 1 + np.add.reduceat(target.marginal / log.marginal - 1, log.starts)
    return _by_slate(log, w, np.minimum.reduceat(log.marginal, log.starts))


FOR_SLATES = "`estimator` is for slates. For single actions, every estimator is in `estimates`."
CASCADE = "no slot's reward depends on the slots after it"
# Each estimator's weights and what it assumes, the weakest assumption first.
ESTIMATORS: dict[str, tuple[Callable[[SlateLog, Chances], Weighted | None], str]] = {
    "slate_ips": (slate_ips, "nothing about how slots interact"),
    "per_decision_ips": (per_decision_ips, f"that {CASCADE}"),
    "reward_interaction_ips": (per_decision_ips, f"that {CASCADE}"),
    "pseudo_inverse": (pseudo_inverse, "that a slate's reward is a sum of one effect a slot"),
    "independent_ips": (independent_ips, "that no slot's reward depends on another slot"),
}


def study_slates(
    targets: Mapping[str, Any], log: SlateLog, estimator: str | None, settings: Settings
) -> dict[str, Study]:
    """A study for each estimator that the log and the targets allow, the chosen one first."""
    if estimator not in (None, *ESTIMATORS):
        raise ValueError(f"`estimator` must be one of {list(ESTIMATORS)}, not {estimator!r}.")
    refuse_seen(targets, log.slots)
    actions = all_actions(log.slots, targets.values())
    chances = [slot_chances(target, log, actions) for target in targets.values()]
    shown = np.bincount(log.slots.action, row_counts(log.slots), len(actions))
    studies = {}

    @cache  # Two estimators share their weights.
    def weighed(weigh: Callable[[SlateLog, Chances], Weighted | None]) -> Pass[Surveyed] | None:
        weighted = [found for target in chances if (found := weigh(log, target))]
        if len(weighted) < len(chances):
            return None
        surveyed = cache(lambda: _survey(weighted, chances, shown))  # `compare` reads only one.
        return lambda summarise: summarise(surveyed())

    for name in sorted(ESTIMATORS, key=lambda name: name != estimator):
        weigh, assumption = ESTIMATORS[name]
        if over := weighed(weigh):
            note = f"The verdict rests on {name}, which assumes {assumption}."
            studies[name] = Study(over, actions, len(log), settings, (note,))
    if not studies or (estimator and estimator not in studies):
        raise DataError(
            f"These slates and this target allow {list(studies) or 'no estimator'}. Whole slates "
            "and prefixes need conditional probabilities from both, and the others marginal ones. "
            "`pseudo_inverse` needs independent slots; all but it and `slate_ips`, slot rewards."
        )
    return studies


def evaluate_slates(
    target: Any, log: SlateLog, estimator: str | None, settings: Settings, bet: bool
) -> Evaluation:
    studies = study_slates({"The policy": target}, log, estimator, settings)
    name = next(iter(studies))
    result = studies[name].headlines()[0]
    found, ends = {"on_policy": result.logger}, {studies[name].over: (result.lower, result.upper)}
    for other in filter(studies.__contains__, ESTIMATORS):
        study = studies[other]
        if study.over not in ends:
            ends[study.over] = study.value(study.targets[0])[1:]
        terms = study.over(lambda chunk: chunk.terms[0])
        w = _normalised(terms, log) if other == "reward_interaction_ips" else terms.w
        value = np.average(w * terms.r, weights=terms.counts)
        found[other] = Estimate(float(value), *ends[study.over])
    result = replace(result, estimates=table(found))
    if not bet:
        return result
    if name != "slate_ips":
        raise ValueError(f"A betting bound assumes nothing, so it is for slate_ips, not {name}.")
    users = log.slots.user[log.starts] if log.slots.user is not None else np.arange(len(log))
    betting.require_bettable(
        replace(log.slots, user=None) if pd.Index(users).is_unique else log.slots
    )
    return betting.with_bounds(result, studies[name])


def _survey(weighted: list[Weighted], chances: list[Chances], shown: np.ndarray) -> Surveyed:
    (first, stated), unknown = weighted[0], np.full(len(weighted), np.nan)
    targets = tuple(
        Target(*weights_of(terms), target.exposure, np.nan, np.zeros(0), unknown)
        for (terms, _), target in zip(weighted, chances, strict=True)
    )
    logger = Logger(baseline_of(first, 1 / first.rarity, stated), shown)
    return Surveyed(logger, targets, tuple(terms for terms, _ in weighted))


@jit
def _running_product(values: np.ndarray, slot: np.ndarray) -> np.ndarray:
    """Each value times those above it in its slate, in place."""
    for row in range(1, len(values)):
        if slot[row]:
            values[row] *= values[row - 1]
    return values


def _terms(log: SlateLog, rows: np.ndarray, w: np.ndarray, r: np.ndarray, p: np.ndarray) -> Terms:
    group = groups(log.slots)
    rarity, counts = 1 / np.maximum(p, 1e-100), row_counts(log.slots)[rows]
    return Terms(w, np.array(r), rarity, counts, None if group is None else group[rows])


def _by_slate(log: SlateLog, w: np.ndarray, p: np.ndarray) -> Weighted:
    stated = log.slots.reward_range
    if stated and log.slot_rewards:
        sizes = np.diff(log.starts, append=len(log.slot))
        sums = np.outer([sizes.min(), sizes.max()], stated)
        stated = float(sums.min()), float(sums.max())
    return _terms(log, log.starts, w, log.reward, p), stated


def _by_slot(log: SlateLog, w: np.ndarray, p: np.ndarray, padded: bool) -> Weighted:
    """Where actions decide when a visit ends, weights have mean 1 only if ended visits go on.

    So with `padded`, a last row of no reward stands for the steps that a short visit lacks.
    """
    sizes, stated = np.diff(log.starts, append=len(w)), log.slots.reward_range
    short = np.flatnonzero(padded & (sizes < sizes.max()))
    rows = np.concatenate([np.arange(len(w)), (log.starts + sizes - 1)[short]])
    terms = _terms(log, rows, w[rows], np.pad(log.slots.reward, (0, len(short))), p[rows])
    counts = terms.counts * np.concatenate([np.ones(len(w)), sizes.max() - sizes[short]])
    scale = counts.sum() / counts[log.starts].sum()
    if stated and len(short):
        stated = min(stated[0], 0), max(stated[1], 0)
    scaled = replace(terms, r=scale * terms.r, counts=counts)
    return scaled, stated and (scale * stated[0], scale * stated[1])


def _normalised(terms: Terms, log: SlateLog) -> np.ndarray:
    """Per-decision weights scaled to mean 1 at each slot (McInerney et al. 2020)."""
    count, last = len(log.slot), np.append(log.starts[1:], len(log.slot)) - 1
    weighted = (terms.w * terms.counts)[:count]
    ended = np.bincount(log.slot[last] + 1, weighted[last]).cumsum()[:-1]
    means = (np.bincount(log.slot, weighted) + ended) / terms.counts[log.starts].sum()
    return np.pad(terms.w[:count] / np.where(means, means, 1)[log.slot], (0, len(terms.w) - count))
