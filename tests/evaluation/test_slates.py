"""Each slate estimator, in worlds small enough to enumerate."""

import itertools

import numpy as np
import pandas as pd
import pytest

import bayesbandit as bb

LOGGER, TARGET = np.array([0.5, 0.3, 0.2]), np.array([0.1, 0.2, 0.7])
RATES = np.array([0.1, 0.4, 0.7])


def independent(first, second):
    return RATES[first], 0.5 * RATES[second]


def cascade(first, second):
    return RATES[first], RATES[second] * (1 - RATES[first])


def additive(first, second):
    return 0.5 * (RATES[first] + RATES[second]), 0.5 * RATES[first]


def tangled(first, second):
    return 0.9 * (first == second), 0.1


def whole_world(rewards):
    """Every slate once, weighted by its probability: an estimate on it is an expectation."""
    slates = np.array(list(itertools.product(range(3), repeat=2)))
    paid = np.array([rewards(*slate) for slate in slates])
    log = bb.SlateLog.from_arrays(
        action=slates,
        reward=paid,
        conditional=LOGGER[slates],
        marginal=LOGGER[slates],
        weight=LOGGER[slates].prod(1),
        repeats=True,
    )
    return log, TARGET[slates].prod(1) @ paid.sum(1)


@pytest.mark.parametrize(
    ("rewards", "unbiased"),
    [
        (
            independent,
            {"per_decision_ips", "reward_interaction_ips", "pseudo_inverse", "independent_ips"},
        ),
        (cascade, {"per_decision_ips", "reward_interaction_ips"}),
        (additive, {"pseudo_inverse"}),
        (tangled, set()),
    ],
)
def test_an_estimator_is_unbiased_exactly_where_its_assumption_holds(rewards, unbiased):
    log, truth = whole_world(rewards)
    estimates = bb.evaluate(np.tile(TARGET, (9, 2, 1)), log).estimates["value"].drop("on_policy")
    assert len(estimates) == 5
    for name, value in estimates.items():
        if name in unbiased | {"slate_ips"}:
            assert value == pytest.approx(truth, abs=1e-12), name
        else:
            assert abs(value - truth) > 0.04, name


def test_whole_slate_ips_is_biased_where_the_logger_never_shows_a_slate():
    slates = np.array(list(itertools.permutations(range(3), 2)) * 200)
    paid = np.array([independent(*slate) for slate in slates])
    chances = np.tile([1 / 3, 1 / 2], (len(slates), 1))
    log = bb.SlateLog.from_arrays(
        action=slates, reward=paid, conditional=chances, repeats=True, reward_range=(0, 1)
    )
    result, truth = bb.evaluate(np.tile(TARGET, (len(log), 2, 1)), log), 1.5 * TARGET @ RATES
    assert result.estimates.loc["slate_ips", "value"] < truth - 0.3
    assert result.lower < truth < result.upper
    assert result.verdict == "undecided"


def sampled(rng, count, rewards=independent, **more):
    slates = rng.choice(3, (count, 2), p=LOGGER)
    paid = rng.random((count, 2)) < np.column_stack(rewards(*slates.T))
    chances = LOGGER[slates]
    return bb.SlateLog.from_arrays(
        action=slates, reward=paid, conditional=chances, marginal=chances, repeats=True, **more
    )


@pytest.mark.parametrize(
    "estimator", ["slate_ips", "per_decision_ips", "pseudo_inverse", "independent_ips"]
)
def test_intervals_cover_and_the_verdict_follows(estimator):
    rng, truth = np.random.default_rng(0), 1.5 * TARGET @ RATES
    lift, covered = truth - 1.5 * LOGGER @ RATES, []
    for _ in range(25):
        result = bb.compare(
            [np.tile(TARGET, (800, 2, 1))], sampled(rng, 800), estimator=estimator
        ).results[0]
        covered.append(
            [result.lower < truth < result.upper, result.lift.lower < lift < result.lift.upper]
        )
        assert result.verdict == "ship"
        assert result.upper - result.lower < 0.4
    assert np.sum(covered, 0).min() >= 22
    assert estimator in result.reasons[-1]


