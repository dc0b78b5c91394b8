"""The filter, refitting, forgetting and weighting."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import expit

import bayesbandit as bb
from bayesbandit.inference import sampling
from bayesbandit.inference.density import variational
from tests.custom import cases

CONTEXTS = cases.contexts(200, 9)
NOISE = 0.5


def line(data):
    """A conjugate model: for each action, an intercept and a slope on the raw column."""
    weights = pm.Normal("weights", dims=("action", "action_feature"))
    own = weights[data.action]
    mean = pm.Deterministic("mean", own[:, 0] + own[:, 1] * data.numeric("u"))
    pm.Normal("reward", mean, NOISE, observed=data.reward, dims="row")


def line_log(u, action, reward, propensity=None):
    features = pd.DataFrame(np.eye(2), columns=["p", "q"])
    return bb.Log.from_arrays(
        context={"u": u},
        action=action,
        reward=reward,
        propensity=propensity,
        actions=[0, 1],
        action_features=features,
    )


def straight(rows, seed, level=1.0):
    rng = np.random.default_rng(seed)
    u = rng.normal(size=rows)
    return line_log(u, np.zeros(rows, int), level + 0.5 * u + NOISE * rng.normal(size=rows))


def evidence(log):
    design = np.column_stack([np.ones(len(log)), log.context.numbers]) / NOISE
    return np.column_stack([design.T @ design, design.T @ log.reward / NOISE])


def assert_exact(posterior, evidence, tolerance):
    """Action 0's prediction at u = 1, against the closed form."""
    covariance = np.linalg.inv(np.eye(2) + evidence[:, :2])
    mean, sd = (covariance @ evidence[:, 2]).sum(), np.sqrt(covariance.sum())
    predicted = posterior.predict({"u": [1.0]}).isel(row=0, action=0)
    assert predicted["mean"] == pytest.approx(mean, abs=4 * tolerance * sd)
    assert predicted["parameter_sd"] == pytest.approx(sd, rel=tolerance)
    assert predicted["intrinsic_sd"] == pytest.approx(NOISE)


@pytest.fixture(scope="module")
def lined():
    return bb.rewards.Custom(line).fit(straight(60, 0), "laplace", seed=0)


@pytest.mark.parametrize("method", ["laplace", "advi"])
def test_approximations_are_exact_for_a_gaussian(method):
    posterior = bb.rewards.Custom(line).fit(straight(60, 0), method, seed=0)
    assert_exact(posterior, evidence(straight(60, 0)), 0.06)
    assert all(check.passed for check in posterior.checks)


def test_auto_takes_laplace_where_that_is_enough():
    posterior = bb.rewards.Custom(line).fit(straight(3_000, 0), seed=0)
    assert posterior.method == "laplace"
    assert_exact(posterior, evidence(straight(3_000, 0)), 0.06)


def test_advi_on_shards_of_a_large_weighted_log_is_exact_too():
    log = straight(6_000, 0)
    posterior = bb.rewards.Custom(line).fit(log, seed=0)
    assert posterior.method == "advi"
    assert_exact(posterior, evidence(log), 0.06)
    posterior.forget(0.25)
    assert_exact(posterior.refitted(), 0.25 * evidence(log), 0.06)


def test_on_a_large_log_short_nuts_corrects_a_poor_advi(monkeypatch):
    def too_narrow(density, rng):
        gaussian, *rest = variational(density, rng)
        return gaussian._replace(root=0.1 * gaussian.root), *rest

    monkeypatch.setattr(sampling, "variational", too_narrow)
    posterior = bb.rewards.Custom(line).fit(log := straight(20_000, 0), seed=0)
    assert "short trajectories" in posterior.reason
    assert posterior.idata["sample_stats"]["tree_depth"].max() <= 4
    assert_exact(posterior, evidence(log), 0.08)


def test_the_filter_is_a_kalman_filter(lined):
    posterior = lined.copy()
    posterior.observe_log(straight(600, 1))
    assert posterior.method == "filter"
    assert_exact(posterior, evidence(straight(60, 0)) + evidence(straight(600, 1)), 0.02)
    assert lined.rows == 60


