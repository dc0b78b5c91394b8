"""The parts of the page that are about a policy: the verdict and what it rests on."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bayesbandit.crm.policy import MixedLogitPolicy
from bayesbandit.evaluation import Comparison, Estimate, Evaluation
from bayesbandit.evaluation import plots as evaluation_plots
from bayesbandit.figures import blank
from bayesbandit.reporting import draws, markup, plots
from bayesbandit.reporting.markup import Html, figure, join, number, section, table, tag

MOODS = {"ship": "good", "keep": "bad", "undecided": "unsure"}
ESTIMATORS = {
    "on_policy": "The logger's own mean",
    "ips": "Inverse propensity scoring",
    "capped_ips": "IPS with capped weights",
    "snips": "Self-normalised IPS",
    "log_smoothing": "Logarithmic smoothing",
    "direct": "The reward model alone",
    "dr": "Doubly robust",
    "sndr": "Self-normalised doubly robust",
    "switch_dr": "Doubly robust without the largest weights",
    "shrinkage_dr": "Doubly robust with shrunken weights",
}


def headline(result: Evaluation | Comparison) -> str:
    """The verdict as a sentence."""
    if result.verdict == "ship":
        return f"Ship {_name(result)}"
    if result.verdict == "keep":
        return "Keep the current policy"
    return "Undecided: this log cannot settle it"


def banner(mood: str, kicker: str, title: str, lead: str, reasons: Iterable[str]) -> Html:
    return tag(
        "header",
        tag("p", kicker, class_="bb-kicker"),
        tag("h1", title),
        tag("p", lead, class_="bb-lead"),
        tag("ul", [tag("li", markup.prose(reason)) for reason in reasons]),
        class_=f"bb-{mood}",
    )


def facts(*found: tuple[str, str, str]) -> Html:
    """A row of large figures, each between its name and a remark."""
    cards = [
        tag("div", tag("span", name), tag("b", value), tag("span", remark, class_="bb-note"))
        for name, value, remark in found
    ]
    return tag("div", cards, class_="bb-facts")


def opening(result: Evaluation | Comparison, caveats: Iterable[str]) -> Html:
    """The verdict, its reasons and the four figures to remember."""
    best = _best(result)
    kicker, chance = f"Verdict, from {best.rows:,} logged decisions", best.probability_better
    odds = "over 99%" if chance > 0.99 else "under 1%" if chance < 0.01 else f"{chance:.0%}"
    logger, lower, upper = best.logger
    sound = all(check.passed for check in best.checks)
    reasons = (*result.reasons, *caveats)
    return join(
        banner(MOODS[result.verdict], kicker, headline(result), _lead(result), reasons),
        facts(
            ("New policy", _level(best.value, best), _levels(best.lower, best.upper, best)),
            ("Current policy", _level(logger, best), _levels(lower, upper, best)),
            ("Lift", number(best.lift.value, "+"), _span(best.lift)),
            (
                "Chance it is better",
                odds,
                "than the current policy" if sound else "but a check failed",
            ),
        ),
        tag(
            "p",
            "Figures are mean rewards per decision. The current policy, or logger, is the one that "
            "made the log, and the lift is what the new one earns beyond it. Under each figure is "
            f"its {100 * best.level:.4g}% interval: the range that the log leaves plausible.",
            class_="bb-note",
        ),
    )


def ranking(comparison: Comparison) -> Html:
    rows = [
        (name, _level(r.value, r), _lift(r.lift), _lift(comparison.differences[name]), r.verdict)
        for name, r in comparison.results.items()
    ]
    failures = [
        tag("p", markup.prose(f"“{name}” failed a check. {check.finding} {check.remedy}"))
        for name, result in list(comparison.results.items())[1:]
        for check in [check for check in result.checks if not check.passed][:1]
    ]
    axes = blank(None, 0.9 + 0.3 * len(rows))
    drawn = evaluation_plots.ranking(comparison, axes)
    axes.set_title("")
    return section(
        "How the policies compare",
        table(["Policy", "Value", "Lift", "Against the first", "Verdict"], rows),
        failures,
        figure(
            drawn,
            f"The lift of each of {len(rows)} policies, with its interval.",
            "The intervals are widened so that all of them hold together, which makes it safe to "
            f"pick the best. The next three sections are about {_name(comparison)}.",
        ),
    )


def evidence(result: Evaluation | Comparison) -> Html:
    best = _best(result)
    return join(_value(best), _overlap(best), _changes(best))


def certificate(policy: MixedLogitPolicy, owner: str) -> Html:
    """The guarantee of a Bayesian CRM policy, and how its fit went."""
    found, settings = policy.certificate, policy.settings.items()
    chosen = ", ".join(f"{k} {number(v) if isinstance(v, float) else v}" for k, v in settings)
    bounds = None
    if not found.vacuous:
        bounds = figure(
            plots.plot_certificate(found),
            f"The guaranteed reward, {number(found.lower)}, against the logger's "
            f"{number(found.logger_value)}.",
            "A guarantee allows for the worst case, so it lies well below the estimate. It was "
            "computed from the training log, and holds while users behave as they did there.",
        )
    losses = None
    if len(policy.history) > 1:
        caption = "The loss of the final fit, which should level off."
        losses = figure(draws.plot_loss(policy), "The loss at each step.", caption)
    return section(
        f"The certificate{owner}",
        tag("p", markup.prose(str(found))),
        bounds,
        markup.checks(policy.checks),
        markup.details("How it was fitted", tag("p", f"Bayesian CRM: {chosen}."), losses),
    )


def _value(result: Evaluation) -> Html:
    others = None
    if len(result.estimates):
        rows = [
            (f"{ESTIMATORS[name]} ({name})" if name in ESTIMATORS else name, *ends)
            for name, *ends in result.estimates[["value", "lower", "upper"]].itertuples()
        ]
        others = markup.details(
            "What the classical estimators say",
            figure(
                evaluation_plots.estimates(result, blank(None, 0.9 + 0.23 * len(rows))),
                "The headline estimate and each classical one, with intervals.",
                "They are for comparison: only the headline decides the verdict.",
            ),
            table(["Estimator", "Value", "Lower", "Upper"], rows),
        )
    risk = (
        "Counting only the chance that the new policy is worse, switching to it is expected to "
        f"cost {number(result.expected_loss)} per decision."
    )
    return section(
        "How large is the lift?",
        tag(
            "p",
            f"The best estimate is {number(result.lift.value, '+')} per decision. ",
            risk if result.expected_loss else None,
        ),
        figure(
            evaluation_plots.lift(result, blank(None, 2.3)),
            f"The distribution of the lift: {_lift(result.lift)}.",
            "Taller bars are more plausible lifts: gains in blue, losses in red. The dashed line "
            "is no change, and the black one is the estimate with its interval.",
        ),
        others,
    )


def _overlap(result: Evaluation) -> Html:
    return section(
        "Can this log judge the new policy?",
        tag(
            "p",
            "A log speaks for a new policy only where the logger sometimes made the same choice. "
            f"Given their overlap, these {result.rows:,} rows tell as much as "
            f"{result.overlap.effective_rows:,.0f} decisions of a live test would. A failed check "
            "rules out shipping.",
        ),
        markup.checks(result.checks),
        figure(
            evaluation_plots.weights(result, blank(None, 2.5)),
            f"Histograms of the importance weights. The largest is "
            f"{number(result.overlap.max_weight)}.",
            "A row's weight is how many times likelier the new policy is than the logger to make "
            "that row's choice. Tall blue over low grey means that few rows carry the result.",
        ),
    )


def _changes(result: Evaluation) -> Html:
    exposure = result.exposure.assign(change=lambda x: x["target"] - x["logger"])
    before, after = (
        int(np.searchsorted(np.sort(exposure[name])[::-1].cumsum(), 0.9 - 1e-9)) + 1
        for name in ("logger", "target")
    )
    rows = [
        (action, f"{old:.2%}", f"{new:.2%}", f"{100 * change:+.2f}".replace("-", "\N{MINUS SIGN}"))
        for action, old, new, change in exposure.sort_values(
            "change", key=np.abs, ascending=False
        ).itertuples()
    ]
    return section(
        "What would change?",
        tag(
            "p",
            f"About {exposure['change'].abs().sum() / 2:.0%} of decisions, or more, would go to "
            f"another action. Nine decisions in ten now go to {before:,} of the {len(rows):,} "
            f"actions; under the new policy they would go to {after:,}.",
        ),
        figure(
            plots.plot_exposure(result),
            "Each action's share of decisions, under the logger and under the new policy.",
            f"Before and after, for {plots.chosen_actions(len(rows), 'that change most')}.",
        ),
        markup.details(
            f"All {len(rows):,} actions",
            table(["Action", "Logger", "New policy", "Change, in points"], rows),
        ),
    )


def _lead(result: Evaluation | Comparison) -> str:
    best, name = _best(result), _name(result)
    lift, base = best.lift, best.logger
    text = (
        f"On this log, {name} is estimated to earn {_level(best.value, best)} per decision, "
        f"against {_level(base.value, best)} for the current one"
    )
    if base.lower > 0 and base.value > 0 and abs(ratio := lift.value / base.value) >= 0.005:
        text += f": {abs(ratio):,.0%} {'more' if ratio > 0 else 'less'}"
    if best.verdict == "ship":
        proviso = ", if the estimated propensities are right" * best.estimated_propensities
        return f"{text}. That gain is too large to be chance{proviso}."
    if best.verdict == "keep":
        return f"{text}. The log leaves no room for a gain."
    if lift.lower > 0 or lift.upper <= 0:
        return f"{text}. But a check failed, so that figure cannot be relied on."
    return f"{text}. But the truth could be a gain or a loss, so do not switch on this evidence."


def _best(result: Evaluation | Comparison) -> Evaluation:
    return result.results[result.best] if isinstance(result, Comparison) else result


def _name(result: Any) -> str:
    return f"“{result.best}”" if isinstance(result, Comparison) else "the new policy"


def _level(value: float, result: Evaluation) -> str:
    """A mean reward, with digits enough to show a difference as small as the log can tell."""
    return number(value, margin=result.lift.upper - result.lift.lower)


def _levels(lower: float, upper: float, result: Evaluation) -> str:
    return f"{_level(lower, result)} to {_level(upper, result)}"


def _span(lift: Estimate) -> str:
    return f"{number(lift.lower, '+')} to {number(lift.upper, '+')}"


def _lift(estimate: Estimate) -> str:
    return f"{number(estimate.value, '+')} ({_span(estimate)})" if any(estimate) else "0"
