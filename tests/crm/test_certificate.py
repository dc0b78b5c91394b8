from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

import bayesbandit as bb
from bayesbandit.crm import bounds
from bayesbandit.crm.gaussians import Gaussians
from benchmarks.crm_worlds import tabular

TASK = tabular(4_000, 3, 2, 0.4, "unrelated", seed=0, signal=3)
ALWAYS_FIRST = bb.SoftmaxPolicy(np.empty((0, 2)), [50, 0])


def fit(log, logger=None, seed=0, **settings):
    return bb.BayesianCRM(**{"strength": 1e-3, **settings}).fit(log, logger, seed=seed)


def held_out(held, rehearsal):
    return bounds.held_out_bounds(ALWAYS_FIRST, held, rehearsal, 0.01, 0.05, 0)[-1].lower


def test_theorem_1_by_hand():
    slack = (7 + np.log(10_001 / 0.05)) / (0.1 * 10_000)
    risk = 0.2 + np.sqrt(2 * (0.2 - 1 + 10) * slack) + 2 * slack
    assert bounds.theorem_1_bound(0.8, 10_001, 0.1, 7, 0.05) == pytest.approx(1 - risk)


def test_the_smoothing_bound_is_nearly_as_tight_as_a_gaussian_one():
    rng = np.random.default_rng(0)
    logs = [
        bb.Log.from_arrays(
            action=rng.integers(2, size=n), reward=rng.random(n) < 0.3, propensity=0.5
        )
        for n in (20_000, 20_000)
    ]
    terms = 2 * logs[0].reward * (logs[0].action == 0)
    errors = (terms.mean() - held_out(*logs)) / (terms.std() / np.sqrt(len(terms)))
    assert errors == pytest.approx(np.sqrt(2 * np.log(20)), rel=0.03)


def test_the_draws_log_ratio_averages_to_the_kl_divergence():
    mean, sd = np.array([[1.0, -2.0]]), np.array([[0.5, 1.5]])
    gaussians = Gaussians(mean, sd, np.ones((1, 2)), 2.0, ("x",), ("a", "b"))
    draws = gaussians.draw(20_000, np.random.default_rng(0))
    by_density = (norm.logpdf(draws, mean, sd) - norm.logpdf(draws, 1, 2)).sum((1, 2)).mean()
    kl = np.sum(np.log(2 / sd) + (sd**2 + (mean - 1) ** 2) / 8 - 0.5)
    assert gaussians.log_ratio(draws) == pytest.approx(by_density)
    assert by_density == pytest.approx(kl, abs=0.02)


def test_the_guarantee_clears_the_logger_and_is_below_the_truth():
    policy = fit(TASK.log, strength=None)
    certificate = policy.certificate
    assert TASK.log.reward.mean() == pytest.approx(certificate.logger_value)
    assert certificate.logger_value < certificate.lower < TASK.value(policy)
    assert certificate.lower == max(certificate.bounds.values())
    assert (certificate.rows, certificate.kl, certificate.clears_logger) == (400, 0, True)


def test_the_latest_rewards_are_held_out_and_have_no_part_in_the_policy():
    log, reward = replace(TASK.log, time=-np.arange(4_000)), TASK.log.reward
    flipped = replace(log, reward=np.where(np.arange(4_000) < 400, 1 - reward, reward))
    first, second = (fit(log, strength=None, centres=5) for log in (log, flipped))
    np.testing.assert_array_equal(first.draws, second.draws)
    assert first.certificate.lower != second.certificate.lower


def test_one_timestamp_for_all_rows_still_gives_a_guarantee():
    assert fit(replace(TASK.log, time=np.zeros(4_000, int))).certificate.rows == 400


def test_a_logger_that_has_learned_from_the_log_is_not_the_prior():
    log, learner = TASK.log.head(500), bb.UCB1(range(3))
    for action, reward in zip(log.action, log.reward, strict=True):
        learner.update(None, action, reward)
    for logger in (learner, fit(log)):
        policy = fit(log, logger)
        np.testing.assert_array_equal(policy.draws, fit(log).draws)
        assert policy.checks[-1].name == "prior"


def test_a_prior_fixed_beforehand_certifies_without_held_out_rows():
    policy = fit(TASK.log, TASK.logger, whiten=False, holdout=0, strength=0.01)
    certificate, gaussians = policy.certificate, policy.gaussians
    distance = np.square(gaussians.mean - gaussians.prior_mean).sum() / (2 * gaussians.prior_sd**2)
    assert certificate.kl == pytest.approx(distance, rel=0.2)
    assert certificate.bound == "logarithmic smoothing, all rows"
    assert certificate.bounds["Theorem 1, all rows"] < certificate.lower < TASK.value(policy)
    assert len(fit(TASK.log, TASK.logger, whiten=False).certificate.bounds) == 4


