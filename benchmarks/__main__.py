"""Time every feature through each interface, beside a peer or a floor.

    python -m benchmarks [--rows 2000 100000 1000000] [--only WORD] [--warm-only]

Cells are our time over the floor's, so lower is better. "Cold" is the first call in a new process
with empty compilation caches, at the smallest size. The scripts beside this one go deeper.
"""

from benchmarks.timing import seconds, table  # isort: skip

import argparse
import os
import subprocess
import sys
import tempfile
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import bayesbandit as bb
from benchmarks import floors
from benchmarks import workloads as w

ACTIONS, FEATURES = 10, 10
COLUMNS = [f"x{place}" for place in range(FEATURES)]


class Setting:
    """One log in every form, each made when first needed."""

    def __init__(self, rows, folder):
        self.folder, rng = Path(folder), np.random.default_rng(0)
        self.world = w.logistic(rng, ACTIONS, FEATURES, rows, size=1.0, intercept=-2.0)
        self.x, self.action = self.world.contexts, rng.integers(ACTIONS, size=rows)
        self.reward = self.world.rewards[np.arange(rows), self.action]
        self.rows = self.x, self.action, self.reward
        self.outcomes = self.action, self.reward, np.full(rows, 1 / ACTIONS)
        self.roles = dict(zip(("action", "reward", "propensity"), self.outcomes, strict=True))
        self.target = softmax(10 * self.world.expected, axis=1)
        self.frame = pd.DataFrame(self.x, columns=COLUMNS).assign(**self.roles)
        self.log = bb.Log.from_arrays(context=self.x, **self.roles)
        self.few = w.Workload(*(values[: rows // 50] for values in self.world))
        self.gaussians = floors.ridge(*self.rows)

    @cached_property
    def policy(self):
        other = bb.simulation.Logistic(n_actions=ACTIONS, n_features=FEATURES, intercept=-2).log(
            5_000
        )
        return bb.ThompsonSampling(bb.rewards.Logistic().fit(other), seed=0)

    @cached_property
    def rates(self):
        frame = self.frame.assign(group=(self.x[:, 0] * 2).round())
        return bb.Log.from_frame(frame, context=["group"], categorical=["group"])

    @cached_property
    def slates(self):
        shape = (len(self.x) // 4, 4)
        action, reward, chance = (values.reshape(shape) for values in self.outcomes)
        log = bb.SlateLog.from_arrays(
            action=action, reward=reward, conditional=chance, marginal=chance, repeats=True
        )
        return self.target.reshape(*shape, ACTIONS), log

    def file(self, kind):
        path = self.folder / f"log.{kind}"
        if not path.exists():
            frame = self.frame.round(6)
            frame.to_parquet(path) if kind == "parquet" else frame.to_csv(path, index=False)
        return path

    def saved(self):
        if not (path := self.folder / "policy.bandit").exists():
            self.policy.save(path)
        return path

    def python(self, *arguments):
        subprocess.run(
            [sys.executable, *arguments], cwd=self.folder, check=True, capture_output=True
        )

    def command(self, *words):
        self.python("-m", "bayesbandit", *words, self.file("csv"), "--context", *COLUMNS)

    def script(self):
        code = "import pandas, numba; pandas.read_csv('log.csv', engine='pyarrow')"
        self.python("-c", code)

    def figures(self, count=8):
        from matplotlib.figure import Figure

        for _ in range(count):
            figure = Figure((7, 3), layout="constrained")
            figure.subplots().plot(self.x[:100])
            figure.savefig(self.folder / "figure.png", dpi=150)


def draws(s):
    return floors.thompson(s.x, *s.gaussians)


def snips(s):
    return floors.snips(s.target, *s.outcomes)


def fit(model):
    return lambda s: model.fit(s.log, "laplace")


def ipw(s):
    paid = s.reward > 0
    LogisticRegression().fit(s.x[paid], s.action[paid], sample_weight=s.outcomes[2][paid] ** -1)


def simulate(s):
    world = bb.simulation.Logistic(n_actions=ACTIONS, n_features=FEATURES)
    policy = bb.ThompsonSampling(world.prior(bb.rewards.Logistic()))
    bb.simulation.run(world, {"it": policy}, len(s.few.rewards), seeds=1)


def round_trip(s):
    s.policy.save(s.folder / "again.bandit")
    bb.load(s.folder / "again.bandit")


def synced_arrays(s):
    with open(s.folder / "again.npz", "wb") as file:
        np.savez(file, *s.gaussians, s.policy.seen.identities, s.policy.seen.contents)
        os.fsync(file)
    dict(np.load(s.folder / "again.npz"))


def newton(s):
    floors.newton(*s.rows)


NEWTON, DRAW = "six Newton steps for each action", "scores and one draw, no propensity"
# Each feature and interface: our work, what the floor is, and its work.
CASES = {
    "Log, arrays": (
        lambda s: bb.Log.from_arrays(context=s.x, **s.roles),
        "np.unique and isfinite",
        lambda s: (np.unique(s.action, return_inverse=True), np.isfinite(s.x).all()),
    ),
    "Log, DataFrame": (
        lambda s: bb.Log.from_frame(s.frame, context=COLUMNS),
        "np.unique and isfinite",
        lambda s: (np.unique(s.frame.action, return_inverse=True), np.isfinite(s.frame).all()),
    ),
    "read_log, CSV": (
        lambda s: bb.read_log(s.file("csv"), context=COLUMNS),
        "pandas with pyarrow",
        lambda s: pd.read_csv(s.file("csv"), engine="pyarrow"),
    ),
    "read_log, Parquet": (
        lambda s: bb.read_log(s.file("parquet"), context=COLUMNS),
        "pandas",
        lambda s: pd.read_parquet(s.file("parquet")),
    ),
    "split": (
        lambda s: s.log.split(seed=0),
        "a permutation of the arrays",
        lambda s: [v[o] for o in [np.random.permutation(len(s.x))] for v in (s.x, *s.outcomes)],
    ),
    "Linear.fit": (
        fit(bb.rewards.Linear()),
        "ridge for each action",
        lambda s: floors.ridge(*s.rows),
    ),
    "Logistic.fit": (fit(bb.rewards.Logistic()), NEWTON, newton),
    "Poisson.fit": (fit(bb.rewards.Poisson()), NEWTON, newton),
    "Hurdle.fit": (fit(bb.rewards.Hurdle()), NEWTON, newton),
    "BetaBernoulli.fit": (
        lambda s: bb.rewards.BetaBernoulli().fit(s.rates),
        "pandas' groupby",
        lambda s: s.frame.groupby([s.x[:, 0].round(), "action"]).reward.agg(["sum", "size"]),
    ),
    "predict, batch": (
        lambda s: s.policy.posterior.predict(s.x),
        "scores and three quantiles",
        lambda s: floors.intervals(s.x, *s.gaussians),
    ),
    "decide and update, one row": (
        lambda s: w.play_through(w.ours(), s.few, 0),
        "VW --cb_explore",
        lambda s: w.play_through(w.vw_explore, s.few, 0),
    ),
    "decide_many, batch": (lambda s: s.policy.decide_many(s.x), DRAW, draws),
    "decide_many, DataFrame": (lambda s: s.policy.decide_many(s.frame), DRAW, draws),
    "decide_slate of 3, one row": (
        lambda s: [s.policy.decide_slate(x, 3) for x in s.x[: len(s.x) // 1_000]],
        "three times: " + DRAW,
        lambda s: [floors.thompson(x[None], *s.gaussians) for x in s.x[: 3 * len(s.x) // 1_000]],
    ),
    "update_from": (
        lambda s: bb.ThompsonSampling(s.policy.posterior).update_from(s.log.head(len(s.x) // 10)),
        "a Kalman filter for each action",
        lambda s: floors.filter_rows(*(v[: len(s.x) // 10] for v in s.rows), *s.gaussians),
    ),
    "BayesianCRM.fit": (
        lambda s: bb.BayesianCRM().fit(s.log, seed=0),
        "one weighted scikit-learn fit",
        ipw,
    ),
    "evaluate, probabilities": (lambda s: bb.evaluate(s.target, s.log), "SNIPS", snips),
    "evaluate, policy": (
        lambda s: bb.evaluate(s.policy, s.log),
        "scores, one draw and SNIPS",
        lambda s: (draws(s), snips(s)),
    ),
    "evaluate, slates": (lambda s: bb.evaluate(*s.slates), "SNIPS", snips),
    "compare two": (
        lambda s: bb.compare([s.target, s.target[:, ::-1]], s.log),
        "SNIPS twice",
        lambda s: (snips(s), snips(s)),
    ),
    "save and load, file": (round_trip, "np.savez, fsync and np.load", synced_arrays),
    "simulation.run": (simulate, "our bare loop", lambda s: w.play_through(w.ours(), s.few, 0)),
    "report, file": (
        lambda s: bb.report(s.policy, s.log).save(s.folder / "report.html"),
        "eight figures, scores and SNIPS",
        lambda s: (s.figures(), draws(s), snips(s)),
    ),
    "fit, command line": (
        lambda s: s.command("fit", "-o", "fitted.bandit"),
        "a process that reads the file; Newton",
        lambda s: (s.script(), newton(s)),
    ),
    "evaluate, command line": (
        lambda s: s.command("evaluate", s.saved()),
        "a process that reads the file; scores",
        lambda s: (s.script(), draws(s)),
    ),
}


def cold(name, rows):
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "benchmarks", "--first-call", name, "--rows", str(rows)]
        output = subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache})
    return float(output.splitlines()[-1])


def measure(name, settings, with_cold):
    ours, floor, bare = CASES[name]
    ours(settings[0])
    times = []
    for s in settings:
        repeats = 2 if len(s.x) > 200_000 or "command" in name else 4
        times.append([seconds(lambda work=work, s=s: work(s), repeats) for work in (ours, bare)])
    first = cold(name, len(settings[0].x)) if with_cold else ""
    return name, floor, *(f"{a / b:.1f}" for a, b in times), 1e3 * times[len(times) // 2][0], first


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[2_000, 100_000, 1_000_000])
    parser.add_argument("--only", nargs="+", default=[""])
    parser.add_argument("--warm-only", action="store_true")
    parser.add_argument("--first-call", help=argparse.SUPPRESS)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        settings = [Setting(rows, tempfile.mkdtemp(dir=scratch)) for rows in args.rows]
        if args.first_call:
            print(seconds(lambda: CASES[args.first_call][0](settings[0]), 1))
        else:
            middle = f"ms at {args.rows[len(args.rows) // 2]:,}"
            header = [
                "Feature",
                "Floor",
                *(f"{rows:,} rows" for rows in args.rows),
                middle,
                "Cold, s",
            ]
            names = [name for name in CASES if any(word in name for word in args.only)]
            table(header, (measure(name, settings, not args.warm_only) for name in names))
