from itertools import pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bayesbandit as bb
from bayesbandit.logs import parquet
from bayesbandit.logs.encoder import Encoder
from bayesbandit.logs.seen import Seen

COLUMNS = {"context": ["age", "country", "id"], "user": "user", "time": "time"}
CUTS = [0, 0, 1, 40, 40, 45, 50, 55, 60, 65, 70, 80, 90, 300, 300]


@pytest.fixture(scope="module")
def frame():
    """The first rows show only some of the actions, levels, rewards and kinds of id."""
    rng, late = np.random.default_rng(0), np.arange(300) >= 100
    return pd.DataFrame(
        {
            "action": np.where(late, rng.choice(["a", "b", "c"], 300), "b"),
            "reward": rng.integers(2, size=300) * (1 + late),
            "propensity": rng.uniform(0.1, 1, 300),
            "age": np.where(rng.random(300) < 0.1, np.nan, rng.normal(size=300)),
            "country": pd.Series(rng.choice(["NA", "US"], 300)).where(late),
            "id": rng.integers(3, size=300) + late * 2**60,
            "user": rng.integers(60, size=300),
            "time": rng.permutation(300),
        }
    )


def write(frame, folder):
    for number, (start, end) in enumerate(pairwise(CUTS)):
        frame[start:end].to_parquet(folder / f"part.{number}.parquet")
    (folder / "_SUCCESS").touch()
    return folder


@pytest.fixture(scope="module")
def whole(frame):
    return bb.Log.from_frame(frame, **COLUMNS)


@pytest.fixture(scope="module", params=["folder", "dask", "persisted"])
def parted(request, frame, tmp_path_factory):
    if request.param == "dask":
        return bb.Log.from_frame(dd.from_pandas(frame, npartitions=3), **COLUMNS)
    log = bb.read_log(write(frame, tmp_path_factory.mktemp("log")), **COLUMNS)
    return log.persist() if request.param == "persisted" else log


def test_it_is_the_log_in_memory(parted, whole, assert_same):
    assert (len(parted), parted.actions, parted.reward_range) == (300, ("a", "b", "c"), None)
    assert_same(parted.collect(), whole)
    assert_same(parted.head(42), whole.head(42))
    assert_same(parted.head(0), whole.head(0))
    ours, theirs = Encoder.fit(parted), Encoder.fit(whole)
    assert ours.features == theirs.features
    np.testing.assert_allclose(ours.fill, theirs.fill)


def test_summaries_merge_in_row_order(parted, whole):
    assert parted.reduce(lambda chunk: chunk.time.tolist()) == whole.time.tolist()


@pytest.mark.parametrize("by", ["row", "user", "time"])
def test_splits_agree_even_when_nested(parted, whole, assert_same, by):
    ours, theirs = (x.split(by=by, seed=1)[0].split(by=by, seed=1)[1] for x in (parted, whole))
    assert_same(ours.collect(), theirs)
    np.testing.assert_array_equal(Seen.of(ours).identities, Seen.of(theirs).identities)


def test_no_rows_left(parted):
    assert parted.filter(lambda chunk: chunk.reward > 9).reduce(len) == 0


def test_it_is_never_collected_silently(parted):
    with pytest.raises(bb.DataError, match=r"NUTS needs every row.*Use Laplace"):
        parted.in_memory("NUTS", "Use Laplace.")
    with pytest.raises(bb.DataError, match="partitioned"):
        bb.Uniform(parted.actions, ["age"]).probabilities(parted)


def test_errors_count_rows_from_the_start_of_the_log(frame, tmp_path):
    bad = frame.assign(propensity=frame.propensity.mask(frame.index == 57, 0))
    with pytest.raises(bb.DataError, match=r"'propensity' is outside.*row 57"):
        bb.read_log(write(bad, tmp_path), **COLUMNS)


def test_an_empty_log(frame, tmp_path):
    with pytest.raises(bb.DataError, match="empty"):
        bb.read_log(tmp_path)
    with pytest.raises(bb.DataError, match="empty"):
        bb.read_log(write(frame[:0], tmp_path), **COLUMNS)


def test_rows_that_change_between_passes_are_refused(frame, tmp_path):
    log = bb.read_log(write(frame, tmp_path), **COLUMNS)
    frame[90:][::-1].to_parquet(tmp_path / "part.12.parquet")
    with pytest.raises(bb.DataError, match="changed"):
        log.split()


def test_folder_names_give_columns(frame, tmp_path):
    frame.assign(slot=np.where(frame.time % 2, "007", "7")).to_parquet(
        tmp_path, partition_cols=["action", "country", "slot"]
    )
    found = bb.read_log(tmp_path, context=["country", "slot"], time="time").collect().to_frame()
    found, expected = found.sort_values("time"), frame.sort_values("time")
    assert found.action.tolist() == expected.action.tolist()
    assert found.country.isna().tolist() == expected.country.isna().tolist()
    assert found.slot.tolist() == ["7", "007"] * 150


def test_a_table_format_that_keeps_deleted_rows_is_refused(frame, tmp_path):
    (write(frame, tmp_path) / "_delta_log").mkdir()
    with pytest.raises(bb.DataError, match="Delta"):
        bb.read_log(tmp_path, **COLUMNS)


def test_a_large_file_is_read_in_pieces(frame, whole, tmp_path, monkeypatch, assert_same):
    monkeypatch.setattr(parquet, "PARTITION_CELLS", 800)
    frame.to_parquet(tmp_path / "all.parquet", row_group_size=50)
    log = bb.read_log(tmp_path, **COLUMNS)
    assert log.sizes == (100, 100, 100)
    assert_same(log.collect(), whole)


def test_a_folder_of_exported_logs_needs_no_arguments(frame, whole, tmp_path, assert_same):
    for day, rows in enumerate((frame[:100], frame[100:])):
        log = bb.Log.from_frame(rows, **COLUMNS, categorical=["id"])
        log.to_parquet(tmp_path / f"{day}.parquet")
    assert_same(bb.read_log(tmp_path).collect(), whole)


def test_without_dask(frame, whole, tmp_path, monkeypatch, assert_same):
    monkeypatch.setattr(parquet, "find_spec", lambda name: None)
    assert_same(bb.read_log(write(frame, tmp_path), **COLUMNS), whole)
    monkeypatch.setattr(parquet, "MAX_ROWS_WITHOUT_DASK", 100)
    with pytest.raises(bb.DataError, match=r"\.\[dask\]"):
        bb.read_log(tmp_path, **COLUMNS)