@pytest.mark.parametrize(
    ("changes", "settings", "reason"),
    [
        ({"reward_range": None}, {}, "no stated range"),
        ({"estimated_propensities": True}, {}, "estimates"),
        ({"reward": np.zeros(4_000)}, {}, "vacuous"),
        ({}, {"holdout": 0}, "no rows were held out"),
        ({}, {"holdout": 0, "whiten": False}, "no rows were held out"),
    ],
)
def test_no_guarantee_says_why(changes, settings, reason):
    certificate = fit(replace(TASK.log, **changes), **settings).certificate
    assert certificate.vacuous
    assert not certificate.clears_logger
    assert reason in str(certificate)


def test_the_guarantee_is_in_the_rewards_units():
    moved = replace(TASK.log, reward=10 * TASK.log.reward - 3, reward_range=(-3, 7))
    assert fit(moved).certificate.lower == pytest.approx(10 * fit(TASK.log).certificate.lower - 3)


def test_the_guarantee_follows_changes_to_the_policy():
    policy = fit(TASK.log)
    lower, policy.floor = policy.certificate.lower, 0.25
    assert policy.certificate.lower == pytest.approx(0.75 * lower)
    policy.retire_action(0)
    assert "retired" in str(policy.certificate)


def test_a_users_rows_count_as_one():
    """Each of 30 users always pays or never does. Row by row, a third of the bounds would fail."""
    rng, user = np.random.default_rng(0), np.repeat(np.arange(30), 40)

    def log():
        reward, action = (rng.random(30) < 0.5)[user], rng.integers(2, size=len(user))
        return bb.Log.from_arrays(action=action, reward=reward, propensity=0.5, user=user)

    lowers = np.array([held_out(log(), log()) for _ in range(100)])
    assert np.mean(lowers > 0.5) <= 0.05
    assert lowers.mean() > 0.2


def test_the_guarantee_holds_where_unrewarded_rows_were_subsampled():
    rng = np.random.default_rng(0)

    def log():
        reward = rng.random(20_000) < 0.1
        reward = reward[reward | (rng.random(20_000) < 0.01)]
        columns = {"reward": reward, "weight": np.where(reward, 1, 100), "actions": [0, 1]}
        return bb.Log.from_arrays(action=np.zeros(len(reward), int), propensity=1, **columns)

    lowers = np.array([held_out(log(), log()) for _ in range(100)])
    assert np.mean(lowers > 0.1) <= 0.05
    assert lowers.mean() > 0.075


@pytest.mark.parametrize("settings", [{}, {"whiten": False, "holdout": 0}], ids=str)
def test_a_policy_overfitted_to_noise_is_not_certified(settings):
    tasks = [tabular(150, 3, 20, 0.5, "unrelated", seed, signal=0) for seed in range(20)]
    assert max(fit(x.log, x.logger, steps=10, **settings).certificate.lower for x in tasks) < 0.5


@pytest.mark.slow
def test_coverage_with_tuning():
    misses = 0
    for seed in range(300):
        rows, logger = (
            (60, 300, 1_000)[seed % 3],
            ("uniform", "good", "opposed", "aligned")[seed % 4],
        )
        task = tabular(rows, 4, 3, 0.4, logger, seed, signal=seed % 5 > 1)
        policy = fit(task.log, seed=seed, strength=None)
        misses += policy.certificate.lower > task.value(policy)
    assert misses <= 15


def test_a_few_heavy_users_do_not_break_the_guarantee():
    """One user in a hundred makes half of the traffic, and rarely plays."""
    truth, too_high = (0.01 * 500 * 0.1 + 0.99 * 5 * 0.6) / (5 + 4.95), 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        heavy = rng.random(500) < 0.01
        user = np.repeat(np.arange(500), np.where(heavy, 500, 5))
        reward = rng.random(len(user)) < np.where(heavy, 0.1, 0.6)[user]
        log = bb.Log.from_arrays(
            action=rng.integers(2, size=len(user)), reward=reward, propensity=0.5, user=user
        )
        too_high += fit(log, seed=seed, strength=1.0).certificate.lower > truth
    assert too_high <= 1


def test_a_rising_rate_is_not_taken_for_a_lift():
    rng = np.random.default_rng(0)
    action, reward = (
        rng.integers(2, size=20_000),
        rng.random(20_000) < np.linspace(0.2, 0.3, 20_000),
    )
    log = bb.Log.from_arrays(action=action, reward=reward, propensity=0.5, time=np.arange(20_000))
    certificate = fit(log, strength=1.0).certificate
    assert log.reward.mean() < certificate.lower < certificate.logger_value
