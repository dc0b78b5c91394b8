"""One hierarchical logistic model and its world, which most tests share to compile few graphs."""

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import expit

import bayesbandit as bb

ACTIONS = ["a", "b", "c", "d"]
LEVEL = np.array([-0.8, 0.0, 0.6, 0.2])
SLOPE = np.array([0.9, -0.7, 0.0, 0.4])
COUNTRY = {"fr": -0.5, "jp": 0.0, "us": 0.5, "new": 1.5}


def build(data, base_sd=1.5):
    spread = pm.LogNormal("spread", -0.7, 0.5)
    level = pm.Normal("base", 0, base_sd) + spread * pm.Normal("level_z", dims="action")
    level = pm.Deterministic("level", level, dims="action")
    slopes = 0.7 * pm.Normal("slopes_z", dims=("action", "feature"))
    country = 0.7 * pm.Normal("country_z", dims="country")
    logit = level[data.action] + (data.x * slopes[data.action]).sum(axis=1)
    logit += country[data.codes("country")]
    pm.Deterministic("mean", pm.math.sigmoid(logit))
    pm.Bernoulli("reward", logit_p=logit, observed=data.reward)


def contexts(rows, seed, countries=("fr", "jp", "us")):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"age": rng.normal(40, 12, rows), "country": rng.choice(countries, rows)})


def truth(frame):
    age = (frame["age"].to_numpy()[:, None] - 40) / 12
    return expit(LEVEL + SLOPE * age + frame["country"].map(COUNTRY).to_numpy(float)[:, None])


def logged(frame, means, seed, actions=None, **options):
    """A uniform logger's log of 0/1 rewards with these means over (row, action)."""
    rng, (rows, count) = np.random.default_rng(seed + 1000), means.shape
    actions = np.array(range(count) if actions is None else actions)
    action = rng.integers(count, size=rows)
    return bb.Log.from_arrays(
        context=frame,
        action=actions[action],
        reward=rng.random(rows) < means[np.arange(rows), action],
        propensity=np.full(rows, 1 / count),
        actions=actions,
        **options,
    )


def log(rows, seed=0, **options):
    frame = contexts(rows, seed, **options)
    return logged(frame, truth(frame), seed, ACTIONS)
