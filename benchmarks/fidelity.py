"""How faithful the quick engines are: `python -m benchmarks.fidelity [PART ...]`.

The parts are size, coverage, streaming and nuts.
"""

import re
import resource
import sys
import time
from itertools import pairwise, product

from benchmarks.timing import table  # isort: skip

import numpy as np
from scipy.special import expit

import bayesbandit as bb
from bayesbandit.inference.beliefs import inverse_link
from bayesbandit.inference.tails import FREEDOM


def clicks(rng, rows, rate, actions=10, features=5):
    weights = 0.3 * rng.normal(size=(features + 1, actions)) + 0.3 * rng.normal(
        size=(features + 1, 1)
    )
    x, action = rng.normal(size=(rows, features)), rng.integers(actions, size=rows)
    scores = (weights[0] - weights[0].mean())[action] + (x * weights[1:].T[action]).sum(1)
    reward = rng.random(rows) < expit(np.log(rate / (1 - rate)) - 0.5 + scores)
    return bb.Log.from_arrays(context=x, action=action, reward=reward, propensity=1 / actions)


def distances(rate, seed):
    """Mean total variation of Thompson probabilities from those of a NUTS fit to 2,000 rows."""
    rng, model = np.random.default_rng(seed), bb.rewards.Logistic()
    log, x = clicks(rng, 2_000, rate), rng.normal(size=(300, 5))
    exact = bb.ThompsonSampling(model.fit(log, "nuts", draws=4_000, seed=0)).probability_matrix(x)
    streamed = bb.ThompsonSampling(model.fit(log.head(200), "laplace"))
    streamed.update_from(log.take(slice(200, None)))
    policies = [streamed, bb.ThompsonSampling(model.fit(log, "laplace"))]
    gaps = [np.abs(p.probability_matrix(x) - exact).sum(1).mean() / 2 for p in policies]
    return log.reward.mean(), *gaps


def nuts():
    found = (np.array([distances(rate, seed) for seed in range(4)]) for rate in (0.3, 0.01))
    rows = ((*logs.mean(0), logs[:, 1].max()) for logs in found)
    table(["Click rate", "Streamed from 200 rows", "Laplace", "Streamed, worst log"], rows)


def inside(prediction, truth):
    return ((prediction.lower <= truth) & (truth <= prediction.upper)).values


def covered(name, rows, seed, actions=8, features=4):
    """The share of true expected rewards inside `predict`'s intervals, for seen and new actions."""
    rng, model = np.random.default_rng(seed), getattr(bb.rewards, name)()
    gaussian = model.prior(range(actions + 1), features).parts[""]
    layout = gaussian.layout
    scales = layout.scales(rng.normal(size=len(gaussian.factors)))
    shared, own = (
        sd * rng.standard_t(FREEDOM, sd.shape) * np.sqrt(1 - 2 / FREEDOM)
        for sd in (scales[layout.shared_scale], np.sqrt(layout.own_variance(scales)))
    )
    theta = layout.pool(shared) + own
    x, action = rng.normal(size=(rows + 100, features)), rng.integers(actions, size=rows)
    truth = inverse_link(gaussian.likelihood.link, theta[:, 0] + x @ theta[:, 1:].T)
    mean = truth[np.arange(rows), action]
    reward = rng.normal(mean, scales[-1]) if name == "Linear" else rng.random(rows) < mean
    log = bb.Log.from_arrays(context=x[:rows], action=action, reward=reward, propensity=1 / actions)
    found = model.fit(log, "laplace").predict(x[rows:], range(actions + 1))
    held = inside(found, truth[rows:])
    return held[:, :-1].mean(), held[:, -1].mean()


def coverage():
    rows = (
        (name, count, *np.mean([covered(name, count, seed) for seed in range(200)], 0))
        for name in ("Linear", "Logistic")
        for count in (50, 500, 5_000)
    )
    table(["Model", "Rows", "Coverage", "Of an unseen action"], rows)


def strong(actions, features, sd, intercept, seed, counts=(500, 2_000, 10_000)):
    """Coverage at each count of rows, streamed from the prior and fitted, for scores of this sd."""
    rng, model, rows = np.random.default_rng(seed), bb.rewards.Logistic(), counts[-1]
    weights = sd * rng.normal(size=(features, actions)) / np.sqrt(features)
    x, action = rng.normal(size=(rows + 200, features)), rng.integers(actions, size=rows)
    truth = expit(intercept + x @ weights)
    reward = rng.random(rows) < truth[np.arange(rows), action]
    log = bb.Log.from_arrays(context=x[:rows], action=action, reward=reward, propensity=1 / actions)
    policy, shares = bb.ThompsonSampling(model.prior(range(actions), features)), []
    for start, stop in pairwise((0, *counts)):
        policy.update_from(log.take(slice(start, stop)))
        for posterior in (policy.posterior, model.fit(log.head(stop), "laplace")):
            shares.append(inside(posterior.predict(x[rows:]), truth[rows:]).mean())
    return np.reshape(shares, (-1, 2))


def streaming():
    def row(*world):
        shares = np.mean([strong(*world, seed) for seed in range(100, 120)], 0)
        return *world, *(f"{streamed:.2f} ({fitted:.2f})" for streamed, fitted in shares)

    worlds = product([(4, 6), (10, 20)], [(1, 0), (4, 0), (8, 0), (4, -5)])
    names = ["Actions", "Features", "Scores' sd", "Intercept", "500 rows", "2,000", "10,000"]
    table(names, (row(*shape, *scores) for shape, scores in worlds))


def size():
    def run(actions):
        log = clicks(np.random.default_rng(0), 20 * actions, 0.1, actions, 20)
        start = time.perf_counter()
        policy = bb.ThompsonSampling(bb.rewards.Logistic().fit(log, "laplace"))
        fitted = time.perf_counter()
        for x in log.context.numbers[:200]:
            policy.update(x, policy.decide(x).action, 0)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        passes = re.search(r"\d+", policy.posterior.checks[0].finding)[0]
        return actions, fitted - start, passes, (time.perf_counter() - fitted) * 5, peak

    run(50)
    table(
        ["Actions", "Fit, s", "Passes", "Decide and update, ms", "Peak MB"],
        map(run, (500, 1_000, 5_000)),
    )

    log = clicks(np.random.default_rng(0), 1_000_000, 0.1, 10, 20)
    policy = bb.ThompsonSampling(bb.rewards.Logistic().prior(range(10), 20))
    policy.update_from(log)
    gaussian = policy.posterior.parts[""]
    matrices = [*gaussian.conditional()[2], gaussian.shared[:-1]]
    print(
        f"\nSmallest eigenvalue after a million updates: {np.linalg.eigvalsh(matrices).min():.2g}"
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["size", "coverage", "streaming", "nuts"]:
        globals()[part]()
