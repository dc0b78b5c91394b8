"""The parts of the page that are about a reward model."""

from bayesbandit.inference.checks import Check
from bayesbandit.inference.posterior import Posterior
from bayesbandit.reporting import draws, markup, plots
from bayesbandit.reporting.diagnosis import Diagnosis, is_binary
from bayesbandit.reporting.markup import Html, figure, join, section, table, tag
from bayesbandit.reporting.verdict import banner, facts

METHODS = {
    "nuts": "NUTS",
    "advi": "ADVI",
    "laplace": "Laplace",
    "conjugate": "Exact",
    "filter": "Filter",
    "prior": "Prior only",
}
COLUMNS = {"sd": "SD", "ess_bulk": "Bulk ESS", "ess_tail": "Tail ESS", "r_hat": "R-hat"}


def headline(posterior: Posterior, diagnosis: Diagnosis | None) -> str:
    checks = _checks(posterior, diagnosis)
    if failed := sum(not check.passed for check in checks):
        return f"The model failed {failed} of its {len(checks)} checks"
    if not posterior.rows:
        return "The model has not seen any data"
    return "The model passed its checks" if checks else "The model's fit needs no checks"


def opening(posterior: Posterior, diagnosis: Diagnosis | None) -> Html:
    """What opens a report on a posterior alone."""
    failed = [check for check in _checks(posterior, diagnosis) if not check.passed]
    reasons = [f"{check.finding} {check.remedy}" for check in failed]
    if not all(check.passed for check in posterior.checks):
        mood, lead = "bad", "The fit is unreliable, so do not trust its predictions or intervals."
    elif failed:
        mood, lead = "bad", "The fit worked, but its predictions do not match the log."
    elif diagnosis is None:
        mood, lead = "unsure", "Its predictions have not been held against any rewards."
        reasons.append("Pass a log as well, to check calibration and predictions.")
    else:
        mood, lead = "good" if posterior.rows else "unsure", "Its predictions agree with the log."
    reasons.append(
        "Whether a policy built on it beats the current one is another question. For that, "
        "report on the policy with rows that it was not fitted on."
    )
    kicker = f"Verdict on the {posterior.name} reward model"
    return join(
        banner(mood, kicker, headline(posterior, diagnosis), lead, reasons),
        facts(
            ("Rows learned from", f"{posterior.rows:,}", ""),
            ("Actions", f"{len(posterior.actions):,}", ""),
            ("Context columns", f"{len(posterior.encoder.columns):,}", ""),
            ("Method", METHODS.get(posterior.method, posterior.method), ""),
        ),
    )


def sections(posterior: Posterior, diagnosis: Diagnosis | None, owner: str = "") -> Html:
    """The checks and the figures that apply to this posterior."""
    checks = _checks(posterior, diagnosis)
    return join(
        section(
            f"Is the reward model{owner} sound?",
            tag(
                "p",
                f"The {posterior.name} model predicts each action's reward from the context. It "
                f"has learned from {posterior.rows:,} rows. ",
                None if diagnosis is None else _rows(diagnosis),
            ),
            markup.checks(checks),
            None if diagnosis is None else _predictions(diagnosis),
            _fit(posterior),
        ),
        None if diagnosis is None else _uncertainty(diagnosis, owner),
    )


def _checks(posterior: Posterior, diagnosis: Diagnosis | None) -> tuple[Check, ...]:
    return posterior.checks if diagnosis is None else diagnosis.checks


def _rows(diagnosis: Diagnosis) -> str:
    start = f"Its predictions are checked on {diagnosis.rows:,} rows"
    if not diagnosis.seen:
        return f"{start} that it never saw, a stricter test than leaving rows out (LOO)."
    share = "all" if diagnosis.seen > 0.99 else f"about {max(diagnosis.seen, 0.01):.0%}"
    return f"{start}. It learned from {share} of those, so held-out rows would be a harder test."


def _predictions(diagnosis: Diagnosis) -> Html:
    shown = plots.chosen_actions(len(diagnosis.by_action), "logged most often")
    parts = [
        tag("h3", "Do its predictions come true?"),
        figure(
            plots.plot_calibration(diagnosis),
            "Logged against predicted mean reward, for groups of rows.",
            "Calibration: rows are grouped by their predicted reward. If the model is right, "
            "about 19 dots in 20 lie on their blue bars."
            + " On rows it learned from, they rise more steeply than that."
            * bool(diagnosis.seen),
        ),
        figure(
            plots.plot_predictive(diagnosis),
            "Each action's logged mean reward, against the range that the model simulates.",
            f"Posterior predictive check: the same, for {shown}.",
        ),
    ]
    if not is_binary(diagnosis.observed, diagnosis.simulated):
        alt = "The distribution of logged rewards, among those of simulated ones."
        caption = "The logged rewards (black) should look like one of the simulations (blue)."
        parts.append(figure(plots.plot_rewards(diagnosis), alt, caption))
    if len(diagnosis.score.pareto_k):
        alt = "The Pareto k of the most influential rows."
        caption = "LOO: a row above the dashed line sways the fit too much to be left out cheaply."
        parts.append(figure(plots.plot_loo(diagnosis), alt, caption))
    return join(parts)


def _fit(posterior: Posterior) -> Html:
    text = f"Method: {posterior.method} ({posterior.reason}). Updates: {posterior.updates}."
    parts = [tag("h3", "The fit, for specialists"), tag("p", markup.prose(text))]
    if draws.has_chains(posterior):
        caption = (
            "The parameters with the highest R-hat. The chains should overlap like noise. Black "
            "ticks, if there are any, are divergences. Parameters that can swap roles, such as "
            "hidden units, may disagree while the checks above, of predictions, pass."
        )
        parts.append(figure(draws.plot_trace(posterior), "Traces of the chains.", caption))
    if len(draws.losses(posterior)) > 1:
        caption = "Convergence: the loss should level off."
        parts.append(figure(draws.plot_loss(posterior), "The loss at each step.", caption))
    if len(draws.log_weights(posterior)):
        alt = "A histogram of log importance weights."
        caption = (
            "Importance sampling: an exact approximation would give every draw the same weight. A "
            "long tail to the right means that it misses part of the posterior."
        )
        parts.append(figure(draws.plot_importance(posterior), alt, caption))
    found = draws.summary(posterior)
    header = ["Parameter", *(COLUMNS.get(name, name.capitalize()) for name in map(str, found))]
    caption = (
        "The entries of each variable that lie most clearly away from zero, on the model's own "
        "scale. `posterior.idata` holds them all."
    )
    return join(
        parts,
        figure(draws.plot_parameters(posterior), "Intervals of some parameters.", caption),
        markup.details("ArviZ's summary of these", table(header, found.itertuples())),
    )


def _uncertainty(diagnosis: Diagnosis, owner: str) -> Html:
    found = diagnosis.uncertainty.sort_values("parameter_sd", ascending=False)
    return section(
        f"What does the model{owner} not know?",
        tag(
            "p",
            "A reward is uncertain for two reasons. Intrinsic uncertainty is luck, which no amount "
            "of data removes. Parameter uncertainty is what the model has yet to learn: it is "
            "where exploring pays.",
        ),
        figure(
            plots.plot_uncertainty(diagnosis),
            "Parameter and intrinsic uncertainty for each action.",
            f"For {plots.chosen_actions(len(found), 'that the model knows least about')}, "
            "averaged over contexts from the log.",
        ),
        markup.details(
            f"All {len(found):,} actions",
            table(["Action", "Mean reward", "Parameter SD", "Intrinsic SD"], found.itertuples()),
        ),
    )