def test_the_filter_follows_a_reward_far_outside_its_expectations(lined):
    posterior = lined.copy()
    posterior.observe([0.0], 1, 1_000.0)
    mean = posterior.predict({"u": [0.0]})["mean"][0, 1]
    assert mean == pytest.approx(1_000 / (1 + NOISE**2), rel=0.03)


@pytest.mark.parametrize("kept", [0.25, 1e-9])
def test_forgetting_returns_to_the_prior(lined, kept):
    posterior = lined.copy()
    posterior.forget(kept)
    assert_exact(posterior, kept * evidence(straight(60, 0)), 0.07)


def test_a_half_life_follows_drift(lined):
    means = []
    for half_life in (None, 40):
        policy = bb.Greedy(lined, half_life=half_life)
        policy.update_from(straight(200, 2, level=-1))
        means.append(policy.posterior.predict({"u": [0.0]})["mean"][0, 0])
    assert means == pytest.approx([(60 - 200) / 260, -0.95], abs=0.12)


@pytest.mark.slow
def test_streaming_ends_near_a_full_fit(fitted):
    log = cases.log(1_000, 1, countries=["fr", "us", "new"])
    policy = bb.ThompsonSampling(fitted)
    policy.update_from(log)
    full = policy.posterior.refitted()
    assert (policy.posterior.method, full.method, full.rows) == ("filter", "nuts", 1_200)
    gaps = policy.probability_matrix(CONTEXTS) - bb.ThompsonSampling(full).probability_matrix(
        CONTEXTS
    )
    assert np.abs(gaps).sum(1).mean() / 2 < 0.04
    ours, theirs = (x.predict(log.head(50)) for x in (policy.posterior, full))
    assert abs(ours["mean"] - theirs["mean"]).max() < 0.03
    assert (ours["parameter_sd"] / theirs["parameter_sd"]).mean() == pytest.approx(1, abs=0.07)


def test_streamed_intervals_cover_strong_effects_also_after_saving(tmp_path):
    """A filter that only matches each row's mean and variance covers under 40% here."""

    def build(data):
        slopes = pm.Normal("slopes", 0, 3, dims=("action", "feature"))[data.action]
        logit = pm.Normal("level", 0, 3, dims="action")[data.action] + (data.x * slopes).sum(axis=1)
        pm.Deterministic("mean", pm.math.sigmoid(logit))
        pm.Bernoulli("reward", logit_p=logit, observed=data.reward)

    rng = np.random.default_rng(0)
    weights, x = 4 * rng.normal(size=(20, 3)) / np.sqrt(20), rng.normal(size=(2_000, 20))
    truth = expit(x @ weights - 5)
    log = cases.logged(x, truth, 0)
    posterior = bb.rewards.Custom(build).fit(log.head(100), seed=0)
    posterior.observe_log(log.take(slice(100, 200)))
    posterior.save(tmp_path / "posterior")
    loaded = bb.load(tmp_path / "posterior", model=build)
    for each in (posterior, loaded):
        each.observe_log(log.take(slice(200, None)))
    found = loaded.predict(x[:200])
    assert loaded.method == "filter"
    assert found.equals(posterior.predict(x[:200]))
    assert 0.8 < ((found.lower <= truth[:200]) & (truth[:200] <= found.upper)).mean() < 0.99


def test_a_bad_reward_changes_nothing(fitted):
    policy = bb.ThompsonSampling(fitted)
    before = policy.probability_matrix(CONTEXTS)
    for reward in (0.5, 2):
        with pytest.raises(bb.DataError, match="impossible"):
            policy.update({"age": 30, "country": "new"}, "a", reward)
    assert np.array_equal(policy.probability_matrix(CONTEXTS), before)
    assert (policy.posterior.rows, policy.encoder) == (200, fitted.encoder)


