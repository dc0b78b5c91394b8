"""A smooth daily rhythm for each action, around a shared one: a periodic Gaussian process (HSGP).

The log needs a numeric context column "hour", from 0 to 24, and rewards of 0 or 1. Any other
context columns have linear effects.
"""

import pymc as pm
import pytensor.tensor as pt

HARMONICS = 5


def build(data):
    pm.modelcontext(None).add_coord("wave", range(2 * HARMONICS))

    kernel = pm.gp.cov.Periodic(1, period=24, ls=pm.LogNormal("smoothness", 0, 0.4))
    process = pm.gp.HSGPPeriodic(m=HARMONICS + 1, scale=1.0, cov_func=kernel)
    (cosines, sines), sizes = process.prior_linearized(data.numeric("hour")[:, None])
    # Harmonic 0 is a constant, which `level` stands for.
    waves = pt.concatenate([cosines[:, 1:], sines[:, 1:]], axis=1)
    sizes = pt.concatenate([sizes[1:], sizes[1:]])

    shared = pm.Normal("shared", dims="wave")
    own = pm.LogNormal("own_sd", -0.5, 0.7) * pm.Normal("own_z", dims=("action", "wave"))
    rhythm = pm.Deterministic("rhythm", (shared + own) * sizes, dims=("action", "wave"))
    spread = pm.LogNormal("level_sd", -1, 0.7)
    level = pm.Normal("base", 0, 2) + spread * pm.Normal("level_z", dims="action")
    slopes = pm.Normal("slopes", 0, 0.5, dims="feature")

    logit = level[data.action] + (waves * rhythm[data.action]).sum(axis=1) + data.x @ slopes
    pm.Deterministic("mean", pm.math.sigmoid(logit))
    pm.Bernoulli("reward", logit_p=logit, observed=data.reward)
