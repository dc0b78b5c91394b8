import datetime
import decimal
import json
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import bayesbandit as bb
from bayesbandit import storage
from tests.fuzz.mutations import members
from tests.storage.examples import CONTEXTS, EXAMPLES, FOLDER, FOLDERS, answers, load, plays, save

SEEDED = settings(max_examples=60, derandomize=True, deadline=None, database=None)
POLICIES = ["thompson", "epsilon-greedy", "mixed-logit", "ucb1", "softmax"]


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def test_every_kind_has_a_file_of_the_current_version():
    manifests = b"".join(members(x.read_bytes())["manifest.json"] for x in FOLDER.glob("*.bandit"))
    assert [kind for kind in storage.KINDS if f'"kind":"{kind}"'.encode() not in manifests] == []


@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_files_of_every_version_give_their_numbers_and_save_again(folder, name, tmp_path):
    expected = json.loads((folder / "expected.json").read_text())[name]
    item = load(folder / f"{name}.bandit")
    np.testing.assert_allclose(answers(item), expected, rtol=1e-3, atol=1e-3)
    save(item, tmp_path / "again.bandit")
    again = load(tmp_path / "again.bandit")
    assert type(again) is type(item)
    np.testing.assert_array_equal(answers(again), answers(item))


@pytest.mark.parametrize("name", ["thompson", "boltzmann", "linucb", "bayes-ucb"])
def test_a_version_1_regression_goes_on_learning_like_a_new_one(name):
    old, new = (bb.load(folder / f"{name}.bandit") for folder in (FOLDERS[0], FOLDER))
    log = plays(2_000, seed=1)
    for policy in (old, new):
        policy.add_action("new")
        policy.update_from(log)
    (mean, sd), (expected_mean, expected_sd) = answers(old.posterior), answers(new.posterior)
    assert (abs(mean - expected_mean) < 0.3 * expected_sd).all()
    np.testing.assert_allclose(sd, expected_sd, rtol=0.2)


@pytest.mark.parametrize("name", ["thompson", "greedy", "linucb", "bayes-ucb", "epsilon-greedy"])
@settings(SEEDED, max_examples=4)
@given(st.lists(st.tuples(st.sampled_from(CONTEXTS), st.integers(0, 1)), max_size=6), st.data())
def test_saving_at_any_point_changes_nothing(tmp_path_factory, name, outcomes, data):
    path = tmp_path_factory.getbasetemp() / "drawn.bandit"
    kept, reloaded = (bb.load(FOLDER / f"{name}.bandit") for _ in range(2))
    for x, reward in outcomes:
        action = data.draw(st.sampled_from(kept.actions))
        kept.update(x, action, reward)
        reloaded.update(x, action, reward)
        reloaded.save(path)
        reloaded = bb.load(path)
    np.testing.assert_allclose(answers(reloaded), answers(kept), atol=1e-9)


def test_another_process_learns_the_same_and_never_imports_pymc(tmp_path):
    log = plays()
    policy = bb.ThompsonSampling(bb.rewards.Logistic().fit(log.head(50), "laplace", seed=0))
    policy.save(tmp_path / "policy.bandit")
    rows = log.take(slice(50, 60))
    rows.to_parquet(tmp_path / "rows.parquet")
    code = f"""
import json, sys
import bayesbandit as bb
for path in sys.argv[3:]:
    assert bb.load(path).decide({CONTEXTS[0]}).propensity > 0
assert not sys.modules.keys() & {{"pandas", "xarray", "scipy.stats", "scipy.optimize"}}
policy = bb.load(sys.argv[1])
before = policy.probability_matrix({CONTEXTS}).tolist()
policy.update_from(bb.read_log(sys.argv[2]))
print(json.dumps([before, policy.probability_matrix({CONTEXTS}).tolist()]))
assert not sys.modules.keys() & {{"pymc", "pytensor", "arviz"}}
"""
    saved = (FOLDER / f"{name}.bandit" for name in POLICIES)
    before, after = json.loads(
        python(code, tmp_path / "policy.bandit", tmp_path / "rows.parquet", *saved)
    )
    np.testing.assert_allclose(before, answers(policy), atol=1e-12)
    policy.update_from(rows)
    np.testing.assert_allclose(after, answers(policy), atol=1e-9)
    assert not np.allclose(before, after, atol=1e-3)


