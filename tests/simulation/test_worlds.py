"""Every world's logs agree with the truth that it states."""

import pickle

import numpy as np
import pandas as pd
import pytest

import bayesbandit as bb
from bayesbandit import simulation as sim

TABLE = pd.DataFrame({"size": np.arange(60.0), "colour": ["red", "green", "blue"] * 20})
BANDITS = {
    "bernoulli": sim.Bernoulli({"a": 0.1, "b": 0.5, "c": 0.7}),
    "linear": sim.Linear(n_actions=4, n_features=3),
    "logistic": sim.Logistic(n_actions=4, n_features=3, intercept=-1),
    "labelled": sim.Labelled(TABLE, np.arange(60) % 4),
    "streaming": sim.Streaming(),
    "minutes": sim.Streaming(reward="minutes"),
    "launch": sim.Streaming(new_titles=6, new_countries=3),
}
WORLDS = {
    **BANDITS,
    "slates": sim.Slates(sim.Logistic(n_actions=4, n_features=2), (1, 0.5), rivalry=0.7),
    "fatigue": sim.Fatigue(),
}
each_world = pytest.mark.parametrize("world", WORLDS.values(), ids=WORLDS)
each_bandit = pytest.mark.parametrize("world", BANDITS.values(), ids=BANDITS)


def near(values, truth):
    return abs(np.mean(values) - truth) < 4 * np.std(values) / np.sqrt(len(values))


def frame(log):
    return getattr(log, "slots", log).to_frame()


def lopsided(world):
    """A fixed policy whose actions are in the reverse of the world's order."""
    count = len(world.actions)
    weights, bias = np.zeros((world.encoder.width, count)), np.linspace(1.5, 0, count)
    return bb.SoftmaxPolicy(weights, bias, world.actions[::-1], world.encoder)


@each_world
def test_a_policy_earns_its_true_value(world):
    policy = lopsided(world)
    assert near(world.log(3_000, policy).reward, world.value(policy))
    played = sim.run(world, {"it": policy}, 1_000, seeds=1)
    assert near(played.reward.values.ravel(), world.value(policy))


@each_world
def test_a_seed_fixes_the_log_even_in_another_process(world):
    copy = pickle.loads(pickle.dumps(world))
    assert frame(world.log(50, seed=1)).equals(frame(copy.log(50, seed=1)))
    assert not frame(world.log(50, seed=1)).equals(frame(world.log(50, seed=2)))


@each_bandit
def test_propensities_are_the_loggers_and_rewards_follow_expected(world):
    log = world.log(30_000)
    taken = np.arange(len(log)), log.action
    np.testing.assert_allclose(log.propensity, world.logger.probability_matrix(log)[taken])
    expected = world.expected(log).values[taken]
    high = expected > np.median(expected)
    assert abs(np.mean((log.reward - expected)[high])) <= 4 * np.std(log.reward[high]) / 100
    assert near(log.reward / log.propensity / len(world.actions), world.expected(log).values.mean())


@each_bandit
def test_contexts_are_those_of_the_log(world):
    contexts = world.contexts(20, seed=3)
    assert contexts.equals(world.log(20, seed=3).context.to_frame())
    assert world.expected(contexts).sizes == {"row": 20, "action": len(world.actions)}


def test_a_policy_may_lack_actions_but_not_invent_them():
    world = BANDITS["bernoulli"]
    assert world.value(bb.Uniform(["c", "b"])) == pytest.approx(0.6)
    with pytest.raises(bb.DataError, match="'z', which the world lacks"):
        world.value(bb.Uniform(["a", "z"]))


def test_weights_and_contexts_share_no_draws_under_one_seed():
    world = sim.Linear(n_actions=50, n_features=20, seed=0)
    contexts = world.contexts(50, seed=0).to_numpy()
    assert abs(np.corrcoef(world.weights.ravel(), contexts.ravel())[0, 1]) < 0.1


