"""What every policy must do."""

import copy
import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesbandit as bb

ACTIONS = ("A", "B", "C", "D")
ROW = {"age": 0.3, "device": "phone"}
FRAME = pd.DataFrame({"age": [0.3, -1.0, 2.0], "device": ["phone", "tablet", "phone"]})


@cache
def history(rows=300, seed=0):
    """C is best."""
    rng = np.random.default_rng(seed)
    action = rng.integers(4, size=rows)
    frame = pd.DataFrame(
        {
            "age": rng.normal(size=rows),
            "device": rng.choice(["phone", "tablet"], rows),
            "action": np.array(ACTIONS)[action],
            "reward": rng.random(rows) < np.array([0.3, 0.35, 0.45, 0.3])[action],
            "propensity": 0.25,
        }
    )
    return bb.Log.from_frame(frame, context=["age", "device"])


@cache
def fitted(name="Logistic"):
    return getattr(bb.rewards, name)().fit(history(), "laplace", seed=0)


def rates():
    return bb.rewards.BetaBernoulli().fit(
        bb.Log.from_frame(history().to_frame(), context=["device"])
    )


LEARNERS = {
    "greedy": lambda **o: bb.Greedy(fitted(), **o),
    "epsilon": lambda **o: bb.EpsilonGreedy(fitted(), 0.2, **o),
    "boltzmann": lambda **o: bb.Softmax(fitted(), 0.1, **o),
    "thompson": lambda **o: bb.ThompsonSampling(fitted(), **o),
    "thompson-linear": lambda **o: bb.ThompsonSampling(fitted("Linear"), 0.5, half_life=99, **o),
    "thompson-poisson": lambda **o: bb.ThompsonSampling(fitted("Poisson"), **o),
    "thompson-hurdle": lambda **o: bb.ThompsonSampling(fitted("Hurdle"), **o),
    "thompson-beta": lambda **o: bb.ThompsonSampling(rates(), **o),
    "linucb": lambda **o: bb.LinUCB(fitted("Linear"), **o),
    "bayes-ucb": lambda **o: bb.BayesUCB(fitted(), **o),
    "ucb1": lambda **o: bb.UCB1(ACTIONS, **o),
}
FIXED = {
    "uniform": lambda **o: bb.Uniform(ACTIONS, **o),
    "softmax": lambda **o: bb.SoftmaxPolicy([[1, 0, -1, 2]], [0, 0, 1, 0], ACTIONS, ["age"], **o),
}
every = pytest.mark.parametrize("make", (LEARNERS | FIXED).values(), ids=LEARNERS | FIXED)
learners = pytest.mark.parametrize("make", LEARNERS.values(), ids=LEARNERS)


@every
def test_one_row_and_a_batch_report_the_same_distribution(make):
    policy = make(seed=0)
    chances = policy.probabilities(FRAME)
    assert chances.dims == ("row", "action")
    assert tuple(chances["action"].values) == ACTIONS
    np.testing.assert_allclose(chances.sum("action"), 1)
    for x in (ROW, FRAME.iloc[0]):
        decision = policy.decide(x)
        assert decision.propensity == pytest.approx(chances.sel(action=decision.action)[0])
        np.testing.assert_allclose(policy.probabilities(x), chances[:1])
    assert policy.probabilities(FRAME[:0]).shape == (0, 4)


@every
def test_served_frequencies_match_the_propensities(make):
    policy = make(seed=0, floor=0.1)
    chances = policy.probability_matrix([ROW])[0]
    assert chances.min() >= 0.025 - 1e-12
    batch = policy.decide_many([ROW] * 4_000)
    assert list(batch.columns) == ["action", "propensity"]
    np.testing.assert_allclose(batch.propensity, chances[policy.actions.positions(batch.action)])
    for served in (batch.action.tolist(), [policy.decide(ROW).action for _ in range(1_000)]):
        counts = [served.count(action) for action in ACTIONS]
        assert stats.chisquare(counts, chances * len(served)).pvalue > 1e-4


