"""A position-based click model: a click needs the slot to be looked at and the item to appeal.

The log needs a numeric context column "position", from 1 at the top, and rewards of 0 or 1.
An item that was mostly shown low down is then not mistaken for a dull one.
"""

import pymc as pm


def build(data):
    # The top slot is always looked at. Without that anchor, halving every slot's attention and
    # doubling every item's appeal would fit just as well.
    decay = pm.LogNormal("decay", -0.5, 0.7)
    looked_at = pm.math.maximum(data.numeric("position"), 1) ** -decay

    spread = pm.LogNormal("item_sd", -0.5, 0.7)
    logit = pm.Normal("base", -1, 1.5) + spread * pm.Normal("item_z", dims="action")
    appeal = pm.Deterministic("appeal", pm.math.sigmoid(logit), dims="action")

    mean = pm.Deterministic("mean", looked_at * appeal[data.action])
    pm.Bernoulli("reward", mean, observed=data.reward)
