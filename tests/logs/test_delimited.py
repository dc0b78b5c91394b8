import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesbandit as bb
from bayesbandit.logs.encoder import Encoder

CLEAN = """\
title,played,p,country,spend,slot
Amélie,1,0.25,NA,1234.5,007
Up,0,0.5,US,,7
Up,1,0.125,,-3.25,12
"""
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
COLUMNS = {
    "action": "title",
    "reward": "played",
    "propensity": "p",
    "context": ["country", "spend", "slot"],
}
VARIANTS = {
    "byte-order mark": "\ufeff" + CLEAN,
    "mark before a quoted header": '\ufeff"title"' + CLEAN[5:],
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "quoted decimal commas": CLEAN.replace("0.25", '"0,25"')
    .replace("0.5", '"0,5"')
    .replace("0.125", '"0,125"')
    .replace("1234.5", '"1234,5"')
    .replace("-3.25", '"-3,25"'),
    "percent signs": CLEAN.replace("0.25", "25%").replace("0.125", "12.5 %"),
    "header case and padding": " Title ,PLAYED ,P,Country,Spend ,slot\n" + "".join(ROWS),
    "space after separators": CLEAN.replace(",", ", ").replace("US", '"US"'),
    "padded cells": CLEAN.replace("Up,0,0.5,US", " Up ,0 , 0.5,US "),
    "blank rows": HEADER + "\n" + ROWS[0] + ",,,,,\n  \n" + "".join(ROWS[1:]) + ",,\n\n",
    "title": 'Plays, by "title\n\nExported 2027-01-02,,,,,\n' + CLEAN,
    "title, CRLF and decimal commas": ("\ufeffsep=;\n\nPlays\n" + GERMAN).replace("\n", "\r\n"),
    "joined files": HEADER + ROWS[0] + HEADER + "".join(ROWS[1:]),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + "".join(ROWS).replace("\n", ",\n"),
    "true and false": CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",false,"),
    "yes and no": CLEAN.replace(",1,", ",Yes,").replace(",0,", ",no,"),
    "NA among numbers": CLEAN.replace("US,,", "US,NA,"),
    "separate accents": CLEAN.replace("é", "e\u0301"),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="plays.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return bb.read_log(tmp_path / name, **{**COLUMNS, **options})

    return read


def test_a_clean_file(read):
    log = read(CLEAN)
    frame = log.to_frame()
    assert log.actions == ("Amélie", "Up")
    assert frame.reward.tolist() == [1, 0, 1]
    assert frame.propensity.tolist() == [0.25, 0.5, 0.125]
    assert frame.country.tolist()[:2] == ["NA", "US"]
    assert frame.country.isna().tolist() == [False, False, True]
    np.testing.assert_array_equal(frame.spend, [1234.5, np.nan, -3.25])
    assert frame.slot.tolist() == ["007", "7", "12"]


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_reads_as_the_clean_file(read, assert_same, name):
    assert_same(read(VARIANTS[name]), read(CLEAN))


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        ("csv.gz", gzip.compress),
        ("CSV.BZ2", bz2.compress),
        ("tsv.xz", lzma.compress),
        ("csv.zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_compressed_files(read, assert_same, suffix, compress):
    packed = compress(CLEAN.encode())
    assert_same(read(packed, f"plays.{suffix}"), read(CLEAN))
    with pytest.raises(bb.DataError, match="cut short"):
        read(packed[:-12], f"plays.{suffix}")


def test_a_zip_of_one_table(read, assert_same, tmp_path):
    with zipfile.ZipFile(tmp_path / "plays.csv.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("plays.csv", CLEAN)
    assert_same(bb.read_log(tmp_path / "plays.csv.zip", **COLUMNS), read(CLEAN))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_named_and_not_guessed(read, assert_same, encoding):
    with pytest.raises(bb.DataError, match="not utf-8 text"):
        read(CLEAN.encode(encoding))
    assert_same(read(CLEAN.encode(encoding), encoding=encoding), read(CLEAN))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "empty"),
        (HEADER.strip(), "empty"),
        (HEADER + ",,,,,\n", "empty"),
        (CLEAN.replace("played", "clicked"), "no column 'played'.*clicked"),
        (CLEAN.replace("slot", "P").replace(",p,", ",P ,"), "'p' occurs 2 times"),
        (CLEAN.replace("Up,0,", "Up,,"), r"'played' is missing.*row 1"),
        (CLEAN.replace("Up,0,", "Up,maybe,"), r"'played' is not a number.*row 1: 'maybe'"),
        (CLEAN.replace("0.5", "50").replace("0.25", "25"), "percentages"),
        (CLEAN.replace("0.5", "0,5"), "7 fields, and the header 6"),
        (CLEAN[:-9], "fields, and the header 6"),
        (CLEAN.replace(",007", ',"007'), "never closed"),
        (CLEAN.replace("US,,", "US,1,").replace("-3.25", "lots"), "'spend'.*row 2.*categorical"),
        (CLEAN.replace("1234.5", '"1,234"').replace("-3.25", "3"), "thousands or decimals"),
        (GERMAN.replace("1234,5", "1.234").replace("-3,25", "3"), "thousands or decimals"),
        (GERMAN.replace("-3,25", "-3.25"), "'spend' does not use the file's decimal mark"),
    ],
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(bb.DataError, match=message):
        read(content)


