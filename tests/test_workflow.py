"""Steps that cross the package's parts, as a user takes them."""

import numpy as np
import pandas as pd
import pytest

import bayesbandit as bb


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    bought = rng.random(4_000) < 0.05
    return pd.DataFrame(
        {
            "action": rng.integers(5, size=4_000),
            "store": rng.integers(15, 20, size=4_000),
            "segment": rng.choice(["new", "old", None], 4_000),
            "bought": bought,
            "revenue": bought * rng.gamma(3, 10, 4_000),
            "propensity": 0.2,
        }
    )


def as_log(frame, reward="bought", **optional):
    columns = ["store", "segment"]
    return bb.Log.from_frame(frame, reward=reward, context=columns, categorical=columns, **optional)


def test_training_rows_are_known_under_another_reward(frame):
    policy = bb.Greedy(bb.rewards.Logistic().fit(as_log(frame).split(seed=0)[0]))
    revenue = as_log(frame, "revenue")
    with pytest.raises(bb.DataError, match="fitted on about 70%"):
        bb.evaluate(policy, revenue)
    assert "direct" not in bb.evaluate(policy, revenue.split(seed=0)[1]).estimates.index


def test_two_round_robin_logs_are_not_taken_for_one():
    first, second = (
        bb.Log.from_arrays(action=[0, 1] * 500, reward=rewards, propensity=0.5)
        for rewards in np.random.default_rng(0).integers(2, size=(2, 1_000))
    )
    policy = bb.Greedy(bb.rewards.BetaBernoulli().fit(first))
    assert (policy.seen.overlap(first), policy.seen.overlap(second)) == (1, 0)


def test_learning_from_rows_again_warns(frame):
    policy = bb.Greedy(bb.rewards.Logistic().fit(as_log(frame)))
    with pytest.warns(UserWarning, match="count twice"):
        policy.update_from(as_log(frame).head(100))


def test_a_rule_sees_integer_categories_as_integers_after_a_trip_through_csv(frame, tmp_path):
    offered = np.ones((len(frame), 6), bool)
    offered[::2, 5] = False
    log = as_log(frame, actions=range(6), available=offered)
    log.to_frame().to_csv(tmp_path / "log.csv")
    again = bb.read_log(
        tmp_path / "log.csv",
        context=["store"],
        categorical=["store"],
        available="available",
        actions=range(6),
    )
    np.testing.assert_array_equal(again.available, offered)
    for each in (log, again):
        result = bb.evaluate(lambda context: np.where(context["store"] == 17, 1, 0), each)
        assert result.exposure["target"][1] == pytest.approx((frame.store == 17).mean())


def test_serving_reads_padded_and_empty_text_as_files_are_read(frame):
    policy = bb.ThompsonSampling(bb.rewards.Logistic().fit(as_log(frame)), seed=0)
    clean, typed = (
        [{"store": 17, "segment": x} for x in pair] for pair in (["new", None], ["new ", ""])
    )
    assert policy.probabilities(typed).equals(policy.probabilities(clean))
    action, propensity, _ = policy.decide(typed[0])
    assert propensity == pytest.approx(policy.probabilities(clean[0]).sel(action=action).item())


def test_a_log_of_successes_alone_is_refused():
    policy = bb.Uniform(["a", "b"])
    policy.reward(policy.decide_many([{}] * 10, remember=True).id[0], 1)
    with pytest.raises(bb.DataError, match="missing=0"):
        policy.to_log()
    assert policy.to_log(missing=0).reward.mean() == pytest.approx(0.1)


def test_a_frame_or_posterior_in_the_wrong_place_is_named(frame):
    for call in (bb.BayesianCRM().fit, bb.rewards.Linear().fit, bb.read_log):
        with pytest.raises(bb.DataError, match="from_frame"):
            call(frame)
    with pytest.raises(bb.DataError, match="ThompsonSampling"):
        bb.evaluate(bb.rewards.Logistic().prior(range(5)), as_log(frame))
