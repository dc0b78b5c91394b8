import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import bayesbandit as bb
from bayesbandit.logs.actions import availability, probability_matrix
from bayesbandit.logs.hashing import shuffled
from bayesbandit.logs.labels import Labels
from bayesbandit.logs.seen import Seen

GOOD = {"action": ["a", "b", "a"], "reward": [1, 0, 1], "propensity": [0.5, 0.5, 0.25]}
ABC = Labels(["a", "b", "c"])


def drawn(rows, seed=0, features=2, **optional):
    rng = np.random.default_rng(seed)
    return bb.Log.from_arrays(
        context=rng.normal(size=(rows, features)),
        action=rng.integers(3, size=rows),
        reward=rng.integers(2, size=rows),
        propensity=1 / 3,
        **optional,
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"action": []}, "'action' has no rows"),
        ({"action": ["a", None, "a"]}, r"'action' is missing in 1 row \(row 1\)"),
        ({"action": [["a"], ["b"], ["a"]]}, "'action' holds lists"),
        ({"action": [2.0**60, 1, 1]}, "lost digits"),
        ({"actions": ["a"]}, r"'action' holds an unknown action.*row 1: 'b'"),
        ({"actions": ["a", "b", "a"]}, "'a' is listed twice"),
        ({"actions": ["a", "b", 7, "7"]}, "7 is listed twice"),
        ({"reward": [1, np.nan, np.inf]}, r"'reward' is missing.*2 rows \(row 1: nan, row 2: inf"),
        ({"reward": None}, "'reward' is missing"),
        ({"reward": np.ma.array([1, 0, 1], mask=[0, 1, 0])}, "'reward' is missing"),
        ({"reward": [1, "x", 0]}, "'reward' is not a number.*row 1"),
        ({"reward": [1, 0]}, "'reward' has shape"),
        ({"reward": [1, 0, 9], "reward_range": (0, 5)}, "outside.*row 2"),
        ({"propensity": [0.5, 0, -1]}, r"'propensity' is outside \(0, 1\] in 2 rows"),
        ({"propensity": [0.5, None, 1]}, "'propensity' is missing.*row 1"),
        ({"propensity": [50, 50, 25]}, "percentages"),
        ({"weight": [1, np.inf, 0]}, "'weight' is not a positive number in 2 rows"),
        ({"context": np.zeros((2, 1))}, "context has 2 rows"),
        ({"context": np.zeros(3)}, "shape"),
        ({"context": {"age": [1, np.inf, 2]}}, "'age' is infinite.*row 1"),
        ({"context": {"t": pd.date_range("2027", periods=3)}}, "'t' holds times"),
        ({"available": [["a"], ["a"], ["a"]]}, "leaves out the logged action.*row 1"),
        ({"available": [["a"], ["b"], []]}, "allows no action.*row 2"),
        ({"logging_probabilities": [[0.5, 0.5]] * 3}, "disagrees.*row 2"),
        ({"user": ["u", None, "v"]}, "'user' is missing.*row 1"),
        ({"time": ["2027-01-01", "soon", "2027-01-02"]}, "'time' is not a time.*row 1"),
        ({"action_features": {"a": [1.0]}}, "no row for the action 'b'"),
    ],
)
def test_bad_data_is_named(changes, message):
    with pytest.raises(bb.DataError, match=message):
        bb.Log.from_arrays(**GOOD | changes)


def test_errors_use_the_frames_names():
    frame = pd.DataFrame({"title": ["a"], "played": [None], "p": [1]})
    names = {"action": "title", "reward": "played", "propensity": "p"}
    with pytest.raises(bb.DataError, match="'played' is missing"):
        bb.Log.from_frame(frame, **names)
    with pytest.raises(bb.DataError, match="'played' is the reward"):
        bb.Log.from_frame(frame, **names, context=["played"])
    with pytest.raises(TypeError, match="'weights'"):
        bb.Log.from_frame(frame, **names, weights="p")


def test_labels_are_as_given_or_else_sorted():
    def actions(action, **given):
        return bb.Log.from_arrays(**GOOD | {"action": action}, **given).actions

    assert actions([10, 9, 10]) == (9, 10)
    assert actions([1.0, 0.0, 1.0], actions=[2, 1, 0]) == (2, 1, 0)
    assert actions(pd.Categorical(["b", "a", "b"], ["z", "b", "a"])) == ("a", "b")
    assert len(actions([7, "7", "007"])) == 2
    days = np.array(["2027-01-02", "2027-01-01", "2027-01-02"], "datetime64[ns]")
    assert actions(days, actions=days[:2]) == tuple(pd.to_datetime(days[:2]))


def test_columns_named_by_number():
    log = bb.Log.from_frame(pd.DataFrame([["a", 3], ["b", 4]]), action=0, reward=1, propensity=0.5)
    assert (log.actions, log.reward.tolist()) == (("a", "b"), [3, 4])


def test_a_user_is_the_same_whatever_the_type_of_the_id():
    forms = [[7, 8, 7], [7.0, 8.0, 7.0], ["7.0", "8", "7"], pd.Categorical([7, "8", 7])]
    forms.append(pl.Series(["7", "8", "7"]))
    ((first, second, third),) = {tuple(bb.Log.from_arrays(**GOOD, user=x).user) for x in forms}
    assert first == third != second


def test_answers_are_rewards():
    log = bb.Log.from_arrays(**GOOD | {"reward": ["Yes", False, "0.5"]})
    assert log.reward.tolist() == [1, 0, 0.5]


