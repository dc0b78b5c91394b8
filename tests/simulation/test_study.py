"""The estimator study finds the bias and the variance that theory predicts."""

import numpy as np
import pytest

import bayesbandit as bb
from bayesbandit import simulation as sim

WORLD = sim.Logistic(n_actions=5, n_features=4)
TARGET = bb.SoftmaxPolicy(2 * WORLD.weights)


def table(study):
    return study.drop_dims("seed").drop_vars("truth").to_pandas()


def test_the_variance_of_ips_is_the_closed_form():
    study = sim.study_estimators(sim.Bernoulli([0.6, 0.2]), bb.Uniform([0]), 200, seeds=100)
    found = table(study)
    assert study.truth == pytest.approx(0.6)
    assert found.variance.ips == pytest.approx((0.6 / 0.5 - 0.6**2) / 200, rel=0.35)
    assert abs(found.bias.ips) < 3 * found.bias_se.ips
    assert found.bias.on_policy == pytest.approx(-0.2, abs=0.015)
    assert found.coverage.on_policy < 0.05 < 0.85 < found.coverage.headline
    np.testing.assert_allclose(found.mse, found.bias**2 + found.variance)


def test_a_poor_model_is_biased_ips_is_noisy_and_doubly_robust_is_neither():
    logger = bb.SoftmaxPolicy(-0.3 * WORLD.weights)
    poor = bb.rewards.Logistic().fit(WORLD.log(100, logger), "laplace")
    found = table(
        sim.study_estimators(WORLD, TARGET, 500, logger=logger, seeds=40, reward_model=poor)
    )
    assert found.bias.direct**2 > 10 * found.variance.direct
    assert (found.bias.abs() < 3 * found.bias_se)[["ips", "dr"]].all()
    assert found.variance.direct < found.variance.dr < found.variance.ips / 2
    assert found.mse.dr < min(found.mse.direct, found.mse.ips)


def test_the_study_never_evaluates_on_the_log_a_policy_was_fitted_on():
    policy = bb.Greedy(bb.rewards.Logistic().fit(WORLD.log(300, seed=0), "laplace"))
    assert sim.study_estimators(WORLD, policy, 300, seeds=2).value.notnull().all()


@pytest.mark.parametrize("rivalry", [0, 1])
def test_weighting_slots_apart_is_steadier_but_biased_when_they_interact(rivalry):
    found = table(sim.study_estimators(sim.Slates(WORLD, rivalry=rivalry), TARGET, 1_000, seeds=20))
    biased = found.bias.abs() > 3.5 * found.bias_se
    assert biased.independent_ips == bool(rivalry)
    assert not biased.slate_ips
    assert found.variance.independent_ips < found.variance.slate_ips / 2
