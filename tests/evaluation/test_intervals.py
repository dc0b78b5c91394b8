"""Intervals and checks, against closed forms and worlds whose truth is known."""

import numpy as np
import pytest
from scipy import stats

import bayesbandit as bb
from bayesbandit.evaluation import chain
from benchmarks import coverage


def failed(result):
    return {check.name for check in result.checks if not check.passed}


def two_arms(rows, rates, seed=0, **more):
    rng = np.random.default_rng(seed)
    action = rng.integers(2, size=rows)
    reward = rng.random(rows) < np.array(rates)[action]
    return bb.Log.from_arrays(action=action, reward=reward, **{"propensity": 0.5, **more})


@pytest.mark.parametrize(("rate", "trials"), [(0.3, 500), (0.005, 1e5), (0.02, 1e9)])
def test_with_many_trials_the_chain_gives_the_beta_posterior(rate, trials):
    octaves = np.array([rate]), np.array([trials])
    odds = chain.draw_odds(
        *octaves, 0.1, np.zeros(1), np.zeros(1), 40_000, np.random.default_rng(0)
    )
    beta, levels = stats.beta(rate * trials, (1 - rate) * trials), [0.025, 0.5, 0.975]
    found = np.quantile(stats.logistic.cdf(odds), levels)
    assert found == pytest.approx(beta.ppf(levels), abs=0.15 * beta.std())


def test_an_even_split_gives_the_textbook_interval():
    log = two_arms(20_000, [0.2, 0.3])
    result, rewards = bb.evaluate([1] * 20_000, log), [log.reward[log.action == a] for a in (0, 1)]
    errors = [stats.sem(arm) for arm in rewards]
    assert result.upper - result.lower == pytest.approx(3.92 * errors[1], rel=0.1)
    assert result.lift.upper - result.lift.lower == pytest.approx(1.96 * np.hypot(*errors), rel=0.1)


def test_nothing_goes_above_the_highest_reward():
    log = bb.Log.from_arrays(action=[0] * 20, reward=[1] * 20, propensity=[1] * 19 + [0.02])
    result = bb.evaluate([0] * 20, log)
    assert result.estimates.loc["snips", "value"] == pytest.approx(1)
    assert result.estimates["upper"].max() == result.upper == 1
    assert result.lower < 0.95
    assert result.verdict == "undecided"


def test_a_row_that_might_have_been_dropped_counts_for_more():
    rows = {"action": [0, 1], "reward": [1, 0], "propensity": 0.5}
    result = bb.evaluate(bb.Uniform([0, 1]), bb.Log.from_arrays(**rows, weight=[1 / (1 - 0.75), 1]))
    assert [result.logger.value, result.value] == pytest.approx([0.8, 0.8])
    assert result.estimates.loc[["on_policy", "ips", "snips"], "value"].to_numpy() == pytest.approx(
        0.8
    )
    with pytest.raises(bb.DataError, match="'weight'"):
        bb.Log.from_arrays(**rows, weight=[np.inf, 1])


def test_the_unit_of_rewards_and_of_row_weights_does_not_matter():
    rng = np.random.default_rng(0)
    action, reward = rng.integers(2, size=500), rng.normal(size=500)

    def ends(reward, weight):
        log = bb.Log.from_arrays(action=action, reward=reward, propensity=0.5, weight=weight)
        result = bb.evaluate([1] * 500, log)
        return np.array([result.lower, result.value, result.upper])

    assert ends(1e6 * reward + 5e5, 1e-3) == pytest.approx(1e6 * ends(reward, 7) + 5e5, rel=1e-6)


@pytest.mark.parametrize("share", [0.02, 0.5, 1])
def test_an_action_never_taken_may_pay_anything(share):
    log = two_arms(5_000, [0.1, 0.2])
    policy = bb.SoftmaxPolicy(np.zeros((0, 2)), np.log([1 - share + 1e-300, share]), [1, "new"])
    result, known = bb.evaluate(policy, log), (1 - share) * log.reward[log.action == 1].mean()
    assert result.overlap.unsupported == pytest.approx(share)
    assert result.lower <= known + 1e-9
    assert result.upper >= known + share - 1e-9
    assert (result.estimates["upper"].drop("on_policy") >= share).all()
    assert result.verdict == ("ship" if share < 0.05 else "undecided")
    result.plot().draw_without_rendering()


def test_a_logger_that_never_explores_supports_nothing_else():
    log = two_arms(5_000, [0.1, 0.2], propensity=1)
    result = bb.evaluate([1] * 5_000, log)
    assert result.lower < 0.12 < 0.55 < result.upper
    assert "mean weight" in failed(result)
    assert bb.evaluate(log.action, log).lift == (0, 0, 0)


def test_the_loggers_whole_distribution_shows_a_gap_too_small_for_the_weights():
    log, logger = two_arms(2_000, [0.1, 0.2]), np.full((2_000, 2), 0.5)
    logger[np.flatnonzero(log.action == 0)[:20]] = [1, 0]
    known = bb.Log.from_arrays(
        action=log.action, reward=log.reward, propensity=None, logging_probabilities=logger
    )
    assert bb.evaluate([1] * 2_000, known).overlap.unsupported == pytest.approx(0.01)


