"""Point estimates against closed forms and peers."""

import numpy as np
import pytest
from estimators.bandits import ips, snips

import bayesbandit as bb
from bayesbandit.evaluation.overlap import Largest
from bayesbandit.inference.checks import pareto_k
from benchmarks.evaluation import ours, workload

# Open Bandit Pipeline 0.5.7 on `workload(2_000)`, from `benchmarks.evaluation.theirs`.
REFERENCE = {
    "ips": 0.5887339250770631,
    "capped_ips": 0.5591105108474187,
    "snips": 0.5534649985876492,
    "direct": 0.46483401977054367,
    "dr": 0.5501953679271626,
    "sndr": 0.5450816773702968,
    "switch_dr": 0.5501953679271626,
    "shrinkage_dr": 0.5446552428899185,
}


def test_estimates_equal_open_bandit_pipelines():
    found = ours(workload(2_000))
    assert found.keys() == REFERENCE.keys()
    assert found == pytest.approx(REFERENCE, abs=1e-9)


def test_estimates_equal_vw_estimators():
    data = workload(2_000)
    found, chosen = ours(data), data["target"][np.arange(2_000), data["action"]]
    for name, peer in {"ips": ips.Estimator(), "snips": snips.Estimator()}.items():
        for row in zip(data["propensity"], data["reward"], chosen, strict=True):
            peer.add_example(*row)
        assert found[name] == pytest.approx(peer.get(), abs=1e-9)


def test_six_rows_by_hand():
    log = bb.Log.from_arrays(action=list("aaabbb"), reward=[1, 1, 1, 0, 0, 1], propensity=0.5)
    result = bb.evaluate(["a"] * 6, log)
    assert result.estimates.loc[["on_policy", "ips"], "value"].tolist() == pytest.approx([2 / 3, 1])
    smoothing = result.tuning["smoothing"]
    assert result.estimates.loc["log_smoothing", "value"] == pytest.approx(
        np.log1p(2 * smoothing) / smoothing / 2
    )
    assert result.verdict == "undecided"


def test_equal_items_seldom_get_equal_estimates():
    """Two items that pay one time in ten, shown ten times each: every outcome that matters."""
    from scipy.stats import binom

    def estimate(paid):
        reward = np.arange(20) < paid
        log = bb.Log.from_arrays(action=["a"] * 10 + ["b"] * 10, reward=reward, propensity=0.5)
        return bb.evaluate(["a"] * 20, log).estimates.loc["ips", "value"]

    estimates, chances = np.array([estimate(k) for k in range(11)]), binom.pmf(range(11), 10, 0.1)
    assert chances @ np.isclose(estimates[:, None], estimates) @ chances == pytest.approx(
        0.313, abs=5e-4
    )


def test_a_cap_is_used_only_where_it_lowers_the_error():
    rng = np.random.default_rng(0)
    chances, errors = np.r_[0.0005, 0.4995, 0.5], []
    for _ in range(40):
        action = rng.choice(3, 1_000, p=chances)
        log = bb.Log.from_arrays(
            action=action,
            reward=rng.random(1_000) < 0.3,
            propensity=chances[action],
            actions=range(3),
        )
        errors.append(
            bb.evaluate(np.tile([0.1, 0.1, 0.8], (1_000, 1)), log).estimates["value"] - 0.3
        )
    squared = sum(error**2 for error in errors)
    assert squared["capped_ips"] < 0.8 * squared["ips"]

    even = bb.Log.from_arrays(action=[0, 1] * 500, reward=rng.random(1_000) < 0.3, propensity=0.5)
    values = bb.evaluate([0] * 1_000, even).estimates["value"]
    assert values["capped_ips"] == values["ips"]


@pytest.mark.parametrize("shape", [0.3, 0.9])
def test_pareto_k_equals_arvizs(shape):
    from arviz_stats.base import array_stats

    weights = np.random.default_rng(0).pareto(1 / shape, 20_000)
    merged = Largest.of(weights[:9_000]) + Largest.of(weights[9_000:])
    assert pareto_k(merged.weights, 20_000) == pytest.approx(
        array_stats.psislw(-np.log(weights))[1], abs=0.01
    )
