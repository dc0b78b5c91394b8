"""Each policy's rule, against its formula."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import bayesbandit as bb
from bayesbandit.inference.beliefs import Draws, Normal
from bayesbandit.inference.rates import Beta


def shares(draws):
    return np.bincount(draws.argmax(1), minlength=draws.shape[1]) / len(draws)


def linear_log(rows, actions, seed=0):
    rng = np.random.default_rng(seed)
    x, action = rng.normal(size=(rows, 3)), rng.integers(actions, size=rows)
    reward = x[:, 0] + 0.2 * x[:, 1] * action + rng.normal(size=rows)
    return bb.Log.from_arrays(context=x, action=action, reward=reward, propensity=1 / actions)


@pytest.mark.parametrize("actions", [2, 10, 100])
@pytest.mark.parametrize("unevenness", [0.1, 2])
def test_quadrature_finds_the_chance_of_being_best(actions, unevenness):
    rng = np.random.default_rng(actions)
    mean, sd = rng.normal(size=actions), np.exp(unevenness * rng.normal(size=actions))
    found = Normal(np.array([mean, sd**2, sd**2])[:, None], "identity").chance_best(0.7, None)
    assert np.abs(found - shares(rng.normal(mean, 0.7 * sd, (100_000, actions)))).sum() / 2 < 0.02


@pytest.mark.parametrize(
    ("alpha", "beta"),
    [([1, 1, 2], [1, 3, 1]), ([0.5, 50, 3], [90, 9_950, 400]), ([900, 1, 40], [1, 1, 0.7])],
)
def test_beta_thompson_matches_sampling(alpha, beta):
    found = Beta(np.array([alpha], float), np.array([beta], float)).chance_best(1, None)
    drawn = np.random.default_rng(0).beta(alpha, beta, (200_000, 3))
    assert np.abs(found - shares(drawn)).sum() / 2 < 0.02


def test_tied_draws_are_split():
    values = np.array([[[1.0, 0.0], [1.0, 2.0], [0.0, 0.0]]])
    assert Draws(values).chance_best(1, None).tolist() == [[0.25, 0.75, 0]]


@pytest.mark.parametrize("actions", [2, 6])
def test_thompson_allows_for_what_actions_share(actions):
    posterior = bb.rewards.Linear().fit(linear_log(40, actions), "laplace")
    x = np.random.default_rng(1).normal(size=(20, 3))
    draws = posterior.sampler(20_000, 0)(posterior.encoder.encode(x))
    gap = bb.ThompsonSampling(posterior).probability_matrix(x) - [shares(row.T) for row in draws]
    assert np.abs(gap).sum(1).mean() / 2 < 0.02


def test_a_large_batch_scores_as_its_rows_do_with_action_features():
    world = bb.simulation.Streaming()
    policy = bb.ThompsonSampling(bb.rewards.Logistic().fit(world.log(2_000)))
    x = world.contexts(500, seed=1)
    np.testing.assert_allclose(policy.probabilities(x)[:5], policy.probabilities(x[:5]), atol=1e-9)
    few, many = (policy.posterior.predict(rows).isel(row=slice(5)) for rows in (x[:5], x))
    np.testing.assert_allclose(few.to_dataarray(), many.to_dataarray())


@pytest.mark.parametrize("policy", [bb.ThompsonSampling, bb.Greedy, bb.LinUCB, bb.BayesUCB])
@pytest.mark.parametrize("model", [bb.rewards.Logistic, bb.rewards.BetaBernoulli])
def test_untrained_actions_are_tied(policy, model):
    served = policy(model().prior(["a", "b", "c"], 2), seed=0).decide_many(np.ones((3_000, 2)))
    np.testing.assert_allclose(served.propensity, 1 / 3)
    assert served.action.value_counts().between(900, 1_100).all()


def test_rules_follow_their_formulas():
    posterior = bb.rewards.Linear().fit(linear_log(60, 4), "laplace")
    x = np.random.default_rng(1).normal(size=(200, 3))
    mean, sd = (posterior.predict(x)[name].values for name in ("mean", "parameter_sd"))
    softmax = np.exp(mean / 0.3) / np.exp(mean / 0.3).sum(1, keepdims=True)
    for policy, expected in [
        (bb.Greedy(posterior), np.eye(4)[mean.argmax(1)]),
        (bb.EpsilonGreedy(posterior, 0.2), 0.8 * np.eye(4)[mean.argmax(1)] + 0.05),
        (bb.Softmax(posterior, 0.3), softmax),
        (bb.LinUCB(posterior, 2), np.eye(4)[(mean + 2 * sd).argmax(1)]),
        (bb.BayesUCB(posterior, 0.99), np.eye(4)[stats.norm.ppf(0.99, mean, sd).argmax(1)]),
    ]:
        np.testing.assert_allclose(policy.probability_matrix(x), expected)


def test_ucb1_tries_everything_then_follows_its_bound():
    policy = bb.UCB1(["a", "b", "c"])
    policy.update(None, "a", 1)
    assert policy.probability_matrix([{}]).tolist() == [[0, 0.5, 0.5]]
    for action, reward in [("a", 1)] * 7 + [("b", 0), ("c", 0.5), ("c", 0.5)]:
        policy.update(None, action, reward)
    bounds = np.array([1, 0, 0.5]) + np.sqrt(2 * np.log(11) / np.array([8, 1, 2]))
    assert policy.decide().action == "abc"[bounds.argmax()] == "b"


@pytest.mark.parametrize("model", [bb.rewards.Logistic, bb.rewards.BetaBernoulli])
def test_forgetting_follows_a_change_of_taste(model):
    def favour(half_life):
        policy, rng = (
            bb.Greedy(model().prior([0, 1]), half_life=half_life),
            np.random.default_rng(0),
        )
        for turn in range(2_400):
            liked = int(turn >= 2_000)
            policy.update(None, turn % 2, rng.random() < (0.7 if turn % 2 == liked else 0.3))
        return policy.decide().action

    assert (favour(None), favour(100)) == (0, 1)


def test_another_process_carries_on_from_a_saved_policy(tmp_path):
    policy, more = (
        bb.ThompsonSampling(bb.rewards.Linear().fit(linear_log(50, 3), "laplace"), seed=0),
        linear_log(10, 3, 1),
    )
    policy.save(tmp_path / "policy.bandit")
    np.save(
        tmp_path / "rows.npy", np.column_stack([more.context.numbers, more.action, more.reward])
    )
    script = """
