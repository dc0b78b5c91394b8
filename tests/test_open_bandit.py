"""The whole job on real logs: fit on the Thompson log, evaluate on the uniform one."""

import json

import numpy as np
import pandas as pd
import pytest

import bayesbandit as bb
from bayesbandit.cli import main

ROLES = {"action": "item_id", "reward": "click", "propensity": "propensity_score"}
CONTEXT = ["position", *(f"user_feature_{n}" for n in range(4))]


@pytest.fixture(scope="module")
def files(shared):
    return [shared / "data" / "open-bandit" / f"{name}-men.csv.gz" for name in ("bts", "random")]


def direct_ips(policy, path):
    frame = pd.read_csv(path)
    chances = policy.probabilities(frame).sel(action=np.arange(34)).values
    chosen = chances[np.arange(len(frame)), frame["item_id"]]
    return np.mean(frame["click"] * chosen / frame["propensity_score"])


@pytest.mark.parametrize("learner", ["thompson", "crm"])
def test_from_python(files, learner, tmp_path):
    train, test = (
        bb.read_log(x, **ROLES, context=CONTEXT, categorical=["position"]) for x in files
    )
    assert (len(train), train.reward.sum(), test.reward.sum()) == (10_000, 69, 46)
    if learner == "crm":
        policy = bb.BayesianCRM().fit(train, seed=0)
    else:
        policy = bb.ThompsonSampling(bb.rewards.Logistic().fit(train, seed=0))
    policy.save(tmp_path / "policy.bandit")
    report = bb.report(bb.load(tmp_path / "policy.bandit"), test)
    result = report.result
    assert result.estimates["value"]["ips"] == pytest.approx(direct_ips(policy, files[1]), 1e-9)
    assert result.logger.value == pytest.approx(0.0046)
    assert result.verdict == "undecided"
    assert result.lift.lower < 0 < result.lift.upper
    assert report.title.startswith("Undecided")


def test_from_the_command_line(files, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    thompson, uniform = map(str, files)
    roles = [word for role, name in ROLES.items() for word in (f"--{role}", name)]
    columns = ["--context", *CONTEXT, "--categorical", "position"]
    assert main(["fit", thompson, *roles, *columns, "--holdout", "0"]) == 0
    capsys.readouterr()
    assert main(["evaluate", "policy.bandit", uniform, *roles, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    expected = direct_ips(bb.load("policy.bandit"), uniform)
    assert found["estimates"]["ips"]["value"] == pytest.approx(expected, 1e-9)
    assert (found["verdict"], found["rows"]) == ("undecided", 10_000)
    assert main(["report", "policy.bandit", uniform, *roles]) == 0
    assert "<h1>Undecided" in (tmp_path / "report.html").read_text(encoding="utf-8")