def test_masked_context_is_missing():
    context = np.ma.array([[1], [2], [3]], mask=[[0], [1], [0]])
    assert np.isnan(bb.Log.from_arrays(**GOOD, context=context).context.numbers[1, 0])


def test_a_log_survives_pickling(assert_same):
    log = drawn(5)
    copy = pickle.loads(pickle.dumps(log))
    assert_same(copy, log)
    assert copy.actions.position("2") == 2


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1.5, -0.5, 0], [1, 0, 0]], "'target' is negative.*row 0"),
        ([[1, 0, 0], [np.nan, 0, 1]], "negative or missing.*row 1"),
        ([[1, 0, 0], [0.5, 0.4, 0]], "does not sum to 1.*row 1: 0.9"),
        ([[1, 0], [1, 0]], "shape"),
        (pd.DataFrame({"a": [1, 1], "z": [0, 0]}), "'z'"),
    ],
)
def test_bad_target_probabilities(matrix, message):
    with pytest.raises(bb.DataError, match=message):
        probability_matrix(matrix, ABC, 2, "target")


def test_labelled_probabilities_are_matched_by_label():
    frame = pd.DataFrame({"c": [0.75], "a": [0.25]})
    assert probability_matrix(frame, ABC, 1, "target").tolist() == [[0.25, 0, 0.75]]


@pytest.mark.parametrize(
    "available",
    [
        {"c", "a"},
        [True, False, True],
        [["a", "c"], ("c", "a")],
        np.array([[True, False, True]] * 2),
        {"b": False, "a": True, "c": True},
        pd.Series({"b": False, "a": True, "c": True}),
        pd.DataFrame({"c": [True] * 2, "a": [True] * 2}),
    ],
)
def test_ways_to_say_what_is_available(available):
    assert availability(available, ABC, 2).tolist() == [[True, False, True]] * 2


def test_a_mask_of_integers_is_not_taken_for_labels():
    mask = [[1, 0, 1], [1, 1, 0]]
    with pytest.raises(bb.DataError, match="booleans"):
        availability(np.array(mask), Labels(range(3)), 2)
    frame = pd.DataFrame({"action": [0, 1], "reward": 1, "propensity": 1, "offer": mask})
    with pytest.raises(bb.DataError, match="booleans"):
        bb.Log.from_frame(frame, available="offer", actions=range(3))


@pytest.mark.parametrize("total", [1, 2, 5, 16, 17, 1000])
def test_shuffled_is_a_permutation(total):
    assert sorted(shuffled(0, total, total, np.uint64(7))) == list(range(total))


def test_a_split_is_exact_seeded_and_ordered():
    log = drawn(1000, time=np.arange(1000))
    train, test = log.split(0.3, seed=0)
    assert (len(train), len(test)) == (700, 300)
    assert sorted([*train.time, *test.time]) == list(range(1000))
    assert (np.diff(test.time) > 0).all()
    assert np.array_equal(test.time, log.split(0.3, seed=0)[1].time)
    assert not np.array_equal(test.time, log.split(0.3, seed=1)[1].time)


def test_each_row_is_as_likely_to_be_tested():
    log = drawn(20, time=np.arange(20))
    counts = np.bincount(np.concatenate([log.split(seed=seed)[1].time for seed in range(500)]))
    assert np.abs(counts - 150).max() < 4 * np.sqrt(500 * 0.3 * 0.7)


def test_a_users_rows_stay_together_through_nested_splits():
    train, test = drawn(3000, user=np.arange(3000) % 1000).split(seed=0)
    fit, tune = train.split(seed=0)
    assert not set(train.user) & set(test.user)
    assert not set(fit.user) & set(tune.user)
    assert len(tune) / len(train) == pytest.approx(0.3, abs=0.06)


@pytest.mark.parametrize("scale", [1, 0.37, 10**15])
def test_a_split_by_time_tests_on_the_latest(scale):
    order = np.random.default_rng(0).permutation(100)
    log = drawn(100, time=(order - 80) * scale, weight=order + 1)
    assert sorted(log.split(0.3, by="time")[1].weight) == list(range(71, 101))


def test_impossible_splits():
    with pytest.raises(bb.DataError, match="one side empty"):
        drawn(1).split()
    with pytest.raises(bb.DataError, match="no user column"):
        drawn(9).split(by="user")


@pytest.mark.parametrize(("rows", "features"), [(500, 2), (500, 0), (100_000, 2), (100_000, 0)])
def test_seen_rows_are_told_from_fresh_ones(rows, features):
    log = drawn(rows, features=features)
    train, test = log.split(seed=0)
    seen = Seen.of(train)
    assert seen.overlap(train) == 1
    assert seen.overlap(log) == pytest.approx(0.7, abs=0.02)
    assert seen.overlap(test) == seen.overlap(drawn(rows, 1, features)) == 0


def test_seen_rows_are_recognised_after_being_cut_out_by_hand():
    log = drawn(500)
    frame = log.to_frame()[::-1][:200]
    assert Seen.of(log).overlap(bb.Log.from_frame(frame, context=["x1", "x0"])) == 1


def test_a_sparse_context_stays_sparse():
    log = bb.Log.from_arrays(**GOOD, context=sparse.eye(3, format="coo"))
    assert log.split(seed=0)[0].context.sparse
    assert log.to_frame().x1.tolist() == [0, 1, 0]
