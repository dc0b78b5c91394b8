import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesbandit as bb
from bayesbandit.logs.context import as_context
from bayesbandit.logs.encoder import Encoder

TRAIN = {"device": ["phone", "tablet", None], "age": [20, None, 40], "slot": [1, 2, 2]}


@pytest.fixture(scope="module")
def encoder():
    return Encoder.fit(as_context(TRAIN, categorical=["slot"]))


def test_gaps_are_modelled_and_not_zeroed(encoder):
    assert encoder.features == (
        "age",
        "device=phone",
        "device=tablet",
        "device is missing",
        "age is missing",
        "slot=1",
        "slot=2",
    )
    assert encoder.encode(TRAIN).matrix.tolist() == [
        [20, 1, 0, 0, 0, 1, 0],
        [30, 0, 1, 0, 1, 0, 1],
        [40, 0, 0, 1, 0, 0, 1],
    ]


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, dict, as_context])
def test_columns_match_by_name_and_a_new_level_is_novel(encoder, table):
    columns = {"slot": [1.0, 1.0], "other": [0, 0], "age": [20, 20], "device": ["tv", "phone"]}
    x = encoder.encode(table(columns))
    assert x.matrix.tolist() == [[20, 0, 0, 0, 0, 1, 0], [20, 1, 0, 0, 0, 1, 0]]
    assert x.novel.tolist() == [[True, False, False], [False, False, False]]


def test_extending_keeps_each_features_place(encoder):
    wider = encoder.extended(as_context({"device": ["a"], "age": [1], "slot": [1]}))
    assert wider.features == (*encoder.features, "device=a")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"device": "phone", "slot": 1}, "no column 'age'"),
        ({"device": "phone", "age": "old", "slot": 1}, "'age'"),
        ({"device": "phone", "age": np.inf, "slot": 1}, "'age' .*inf"),
    ],
)
def test_bad_contexts_are_refused_alone_and_in_a_batch(encoder, row, message):
    with pytest.raises(bb.DataError, match=message):
        encoder.encode_row(encoder.values(row))
    with pytest.raises(bb.DataError, match=message):
        encoder.encode([row])


def test_user_ids_do_not_become_columns():
    context = as_context({"visitor": [f"u{number}" for number in range(5000)]})
    with pytest.raises(bb.DataError, match=r"'visitor' has 5,000 levels.*`user=`"):
        Encoder.fit(context)


ROW = st.fixed_dictionaries(
    {
        "device": st.sampled_from(["phone", "tv", None, np.nan, pd.NA]),
        "age": st.sampled_from([1, 2.5, "7", None, np.nan, pd.NA, np.float32(3)]),
        "slot": st.sampled_from([1, 2.0, "2", "02", None, np.int8(1)]),
    }
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(ROW, min_size=1, max_size=4))
def test_one_row_encodes_as_it_does_in_a_batch(encoder, rows):
    batch = encoder.encode(rows)
    for place, row in enumerate(rows):
        labelled = pd.Series(row), pd.Series(row)[::-1], pd.DataFrame([row])
        for form in (row, *labelled, [row[name] for name in TRAIN]):
            alone = encoder.encode_row(encoder.values(form))
            assert alone.matrix[0].tolist() == batch.matrix[place].tolist()
            novel = batch.novel is not None and batch.novel[place].any()
            assert (alone.novel is not None) == novel
