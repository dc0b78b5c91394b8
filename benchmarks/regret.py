"""Regret beside the peers, averaged over three seeds: `python -m benchmarks.regret [ours]`."""

import sys

from benchmarks.timing import table  # isort: skip

import numpy as np
from scipy.stats import gmean

import bayesbandit as bb
from benchmarks import workloads as w

OURS = {
    "Thompson": w.ours(),
    "temperature=0.5": w.ours(temperature=0.5),
    "Greedy": w.ours(bb.Greedy),
}
THOMPSON = {
    "bayesianbandits NIG": w.bayesianbandits("NormalInverseGammaRegressor"),
    "bayesianbandits empirical Bayes": w.bayesianbandits("EmpiricalBayesNormalRegressor"),
    "bayesianbandits GLM": w.bayesianbandits("BayesianGLM"),
    "MABWiser LinTS": w.mabwiser("LinTS"),
}
OTHERS = {
    "MABWiser LinUCB": w.mabwiser("LinUCB"),
    "VW SquareCB": w.vw_squarecb,
    "VW --cb_explore": w.vw_explore,
}


def regret(name, make, problem):
    totals = []
    for seed in range(3):
        workload = problem(np.random.default_rng(seed))
        if "GLM" in name and not workload.binary:
            return np.nan
        taken = workload.expected[
            range(len(workload.expected)), w.play_through(make, workload, seed)
        ]
        totals.append((workload.expected.max(1) - taken).sum())
    return float(np.mean(totals))


def main(players):
    for problems in (w.STANDARD, w.HELD_OUT):
        found = {}

        def rows(problems=problems, found=found):
            for name, make in players.items():
                found[name] = [regret(name, make, problem) for problem in problems.values()]
                yield name, *found[name]

        table(["Regret", *problems], rows())
        if players is not OURS:
            thompson = np.nanmin([found[name] for name in THOMPSON], axis=0)
            best = np.nanmin([found[name] for name in THOMPSON | OTHERS], axis=0)
            table(
                ["Geometric mean", "of the best peer Thompson", "of the best peer"],
                [(name, gmean(found[name] / thompson), gmean(found[name] / best)) for name in OURS],
            )


if __name__ == "__main__":
    main(OURS if "ours" in sys.argv else OURS | THOMPSON | OTHERS)