def test_a_labelled_world_deals_every_row_once_and_shares_out_duplicates():
    assert sorted(BANDITS["labelled"].contexts(60)["size"]) == list(range(60))
    world = sim.Labelled([[0.0], [0.0], [0.0], [np.nan]], ["a", "a", "b", "b"])
    np.testing.assert_allclose(world.expected([[0.0], [np.nan]]), [[2 / 3, 1 / 3], [0, 1]])
    with pytest.raises(bb.DataError, match="not in the data set"):
        world.expected([[5.0]])


def test_the_streaming_logger_is_biased_but_explores():
    world = sim.Streaming()
    chances = world.logger.probability_matrix(world.contexts(2_000))
    assert chances.min() > 0.005
    assert chances.mean(0).max() > 5 * chances.mean(0).min()


def test_a_launch_leaves_the_old_truth_alone():
    old, new = sim.Streaming(seed=4), sim.Streaming(seed=4, new_titles=3, new_countries=2)
    contexts = old.contexts(100)
    assert new.expected(contexts).isel(action=slice(24)).equals(old.expected(contexts))
    assert len(new.actions) == len(new.action_features) == 27
    assert set(new.contexts(500).country) - set(contexts.country) == {"KR", "NG"}


def test_drift_ages_a_policy():
    world = sim.Streaming(drift=1_000_000)
    policy = sim.most_played(world.log(30_000), weighting="ips")
    then, later = world.value(policy), world.value(policy, time=1_000_000)
    assert later < 0.85 * then
    assert world.log(20_000, policy, time=1_000_000).reward.mean() == pytest.approx(later, abs=0.01)


def test_minutes_are_mostly_zero_and_never_longer_than_the_title():
    world = BANDITS["minutes"]
    log = world.log(5_000)
    assert 0.85 < np.mean(log.reward == 0) < 0.95
    assert (log.reward <= world.action_features.length.to_numpy()[log.action]).all()


def test_slates_have_position_effects_and_interactions():
    items, always = sim.Bernoulli([0.5, 0.4, 0.1]), bb.SoftmaxPolicy(np.zeros((0, 3)), [90, 45, 0])
    for rivalry, second in (0, 0.6 * 0.4), (1, 0.6 * 0.4 * 0.5):
        assert sim.Slates(items, (1, 0.6), rivalry).value(always) == pytest.approx(0.5 + second)


def test_slate_propensities_are_the_frequencies():
    world = sim.Slates(sim.Bernoulli([0.5, 0.4, 0.1]), (1, 0.6))
    log = world.log(3_000, lopsided(world))
    slots = frame(log).assign(slot=log.slot, marginal=log.marginal).groupby(["slot", "action"])
    np.testing.assert_allclose(slots.size() / len(log), slots.marginal.first(), atol=0.03)
    slates = pd.Series(log.propensity).groupby(log.slots.action.reshape(-1, 2) @ [3, 1])
    np.testing.assert_allclose(slates.size() / len(log), slates.first(), atol=0.03)


@pytest.mark.parametrize(
    "build",
    [
        lambda: sim.Bernoulli([]),
        lambda: sim.Bernoulli([0.5, 1.5]),
        lambda: sim.Linear(n_actions=0),
        lambda: sim.Streaming(reward="clicks"),
        lambda: sim.Streaming(new_titles=7),
        lambda: sim.Streaming(new_countries=-1),
        lambda: sim.Streaming(drift=0),
        lambda: sim.Streaming().log(0),
        lambda: sim.Streaming().expected([{"country": "XX", "device": "tv", "age": 30, "hour": 9}]),
        lambda: sim.Linear(n_features=1).expected([[np.nan]]),
        lambda: sim.Labelled([[1.0], [2.0]], ["a"]),
        lambda: sim.Slates(sim.Linear()),
        lambda: sim.Slates(sim.Logistic(), attention=(0.5, 1)),
        lambda: sim.Slates(sim.Logistic(n_actions=2)),
        lambda: sim.Slates(sim.Logistic(), rivalry=2),
        lambda: sim.Fatigue(steps=10_000),
        lambda: sim.Fatigue().myopic.decide({"step": 0, "fatigue": -1}),
    ],
)
def test_nonsense_is_refused(build):
    with pytest.raises(ValueError, match=r"\w"):
        build()
