"""Each file in models/ keeps the contract, and finds the truth that it was written for."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayesbandit as bb
from models import matrix_factorisation, neural_network, position_bias, time_of_day
from tests.custom.cases import logged

GALLERY = [matrix_factorisation, neural_network, position_bias, time_of_day]


def error(posterior, frame, truth):
    return np.sqrt(np.mean((posterior.predict(frame)["mean"].values - truth) ** 2))


def coverage(posterior, frame, truth):
    predicted = posterior.predict(frame)
    return np.mean((predicted["lower"].values < truth) & (truth < predicted["upper"].values))


@pytest.mark.slow
@pytest.mark.parametrize("module", GALLERY, ids=lambda module: module.__name__)
def test_keeps_the_contract_and_draws_a_new_action_like_the_rest(module):
    model = bb.rewards.Custom(module.build)
    prior = model.prior(["a", "b"], ["user", "hour", "position"], categorical=["user"])
    wider, rows = prior.including(["new"]), [{"user": "ann", "hour": 9, "position": 2}] * 2
    old, new = wider.simulate(wider.encoder.encode(rows), np.array([0, 2]), 1_000, 0).mean(1)
    assert 0.05 < new < 0.8
    assert new == pytest.approx(old, abs=0.07)


@pytest.mark.slow
def test_matrix_factorisation_finds_who_likes_what():
    rng = np.random.default_rng(0)
    truth = expit(1.5 * np.outer(rng.choice([-1, 1], 30), [-1, 1] * 4))
    users, seen = pd.DataFrame({"user": [f"u{x}" for x in range(30)]}), rng.integers(30, size=900)
    log = logged(users.iloc[seen], truth[seen], 0)
    posterior = bb.rewards.Custom(matrix_factorisation.build).fit(log, draws=400, seed=0)
    assert error(posterior, users, truth) < 0.45 * truth.std()
    assert coverage(posterior, users, truth) > 0.88
    assert all(check.passed for check in posterior.checks)
    assert "not linear" in posterior.updates
    known, stranger = posterior.predict({"user": ["u0", "nobody"]})["parameter_sd"].mean("action")
    assert stranger > 1.5 * known


@pytest.mark.slow
def test_neural_network_finds_what_a_linear_model_cannot():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(700, 2)), columns=["u", "v"])
    truth = expit(np.outer(2.5 * (frame["u"].abs() - 0.8), [1, -1]))
    log = logged(frame[:500], truth[:500], 0)
    posterior = bb.rewards.Custom(neural_network.build).fit(log, draws=400, seed=0)
    linear = bb.rewards.Logistic().fit(log, "laplace", seed=0)
    held_out = frame[500:], truth[500:]
    assert error(posterior, *held_out) < 0.5 * error(linear, *held_out)
    assert coverage(posterior, *held_out) > 0.75
    assert "not linear" in posterior.updates


@pytest.mark.slow
def test_time_of_day_follows_each_rhythm_through_midnight():
    frame = pd.DataFrame({"hour": np.random.default_rng(0).uniform(0, 24, 1_500)})
    truth = expit(1.5 * np.cos((frame[["hour"]].to_numpy() - [7, 13, 22]) * np.pi / 12) - 0.5)
    posterior = bb.rewards.Custom(time_of_day.build).fit(logged(frame, truth, 0), "advi", seed=0)
    assert error(posterior, frame[:200], truth[:200]) < 0.05
    assert coverage(posterior, frame[:200], truth[:200]) > 0.88
    assert np.allclose(*posterior.predict({"hour": [0, 24]})["mean"].values)
    assert "Gaussian filter" in posterior.updates


def test_position_bias_tells_appeal_from_placement():
    rng, appeal, rows = np.random.default_rng(0), np.array([0.3, 0.45, 0.6]), 8_000
    action = rng.integers(3, size=rows)
    position = np.where(rng.random(rows) < 0.8, 1 + 2 * action, rng.integers(1, 6, rows))
    reward = rng.random(rows) < appeal[action] * position**-0.8
    log = bb.Log.from_arrays(
        context={"position": position}, action=action, reward=reward, propensity=None
    )
    posterior = bb.rewards.Custom(position_bias.build).fit(log, seed=0)
    assert np.bincount(action, reward).argmax() == 0
    assert posterior.predict({"position": [1]})["mean"].values[0] == pytest.approx(appeal, abs=0.06)
    assert posterior.idata["posterior"]["decay"].mean() == pytest.approx(0.8, abs=0.1)
