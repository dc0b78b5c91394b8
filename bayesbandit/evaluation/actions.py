"""Evaluating targets that choose one action a row, in two passes over the log."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.evaluation import betting, estimators, headline, intervals
from bayesbandit.evaluation.conclusion import Settings, conclude, table, unknown_share
from bayesbandit.evaluation.estimators import Tuning
from bayesbandit.evaluation.intervals import Sums
from bayesbandit.evaluation.predictions import Modelled, as_predictions
from bayesbandit.evaluation.result import Evaluation
from bayesbandit.evaluation.survey import Logger, Target, survey
from bayesbandit.evaluation.targets import all_actions, as_target, fit_checks, refuse_seen
from bayesbandit.evaluation.terms import Terms, passes
from bayesbandit.logs.rows import Rows


class Study:
    """Some targets on one log. Making it is the first pass, and `results` is the second."""

    def __init__(
        self, targets: Mapping[str, Any], log: Rows, reward_model: Any, settings: Settings
    ) -> None:
        if not isinstance(log, Rows):
            raise DataError(
                f"Expected a log, not a {type(log).__name__}. Make one with `Log.from_frame`, "
                "and pass it after the policy."
            )
        if not len(log):
            raise DataError("The log is empty.")
        self.head, self.settings = log.head(0), settings
        self.head.propensities("Evaluating")
        self.actions = all_actions(log, targets.values())
        readers = [as_target(target, log, self.actions) for target in targets.values()]
        refuse_seen({**targets, "The reward model": reward_model}, log)
        model = None
        if reward_model is not None:
            model = as_predictions(reward_model, log, self.actions, settings.seed)
        posteriors = model.posteriors if isinstance(model, Modelled) else ()
        self.checks = [fit_checks(target, *posteriors) for target in targets.values()]
        self.estimators = estimators.MODEL_FREE + (estimators.MODEL_BASED if model else ())

        width = len(self.actions) * len(readers)
        self.over = passes(log, width, lambda chunk: survey(chunk, readers, model))
        self.logger: Logger
        self.targets: tuple[Target, ...]
        self.logger, self.targets = self.over(lambda chunk: (chunk.logger, chunk.targets))

    def headlines(self) -> list[Evaluation]:
        """Each target's evaluation, as far as the first pass gives it."""
        return [
            conclude(self.logger, target, self.head, self.actions, self.settings, checks)
            for target, checks in zip(self.targets, self.checks, strict=True)
        ]

    def evaluation(self, bet: bool) -> Evaluation:
        """The first target's whole evaluation."""
        baseline, target, level = self.logger.baseline, self.targets[0], self.settings.level
        result, tuning = self.headlines()[0], estimators.tune(target.weights.positive, baseline)
        chosen, low, span = self.estimators, baseline.range[0], baseline.span

        def summarise(t: Terms, k: Tuning = tuning) -> tuple[Any, ...]:
            sums = {f.__name__: Sums.of(f(t, k), t.counts, t.group) for f in chosen}
            return sums, betting.winnings(t, low, span) if bet else np.zeros(0)

        sums, winnings = self.over(lambda chunk: summarise(chunk.terms[0]))
        rows = result.overlap.effective_rows / headline.design_effect(target.weights, baseline)
        unknown, found = unknown_share(self.logger, target), {}
        for name, totals in sums.items():
            mean, error = totals.mean_and_error(baseline)
            if name == "on_policy":
                found[name] = result.logger
            elif name == "direct" and len(target.spread):
                found[name] = intervals.modelled(mean, error, target.spread, baseline, level)
            else:
                found[name] = intervals.jeffreys(mean, error, rows, unknown, baseline, level)
        thresholds = {
            name: float(getattr(tuning, name))
            for name in ("cap", "switch", "shrinkage", "smoothing")
        }
        result = replace(result, estimates=table(found), tuning=thresholds)
        if not bet:
            return result
        points = result.value, result.lift.value
        value, lift = betting.bounds(winnings, result.rows, *points, low, span, level)
        return replace(result, **value._asdict(), lift=lift, interval="betting")
