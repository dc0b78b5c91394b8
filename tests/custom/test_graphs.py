"""Less usual models: the compiled, vectorised functions agree with the model run draw by draw."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest

import bayesbandit as bb
from bayesbandit.logs.labels import Labels
from bayesbandit.rewards.custom.contract import checked_program
from bayesbandit.rewards.custom.layout import Layout

FEATURES = pd.DataFrame({"length": [10.0, 20.0, 30.0]}, index=["a", "b", "c"])
ROWS = pd.DataFrame({"u": [0.0, 1.0, 2.0, 1.0], "tv": ["x", "y", None, "x"]})


def minutes(data):
    """A hurdle, with action features, a table by action and level, and a transposed one."""
    pull = pm.Normal("pull", 1, 0.1, dims="action_feature")
    level = pm.Normal("level", data.action_features @ pull, 0.2, dims="action")
    pairs = pm.Normal("pairs", 0, 0.2, dims=("action", "tv"))
    slopes = pm.Normal("slopes", 0, 0.2, dims=("feature", "action"))
    mu = level[data.action] + pairs[data.action, data.codes("tv")]
    mu += (data.x * slopes[:, data.action].T).sum(-1) + pt.zeros(data.reward.shape)
    plays, sigma = pm.Beta("plays", 5, 5), pm.Uniform("sigma", 0.2, 0.4)
    pm.Deterministic("mean", plays * pt.exp(mu + sigma**2 / 2))
    pm.HurdleLogNormal("reward", plays, mu, sigma, observed=data.reward)


def by_bucket(data):
    table = pm.Normal("table", shape=3)
    mean = table[data.numeric("u").astype(int)] + pm.Normal("level", dims="action")[data.action]
    pm.Normal("reward", pm.Deterministic("mean", mean), observed=data.reward)


def prior(build):
    model = bb.rewards.Custom(build)
    return model.prior(FEATURES.index, ["u", "tv"], categorical=["tv"], action_features=FEATURES)


@pytest.mark.slow
def test_a_hurdle_with_unusual_indexing():
    posterior = prior(minutes)
    predicted, rewards = (
        posterior.predict(ROWS),
        posterior.sample_rewards(ROWS, draws=1_000, seed=0),
    )
    assert np.allclose(predicted["mean"], rewards.mean("draw"), rtol=0.15)
    total = np.hypot(predicted["parameter_sd"], predicted["intrinsic_sd"])
    assert np.allclose(total, rewards.std("draw"), rtol=0.25)

    log = bb.Log.from_arrays(context=ROWS, action=["a"] * 4, reward=[0, 1, 0, 2], propensity=None)
    plays = posterior.idata["posterior"]["plays"].values[0]
    assert np.allclose(np.exp(posterior.log_likelihood(log, 1_000, 0)[0]), 1 - plays)

    new = posterior.predict(ROWS, ["long"], features={"long": {"length": 30}})["mean"]
    assert np.allclose(new[:, 0], predicted["mean"].sel(action="c"), rtol=0.08)


def test_an_index_past_the_end_of_a_table_is_refused():
    posterior = prior(by_bucket)
    assert posterior.predict(ROWS)["parameter_sd"].mean() == pytest.approx(2**0.5, rel=0.1)
    with pytest.raises(bb.DataError, match="past the end"):
        posterior.predict(ROWS.assign(u=3))


@pytest.mark.parametrize("axes", [1, 2])
def test_a_zero_sum_normal_grows_as_independent_normals_would(axes):
    def build(data):
        table = pm.ZeroSumNormal("table", 2, dims=("tv", "action"), n_zerosum_axes=axes)
        mean = pm.Deterministic("mean", table[data.codes("tv"), data.action])
        pm.Normal("reward", mean, observed=data.reward)

    log = bb.Log.from_arrays(context=ROWS, action=list("abab"), reward=0, propensity=None)
    layout = Layout.of(log.context, log.reward, log.actions, None)
    program, layout = checked_program(build, layout)
    first = draws = program.draw(layout, 4_000, 0)
    for seed, action in enumerate("yz", 1):
        layout = layout.with_actions(Labels([action]), None)
        draws = program.draw(layout, 4_000, seed, draws)
    assert np.array_equal(draws["table"][..., :2], first["table"])
    contrasts = draws["table"][:, 0, 1:] - draws["table"][:, 0, :1]
    variance = 4 * (3 / 4 if axes == 2 else 1)
    assert np.allclose(np.cov(contrasts.T) / variance, 1 + np.eye(3), atol=0.15)


def stars(data):
    ordered = pm.distributions.transforms.ordered
    cuts = pm.Normal("cuts", [-2, -1, 1, 2], 1.5, transform=ordered)
    score = pm.Normal("level", dims="action")[data.action]
    pm.Deterministic("mean", 1 + pm.math.sigmoid(score[:, None] - cuts).sum(axis=1))
    pm.CustomDist(
        "reward",
        score,
        cuts,
        dist=lambda score, cuts, size: pm.OrderedLogistic.dist(score, cuts) + 1,
        observed=data.reward,
    )


@pytest.mark.slow
def test_ordered_cutpoints_are_ordered_in_the_prior_too():
    posterior = bb.rewards.Custom(stars).prior(["a", "b"])
    assert (np.diff(posterior.idata["posterior"]["cuts"]) > 0).all()
    for rating in range(1, 6):
        posterior.observe([], 0, float(rating))
    with pytest.raises(bb.DataError, match="impossible"):
        posterior.observe([], 0, 0.0)
    rewards = posterior.sample_rewards([[]], draws=1_000, seed=0)
    assert np.allclose(rewards.mean("draw"), posterior.predict([[]])["mean"], atol=0.15)
