"""The speed of deciding and updating, beside the peers: `python -m benchmarks.online`."""

from functools import partial

from benchmarks.timing import seconds, table  # isort: skip

import numpy as np
import pandas as pd
from vowpalwabbit import Workspace

import bayesbandit as bb
from benchmarks import workloads as w

PROBLEMS = {
    "Linear, 10 actions": w.linear,
    "Logistic, 10 actions": w.logistic,
    "Linear, 100 actions": partial(w.linear, actions=100),
    "Logistic, 100 actions": partial(w.logistic, actions=100),
    "Logistic, 3 actions, 5 features": partial(w.logistic, actions=3, features=5),
    "Linear, 30 actions, 60 features": partial(w.linear, actions=30, features=60),
}


def microseconds(make, workload, rounds=None, repeats=5):
    """For one decision and one update, from a new player."""
    workload = w.Workload(*(values[:rounds] for values in workload))
    return seconds(lambda: w.play_through(make, workload, 0), repeats) / len(workload.rewards) * 1e6


def one_at_a_time():
    for name, problem in PROBLEMS.items():
        workload = problem(np.random.default_rng(0))
        learner = "BayesianGLM" if workload.binary else "NormalInverseGammaRegressor"
        ours = microseconds(w.ours(), workload)
        peers = (
            microseconds(w.vw_explore, workload),
            microseconds(w.vw_squarecb, workload, 500, 2),
            microseconds(w.bayesianbandits(learner), workload, 100, 2),
        )
        yield name, ours, *(f"{peer / ours:.1f}x" for peer in peers)


def by_input():
    workload = w.logistic(np.random.default_rng(0))
    frame = pd.DataFrame(workload.contexts).add_prefix("feature")
    mixed = frame.iloc[:, :2].assign(device=np.where(frame.feature2 > 0, "phone", "tv"))
    floor = microseconds(w.vw_explore, workload)
    for name, columns, rows in [
        ("Array", frame.columns, list(workload.contexts)),
        ("Mapping", frame.columns, frame.to_dict("records")),
        ("DataFrame row", frame.columns, [row for _, row in frame.iterrows()]),
        ("Mapping of 2 numbers and a category", mixed.columns, mixed.to_dict("records")),
    ]:

        def play(columns=columns, rows=rows):
            policy = bb.ThompsonSampling(bb.rewards.Logistic().prior(range(10), list(columns)))
            for x, rewards in zip(rows, workload.rewards, strict=True):
                action = policy.decide(x).action
                policy.update(x, action, rewards[action])

        taken = seconds(play, 5) / len(rows) * 1e6
        yield name, taken, f"{floor / taken:.1f}x"


def in_batches():
    workload = w.linear(np.random.default_rng(0), 100)
    x = np.random.default_rng(1).normal(size=(100_000, 20))
    policy = bb.ThompsonSampling(bb.rewards.Linear().prior(range(100), 20), seed=0)
    peer = Workspace("--cb_explore 100 --quiet")
    for row, rewards in zip(workload.contexts, workload.rewards, strict=True):
        action, chance, _ = policy.decide(row)
        policy.update(row, action, rewards[action])
        peer.learn(f"{action + 1}:{-rewards[action]}:{chance} | {w.vw_features(row)}")
    theirs = 10_000 / seconds(
        lambda: [peer.predict(f"| {w.vw_features(row)}") for row in x[:10_000]]
    )
    for name, contexts in [("Array", x), ("DataFrame", pd.DataFrame(x).add_prefix("x"))]:
        rate = len(x) / seconds(partial(policy.decide_many, contexts))
        yield name, rate, f"{rate / theirs:.1f}x"


if __name__ == "__main__":
    peers = ["VW --cb_explore", "VW SquareCB", "bayesianbandits"]
    table(["Decide and update", "Microseconds", *peers], one_at_a_time())
    table(["Logistic, 10 actions, given as", "Microseconds", peers[0]], by_input())
    table(["decide_many, 100 actions", "Contexts a second", peers[0]], in_batches())
