"""Custom models at 10 actions: `python -m benchmarks.custom [speed | fidelity]`."""

from benchmarks.timing import seconds, table  # isort: skip

import sys

import numpy as np
import pandas as pd
import pymc as pm

import bayesbandit as bb
from models import matrix_factorisation, neural_network, position_bias, time_of_day

ROUNDS = 500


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
    world = bb.simulation.Logistic(n_features=5, seed=0)
    log, contexts = world.log(2_000, seed=0), world.contexts(500, 1)
    model = bb.rewards.Custom(logistic)
    streamed = bb.ThompsonSampling(model.fit(log.take(slice(200)), seed=0))
    streamed.update_from(log.take(slice(200, None)))
    reference = bb.ThompsonSampling(model.fit(log, "nuts", seed=0)).probability_matrix(contexts)
    others = {
        f"NUTS on 200 rows, then {streamed.posterior.method}": streamed,
        "ADVI": bb.ThompsonSampling(model.fit(log, "advi", seed=0)),
        "NUTS, another seed": bb.ThompsonSampling(model.fit(log, "nuts", seed=1)),
    }
    for name, policy in others.items():
        yield name, float(np.abs(policy.probability_matrix(contexts) - reference).sum(1).mean() / 2)


if __name__ == "__main__":
    if "fidelity" not in sys.argv:
        header = [
            "Microseconds a row",
            "decide (array)",
            "decide (mapping)",
            "decide_many",
            "update",
        ]
        table(header, speeds())
    if "speed" not in sys.argv:
        table(["2,000 rows", "Total variation from NUTS"], fidelity())
