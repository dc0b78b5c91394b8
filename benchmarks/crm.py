"""Bayesian CRM beside its paper and Open Bandit Pipeline's IPWLearner.

    python -m benchmarks.crm [--trials N] [PART ...]

The parts are speed (the default), paper, defaults, nonlinear, actions, tabular, coverage and
learning. IPWLearner runs in the interpreter that $OBP_PYTHON names.
"""

from benchmarks.timing import seconds, table  # isort: skip

import argparse
import os
import pickle
import subprocess
import tracemalloc

import numpy as np

import bayesbandit as bb
from benchmarks.crm_worlds import chased, labelled, many_actions, tabular
from benchmarks.datasets import fashion_mnist

PUBLISHED = {
    "logger": (0.5123, 0.7099),
    "ips-l2": (0.7778, 0.7890),
    "poem": (0.8060, 0.8124),
    "poem-l2": (0.8050, 0.8126),
    "ips-lpr": (0.7955, 0.8154),
    "wnll-lpr": (0.7978, 0.8305),
}
TABULAR = [
    (3_000, 5, 10, 0.3, "uniform"),
    (3_000, 30, 10, 0.1, "uniform"),
    (3_000, 10, 5, 0.2, "unrelated"),
    (3_000, 20, 10, 0.1, "opposed"),
    (3_000, 10, 10, 0.1, "aligned"),
    (5_000, 30, 20, 0.05, "good"),
]
# The two interpreters have different versions of NumPy, so arrays travel as bytes.
PEER = """
import pickle, sys, time, warnings
import numpy as np
from obp.policy import IPWLearner
warnings.simplefilter("ignore")
results = []
for actions, *arrays in pickle.load(sys.stdin.buffer):
    *log, test = (np.frombuffer(data, kind).reshape(shape) for data, kind, shape in arrays)
    learner, start = IPWLearner(n_actions=actions), time.perf_counter()
    learner.fit(*log)
    results.append((time.perf_counter() - start, learner.predict(test)[..., 0].argmax(1).tolist()))
pickle.dump(results, sys.stdout.buffer)
"""


def ipw_learner(tasks):
    """The peer's seconds and value on each task; NaN if it is not installed."""
    if "OBP_PYTHON" not in os.environ:
        return np.full((len(tasks), 2), np.nan)
    jobs = []
    for log, _, contexts, _ in tasks:
        arrays = log.context.numbers, log.action, log.reward, log.propensity, contexts
        jobs.append((len(log.actions), *((x.tobytes(), x.dtype.str, x.shape) for x in arrays)))
    command = [os.environ["OBP_PYTHON"], "-c", PEER]
    done = subprocess.run(command, input=pickle.dumps(jobs), stdout=subprocess.PIPE, check=True)
    results = zip(pickle.loads(done.stdout), tasks, strict=True)
    return np.array([(time, task.value_of(chosen)) for (time, chosen), task in results])


def fashion(trials, penalty=1 / 0.008, sharpness=1.0):
    data = fashion_mnist()
    return (labelled(*data, 1_000, seed, penalty, sharpness) for seed in range(trials))


def speed(trials):
    task = next(fashion(1))
    (peer, peer_value), rows = ipw_learner([task])[0], []
    tuned = bb.BayesianCRM().fit(task.log, task.logger, seed=0).settings
    given = {name: tuned[name] for name in ("strength", "sharpness")}
    for name, settings, logger in (
        ("defaults", {}, task.logger),
        ("defaults, logger learned", {}, None),
        ("strength given", given, task.logger),
    ):

        def fit(settings=settings, logger=logger):
            return bb.BayesianCRM(**settings).fit(task.log, logger, seed=0)

        time = seconds(fit, repeats=2)
        tracemalloc.start()
        policy, peak = fit(), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        memory = peak / task.log.context.numbers.nbytes
        rows.append((name, time, peer / time, memory, task.argmax_value(policy)))
    header = ["Fashion-MNIST fit", "Seconds", "Times the peer's speed", "Peak / context", "Argmax"]
    table(header, [("IPWLearner", peer, 1.0, "", peer_value), *rows])


