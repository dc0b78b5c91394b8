import json
import subprocess
import sys

import pytest

import bayesbandit as bb
from bayesbandit.cli import main

ROLES = "--action title --reward played --propensity p"
FIT = f"fit plays.csv {ROLES} --context country,device age hour"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder with two logs, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    world = bb.simulation.Streaming()
    names = {"action": "title", "reward": "played", "propensity": "p"}
    for seed, name in enumerate(("plays.csv", "later.csv")):
        world.log(3_000, seed=seed).to_frame().rename(columns=names).to_csv(name, index=False)
    world.action_features.to_csv("titles.csv")
    return lambda line: (main(line.split()), *capsys.readouterr())


@pytest.fixture
def facts(run):
    def parsed(line):
        status, out, err = run(f"{line} --json")
        assert status == 0, err
        return json.loads(out, parse_constant=pytest.fail)

    return parsed


def later():
    columns = ["country", "device", "age", "hour"]
    return bb.read_log(
        "later.csv", action="title", reward="played", propensity="p", context=columns
    )


@pytest.mark.parametrize(
    "line", ["demo --rows 12000", pytest.param("demo", marks=pytest.mark.slow)]
)
def test_the_demo_learns_a_policy_that_truly_beats_its_logger(facts, tmp_path, line):
    found, world = facts(line), bb.simulation.Streaming()
    truth = world.value(bb.load(found["output"]))
    assert found["verdict"] == "ship"
    assert truth == pytest.approx(found["policies"][found["best"]]["truth"])
    assert truth > 1.5 * world.value(world.logger)
    for each in found["policies"].values():
        assert abs(each["value"] - each["truth"]) < each["upper"] - each["lower"] < 0.25
    assert "The certificate" in (tmp_path / found["report"]).read_text(encoding="utf-8")


def test_fit_judges_on_rows_that_evaluate_finds_again(facts, run):
    fitted = facts(FIT)
    assert (fitted["model"], fitted["fit_rows"], fitted["rows"]) == ("Logistic", 2_100, 900)
    again = facts(f"evaluate policy.bandit plays.csv {ROLES}")
    assert again == {name: fitted[name] for name in again}
    status, out, err = run(f"evaluate policy.bandit plays.csv {ROLES}")
    assert (status, out[:8]) == (0, "Verdict:")
    assert "900 held-out rows" in err


@pytest.mark.parametrize("options", ["--holdout 0", "--seed 5", "--holdout 0.1"])
def test_training_rows_are_never_judged_on(run, options):
    assert run(f"{FIT} {options}")[0] == 0
    status, out, err = run(f"evaluate policy.bandit plays.csv {ROLES}")
    assert (status, out) == (1, "")
    assert "was fitted on rows of plays.csv" in err


def test_a_second_file_gives_what_python_gives(facts, tmp_path):
    fitted = facts(f"{FIT} --test later.csv --action-features titles.csv --floor 0.1 --level 0.9")
    policy = bb.load("policy.bandit")
    result = bb.evaluate(policy, later(), level=0.9)
    assert (policy.floor, policy.posterior.rows) == (0.1, 3_000)
    assert any("genre" in name for name in policy.posterior.idata["posterior"]["effect"].values)
    assert fitted["lift"] == pytest.approx(result.lift._asdict())
    written = facts(f"report policy.bandit later.csv {ROLES} --level 0.9 -o page.html")
    assert written["lift"] == pytest.approx(fitted["lift"])
    assert (tmp_path / "page.html").read_text(encoding="utf-8").startswith("<!doctype html>")


def test_several_policies_are_compared(facts):
    crm = facts(f"{FIT} --policy crm -o crm.bandit")
    assert crm["certificate"]["lower"] == bb.load("crm.bandit").certificate.lower
    facts(f"fit plays.csv {ROLES} --context device --model beta-bernoulli")
    found = facts(f"evaluate policy.bandit crm.bandit later.csv {ROLES}")
    expected = bb.compare({name: bb.load(name) for name in found["policies"]}, later())
    assert (found["best"], found["verdict"]) == (expected.best, expected.verdict)


def test_a_posterior_is_diagnosed(facts):
    bb.rewards.Logistic().fit(later(), seed=0).save("model.bandit")
    found = facts(f"evaluate model.bandit plays.csv {ROLES}")
    assert "calibration" in [check["name"] for check in found["checks"]]