import sys, numpy as np, bayesbandit as bb
policy, rows = bb.load("policy.bandit"), np.load("rows.npy")
before = policy.probability_matrix(rows[:, :3])
for row in rows:
    policy.update(row[:3], int(row[3]), row[4])
np.save("found.npy", [before, policy.probability_matrix(rows[:, :3])])
assert not {"pymc", "arviz", "pytensor"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    before = policy.probability_matrix(more)
    policy.update_from(more)
    np.testing.assert_allclose(
        np.load(tmp_path / "found.npy"), [before, policy.probability_matrix(more)]
    )
    assert (
        len({bb.load(tmp_path / "policy.bandit").decide(np.zeros(3)).action for _ in range(60)}) > 1
    )


@pytest.mark.parametrize("model", [bb.rewards.Logistic, bb.rewards.BetaBernoulli])
def test_row_weights_hold_however_a_log_is_cut(model):
    """A rate of 5%, with nine in ten of the failures dropped."""
    rng = np.random.default_rng(0)
    reward = rng.random(1_500) < 0.05 / 0.145
    log = bb.Log.from_arrays(
        action=rng.integers(20, size=1_500), reward=reward, propensity=0.05, weight=10 - 9 * reward
    )
    policy = bb.Greedy(model().prior(range(20)), half_life=1_000)
    for start in range(0, 1_500, 15):
        policy.update_from(log.take(slice(start, start + 15)))
    assert policy.posterior.predict({})["mean"].mean() == pytest.approx(0.05, abs=0.02)
