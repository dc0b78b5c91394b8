"""A small neural network: one hidden layer that all actions share, and an output for each.

It takes any context, and rewards of 0 or 1.
"""

import pymc as pm

HIDDEN = 8


def build(data):
    pm.modelcontext(None).add_coord("hidden", range(HIDDEN))

    # Dividing by the root of the row's length keeps the units from saturating, however many
    # features there are.
    inputs = data.x / pm.math.sqrt(1 + (data.x**2).sum(axis=1, keepdims=True) / 4)
    weights = pm.Normal("weights", dims=("feature", "hidden"))
    signal = inputs @ weights + pm.Normal("offsets", dims="hidden")
    hidden = signal / (1 + abs(signal))  # Shaped like tanh, and several times quicker.

    shared = pm.Normal("shared", dims="hidden")
    own = pm.LogNormal("own_sd", 0, 0.7) * pm.Normal("own_z", dims=("action", "hidden"))
    outputs = shared + own
    bias = pm.Normal("base", 0, 2) + 0.5 * pm.Normal("bias_z", dims="action")

    logit = bias[data.action] + (hidden * outputs[data.action]).sum(axis=1)
    pm.Deterministic("mean", pm.math.sigmoid(logit))
    pm.Bernoulli("reward", logit_p=logit, observed=data.reward)