def test_a_policy_chooses_among_what_higher_slots_left():
    logger, target = (bb.SoftmaxPolicy([[0.0, 0, 0]], np.log(p), seed=0) for p in (LOGGER, TARGET))
    slates = [logger.decide_slate([0.0], 2) for _ in range(300)]
    columns = {
        name: [getattr(s, name) for s in slates]
        for name in ("conditional", "marginal", "propensity")
    }
    action = np.array([slate.actions for slate in slates])
    log = bb.SlateLog.from_arrays(
        context=np.zeros((300, 1)), action=action, reward=RATES[action], **columns
    )

    estimates = bb.evaluate(target, log).estimates["value"]
    whole = TARGET[action].prod(1) / (1 - TARGET[action[:, 0]])
    marginal = target.slate_marginals([[0.0]], 2)[0][[0, 1], action]
    assert estimates["slate_ips"] == pytest.approx(np.mean(whole / log.propensity * log.reward))
    assert estimates["independent_ips"] == pytest.approx(
        (marginal / columns["marginal"] * RATES[action]).sum(1).mean()
    )
    assert "pseudo_inverse" not in estimates
    with pytest.raises(bb.DataError, match="independent slots"):
        bb.evaluate(target, log, estimator="pseudo_inverse")
    assert bb.evaluate(logger, log).lift == (0, 0, 0)


def test_visits_whose_length_depends_on_the_actions():
    """Bait pays more at once and ends the visit; otherwise a visit has three steps."""
    rng, rows = np.random.default_rng(0), []
    for visit in range(4_000):
        for step in range(3):
            action = "bait" if rng.random() < 0.5 else "calm"
            rows.append(
                (f"v{visit}", step, action, rng.random() < (0.6 if action == "bait" else 0.4))
            )
            if action == "bait":
                break
    frame = pd.DataFrame(rows, columns=["slate", "slot", "action", "reward"]).assign(p=0.5)
    log = bb.SlateLog.from_frame(
        frame.sample(frac=1, random_state=0), conditional="p", repeats=True, context=[]
    )
    for action, truth, verdict in [("calm", 1.2, "ship"), ("bait", 0.6, "keep")]:
        result = bb.evaluate([action] * len(frame), log, estimator="per_decision_ips")
        assert result.lower < truth < result.upper < result.lower + 0.25
        assert result.verdict == verdict
        assert result.logger.value == pytest.approx(log.reward.mean())
        assert result.estimates["value"].drop("on_policy").to_numpy() == pytest.approx(
            truth, abs=0.1
        )


def test_a_reward_for_the_whole_slate_and_actions_for_each_slot():
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=(2_000, 2)) + np.array([0, 2])
    half, available = np.full(action.shape, 0.5), np.repeat(np.eye(2, dtype=bool), 2, axis=1)
    log = bb.SlateLog.from_arrays(
        action=action,
        reward=action.sum(1),
        conditional=half,
        marginal=half,
        available=available,
        repeats=True,
    )
    result = bb.evaluate(np.tile([1, 3], (2_000, 1)), log)
    assert list(result.estimates.index) == ["on_policy", "slate_ips", "pseudo_inverse"]
    assert result.value == pytest.approx(4, abs=0.05)
    assert bb.evaluate(bb.Uniform(range(4)), log).lift == (0, 0, 0)


def test_betting_on_slates():
    log = sampled(np.random.default_rng(0), 3_000)
    result = bb.evaluate(np.tile(TARGET, (3_000, 2, 1)), log, interval="betting")
    assert result.lower < 1.5 * TARGET @ RATES < result.upper
    assert (result.verdict, result.interval) == ("ship", "betting")


def test_split_keeps_slates_and_users_whole_and_training_slates_are_refused():
    log = sampled(np.random.default_rng(0), 400, user=np.arange(400) // 4)
    train, test = log.split(0.3, seed=0)
    assert len(train) + len(test) == 400
    assert len(test.slots) == 2 * len(test)
    assert not set(train.slots.user) & set(test.slots.user)
    policy = bb.ThompsonSampling(bb.rewards.BetaBernoulli().fit(train.slots))
    assert bb.evaluate(policy, test).rows == len(test)
    with pytest.raises(bb.DataError, match="fitted on"):
        bb.evaluate(policy, log)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"action": [[0, 0]]}, "repeats in a slate"),
        ({"action": [0, 1]}, "over .slate, slot."),
        ({"conditional": None}, "need propensities"),
        ({"conditional": [[0.5]]}, "'conditional' has shape"),
        ({"marginal": [[0.5, 50]]}, "'marginal' is outside"),
        ({"propensity": [0.1]}, "not the product"),
        ({"reward": [[1, np.nan]]}, "'reward' is missing"),
    ],
)
def test_bad_slates_are_refused(changes, message):
    good = {"action": [[0, 1]], "reward": [[1, 0]], "conditional": [[0.5, 1]]}
    with pytest.raises(bb.DataError, match=message):
        bb.SlateLog.from_arrays(**good | changes)
