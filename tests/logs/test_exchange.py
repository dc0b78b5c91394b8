"""Frames, Parquet and Open Bandit Pipeline's dicts, out and in."""

import datetime
import uuid
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bayesbandit as bb
from bayesbandit.logs.obp import to_obp
from bayesbandit.logs.seen import Seen

PLAIN = {"action": ["b", "a", "b"], "reward": [1, 0, 1], "propensity": [0.5, 1, 0.25]}


@pytest.fixture
def full():
    return bb.Log.from_arrays(
        **{**PLAIN, "reward": [0.5, 0, 2]},
        context={"weight": [70, np.nan, 3], "reward": ["007", None, "7"], "self": [1, 2, 2]},
        categorical=["self"],
        actions=["c", "b", "a"],
        weight=[1, 2, 4],
        available=[["a", "b"], ["a"], ["b", "c"]],
        logging_probabilities=[[0, 0.5, 0.5], [0, 0, 1], [0.75, 0.25, 0]],
        user=["u", "v", "u"],
        time=pd.to_datetime(["2027-01-02", "2027-01-01", "2027-01-03"]),
        action_features={"a": {"n": 1, "g": "x"}, "b": {"n": None, "g": None}, "c": {"n": 2}},
        reward_range=(0, 5),
    )


@pytest.fixture(params=["frame", "parquet"])
def round_trip(request, tmp_path):
    def through(log):
        with warnings.catch_warnings(action="error"):
            if request.param == "frame":
                return bb.Log.from_frame(log.to_frame())
            log.to_parquet(tmp_path / "log.parquet")
            return bb.read_log(tmp_path / "log.parquet")

    return through


def test_a_round_trip_loses_nothing(full, round_trip, assert_same):
    for log in (full, replace(full, estimated_propensities=True)):
        assert_same(round_trip(log), log)


def test_a_round_trip_without_propensities_or_context(round_trip, assert_same):
    log = bb.Log.from_arrays(**{**PLAIN, "propensity": None})
    assert_same(round_trip(log), log)


@pytest.mark.parametrize(
    "labels",
    [
        (2**70, "x"),
        ((1, "a"), (2, "b")),
        (datetime.date(2027, 1, 2), datetime.date(2027, 1, 1)),
        (uuid.UUID(int=1), uuid.UUID(int=2)),
        (True, False),
        (0.5, 2.0),
    ],
)
def test_labels_keep_their_type_and_order(round_trip, labels):
    log = bb.Log.from_arrays(action=labels[::-1], reward=1, propensity=0.5, actions=labels)
    back = round_trip(log)
    assert (back.actions, back.action.tolist()) == (labels, [1, 0])


def test_the_frames_columns():
    frame = bb.Log.from_arrays(**PLAIN, context=np.eye(3, 2)).to_frame()
    assert list(frame) == ["action", "reward", "propensity", "x0", "x1"]
    assert frame.action.tolist() == PLAIN["action"]


def test_a_column_added_to_an_exported_frame_does_not_become_context():
    frame = bb.Log.from_arrays(**PLAIN, context=np.eye(3, 2)).to_frame()
    with pytest.warns(UserWarning, match=r"leaves out the columns \['minutes'\]"):
        log = bb.Log.from_frame(frame.assign(minutes=1).drop(columns="x0")[1:])
    assert (log.context.names, len(log)) == (("x1",), 2)
    assert bb.Log.from_frame(frame, context=["x0"]).context.names == ("x0",)


def test_an_exported_frame_can_be_relabelled_and_rescaled():
    frame = bb.Log.from_arrays(**PLAIN).to_frame()
    log = bb.Log.from_frame(frame.assign(action=frame.action.str.upper(), reward=frame.reward * 9))
    assert (log.actions, log.reward_range) == (("A", "B"), None)


def test_training_rows_are_recognised_after_a_trip_through_parquet(tmp_path):
    rng = np.random.default_rng(0)
    columns = {"action": rng.integers(2, size=200), "reward": rng.integers(2, size=200)}
    train, test = bb.Log.from_arrays(**columns, propensity=0.5).split(seed=0)
    for part, share in ((train, 1), (test, 0)):
        part.to_parquet(tmp_path / "part.parquet")
        assert Seen.of(train).overlap(bb.read_log(tmp_path / "part.parquet")) == share


def test_polars_and_parquet_keep_long_ids_beside_a_gap(tmp_path, assert_same):
    columns = {"id": [2**62 + 1, None, 2**62 + 2], "new": [True, None, False], "n": [1, None, 2]}
    frame = pl.DataFrame({**PLAIN, **columns, "c": ["NA", None, "x"]}, strict=False)
    frame = frame.with_columns(pl.col("action").cast(pl.Categorical))
    log = bb.Log.from_frame(frame, context=["id", "new", "n", "c"])
    assert log.context.categories["id"].levels == (str(2**62 + 1), str(2**62 + 2))
    np.testing.assert_array_equal(log.context.numbers, [[1, 1], [np.nan, np.nan], [0, 2]])
    frame.rename({"reward": "Reward"}).write_parquet(tmp_path / "log.parquet")
    assert_same(bb.read_log(tmp_path / "log.parquet", context=["id", "new", "n", "c"]), log)


def test_a_cut_parquet_file(full, tmp_path):
    full.to_parquet(path := tmp_path / "log.parquet")
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(bb.DataError, match="cannot be read as Parquet"):
        bb.read_log(path)


@pytest.mark.parametrize("position", [None, np.array([2, 1, 1])])
def test_obp_round_trip(position):
    feedback = {
        "n_rounds": 3,
        "n_actions": 4,
        "context": np.arange(6.0).reshape(3, 2),
        "action_context": np.arange(4.0)[:, None],
        "action": np.array([2, 0, 2]),
        "position": position,
        "reward": np.array([1, 0, 1]),
        "pscore": np.full(3, 0.25),
    }
    slots = 1 if position is None else 3
    log = bb.Log.from_obp({**feedback, "pi_b": np.full((3, 4, slots), 0.25)})
    assert log.actions == (0, 1, 2, 3)
    assert log.logging_probabilities.shape == (3, 4)
    back = log.to_obp()
    np.testing.assert_equal({key: back[key] for key in feedback}, feedback)


def test_obp_slate_round_trip():
    feedback = {
        "n_rounds": 2,
        "n_unique_action": 3,
        "slate_id": np.array([0, 0, 1, 1]),
        "context": np.eye(2),
        "action_context": np.eye(3),
        "action": np.array([2, 0, 1, 2]),
        "position": np.array([0, 1, 0, 1]),
        "reward": np.array([1, 0, 1, 1]),
        "pscore": np.array([0.25, 0.25, 0.125, 0.125]),
        "pscore_item_position": np.array([0.5, 0.3, 0.25, 0.4]),
        "pscore_cascade": np.array([0.5, 0.25, 0.25, 0.125]),
    }
    log = bb.Log.from_obp(feedback)
    assert (log.reward.tolist(), log.repeats) == ([1, 2], False)
    assert log.slots.propensity.tolist() == [0.5, 0.5, 0.25, 0.5]
    np.testing.assert_equal(to_obp(log), feedback)


def test_obp_refusals(full):
    with pytest.raises(bb.DataError, match="no row weights"):
        full.to_obp()
    with pytest.raises(bb.DataError, match="not a `bandit_feedback` dict"):
        bb.Log.from_obp({"action": [0]})