@pytest.mark.parametrize("propensity", [0.25, 0.9])
def test_impossible_propensities_are_named(propensity):
    result = bb.evaluate([1] * 5_000, two_arms(5_000, [0.1, 0.5], propensity=propensity))
    assert result.verdict == "undecided"
    assert "propensities cannot be right" in " ".join(result.reasons)


def test_a_few_lucky_rows_do_not_ship():
    action = np.arange(2_000) < 4
    log = bb.Log.from_arrays(
        action=action * 1, reward=action, propensity=np.where(action, 0.002, 0.998)
    )
    result = bb.evaluate([1] * 2_000, log)
    assert result.overlap[:4] == pytest.approx((4, 4, 1, 500))
    assert (failed(result), result.verdict) == ({"effective sample size"}, "undecided")


def test_a_log_without_rewards_is_no_proof():
    result = bb.evaluate([1] * 200, two_arms(200, [0, 0]))
    assert result.lower == 0 < 0.01 < result.upper
    assert result.lift.lower < 0 < result.lift.upper


def test_actions_untaken_by_chance_are_no_difference_from_the_logger():
    action = np.random.default_rng(0).integers(1_000, size=2_000)
    log = bb.Log.from_arrays(
        action=action, reward=action % 2, propensity=1e-3, actions=range(1_000)
    )
    assert bb.evaluate(bb.Uniform(range(1_000)), log).lift == (0, 0, 0)


def test_copies_of_a_users_rows_add_no_certainty():
    once = two_arms(600, [0.2, 0.4])
    rows = {"action": np.tile(once.action, 9), "reward": np.tile(once.reward, 9), "propensity": 0.5}
    copied = bb.Log.from_arrays(**rows, user=np.tile(np.arange(600), 9))
    plain, clustered = (bb.evaluate([1] * len(log), log).to_frame() for log in (once, copied))
    ratio = (clustered["upper"] - clustered["lower"]) / (plain["upper"] - plain["lower"])
    assert ratio.to_numpy() == pytest.approx(1, abs=0.2)


def test_betting_bounds_hold_at_every_look_under_an_adaptive_logger():
    rng, missed = np.random.default_rng(0), 0
    for _ in range(12):
        log, target, value, _ = coverage.learning(rng, rounds=16)
        looks = [
            bb.evaluate(target[:n], log.head(n), interval="betting") for n in (100, 200, 400, 800)
        ]
        missed += any(not look.lower <= value <= look.upper for look in looks)
    assert missed <= 1
    easy = bb.evaluate([1] * 20_000, two_arms(20_000, [0.2, 0.3]), interval="betting")
    assert 0.27 < easy.lower < 0.3 < easy.upper < 0.34
    assert 0 < easy.lift.lower < 0.05 < easy.lift.upper < 0.1


@pytest.mark.parametrize("more", [{"user": [1, 1]}, {"weight": [1, 2]}, {"reward": [0, 7]}])
def test_betting_is_refused_where_it_would_not_hold(more):
    log = bb.Log.from_arrays(**{"action": [0, 1], "reward": [0, 1], "propensity": 0.5, **more})
    with pytest.raises(bb.DataError, match="betting bound"):
        bb.evaluate([0, 0], log, interval="betting")


@pytest.mark.parametrize("logs", [20, pytest.param(200, marks=pytest.mark.slow)])
def test_learning_from_equal_actions_does_not_ship(logs):
    rng, chances, ships = np.random.default_rng(0), np.array([0.8, 0.1, 0.05, 0.03, 0.02]), 0
    for seed in range(logs):
        action = rng.choice(5, 10_000, p=chances)
        log = bb.Log.from_arrays(
            action=action, reward=rng.random(10_000) < 0.01, propensity=chances[action]
        )
        train, test = log.split(0.3, seed=seed)
        policy = bb.ThompsonSampling(bb.rewards.Logistic().fit(train, seed=seed))
        ships += bb.evaluate(policy, test).verdict == "ship"
    assert ships <= 0.05 * logs


@pytest.mark.parametrize("name", ["thin", "opposed", "jump up", "learning logger", "no support"])
def test_coverage(shared, name):
    case = coverage.cases(coverage.shared_worlds())[name]()
    _, _, value, lift, *_ = coverage.measure(case, 40)
    assert min(value, lift) >= 0.875


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["easy", "clicks", "null", "minutes", "trap", "300 rows", "returning users"]
)
def test_coverage_over_many_logs(shared, name):
    case = coverage.cases(coverage.shared_worlds())[name]()
    _, _, value, lift, ship, *_ = coverage.measure(case, 300)
    assert min(value, lift) >= 0.92
    assert {"easy": ship >= 0.95, "null": ship <= 0.05}.get(name, True)


def test_a_few_skewed_sales_do_not_leave_the_upper_end_too_low():
    """About 15 sales of log-normal size. With no allowance for records, one log in seven missed."""
    rng, held = np.random.default_rng(0), []
    for _ in range(150):
        action = rng.integers(2, size=2_000)
        reward = (rng.random(2_000) < 0.015) * rng.lognormal(-1.125, 1.5, 2_000)
        log = bb.Log.from_arrays(action=action, reward=reward, propensity=0.5)
        result = bb.evaluate(np.ones(2_000, int), log)
        held.append([x.lower <= 0.015 <= x.upper for x in (result, result.logger)])
    assert np.mean(held, axis=0).min() >= 0.93
