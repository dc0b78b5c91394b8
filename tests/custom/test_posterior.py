"""Fitting, predicting, cold start and saving."""

import functools
import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import expit

import bayesbandit as bb
from tests.custom import cases

MODEL = bb.rewards.Custom(cases.build)
CONTEXTS = cases.contexts(100, 9)


def test_predictions_are_the_models_own_at_each_draw(fitted):
    draws = fitted.idata["posterior"].to_dataset().stack(sample=("chain", "draw"))
    age = cases.log(200).context.numbers[:, 0]
    logit = (
        draws["level"] + 0.7 * draws["slopes_z"].sel(feature="age") * (55 - age.mean()) / age.std()
    )
    mean = expit(logit + 0.7 * draws["country_z"].sel(country="us"))
    predicted = fitted.predict([{"country": "us", "age": 55}], ["d", "a"]).isel(row=0)
    mean = mean.sel(action=["d", "a"])
    assert np.allclose(predicted["mean"], mean.mean("sample"))
    assert np.allclose(predicted["parameter_sd"], mean.std("sample"))
    assert np.allclose(predicted["intrinsic_sd"] ** 2, (mean * (1 - mean)).mean("sample"))


def test_small_logs_get_nuts_and_intervals_that_hold_the_truth(fitted):
    assert fitted.method == "nuts"
    assert all(check.passed for check in fitted.checks)
    predicted, truth = fitted.predict(CONTEXTS), cases.truth(CONTEXTS)
    assert np.mean((predicted["lower"].values < truth) & (truth < predicted["upper"].values)) > 0.85


def test_advi_agrees_with_nuts(fitted):
    ours, theirs = (
        MODEL.fit(cases.log(200), "advi", seed=0).predict(CONTEXTS),
        fitted.predict(CONTEXTS),
    )
    assert abs(ours["mean"] - theirs["mean"]).mean() < 0.01
    assert (ours["parameter_sd"] / theirs["parameter_sd"]).mean() == pytest.approx(1, abs=0.07)


@pytest.mark.slow
def test_auto_passes_over_a_method_that_fails_its_checks():
    log = cases.log(2_001)
    assert not all(check.passed for check in MODEL.fit(log, "laplace", seed=0).checks)
    posterior = MODEL.fit(log, seed=0)
    assert posterior.method != "laplace"
    assert all(check.passed for check in posterior.checks)


def test_simulated_rewards_and_densities_follow_the_mean(fitted):
    log = cases.log(50, 3)
    mean = fitted.predict(log)["mean"].values
    rewards = fitted.sample_rewards(log, draws=1_000, seed=0)
    assert np.abs(rewards.mean("draw") - mean).max() < 0.06
    chosen = mean[np.arange(50), log.action]
    density = np.exp(fitted.log_likelihood(log, 1_000, 0)).mean(1)
    assert np.allclose(density, np.where(log.reward == 1, chosen, 1 - chosen))


def test_a_new_action_is_drawn_given_each_draws_hyperparameters(fitted):
    draws = fitted.including(["x", "y"]).idata["posterior"]
    z = ((draws["level"] - draws["base"]) / draws["spread"]).sel(action=["x", "y"])
    assert np.allclose(np.cov(z.values.reshape(-1, 2).T), np.eye(2), atol=0.15)
    both, alone = fitted.predict(CONTEXTS, ["x", "b"]), fitted.predict(CONTEXTS, ["b"])
    assert both.sel(action="b")["mean"].values == pytest.approx(alone["mean"].values[:, 0])
    assert fitted.actions == tuple(cases.ACTIONS)


def test_an_unseen_or_missing_level_is_less_certain(fitted):
    frame = pd.DataFrame({"age": 40.0, "country": ["jp", "atlantis", None]})
    known, *unseen = fitted.predict(frame)["parameter_sd"].mean("action")
    assert min(unseen) > 1.5 * known


def test_one_row_is_encoded_as_many_are(fitted):
    rows = [{"age": None, "country": "us"}, {"age": 3, "country": "?"}, {"age": 9, "country": None}]
    encoder = fitted.encoder
    single = [encoder.encode_row(encoder.values(row)).matrix[0] for row in rows]
    assert np.array_equal(single, encoder.encode(rows).matrix, equal_nan=True)


def test_thousands_of_levels_stay_one_column():
    frame = cases.contexts(3_000, 0).assign(country=[f"u{x}" for x in range(3_000)])
    log = cases.logged(frame, np.full((3_000, 4), 0.3), 0)
    posterior = MODEL.fit(log, "advi", draws=100, seed=0)
    assert posterior.encoder.encode(log).matrix.shape == (3_000, 2)
    assert posterior.idata["posterior"].sizes["country"] == 3_001
    assert posterior.predict(frame[:300])["mean"].mean() == pytest.approx(0.3, abs=0.04)


def test_the_model_holds_the_training_rows(fitted):
    assert isinstance(fitted.model, pm.Model)
    assert np.array_equal(fitted.model["data_reward"].get_value(), cases.log(200).reward)


def test_the_direct_method_runs_on_it(fitted):
    policy, test = bb.ThompsonSampling(fitted), cases.log(1_000, 4)
    true = (policy.probability_matrix(test) * cases.truth(test.context.to_frame())).sum(1).mean()
    estimates = bb.evaluate(policy, test, reward_model=fitted).estimates
    assert estimates.loc["dr", "lower"] < true < estimates.loc["dr", "upper"]
    assert estimates.loc["direct", "value"] == pytest.approx(true, abs=0.08)


def test_a_saved_policy_goes_on_as_the_original_does(fitted, tmp_path):
    policy = bb.ThompsonSampling(fitted)
    policy.add_action("z")
    policy.update({"age": 30, "country": "new"}, "z", 1)
    policy.save(tmp_path / "policy")
    twins = bb.load(tmp_path / "policy", model=cases.build), pickle.loads(pickle.dumps(policy))
    for each in (policy, *twins):
        each.update_from(cases.log(20, 5, countries=["new", "us"]))
    for twin in twins:
        assert np.array_equal(
            twin.probability_matrix(CONTEXTS), policy.probability_matrix(CONTEXTS)
        )
        assert repr(twin.posterior) == repr(policy.posterior)
    assert not len(twins[0].posterior.model["data_reward"].get_value())


def other_mean(data):
    class Doubled:
        action, reward, codes, x = data.action, data.reward, data.codes, 2 * data.x

    cases.build(Doubled)


def other_variables(data):
    cases.build(data)
    pm.Normal("extra")


@pytest.mark.parametrize(
    "build", [None, other_mean, other_variables, functools.partial(cases.build, base_sd=1.6)]
)
def test_only_the_same_model_loads(fitted, tmp_path, build):
    fitted.save(tmp_path / "posterior")
    with pytest.raises(
        bb.DataError, match="not the model that was saved" if build else "model=build"
    ):
        bb.load(tmp_path / "posterior", model=build)