def test_without_a_filter_refits_are_spaced_out_and_survive_saving(tmp_path):
    posterior = bb.rewards.Custom(line).fit(first := straight(20, 0), "laplace", seed=0)
    later = straight(10, 1, level=3)
    posterior.observe_log(later.head(9))
    assert "refits" in posterior.updates
    assert "9 rows are waiting" in posterior.updates
    assert_exact(posterior, evidence(first), 0.06)

    posterior.save(tmp_path / "posterior")
    posterior = bb.load(tmp_path / "posterior", model=line)
    posterior.observe(later.context.numbers[9], 0, later.reward[9])
    assert_exact(posterior, evidence(first) + evidence(later), 0.06)
    assert posterior.rows == 30


@pytest.mark.slow
def test_a_new_actions_own_noise_is_learned():
    def build(data):
        mean = pm.Deterministic("mean", pm.Normal("level", 0, 5, dims="action")[data.action])
        noise = pm.LogNormal("noise", dims="action")
        pm.Normal("reward", mean, noise[data.action], observed=data.reward)

    def rows(action, sd):
        reward = np.random.default_rng(0).normal(0, sd, 200)
        return bb.Log.from_arrays(action=[action] * 200, reward=reward, propensity=None)

    posterior = bb.rewards.Custom(build).fit(rows("old", 1), "laplace", seed=0)
    assert "refits" not in posterior.updates
    posterior.observe_log(rows("new", 10))
    sd = posterior.predict([[]], ["new"])["parameter_sd"].item()
    assert sd == pytest.approx(10 / 200**0.5, rel=0.12)


def test_a_refit_forgets_too():
    posterior = bb.rewards.Custom(line).fit(log := straight(40, 0), "laplace", seed=0)
    posterior.forget(0.25)
    assert_exact(posterior, 0.25 * evidence(log), 0.06)


def test_a_filter_that_outgrows_its_draws_refits(tmp_path):
    posterior = bb.rewards.Custom(line).fit(straight(60, 0), "laplace", draws=100, seed=0)
    posterior = posterior.including(range(30))
    posterior.save(tmp_path / "posterior")
    posterior.observe([0.0], 29, 2.0)
    assert "too few for 60 coefficients" in posterior.updates
    assert posterior.predict({"u": [0.0]})["mean"][0, 29] == pytest.approx(1.6, abs=0.2)
    with pytest.raises(bb.DataError, match="no longer holds its rows"):
        bb.load(tmp_path / "posterior", model=line).observe([0.0], 29, 2.0)


@pytest.mark.slow
def test_from_the_prior_it_refits_whatever_the_units_and_then_filters():
    prior = bb.rewards.Custom(cases.build).prior(
        cases.ACTIONS, ["age", "country"], categorical=["country"]
    )
    frame, means = cases.contexts(200, 0), []
    for unit in (1, 1e6):
        policy = bb.ThompsonSampling(prior)
        rescaled = frame.assign(age=frame["age"] * unit)
        policy.update_from(cases.logged(rescaled, cases.truth(frame), 0, cases.ACTIONS))
        assert "Gaussian filter" in policy.posterior.updates
        means.append(policy.posterior.predict(rescaled)["mean"])
    assert abs(means[0] - means[1]).max() < 0.03


def test_ips_weighting_repairs_a_wrong_model_at_an_honest_width():
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, 4_000)
    chance = np.where(np.abs(u) > 0.6, 0.9, 0.1)
    action = (rng.random(4_000) > chance).astype(int)
    reward = 3 * u**2 + 0.2 * rng.normal(size=4_000)
    log = line_log(u, action, reward, np.where(action, 1 - chance, chance))
    plain, weighted = (
        bb.rewards.Custom(line).fit(log, "laplace", weighting=x, seed=0).predict({"u": [0.0]})
        for x in (None, "ips")
    )
    assert abs(plain["mean"] - 1).min() > 0.4
    assert abs(weighted["mean"] - 1).max() < 0.08
    assert (weighted["parameter_sd"] > 1.3 * plain["parameter_sd"]).all()
