"""Collaborative filtering: a user likes an item when their hidden tastes and traits align.

The log needs a categorical context column "user" and rewards of 0 or 1.
"""

import pymc as pm

RANK = 3


def build(data):
    user, item = data.codes("user"), data.action
    pm.modelcontext(None).add_coord("factor", range(RANK))

    base = pm.Normal("base", 0, 2)
    keenness = pm.LogNormal("user_sd", -1, 0.7) * pm.Normal("user_z", dims="user")
    appeal = pm.LogNormal("item_sd", -1, 0.7) * pm.Normal("item_z", dims="action")

    # Only the product of the two tables matters, so one of them carries the whole scale.
    tastes = pm.Normal("tastes", dims=("user", "factor"))
    traits = pm.LogNormal("trait_sd", -0.5, 0.7) * pm.Normal("traits", dims=("action", "factor"))

    logit = base + keenness[user] + appeal[item] + (tastes[user] * traits[item]).sum(axis=1)
    pm.Deterministic("mean", pm.math.sigmoid(logit))
    pm.Bernoulli("reward", logit_p=logit, observed=data.reward)