@every
def test_only_available_actions_are_chosen(make):
    policy = make(floor=0.05)
    chances = policy.probabilities(FRAME[:2], available=[{"A", "B"}, {"B"}])
    assert chances.sel(action=["C", "D"]).sum() == 0
    assert chances.sel(action="B")[1] == pytest.approx(1)
    assert policy.decide(ROW, available=["D"])[:2] == ("D", pytest.approx(1))
    with pytest.raises(bb.DataError, match=r"allows no action.*row 2"):
        policy.decide_many(FRAME, available=[{"A", "B"}, {"B"}, set()])
    with pytest.raises(bb.DataError, match="unknown action 'Z'"):
        policy.decide(ROW, available=["A", "Z"])


@every
def test_a_seed_repeats_the_draws_but_not_the_ids(make):
    first, second = ([make(seed=3).decide(ROW)] for _ in range(2))
    assert first[0][:2] == second[0][:2]
    assert first[0].id != second[0].id
    assert make(seed=3).decide_many([ROW] * 50).equals(make(seed=3).decide_many([ROW] * 50))


@every
def test_a_saved_policy_carries_on_as_the_original_does(make, tmp_path):
    policy = make(floor=0.1)
    policy.retire_action("D")
    policy.save(tmp_path / "policy.bandit")
    loaded = bb.load(tmp_path / "policy.bandit")
    assert repr(loaded) == repr(policy)
    for _ in range(2):
        np.testing.assert_allclose(
            loaded.probabilities(FRAME), policy.probabilities(FRAME), atol=1e-9
        )
        for twin in (policy, loaded):
            twin.update_from(history(200, seed=1))


@learners
def test_it_learns_what_pays(make):
    policy = make()
    for action in ACTIONS * 200:
        policy.update(ROW, action, action == "A")
    assert policy.probabilities([ROW]).sel(action="A") > 0.7


@every
def test_a_bad_update_changes_nothing(make):
    policy, twin = make(), make()
    bad = [(ROW, "A", math.nan), (ROW, "A", "yes"), (ROW, "A", None), (ROW, "Z", 1)]
    if "age" in policy.encoder.numeric:
        bad += [
            ({**ROW, "age": math.inf}, "A", 1),
            ({"age": "old", "device": "tv"}, "A", 1),
            ({}, "A", 1),
        ]
        bad += [({**ROW, "age": math.nan}, "A", 1)]
    for arguments in bad:
        with pytest.raises(bb.DataError):
            policy.update(*arguments)
    for each in (policy, twin):
        each.update(ROW, "B", 1)
    np.testing.assert_array_equal(policy.probabilities(FRAME), twin.probabilities(FRAME))


@learners
def test_late_rewards_reach_their_own_decisions_once(make):
    policy, twin = make(), make()
    first, second = policy.decide(ROW, ["A"]), policy.decide(FRAME.iloc[1], ["B"])
    policy.reward(second.id, 0)
    policy.reward(first.id, 1)
    with pytest.raises(bb.DataError, match="already"):
        policy.reward(first.id, 1)
    twin.update(FRAME.iloc[1], "B", 0)
    twin.update(ROW, "A", 1)
    np.testing.assert_array_equal(policy.probabilities(FRAME), twin.probabilities(FRAME))
    frame = policy.to_log().to_frame()
    assert frame[["action", "reward"]].values.tolist() == [["A", 1], ["B", 0]]


@learners
def test_actions_come_and_go(make):
    policy = make(floor=0.2)
    policy.retire_action("C")
    policy.add_action("E")
    chances = policy.probabilities(FRAME)
    assert (chances.sel(action="C") == 0).all()
    assert (chances.sel(action="E") >= 0.05 - 1e-12).all()
    policy.update(ROW, "C", 1)
    policy.update(ROW, "E", 1)
    policy.add_action("C")
    assert (policy.probabilities(FRAME) > 0).all()
    with pytest.raises(bb.DataError, match="on offer already"):
        policy.add_action("E")


