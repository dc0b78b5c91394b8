from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesbandit as bb
from bayesbandit.reporting import diagnose, scores


def failed(diagnosis):
    return {check.name for check in diagnosis.checks if not check.passed}


def log_of(action, reward, **optional):
    return bb.Log.from_arrays(action=action, reward=reward, propensity=0.5, **optional)


@pytest.mark.parametrize("rate", [0.005, 0.3])
def test_a_right_model_rarely_fails(rate):
    world = bb.simulation.Bernoulli(rate * np.linspace(0.5, 1.5, 5))
    failures = 0
    for seed in range(15):
        train, test = world.log(4_000, seed=seed).split(0.5, seed=seed)
        failures += not diagnose(bb.rewards.BetaBernoulli().fit(train, seed=0), test).passed
    assert failures <= 1


def test_calibration_follows_the_predictions(posterior, split):
    test = split[1]
    found = diagnose(posterior, test)
    predicted = posterior.predict(test)["mean"].values[np.arange(len(test)), test.action]
    assert found.passed
    for table in (found.calibration, found.by_action):
        assert table["rows"].sum() == len(test)
        assert table["rows"] @ table["predicted"] == pytest.approx(predicted.sum())
        assert table["rows"] @ table["observed"] == pytest.approx(test.reward.sum())
        assert table["observed"].between(table["lower"], table["upper"]).mean() >= 0.8
    by_title = test.to_frame().groupby("action", observed=True)["reward"].mean()
    assert found.by_action["observed"].to_dict() == pytest.approx(by_title.to_dict())
    exact = stats.bernoulli(predicted).logpmf(test.reward).mean()
    assert (found.score.kind, found.score.value) == ("held out", pytest.approx(exact, abs=0.002))


def test_changed_tastes_fail_with_a_remedy(posterior):
    found = diagnose(posterior, bb.simulation.Streaming(seed=3).log(6_000))
    assert "posterior predictive, by action" in failed(found)
    assert "more recent rows" in repr(found)


def test_on_its_own_rows_a_right_model_is_calibrated_and_a_wrong_one_is_not(posterior, split):
    assert diagnose(posterior, split[0]).passed
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3_000, 1))
    reward = rng.random(3_000) < np.where(x[:, 0] > 0.5, 0.6, 0.1)
    log = log_of(rng.integers(2, size=3_000), reward, context=x)
    assert failed(diagnose(bb.rewards.Logistic().fit(log, seed=0), log)) == {"calibration"}


def test_a_model_worse_than_the_average_fails():
    action = np.arange(1_000) % 2
    posterior = bb.rewards.BetaBernoulli().fit(log_of(action, action))
    assert "held-out score" in failed(diagnose(posterior, log_of(action, 1 - action)))


def test_the_wrong_likelihood_fails_and_the_right_one_passes():
    rng = np.random.default_rng(0)
    minutes = rng.gamma(2, 20, 4_000) * (rng.random(4_000) < 0.2)
    train, test = log_of(rng.integers(2, size=4_000), minutes).split(0.5, seed=0)
    wrong, right = (model().fit(train, seed=0) for model in (bb.rewards.Linear, bb.rewards.Hurdle))
    assert failed(diagnose(wrong, test)) == {"posterior predictive, shape"}
    assert diagnose(right, test).passed


def test_loo_equals_leaving_each_row_out():
    rng = np.random.default_rng(0)
    action = rng.integers(40, size=800)
    reward = rng.random(800) < 0.3
    log = log_of(action, reward)
    found = diagnose(bb.rewards.BetaBernoulli(2, 2).fit(log), log)
    rows, wins = np.bincount(action)[action], np.bincount(action, reward)[action]
    exact, naive = (
        stats.bernoulli((2 + wins - out * reward) / (4 + rows - out)).logpmf(reward).mean()
        for out in (1, 0)
    )
    assert (found.score.kind, found.seen) == ("LOO", 1)
    assert abs(found.score.value - exact) < 0.1 * (naive - exact)
    assert found.passed


def test_loo_fails_when_each_row_has_its_own_parameter():
    log = log_of(np.arange(200), np.arange(200) % 2)
    assert "LOO" in failed(diagnose(bb.rewards.BetaBernoulli(0.2, 0.2).fit(log), log))


def test_loo_survives_stuck_chains():
    density = np.repeat([[-1.0, -2.0]] * 5, 125, axis=1)
    assert -2 < scores.loo(density, np.full(5, 0.2)).value < -1


def test_uncertainty_has_its_closed_form():
    log = log_of(["rare"] * 4 + ["common"] * 400, [0, 1] * 202)
    found = diagnose(bb.rewards.BetaBernoulli(1, 1).fit(log), log).uncertainty
    assert found["parameter_sd"]["rare"] == pytest.approx(stats.beta(3, 3).std())
    assert found["parameter_sd"]["common"] == pytest.approx(stats.beta(201, 201).std())
    np.testing.assert_allclose(np.hypot(found["parameter_sd"], found["intrinsic_sd"]), 0.5)


def test_row_weights_undo_subsampling(posterior):
    log = bb.simulation.Streaming().log(10_000, seed=4)
    thinned = log.take((log.reward > 0) | (np.arange(len(log)) % 5 == 0))
    assert "calibration" in failed(diagnose(posterior, thinned))
    assert diagnose(posterior, replace(thinned, weight=5 - 4.0 * thinned.reward)).passed


def test_partitions_change_nothing(posterior, monkeypatch):
    monkeypatch.setattr(bb.reporting.diagnosis, "ROWS", 2_000)
    log = bb.simulation.Streaming(new_titles=2, new_countries=1).log(3_000, seed=4)
    parts = bb.Log.from_frame(dd.from_pandas(log.to_frame(), npartitions=3))
    whole, partitioned = diagnose(posterior, log), diagnose(posterior, parts)
    assert whole.rows == 2_000
    assert len(whole.by_action) == 26
    pd.testing.assert_frame_equal(whole.calibration, partitioned.calibration)


def test_bad_input_is_refused(posterior, split):
    test = split[1]
    with pytest.raises(bb.DataError, match=r"'reward' is impossible.*2\.5"):
        diagnose(posterior, replace(test, reward=test.reward * 2.5))
    with pytest.raises(bb.DataError, match=r"age|country"):
        diagnose(posterior, log_of(["a"], [1]))
    with pytest.raises(bb.DataError, match="Expected a posterior"):
        diagnose(test, posterior)
