import gzip
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesbandit as bb

RECORDS = [
    {"action": "2027-01-01", "reward": 1, "propensity": 0.25, "country": "NA", "age": 31},
    {"action": "2027-01-02", "reward": 0, "propensity": 1, "country": None, "age": 4.5},
    {"action": "2027-01-01", "reward": 0.5, "propensity": 0.5, "country": "DE"},
]
CONTEXT = ["country", "age"]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


CLEAN = lines(RECORDS)
VARIANTS = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF and blank lines": CLEAN.replace("\n", "\r\n \r\n"),
    "one array": json.dumps(RECORDS, indent=2),
    "NaN for missing": CLEAN.replace("null", "NaN"),
    "key order": lines(dict(reversed(record.items())) for record in RECORDS),
    "key case": lines({key.title(): x for key, x in record.items()} for record in RECORDS),
    "numbers as text": CLEAN.replace("0.25", '"0.25"').replace("31", '"31"'),
    "answers": CLEAN.replace('"reward": 1', '"reward": true').replace(": 0,", ': "no",'),
    "other keys": lines({**record, "x": [{}, n] if n else "a"} for n, record in enumerate(RECORDS)),
}


@pytest.fixture
def read(tmp_path):
    def read(content, context=CONTEXT, **options):
        (tmp_path / "plays.jsonl.gz").write_bytes(gzip.compress(content.encode()))
        return bb.read_log(tmp_path / "plays.jsonl.gz", context=context, **options)

    return read


@pytest.mark.parametrize("content", [CLEAN, *VARIANTS.values()], ids=["clean", *VARIANTS])
def test_variants(read, assert_same, content):
    assert_same(read(content), bb.Log.from_frame(pd.DataFrame(RECORDS), context=CONTEXT))


def test_nested_objects_are_columns(read):
    log = read(
        lines({**record, "user": {"age": n}} for n, record in enumerate(RECORDS)), "user.age"
    )
    assert log.to_frame()["user.age"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("big", [2**53, 2**63])
def test_long_ids_keep_every_digit_beside_a_gap(read, big):
    ids = [big + 1, None, big + 2]
    log = read(lines({**x, "id": id} for x, id in zip(RECORDS, ids, strict=True)), ["id"])
    assert log.context.categories["id"].levels == (str(big + 1), str(big + 2))


def test_types_and_keys_that_first_occur_late(read):
    records = [{"action": 7, "reward": 1, "propensity": 0.5}] * 1500
    log = read(lines([*records, {**records[0], "action": "007", "age": 3}]), ["age"])
    assert log.actions == ("007", "7")
    assert np.isnan(log.context.numbers).sum() == 1500


def test_lists_of_actions_and_probabilities(read):
    records = [
        {"action": "b", "reward": 1, "offer": ["c", "b"], "p": [0, 0.25, 0.75]},
        {"action": "a", "reward": 0, "offer": ["a"], "p": [1, 0, 0]},
    ]
    options = {"propensity": None, "available": "offer", "logging_probabilities": "p"}
    log = read(lines(records), [], actions=["a", "b", "c"], **options)
    assert log.available.tolist() == [[False, True, True], [True, False, False]]
    assert log.propensity.tolist() == [0.25, 1]
    with pytest.raises(bb.DataError, match=r"'offer' holds an unknown action, such as 'c'.*row 0"):
        read(lines(records), [], **options)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "empty"),
        (CLEAN[:-9], "Line 3 .* is not JSON"),
        (CLEAN + "5\n", "Line 4 .* holds no object"),
        (CLEAN.replace('"reward": 0, ', ""), "'reward' is missing.*row 1"),
        (CLEAN.replace("age", "years"), "no column 'age'"),
        (lines({**record, "age": [1]} for record in RECORDS), "'age' holds lists"),
        ('{"a":' * 100_000, "Line 1 .* is not JSON"),
    ],
    ids=range(7),
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(bb.DataError, match=message):
        read(content)


RECORD = st.fixed_dictionaries(
    {
        "action": st.integers(-(2**63), 2**63 - 1),
        "reward": st.floats(-1e9, 1e9) | st.integers(0, 9),
        "propensity": st.floats(1e-9, 1),
        "country": st.none() | st.text('a"\\\n,é', max_size=4).map("<{}>".format),
        "age": st.none() | st.floats(-1e9, 1e9) | st.integers(0, 99),
    }
)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(RECORD, min_size=1, max_size=6))
def test_whatever_json_writes_reads_back(tmp_path_factory, assert_same, records):
    path = tmp_path_factory.getbasetemp() / "drawn.jsonl"
    path.write_text(lines(records))
    context = {"context": CONTEXT, "categorical": ["country"]}
    assert_same(bb.read_log(path, **context), bb.Log.from_frame(records, **context))