def test_numbers_that_are_labels_stay_labels(facts):
    fitted = facts(f"{FIT} --categorical hour --test later.csv")
    assert "hour" in bb.load("policy.bandit").encoder.categorical
    assert facts(f"evaluate policy.bandit later.csv {ROLES}")["value"] == fitted["value"]


def test_estimated_propensities_are_marked(facts):
    assert facts(f"{FIT} --estimate-propensities")["estimated_propensities"]
    assert facts(f"evaluate policy.bandit plays.csv {ROLES} --estimate-propensities")["rows"] == 900


@pytest.mark.parametrize(("reward", "model"), [("age", "Linear"), ("minutes", "Hurdle")])
def test_the_model_suits_the_rewards(facts, reward, model):
    frame = bb.simulation.Streaming(reward="minutes").log(2_000).to_frame()
    frame.rename(columns={"reward": "minutes"}).to_csv("minutes.csv")
    assert facts(f"fit minutes.csv --reward {reward} --context device")["model"] == model


@pytest.mark.slow
def test_a_model_in_a_file(facts, run, tmp_path):
    (tmp_path / "rates.py").write_text(
        "import pymc as pm\n"
        "def build(data):\n"
        "    rate = pm.Beta('rate', 1, 9, dims='action')\n"
        "    mean = pm.Deterministic('mean', rate[data.action])\n"
        "    pm.Bernoulli('reward', mean, observed=data.reward)\n"
    )
    fitted = facts(f"fit plays.csv {ROLES} --context --model rates.py --method advi")
    line = f"evaluate policy.bandit plays.csv {ROLES}"
    assert facts(f"{line} --model rates.py")["value"] == pytest.approx(fitted["value"])
    assert run(line)[0] == 1


def test_forgetting_the_context_is_warned_of_in_a_line(run):
    status, _, err = run(f"fit plays.csv {ROLES}")
    assert (status, err.count("\n")) == (0, 1)
    assert err.startswith("bayesbandit: warning:")
    assert "country" in err


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("", 2, "required"),
        ("fit", 2, "LOG"),
        (f"{FIT} --policy best", 2, "thompson"),
        ("fit absent.csv", 1, "absent.csv: No such file"),
        ("fit plays.csv", 1, "'action'"),
        (f"{FIT} --context height", 1, "'height'"),
        (f"{FIT} --reward age", 1, "cannot be context"),
        (f"{FIT} --propensity none", 1, "--estimate-propensities"),
        (f"{FIT} --holdout 1.5", 1, "between 0 and 1"),
        (f"{FIT} --holdout 0 --report page.html", 1, "needs rows"),
        (f"{FIT} --test plays.csv", 1, "shares rows"),
        (f"{FIT} --model forest", 1, "logistic"),
        (f"{FIT} --model absent.py", 1, "absent.py"),
        (f"{FIT} --policy crm --method nuts", 1, "no reward model"),
        (f"{FIT} --encoding klingon", 2, "klingon"),
        (f"{FIT} --action-features later.csv", 1, "twice"),
        (f"{FIT} -o plays.csv", 1, "another file"),
        (f"{FIT} -o absent/policy.bandit", 1, "folder"),
        ("evaluate plays.csv plays.csv", 1, "cannot be loaded"),
        ("report a.bandit plays.csv -o plays.csv", 1, "another file"),
        ("demo --rows 5", 1, "1,000"),
    ],
)
def test_errors_take_one_line_and_change_nothing(run, tmp_path, line, status, words):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    found, out, err = run(line)
    assert (found, out, err.count("\n")) == (status, "", 1)
    assert words in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_policy_is_replaced_only_by_name(run, tmp_path):
    (path := tmp_path / "policy.bandit").write_text("months of learning")
    assert run(FIT)[0] == 1
    assert path.read_text() == "months of learning"
    assert run(f"{FIT} -o policy.bandit")[0] == 0
    assert bb.load(path).posterior.rows == 2_100


def test_help_imports_no_heavy_library():
    line = [sys.executable, "-X", "importtime", "-m", "bayesbandit", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert all(name in done.stdout for name in ("demo", "fit", "evaluate", "report"))
    assert "numpy" not in done.stderr