@every
def test_slate_propensities_are_those_of_the_slates_served(make):
    policy = make(seed=0, floor=0.3)

    def chance(order):
        left = [[x for x in ACTIONS if x not in order[:slot]] for slot in range(3)]
        rows = policy.probabilities([ROW] * 3, available=left)
        return math.prod(rows.sel(action=x)[slot].item() for slot, x in enumerate(order))

    joint = {order: chance(order) for order in itertools.permutations(ACTIONS, 3)}
    by_slot = [
        [sum(p for s, p in joint.items() if s[slot] == x) for x in ACTIONS] for slot in range(3)
    ]
    np.testing.assert_allclose(policy.slate_marginals(FRAME, 3)[0], by_slot)
    for slate in (policy.decide_slate(ROW, 3) for _ in range(5)):
        assert slate.propensity == pytest.approx(joint[slate.actions])
        expected = [by_slot[slot][ACTIONS.index(x)] for slot, x in enumerate(slate.actions)]
        assert slate.marginal == pytest.approx(expected)
    with pytest.raises(bb.DataError, match="cannot be filled"):
        policy.decide_slate(ROW, 3, available=["A", "B"])


def test_slate_marginals_stay_close_when_prefixes_are_sampled():
    marginals = bb.Uniform(range(60)).slate_marginals([{}], 5)
    np.testing.assert_allclose(marginals, 1 / 60, rtol=0.05)


def test_threads_share_one_policy():
    policy = bb.ThompsonSampling(fitted(), seed=0)

    def serve(turn):
        decision = policy.decide({"age": turn % 3, "device": f"kind {turn % 7}"})
        policy.reward(decision.id, turn % 2)
        return decision.id

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(serve, range(2_000)))) == 2_000
    assert policy.posterior.rows == 2_300
    assert len(policy.to_log()) == 2_000


def test_the_memory_of_decisions_is_bounded_and_private(tmp_path):
    policy = bb.ThompsonSampling(fitted(), capacity=3)
    ids = policy.decide_many(pd.concat([FRAME, FRAME]), remember=True).id.tolist()
    with pytest.raises(bb.DataError, match="latest 3"):
        policy.reward(ids[0], 1)
    policy.reward(ids[3], 1)
    assert policy.to_log(missing=0).reward.tolist() == [1, 0, 0]

    policy.save(tmp_path / "policy.bandit")
    with pytest.raises(bb.DataError, match="decisions=True"):
        bb.load(tmp_path / "policy.bandit").reward(ids[4], 1)
    policy.save(tmp_path / "policy.bandit", decisions=True)
    loaded = bb.load(tmp_path / "policy.bandit")
    loaded.reward(ids[4], 0)
    assert loaded.to_log().context.to_frame().values.tolist() == FRAME[:2].values.tolist()


def test_a_policy_keeps_its_own_posterior():
    posterior = fitted()
    before = posterior.predict(FRAME)
    policy = bb.ThompsonSampling(posterior)
    snapshot, twin = policy.posterior, copy.deepcopy(policy)
    policy.update(ROW, "A", 1)
    for untouched in (posterior, snapshot, twin.posterior):
        assert untouched.predict(FRAME).equals(before)
    assert policy.posterior.predict(FRAME)["mean"][0, 0] > before["mean"][0, 0]


def test_a_shallow_copy_is_a_policy_of_its_own():
    policy = bb.ThompsonSampling(fitted())
    before = policy.probabilities(FRAME)
    copy.copy(policy).update({"age": 1, "device": "tv"}, "A", 1)
    assert policy.probabilities(FRAME).equals(before)


def test_its_own_log_says_what_was_on_offer_and_counts_as_seen():
    policy, rng = bb.ThompsonSampling(fitted()), np.random.default_rng(0)
    for turn in range(100):
        if turn == 50:
            policy.add_action("E")
        policy.reward(policy.decide({**ROW, "age": rng.normal()}).id, turn % 2)
    policy.to_log()
    log = policy.to_log()
    assert log.available[:, -1].tolist() == [False] * 50 + [True] * 50
    by_hand = bb.Log.from_frame(log.to_frame()[20:80])
    assert policy.seen.overlap(by_hand) == 1
