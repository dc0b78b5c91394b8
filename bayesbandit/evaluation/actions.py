"""Evaluating targets that choose one action a row, in two passes over the log."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bayesbandit.errors import DataError
from bayesbandit.evaluation import betting, estimators, intervals
from bayesbandit.evaluation.conclusion import Settings, Study, table
from bayesbandit.evaluation.intervals import Estimate, Sums
from bayesbandit.evaluation.predictions import Modelled, as_predictions
from bayesbandit.evaluation.result import ESTIMATED, Evaluation
from bayesbandit.evaluation.survey import Surveyed, survey
from bayesbandit.evaluation.targets import (
    all_actions,
    as_target,
    failures,
    posterior_of,
    refuse_seen,
)
from bayesbandit.evaluation.terms import passes
from bayesbandit.logs.rows import Rows, require_log


def study_actions(
    targets: Mapping[str, Any], log: Rows, reward_model: Any, settings: Settings
) -> Study:
    require_log(log)
    if not len(log):
        raise DataError("The log is empty.")
    log.head(0).propensities("Evaluating")
    actions = all_actions(log, targets.values())
    readers = [as_target(target, log, actions) for target in targets.values()]
    refuse_seen({**targets, "The reward model": reward_model}, log)
    model = (
        None if reward_model is None else as_predictions(reward_model, log, actions, settings.seed)
    )
    posteriors = model.posteriors if isinstance(model, Modelled) else ()
    over = passes(log, len(actions) * len(readers), lambda chunk: survey(chunk, readers, model))
    notes = (ESTIMATED,) if log.estimated_propensities else ()
    return Study(over, actions, len(log), settings, notes, failures(posteriors), len(log.actions))


def evaluate_actions(
    target: Any, log: Rows, reward_model: Any, settings: Settings, bet: bool
) -> Evaluation:
    require_log(log)
    model = posterior_of(target, log) if reward_model is None else reward_model
    study = study_actions({"The policy": target}, log, model, settings)
    if bet:
        betting.require_bettable(log.head(0))
    result, baseline, sums = study.headlines()[0], study.baseline, study.targets[0]
    tuning = estimators.tune(sums.weights.positive, baseline)
    chosen = estimators.MODEL_FREE + (() if model is None else estimators.MODEL_BASED)

    def summarise(chunk: Surveyed) -> dict[str, Sums]:
        t = chunk.terms[0]
        return {f.__name__: Sums.of(f(t, tuning), t.counts, t.group) for f in chosen}

    rows = result.overlap.effective_rows / baseline.design_effect(sums.weights)
    unknown, found = study.unknown(sums), {"on_policy": result.logger}
    for name, totals in study.over(summarise).items():
        mean, error = totals.mean_and_error(baseline)
        found[name] = intervals.jeffreys(mean, error, rows, unknown, baseline, settings.level)
        if name == "direct" and study.failures:
            found[name] = Estimate(mean, *baseline.range)
        elif name == "direct" and len(sums.spread):
            found[name] = intervals.modelled(mean, error, sums.spread, baseline, settings.level)
    # A standard error does not show bias, nor that the largest weights failed to turn up.
    for name in [*estimators.BIASED, *(() if len(sums.spread) else ["direct"])]:
        if name in found:
            found[name] = found[name].stretched(found[estimators.BIASED.get(name, "dr")])
    thresholds = {name: float(getattr(tuning, name)) for name in estimators.THRESHOLDS}
    result = replace(result, estimates=table(found), tuning=thresholds)
    return betting.with_bounds(result, study) if bet else result
