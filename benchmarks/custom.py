"""Custom models at 10 actions: `python -m benchmarks.custom [PART ...] [WORLDS]`.

The parts are speed, fidelity, coverage and large. The last two draw WORLDS truths from the prior.
"""

from benchmarks.timing import seconds, table  # isort: skip

import sys
import time

import numpy as np
import pandas as pd
import pymc as pm

import bayesbandit as bb
from models import matrix_factorisation, neural_network, position_bias, time_of_day

ROUNDS = 500
PARTS = "speed", "fidelity", "coverage", "large"


def logistic(data):
    own = pm.LogNormal("own_sd", -1, 0.7) * pm.Normal("own_z", dims=("action", "feature"))
    slopes = pm.Normal("shared", 0, 0.5, dims="feature") + own
    level = pm.Normal("base", 0, 2) + 0.5 * pm.Normal("level_z", dims="action")
    logit = level[data.action] + (data.x * slopes[data.action]).sum(axis=1)
    pm.Deterministic("mean", pm.math.sigmoid(logit))
    pm.Bernoulli("reward", logit_p=logit, observed=data.reward)


def speeds():
    """A decision costs the same whatever the draws are, so a quick fit will do."""
    log = bb.simulation.Logistic(seed=0).log(1_000, seed=0)
    rng, numbers = np.random.default_rng(0), log.context.to_frame()
    cases = {
        "logistic, 20 features": (logistic, numbers),
        "neural network, 20 features": (neural_network.build, numbers),
        "matrix factorisation": (
            matrix_factorisation.build,
            pd.DataFrame({"user": rng.integers(500, size=len(log)).astype(str)}),
        ),
        "time of day": (time_of_day.build, pd.DataFrame({"hour": rng.uniform(0, 24, len(log))})),
        "position bias": (
            position_bias.build,
            pd.DataFrame({"position": rng.integers(1, 6, len(log))}),
        ),
    }
    for name, (build, frame) in cases.items():
        rows = bb.Log.from_arrays(
            context=frame, action=log.action, reward=log.reward, propensity=log.propensity
        )
        policy = bb.ThompsonSampling(bb.rewards.Custom(build).fit(rows, "advi", seed=0), seed=0)
        head = frame[:ROUNDS]
        times = [
            each(policy.decide, list(head.to_numpy())),
            each(policy.decide, head.to_dict("records")),
            each(policy.decide_many, [head]) / ROUNDS,
        ]
        if "Gaussian filter" in policy.posterior.updates:
            times.append(each(lambda x, p=policy: p.update(x, 3, 0), list(head.to_numpy())))
        yield [name, *times, "refits"][:5]


def each(call, arguments):
    """Microseconds a call."""
    call(arguments[0])
    return 1e6 * seconds(lambda: [call(x) for x in arguments]) / len(arguments)


def fidelity():
    """Total variation between Thompson probabilities and those of NUTS on all the rows."""
    worlds = {
        "Half the rows click": (bb.simulation.Logistic(n_features=5, seed=0), 2_000),
        "1% click": (bb.simulation.Logistic(n_features=5, intercept=-5, scale=1, seed=0), 2_000),
    }
    model = bb.rewards.Custom(logistic)
    for name, (world, rows) in worlds.items():
        log, contexts = world.log(rows, seed=0), world.contexts(500, 1)
        posteriors = [
            model.fit(log, "nuts", seed=0),
            streamed(model.fit(log.take(slice(200)), seed=0), log.take(slice(200, None))),
            model.fit(log, "advi", seed=0),
            model.fit(log, "nuts", seed=1),
        ]
        reference, *others = (
            bb.ThompsonSampling(posterior).probability_matrix(contexts) for posterior in posteriors
        )
        yield name, *(float(np.abs(x - reference).sum(1).mean() / 2) for x in others)


def streamed(posterior, log):
    policy = bb.ThompsonSampling(posterior)
    for x, action, reward in zip(log.context.numbers, log.action, log.reward, strict=True):
        policy.update(x, action, reward)
    return policy.posterior


def from_prior(build, rows, features, seed):
    """A log whose truth is a draw from the model's prior, then other contexts and their truth."""
    rng, prior = np.random.default_rng(seed), bb.rewards.Custom(build).prior(range(10), features)
    x, action = rng.normal(size=(rows + 200, features)), rng.integers(10, size=rows)
    truth = prior.sampler(1, seed)(prior.encoder.encode(x))[..., 0]
    reward = rng.random(rows) < truth[np.arange(rows), action]
    log = bb.Log.from_arrays(
        context=x[:rows], action=action, reward=reward, propensity=0.1, actions=range(10)
    )
    return log, x[rows:], truth[rows:]


def covered(posterior, contexts, truth):
    predicted = posterior.predict(contexts)
    return np.mean((predicted["lower"].values <= truth) & (truth <= predicted["upper"].values))


def coverage(worlds):
    model, found = bb.rewards.Custom(logistic), []
    for seed in range(worlds):
        log, *test = from_prior(logistic, 5_000, 5, seed)
        first = model.fit(log.take(slice(200)), seed=seed)
        later = streamed(first, log.take(slice(200, 2_000)))
        found.append([covered(x, *test) for x in (first, later, model.fit(log, seed=seed))])
    names = "`fit` on 200 rows", "Then streamed to 2,000", "`fit` on 5,000 rows"
    for name, shares in zip(names, 100 * np.transpose(found), strict=True):
        yield name, shares.mean(), shares.std(ddof=1) / worlds**0.5


def large(worlds):
    for name, build in {"logistic": logistic, "neural network": neural_network.build}.items():
        for seed in range(worlds):
            log, *test = from_prior(build, 100_000, 20, seed)
            start = time.process_time()
            posterior = bb.rewards.Custom(build).fit(log, seed=seed)
            spent = time.process_time() - start
            yield name, posterior.method, spent, 100 * covered(posterior, *test)


if __name__ == "__main__":
    parts = [x for x in sys.argv[1:] if not x.isdigit()] or PARTS
    worlds = [int(x) for x in sys.argv[1:] if x.isdigit()]
    if "speed" in parts:
        calls = "decide (array)", "decide (mapping)", "decide_many", "update"
        table(["Microseconds a row", *calls], speeds())
    if "fidelity" in parts:
        ways = "Streamed from 200 rows", "ADVI", "NUTS, another seed"
        table(["Total variation from NUTS, 2,000 rows", *ways], fidelity())
    if "coverage" in parts:
        table(["95% intervals", "Cover (%)", "Standard error"], coverage(*worlds or [20]))
    if "large" in parts:
        table(["100,000 rows", "Method", "CPU seconds", "Cover (%)"], large(*worlds or [3]))
