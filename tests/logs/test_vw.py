import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesbandit as bb


@pytest.fixture
def read(tmp_path):
    def read(content, format="vw", **options):
        (tmp_path / "events").write_bytes(content.encode())
        return bb.read_log(tmp_path / "events", format=format, **options)

    return read


@pytest.fixture
def outside(shared):
    return lambda name, format: bb.read_log(shared / "data/vowpal-wabbit" / name, format=format)


def ips_of_each_action(log):
    return np.bincount(log.action, log.reward / log.propensity, len(log.actions)) / len(log)


def event(**changes):
    record = {
        "_label_cost": -1,
        "_label_probability": 0.75,
        "_labelIndex": 1,
        "a": [2, 1],
        "p": [0.75, 0.25],
        "c": {"user": {"age": 30, "city": "Oslo"}, "_multi": [{"_tag": "x"}, {"_tag": "y"}]},
    }
    return json.dumps({key: x for key, x in (record | changes).items() if x is not None}) + "\n"


def test_outside_dsjson(outside):
    log = outside("dsjson_cb.json", "dsjson")
    assert (len(log), len(log.actions), log.reward.sum()) == (23, 4, 12)
    expected = [0.306905, 0.051151, 0.153453, 0.102302]
    np.testing.assert_allclose(ips_of_each_action(log), expected, atol=1e-6)
    weights = 0.25 / log.propensity
    assert np.mean(weights * log.reward) == pytest.approx(0.153453, abs=1e-6)
    assert np.average(log.reward, weights=weights) == pytest.approx(0.169014, abs=1e-6)


def test_outside_dsjson_with_dropped_rows(outside):
    log = outside("cb_simple_pdrop.json", "dsjson")
    assert (log.action[0], log.reward[0], log.propensity[0]) == (1, 1, 0.5)
    assert log.weight[0] == pytest.approx(10)


def test_outside_cb(outside):
    log = outside("cb_eval", "vw")
    assert (len(log), log.actions) == (8, (1, 2))
    assert ips_of_each_action(log).tolist() == [0, -1]
    assert log.context.numbers[0].tolist() == [1, 2]


def test_outside_cb_adf(outside):
    with pytest.warns(UserWarning, match="change from event to event"):
        log = outside("cb_test.ldf", "vw")
    assert (log.action.tolist(), log.reward.tolist()) == ([0, 1], [-1, 0])
    assert log.available.sum(1).tolist() == [3, 2]


def test_outside_slates(outside):
    log = outside("slates_simple.txt", "vw")
    assert log.reward.tolist() == [-0.8, -0.8]
    among_the_slots_own = log.slots.action - log.slots.available.argmax(1)
    assert among_the_slots_own.tolist() == [1, 0, 1, 0]
    assert log.slots.propensity.tolist() == [0.8, 0.6, 0.8, 0.6]
    np.testing.assert_allclose(log.propensity, 0.48)


def test_cb_features_tags_and_available_actions(read):
    log = read("3:-2:0.5 'id |u:2 age:4 new new | x\r\n| unlabelled\n1 2:1:0.25 id|u age:1")
    assert (log.actions, log.action.tolist(), log.reward.tolist()) == ((1, 2, 3), [2, 1], [2, -1])
    assert log.context.names == ("u^age", "u^new", "x")
    assert log.context.numbers.tolist() == [[8, 4, 1], [1, 0, 0]]
    assert log.available.tolist() == [[True, True, True], [True, True, False]]


@pytest.mark.parametrize("names", [("|a drama", "|a comedy"), ("'x |a drama", "'y |a comedy")])
def test_an_action_is_the_same_wherever_it_is_listed(read, names):
    one, two = names
    log = read(f"shared |s a\n0:-1:0.5 {one}\n{two}\n\nshared|s b\n{two}\n0:0:0.5 {one}")
    assert (len(log.actions), log.action.tolist()) == (2, [0, 0])
    assert log.action_features.to_frame().to_dict("list") == {
        "a^drama": [1, 0],
        "a^comedy": [0, 1],
    }


def test_ids_among_the_features_are_refused_until_left_out(read):
    content = "".join(f"1:0:1 |user u{row} |page a{row % 2}\n" for row in range(10_001))
    with pytest.raises(bb.DataError, match=r"10,003 features.*`context`"):
        read(content)
    assert read(content, context=["page"]).context.names == ("page^a0", "page^a1")