def test_a_stated_decimal_mark_settles_thousands(read):
    content = GERMAN.replace("1234,5", "1.234").replace("-3,25", "3")
    assert read(content, decimal=",").to_frame().spend[0] == 1234


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["10", "9"], (9, 10)),
        (["10.0", "9.0"], (9, 10)),
        (["9.0", "9"], (9,)),
        (["true", "false"], ("false", "true")),
        (["2.0", "2.1b"], ("2.0", "2.1b")),
        (["0.5", "1.0"], (0.5, 1.0)),
        (["007", "7"], ("007", "7")),
        (["1.10", "1.1"], ("1.1", "1.10")),
        (["1e3", "1000"], ("1000", "1e3")),
        (["NA", "null"], ("NA", "null")),
        (["9007199254740993", "9007199254740992"], (2**53, 2**53 + 1)),
        (["18446744073709551615", "-1"], (-1, 2**64 - 1)),
    ],
)
def test_action_labels(read, cells, labels):
    log = read("title,played,p\n" + "".join(f"{cell},1,0.5\n" for cell in cells), context=[])
    assert log.actions == labels
    assert list(map(type, log.actions)) == list(map(type, labels))


@pytest.mark.parametrize(
    ("cell", "served"),
    [("2.0", "2.0"), ("2.0", 2), ("2", 2.0), ("TRUE", True), ("true", "true"), ('"2,5"', 2.5)],
)
def test_a_level_in_a_file_matches_the_value_that_is_served(read, cell, served):
    chance = '"0,5"' if "," in cell else "0.5"
    log = read(f"title,played,p,v\na,1,{chance},{cell}\n", context=["v"], categorical=["v"])
    encoder = Encoder.fit(log)
    assert encoder.encode_row(encoder.values({"v": served})).matrix.tolist() == [[1]]


def test_labels_that_look_like_slips_are_pointed_out(read):
    with pytest.warns(UserWarning, match=r"\['UP', 'Up'\]"):
        assert len(read(CLEAN.replace("Up,0", "UP,0")).actions) == 3


def test_long_ids_keep_every_digit_as_context_and_as_users(read):
    ids = [str(2**63 + 1), str(2**63 + 2), str(2**63 + 1)]
    content = "title,played,p,id\n" + "".join(f"a,1,1,{id}\n" for id in ids)
    assert read(content, context=["id"]).to_frame().id.tolist() == ids
    as_integers = bb.Log.from_arrays(
        action=[1] * 3, reward=1, propensity=1, user=np.array(list(map(int, ids)), np.uint64)
    )
    users = read(content, context=[], user="id").user
    assert users[0] == users[2] != users[1]
    np.testing.assert_array_equal(users, as_integers.user)


@pytest.mark.parametrize(
    ("last", "visits", "spend"),
    [
        ("a,1,0.5,007,1.5", "007", 1.5),
        ('a,yes,0.5,NA,"1,234.5"', np.nan, 1234.5),
        ('"a\nb",1,0.5,9007199254740993,1.5\n,,,,', "9007199254740993", 1.5),
    ],
)
def test_what_the_first_rows_did_not_show(read, last, visits, spend):
    rows = "".join(f"a,1,0.5,{row},0.5\n" for row in range(3000))
    frame = read(f"title,played,p,visits,spend\n{rows}{last}\n", context=["visits", "spend"])
    frame = frame.to_frame()
    assert len(frame) == 3001
    np.testing.assert_equal(frame.iloc[-1, -2:].tolist(), [visits, spend])