def paper(trials):
    """Raw pixels and rewards, no sharpening. Strengths are chosen once, on the first log."""

    def fit(log, logger, objective, strength):
        settings = {"whiten": False, "baseline": 0, "holdout": 0, "steps": 75}
        crm = bb.BayesianCRM(objective=objective, strength=strength, **settings)
        return crm.fit(log, logger, seed=0)

    def best_strength(task, objective):
        train, test = task.log.split(0.2, seed=0)

        def truncated_ips(strength):
            chances = fit(train, task.logger, objective, strength).probability_matrix(test)
            gains = test.reward / np.maximum(test.propensity, 0.01)
            return np.mean(gains * chances[np.arange(len(test)), test.action])

        return max((10, 1, 0.1) if objective == "poem" else (1e-4, 1e-5, 1e-6), key=truncated_ips)

    strengths, values = {"logger": ""}, {name: [] for name in PUBLISHED}
    for task in fashion(trials, penalty=1 / 0.0016, sharpness=1.91):
        for name, found in values.items():
            policy = task.logger
            if name != "logger":
                strengths[name] = strengths.get(name) or best_strength(task, name)
                policy = fit(task.log, task.logger, name, strengths[name])
            found.append((task.value(policy), task.argmax_value(policy)))
    table(
        ["Method", "Strength", "Stochastic", "Argmax", "Published stochastic", "Published argmax"],
        ((x, strengths[x], *np.mean(values[x], 0), *PUBLISHED[x]) for x in PUBLISHED),
    )


def defaults(trials, **settings):
    found = []
    for seed, task in enumerate(fashion(trials)):
        policy = bb.BayesianCRM(**settings).fit(task.log, task.logger, seed=seed)
        values = task.value(policy), task.argmax_value(policy), policy.certificate.lower
        found.append((task.value(task.logger), *values))
    table(
        [
            f"{trials} trials, {settings or 'defaults'}",
            "Logger",
            "Stochastic",
            "Argmax",
            "Guarantee",
        ],
        [("mean", *np.mean(found, 0)), ("least", *np.min(found, 0))],
    )


def nonlinear(trials):
    defaults(trials, centres=2_000)


def mean_value(tasks, given=True, **settings):
    crm = bb.BayesianCRM(**settings)
    return np.mean([x.value(crm.fit(x.log, x.logger if given else None, seed=0)) for x in tasks])


def actions(trials):
    tasks = [many_actions(seed) for seed in range(trials)]
    rows = [
        ("logger", np.mean([task.value(task.logger) for task in tasks])),
        ("logger's argmax", np.mean([task.argmax_value(task.logger) for task in tasks])),
        ("IPWLearner", ipw_learner(tasks)[:, 1].mean()),
        *((x, mean_value(tasks, objective=x)) for x in ("poem", "ips-l2", "wnll-lpr")),
        ("defaults", mean_value(tasks)),
        ("defaults, logger learned", mean_value(tasks, given=False)),
    ]
    table(["100 actions, 3,000 rows", "Value"], rows)


def small(trials):
    tasks = [[tabular(*case, seed) for seed in range(100, 100 + trials)] for case in TABULAR]
    peer = ipw_learner([task for group in tasks for task in group])[:, 1].reshape(-1, trials)
    table(
        ["Rows", "Actions", "Features", "Rate", "Logger", "IPWLearner", "Logger given", "Learned"],
        (
            (*case, values.mean(), mean_value(group), mean_value(group, given=False))
            for case, group, values in zip(TABULAR, tasks, peer, strict=True)
        ),
    )


def coverage(trials):
    def row(rows, actions, rate, logger, signal):
        found = []
        for seed in range(6 * trials):
            task = tabular(rows, actions, 4, rate, logger, seed, signal)
            policy = bb.BayesianCRM().fit(task.log, task.logger if seed % 2 else None, seed=seed)
            found.append((policy.certificate.lower, task.value(policy)))
        lower, value = np.transpose(found)
        counts = len(found), int(np.sum(lower > value))
        return rows, actions, logger, signal, *counts, lower.mean(), value.mean()

    cases = [
        (50, 3, 0.5, "uniform", 0),
        (200, 5, 0.3, "good", 1),
        (1_000, 5, 0.5, "unrelated", 0),
        (2_000, 20, 0.02, "unrelated", 0),
        (2_000, 10, 0.1, "opposed", 1),
        (3_000, 3, 0.4, "aligned", 1),
    ]
    header = ["Rows", "Actions", "Logger", "Signal", "Logs", "Too high", "Guarantee", "Value"]
    table(header, (row(*case) for case in cases))


def learning(trials):
    """Certificates under a logger that learns, where every policy is worth 0.5."""

    def row(users, timed):
        logs = (chased(seed, users=users, timed=timed) for seed in range(8 * trials))
        lower = np.array([bb.BayesianCRM().fit(x, seed=0).certificate.lower for x in logs])
        return users or "", timed, len(lower), int(np.sum(lower > 0.5)), lower.mean()

    header = ["Users", "Time column", "Logs", "Too high", "Guarantee"]
    table(header, (row(users, timed) for users in (None, 5_000) for timed in (False, True)))


if __name__ == "__main__":
    parts = {
        x.__name__: x for x in (speed, paper, defaults, nonlinear, actions, coverage, learning)
    }
    parts["tabular"] = small
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(parts))
    parser.add_argument("--trials", type=int, default=10)
    arguments = parser.parse_args()
    for part in arguments.parts or ["speed"]:
        parts[part](arguments.trials)