def test_a_package_folder_that_cannot_be_written(tmp_path):
    """A file in the place of each cache folder stops even root from writing there."""
    package = tmp_path / "bayesbandit"
    shutil.copytree(Path(bb.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    environment = {key: value for key, value in os.environ.items() if "NUMBA" not in key}
    environment |= {"HOME": str(home), "XDG_CACHE_HOME": str(home), "PYTHONPATH": str(tmp_path)}
    code = f"import sys, bayesbandit as bb; bb.load(sys.argv[1]).decide({CONTEXTS[0]}); print(bb)"
    before = set(tmp_path.rglob("*"))
    assert str(package) in python(code, FOLDER / "softmax.bandit", env=environment, cwd=tmp_path)
    assert set(tmp_path.rglob("*")) == before


def test_each_load_draws_afresh_unless_seeded(tmp_path):
    bb.Uniform(range(1000), seed=0).save(path := tmp_path / "policy.bandit")
    assert len({bb.load(path).decide().action for _ in range(20)}) > 10
    assert len({bb.load(path, seed=1).decide().action for _ in range(5)}) == 1


def test_remembered_decisions_keep_their_gaps(tmp_path):
    policy = bb.Uniform(["a", "b"], ["age", "device"], ["device"])
    ids = [policy.decide({"age": x, "device": x}).id for x in (np.nan, pd.NA, None, np.int8(3))]
    policy.save(tmp_path / "policy.bandit", decisions=True)
    loaded = bb.load(tmp_path / "policy.bandit")
    for id in ids:
        loaded.reward(id, 1)
    assert loaded.to_log().to_frame().age.fillna(-1).tolist() == [-1, -1, -1, 3]


@pytest.mark.parametrize(
    "label",
    [
        2**200,
        "007",
        "\ud800<é>",
        float("inf"),
        None,
        b"\x00\xff",
        ("a", (1, 2.5)),
        uuid.UUID(int=5),
        decimal.Decimal("9.90"),
        datetime.date(2027, 1, 2),
        np.datetime64("2027-01-02T03:04", "ns"),
        pd.Timestamp("2027-01-02 03:04", tz="Europe/Paris"),
    ],
    ids=ascii,
)
def test_labels_come_back_equal(label, tmp_path):
    policy = bb.Uniform([label, "other"])
    policy.save(tmp_path / "policy.bandit")
    loaded = bb.load(tmp_path / "policy.bandit")
    assert loaded.actions == policy.actions
    assert loaded.actions.position(label) == 0


@pytest.mark.parametrize("label", [frozenset([1]), pd.Timestamp(1), pd.Interval(0, 1)], ids=ascii)
def test_labels_that_would_not_are_refused(label, tmp_path):
    with pytest.raises(bb.DataError, match="cannot be saved"):
        bb.Uniform([label]).save(tmp_path / "policy.bandit")
    assert list(tmp_path.iterdir()) == []


STATES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.dates()
    | hnp.arrays(st.sampled_from(["?", "i8", "u8", "f4", "f8"]), hnp.array_shapes(max_side=2)),
    lambda inner: (
        st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(st.sampled_from(["kind", "fields", "array", "date"]), inner)
    ),
    max_leaves=8,
)


@SEEDED
@given(STATES)
def test_any_state_survives_json(state):
    text = json.dumps(storage.to_json(state, arrays := []), allow_nan=False)
    np.testing.assert_equal(storage.from_json(json.loads(text), arrays.__getitem__), state)