def test_many_rare_features_stay_sparse(read):
    log = read("".join(f"1:0:1 | w{row % 5000}\n" for row in range(5000)))
    assert log.context.sparse
    assert log.context.numbers.diagonal().all()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("| a\n| b\n", "empty"),
        ("1:0:1 | a\n1:0:50 | a\n", "Line 2 has the propensity 50"),
        ("1:nan:0.5 | a\n", "Line 1 has the cost nan"),
        ("1:0 | a\n", "Line 1 .*action:cost:probability"),
        ("0:0:0.5 | a\n", "from 1 to"),
        ("999999999:0:0.5 | a\n", "from 1 to 10,000"),
        ("1:0:0.5 | a:b\n", "Line 1 has a feature"),
        ("title,played\n", "no '[|]'"),
        ("shared | s\n0:1:0.5 | a\n0:1:0.5 | b\n", "Line 3 .*one label"),
        ("shared | s\n0:1:0.5 | a\nshared | s\n| b\n", "Line 3 .*blank line"),
        ("slates shared 1 |\nslates action 0 | a\nslates slot 3:0.5 |\n", "Line 3 chooses"),
        ("slates shared 1 |\nslates action 1 | a\nslates slot 0:0.5 |\n", "do not match"),
    ],
)
def test_text_refusals_name_the_line(read, content, message):
    with pytest.raises(bb.DataError, match=message):
        read(content)


def test_dsjson_skips_what_is_no_decision(read):
    others = '{"RewardValue": 1, "EventId": "e"}\n{"RewardFunctionType": "Earliest"}\n'
    log = read(others + event(_skipLearn=True) + event(), "dsjson")
    assert (log.actions, log.action.tolist()) == (("x", "y"), [1])
    assert log.logging_probabilities.tolist() == [[0.25, 0.75]]
    assert log.to_frame().iloc[0, 3:5].to_dict() == {"user.age": 30, "user.city": "Oslo"}


def test_an_absent_dsjson_number_is_missing_and_not_zero(read):
    log = read(event() + event(c={"_multi": [{"_tag": "x"}, {"_tag": "y"}]}), "dsjson")
    np.testing.assert_array_equal(log.context.numbers, [[30], [np.nan]])


def test_a_row_that_might_have_been_dropped_stands_for_several(read):
    log = read(event(pdrop=0.75) + event(_label_cost=0), "dsjson")
    assert np.average(log.reward, weights=log.weight) == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pdrop": 1}, "'pdrop' 1"),
        ({"_label_cost": None}, "no '_label_cost'"),
        ({"_labelIndex": 2}, "outside the 2"),
        ({"_label_probability": 0}, "outside"),
        ({"c": []}, "not a DSJSON decision"),
        ({"_outcomes": []}, "slots"),
    ],
)
def test_dsjson_refusals_name_the_line(read, changes, message):
    with pytest.raises(bb.DataError, match=f"Line 2 .*{message}"):
        read(event() + event(**changes), "dsjson")


DECISION = st.tuples(
    st.permutations("abc"), st.floats(-9, 9), st.floats(1e-6, 1), st.floats(-1e6, 1e6)
)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.lists(DECISION, min_size=2, max_size=5))
def test_the_three_formats_agree(tmp_path_factory, decisions):
    texts = {"cb.vw": "", "adf.vw": "", "events.dsjson": ""}
    for order, cost, p, x in decisions:
        texts["cb.vw"] += f"{'abc'.index(order[1]) + 1}:{cost}:{p} | x:{x}\n"
        texts["adf.vw"] += "shared | x:{}\n| {}\n0:{}:{} | {}\n| {}\n\n".format(
            x, order[0], cost, p, *order[1:]
        )
        shared = {"x": x, "_multi": [{"_tag": tag} for tag in order]}
        texts["events.dsjson"] += event(_label_cost=cost, _label_probability=p, c=shared)
    expected = [(order[1], -cost, p, x) for order, cost, p, x in decisions]
    for name, text in texts.items():
        (path := tmp_path_factory.getbasetemp() / name).write_text(text)
        frame = bb.read_log(path).to_frame().iloc[:, :4]
        frame["action"] = [{1: "a", 2: "b", 3: "c"}.get(x, x) for x in frame.action]
        assert list(frame.itertuples(index=False, name=None)) == expected
