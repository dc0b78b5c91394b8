"""`check_model` names each breach, and accepts what is only unusual."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest

import bayesbandit as bb
from tests.custom import cases

LOG = cases.log(30)


def level():
    return pm.Normal("level", dims="action")


def finish(data, mean):
    pm.Normal("reward", pm.Deterministic("mean", mean), 1, observed=data.reward)


def logit_as_mean(data):
    logit = pm.Deterministic("mean", level()[data.action])
    pm.Bernoulli("reward", logit_p=logit, observed=data.reward)


def median_as_mean(data):
    mu = level()[data.action]
    pm.Deterministic("mean", pt.exp(mu))
    pm.LogNormal("reward", mu, 1, observed=data.reward)


def rescaled_reward(data):
    mean = pm.Deterministic("mean", level()[data.action])
    pm.Normal("reward", mean, observed=data.reward / 2)


def with_potential(data):
    finish(data, (x := level())[data.action])
    pm.Potential("pull", -x.sum())


def counting(data):
    finish(data, level()[data.action] + pm.Poisson("count", 1))


BREACHES = {
    "rows depend on each other": lambda d: finish(d, level()[d.action] * (d.x[:, 0] - d.x.mean())),
    "0 observed variables": lambda d: pm.Deterministic("mean", level()[d.action]),
    "does not name each row": lambda d: pm.Normal("r", level()[d.action], observed=d.reward),
    "does not observe the reward": rescaled_reward,
    "not a logit": logit_as_mean,
    "not the mean of the observed": median_as_mean,
    "predicts from the reward": lambda d: finish(d, level()[d.action] + d.reward),
    "'noise' depends on the rows": lambda d: finish(d, pm.Normal("noise", dims="row")),
    "'count' is discrete": counting,
    "Potential 'pull'": with_potential,
    "cannot take a new action": lambda d: finish(d, pm.Normal("level", shape=4)[d.action]),
    "drawn jointly": lambda d: finish(
        d, pm.Dirichlet("level", pt.ones(d.action_features.shape[0]), dims="action")[d.action]
    ),
    "changes or moves the others": lambda d: finish(d, ((x := level()) - x.mean())[d.action]),
    "takes numbers from the rows": lambda d: finish(
        d, level()[d.action] + d.numeric("age").get_value().mean()
    ),
    "NaN for some rows": lambda d: finish(d, level()[d.action] * pt.log(d.x[:, 0])),
    "proper priors": lambda d: finish(d, pm.Flat("level", dims="action")[d.action]),
    "no numeric context column 'country'": lambda d: d.numeric("country"),
    "'age' is numeric. For a dim": lambda d: pm.Normal("by_age", dims="age"),
    "failed with AttributeError": lambda d: d.actions,
}


@pytest.mark.parametrize("message", BREACHES)
def test_a_breach_is_explained(message):
    with pytest.raises(bb.DataError, match=message):
        bb.rewards.check_model(BREACHES[message], LOG)


def test_fit_checks_first():
    with pytest.raises(bb.DataError, match="not a logit"):
        bb.rewards.Custom(logit_as_mean).fit(LOG)


@pytest.mark.slow
def test_a_median_that_passes_for_the_mean_under_the_prior_is_caught_once_fitted():
    def build(data):
        mu = level()[data.action]
        pm.Deterministic("mean", pt.exp(mu))
        pm.LogNormal("reward", mu, pm.HalfNormal("sigma", 0.15), observed=data.reward)

    reward = np.random.default_rng(0).lognormal(size=200)
    log = bb.Log.from_arrays(action=["a", "b"] * 100, reward=reward, propensity=0.5)
    bb.rewards.check_model(build, log)
    with pytest.raises(bb.DataError, match="not the mean"):
        bb.rewards.Custom(build).fit(log, "laplace", seed=0)


@pytest.mark.parametrize("reward", [0.5, 2])
def test_rewards_that_the_model_cannot_produce_are_refused(reward):
    log = bb.Log.from_frame(
        LOG.to_frame().assign(reward=np.where(np.arange(30) == 7, reward, 0)),
        context=["age", "country"],
    )
    with pytest.raises(bb.DataError, match=r"'reward' is impossible.*row 7"):
        bb.rewards.Custom(cases.build).fit(log)


@pytest.mark.parametrize("nested", [True, False])
def test_build_may_return_a_model_of_its_own(nested):
    def build(data):
        with pm.Model() if nested else pm.Model(coords=data.coords, model=None) as model:
            finish(data, level()[data.action])
        return model

    prior = bb.rewards.Custom(build).prior(["a", "b"]).including(["c"])
    assert prior.idata["posterior"]["level"].sel(action="c").std() == pytest.approx(1, abs=0.1)


def test_x_holds_the_columns_that_are_not_taken_by_name():
    def build(data):
        slopes = pm.Normal("slopes", dims="feature")
        finish(data, data.x @ slopes + level()[data.action] * data.numeric("hour"))

    prior = bb.rewards.Custom(build).prior([0], ["hour", "age", "tv"], categorical=["tv"])
    assert prior.model.coords["feature"] == ("age", "tv=(unseen)")


def test_a_partitioned_log_is_refused():
    frames = pytest.importorskip("dask.dataframe")
    log = bb.Log.from_frame(frames.from_pandas(LOG.to_frame(), 2), context=["age", "country"])
    with pytest.raises(bb.DataError, match="custom model"):
        bb.rewards.Custom(cases.build).fit(log)


def test_ids_are_refused_as_indicators():
    frame = pd.DataFrame({"user": np.arange(1_001).astype(str)})
    log = cases.logged(frame, np.full((1_001, 2), 0.5), 0)
    with pytest.raises(bb.DataError, match=r"data.codes\('user'\)"):
        bb.rewards.check_model(lambda d: finish(d, d.x @ pm.Normal("w", dims="feature")), log)
