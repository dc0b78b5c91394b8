"""The whole job on a simulated service, where each estimate can be set beside the truth."""

import sys
import textwrap
from typing import Any

import pandas as pd

import bayesbandit as bb

POLICY, REPORT = "bayesbandit-demo.bandit", "bayesbandit-demo.html"
FEWEST_ROWS, MOST_ROWS = 1_000, 10_000_000


def run_demo(rows: int, seed: int) -> tuple[str, dict[str, Any]]:
    """Write `POLICY` and `REPORT` in the current folder. Returns the result as text and facts."""
    if not FEWEST_ROWS <= rows <= MOST_ROWS:
        raise ValueError(f"The demo takes from {FEWEST_ROWS:,} to {MOST_ROWS:,} rows.")
    world = bb.simulation.Streaming(seed=seed)
    _step(1, f"Simulating {rows:,} visits to a streaming service with {len(world.actions)} titles")
    train, test = world.log(rows, seed=seed).split(0.3, seed=seed)

    _step(2, f"Fitting a reward model on {len(train):,} of them (a first run also compiles)")
    posterior = bb.rewards.Logistic().fit(train, seed=seed)
    _step(3, "Learning a second policy from the same rows by Bayesian CRM")
    crm = bb.BayesianCRM().fit(train, logging_policy=world.logger, seed=seed)
    policies = {"Thompson sampling": bb.ThompsonSampling(posterior), "Bayesian CRM": crm}

    _step(4, f"Judging both on the other {len(test):,} visits, and writing the report")
    page = bb.report(policies, test, seed=seed)
    comparison: Any = page.result
    best = comparison.best
    result = bb.evaluate(policies[best], test, reward_model=posterior, seed=seed)
    page.save(REPORT)
    policies[best].save(POLICY)

    values = pd.concat(
        [result.to_frame().loc[["logger"]], comparison.to_frame()[["value", "lower", "upper"]]]
    )
    values["truth"] = [world.value({**policies, "logger": world.logger}[x]) for x in values.index]
    estimates = result.estimates.drop(index="on_policy").assign(truth=values["truth"][best])
    text = [
        "",
        _table(values, "Plays per visit"),
        "",
        _table(estimates, f"{best}, by estimator"),
        "All but `direct` reweight the same visits, so they share that sample's luck.",
        "",
        textwrap.fill(f"Bayesian CRM's certificate: {crm.certificate}", 80),
        "",
        f"Verdict: {page.title}.",
        *(f"- {reason}" for reason in comparison.reasons),
        "",
        f"Wrote {REPORT}: open it in a browser.",
        f"Wrote {POLICY}: open it with bayesbandit.load.",
    ]
    facts = {
        "verdict": comparison.verdict,
        "best": best,
        "policies": values.to_dict("index"),
        "estimates": estimates.to_dict("index"),
        "certificate": vars(crm.certificate),
        "output": POLICY,
        "report": REPORT,
    }
    return "\n".join(text), facts


def _step(number: int, text: str) -> None:
    print(f"[{number}/4] {text}", file=sys.stderr, flush=True)


def _table(frame: pd.DataFrame, title: str) -> str:
    lines = [
        f"  {name:<32}{value:>8.4f}   {lower:.4f} to {upper:.4f}{truth:>13.4f}"
        for name, value, lower, upper, truth in frame.itertuples()
    ]
    return "\n".join([f"{title:<34}{'estimate':>8}   {'interval':<16}{'true value':>13}", *lines])