def test_bad_bytes_far_into_a_file(read):
    with pytest.raises(bb.DataError, match="not utf-8"):
        read((CLEAN + ROWS[1] * 5000).encode() + ROWS[0].encode("cp1252"))


@pytest.mark.parametrize(
    "cells",
    [
        ["2027-01-13 10:00:00", "2027-01-02T09:00"],
        ["2027-01-02T10:00:00Z", "2027-01-02T11:00:00+02:00"],
        ["13/01/2027", "02/01/2027"],
        ["1/13/2027 10:00", "1/2/2027 10:00"],
        ["13 Jan 2027", "2 Jan 2027"],
        ["1800000000000000001", "1800000000000000000"],
        ["10.5", "9"],
    ],
)
def test_times(read, cells):
    rows = "".join(f"a,1,1,{cell}\n" for cell in cells)
    for filler in ("", " \n"):
        later, earlier = read(f"title,played,p,t\n{rows}{filler}", context=[], time="t").time
        assert later > earlier


def test_dates_that_could_be_either_way_round(read):
    with pytest.raises(bb.DataError, match="day or month first"):
        read("title,played,p,t\na,1,1,01/02/2027\na,1,1,02/01/2027\n", context=[], time="t")


def test_available_actions_as_json_lists(read):
    content = 'title,played,p,offer\na,1,0.5,"[""a"",""b""]"\nb,0,1,"[""b""]"\n'
    assert read(content, context=[], available="offer").available.tolist() == [[1, 1], [0, 1]]


def test_columns_are_context_only_if_named(read):
    with pytest.warns(UserWarning, match="leaves out the columns.*country"):
        assert read(CLEAN, context=None).context.names == ()


def test_an_endless_line_is_refused(read):
    with pytest.raises(bb.DataError, match="past the limit"):
        read(gzip.compress(b"a" * 2**25, 1), "plays.csv.gz")


def test_unknown_formats_and_absent_files(read, tmp_path):
    with pytest.raises(bb.DataError, match="format="):
        read(CLEAN, "plays.xlsx")
    with pytest.raises(FileNotFoundError):
        bb.read_log(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("name", "clicks", "smallest"), [("random", 46, 1 / 34), ("bts", 69, 1.65e-4)]
)
def test_open_bandit_dataset(shared, name, clicks, smallest):
    log = bb.read_log(
        shared / "data/open-bandit" / f"{name}-men.csv.gz",
        action="item_id",
        reward="click",
        propensity="propensity_score",
        context=["position", "user_feature_0", "user-item_affinity_3"],
        categorical=["position"],
        time="timestamp",
    )
    assert (len(log), log.actions, log.reward.sum()) == (10_000, tuple(range(34)), clicks)
    assert log.propensity.min() == pytest.approx(smallest, rel=1e-3)
    assert log.context.numeric == ("user-item_affinity_3",)
    assert sorted(log.context.categories["position"].levels) == ["1", "2", "3"]


WORDS = st.text('ab,;"\t\n é', max_size=5).map("<{}>".format)
ROW = st.tuples(
    WORDS,
    st.floats(-1e12, 1e12),
    st.floats(1e-9, 0.999),
    st.none() | WORDS,
    st.floats(allow_infinity=False, min_value=-1e15, max_value=1e15) | st.just(np.nan),
)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.lists(ROW, min_size=1, max_size=6),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), (",", ",")]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_whatever_pandas_writes_reads_back(tmp_path_factory, assert_same, rows, marks, end, codec):
    frame = pd.DataFrame(rows, columns=["action", "reward", "propensity", "level", "number"])
    path = tmp_path_factory.getbasetemp() / "drawn.csv"
    frame.to_csv(path, sep=marks[0], decimal=marks[1], lineterminator=end, encoding=codec)
    context = {"context": ["level", "number"], "categorical": ["level"]}
    assert_same(bb.read_log(path, **context), bb.Log.from_frame(frame, **context))
