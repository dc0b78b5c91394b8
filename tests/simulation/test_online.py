"""The side-by-side runner, and what it shows about exploration."""

import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

import bayesbandit as bb
from bayesbandit import simulation as sim
from bayesbandit.simulation.seeds import trials

COINS = sim.Bernoulli([0.2, 0.35, 0.5])


class Counting(bb.Uniform):
    """Always takes the action whose number is how many rewards it has heard of."""

    heard = 0

    def _rule(self, x, available):
        return np.eye(len(self.actions))[[self.heard]]

    def _learn(self, values, action, reward):
        assert action <= self.heard
        self.heard += 1


def beta(world=COINS):
    return world.prior(bb.rewards.BetaBernoulli())


def final(result):
    return result.regret_mean.isel(round=-1).to_pandas()


@pytest.mark.parametrize(
    ("batch", "delay", "heard"),
    [
        (1, 0, [0, 1, 2, 3, 4, 5, 6]),
        (3, 0, [0, 0, 0, 3, 3, 3, 6]),
        (1, 2, [0, 0, 0, 1, 2, 3, 4]),
        (3, 2, [0, 0, 0, 1, 1, 1, 4]),
    ],
)
def test_rewards_arrive_when_they_should(batch, delay, heard):
    policy = Counting(range(7))
    result = sim.run(sim.Bernoulli([0.5] * 7), {"it": policy}, 7, seeds=1, batch=batch, delay=delay)
    assert result.log.item().action.tolist() == heard
    assert policy.heard == 0


def test_a_delay_counts_whole_visits():
    world = sim.Fatigue(steps=2)
    result = sim.run(world, {"it": Counting(world.actions)}, 3, seeds=1, delay=1, batch=2)
    assert result.log.item().slots.action.tolist() == [0, 0, 0, 0, 2, 2]


def test_regret_and_rewards_are_those_of_the_log():
    world = sim.Streaming()
    result = sim.run(world, {"logger": world.logger}, 12_000, seeds=[7]).squeeze()
    log = result.log.item()
    expected, taken = world.expected(log).values, (np.arange(len(log)), log.action)
    np.testing.assert_allclose(result.regret, np.cumsum(expected.max(1) - expected[taken]))
    np.testing.assert_allclose(log.propensity, world.logger.probability_matrix(log)[taken])
    np.testing.assert_array_equal(result.reward, log.reward)


def test_policies_meet_the_same_luck_and_seeds_differ():
    result = sim.run(COINS, {"best": bb.Uniform([2]), "uniform": COINS.logger}, 300, seeds=2)
    best, uniform = result.log.sel(seed=0).values
    alike = uniform.action == 2
    np.testing.assert_array_equal(best.reward[alike], uniform.reward[alike])
    assert (result.log.sel(policy="uniform", seed=1).item().action != uniform.action).any()
    alone = sim.run(COINS, {"uniform": COINS.logger}, 300, seeds=[1])
    assert alone.regret.equals(result.regret.sel(policy=["uniform"], seed=[1]))


def test_a_policy_gets_numbers_as_numbers_in_its_own_order():
    world = sim.Streaming()
    prior = bb.rewards.Logistic().prior(world.actions, ["hour", "device"])

    class Checking(bb.ThompsonSampling):
        def update(self, x, action, reward):
            assert (type(x[0]), type(x[1])) == (float, str)
            super().update(x, action, reward)

    assert sim.run(world, {"it": Checking(prior)}, 5, seeds=1).regret.size == 5
    with pytest.raises(bb.DataError, match="weather"):
        sim.run(world, {"it": bb.Uniform(world.actions, ["weather"])}, 5, seeds=1)


def test_the_band_is_students_interval():
    from scipy import stats

    end = sim.run(COINS, {"uniform": COINS.logger}, 50, seeds=6).isel(policy=0, round=-1)
    interval = stats.ttest_1samp(end.regret.values, 0).confidence_interval()
    assert (end.regret_lower.item(), end.regret_upper.item()) == pytest.approx(interval)


def test_thompson_regret_is_sublinear_and_epsilon_greedys_linear():
    policies = {"thompson": bb.ThompsonSampling(beta()), "epsilon": bb.EpsilonGreedy(beta(), 0.1)}
    regret = sim.run(COINS, policies, 8_000, seeds=4).regret_mean
    thompson, epsilon = (regret.sel(round=8_000) - regret.sel(round=4_000)).values / 4_000
    assert epsilon == pytest.approx(0.1 * 0.15, rel=0.15)  # Epsilon times the mean gap, for ever.
    assert thompson < epsilon / 10
    assert regret.sel(policy="thompson", round=8_000) < 2 * regret.sel(
        policy="thompson", round=1_000
    )


def test_greedy_sometimes_settles_on_the_wrong_action():
    policies = {"greedy": bb.Greedy(beta()), "thompson": bb.ThompsonSampling(beta())}
    regret = sim.run(COINS, policies, 500, seeds=20).regret
    stuck = (regret.sel(round=500) - regret.sel(round=400) > 0.14 * 100).sum("seed")
    assert stuck.sel(policy="greedy") >= 3
    assert stuck.sel(policy="thompson") == 0


def test_late_rewards_cost_regret():
    world = sim.Bernoulli(np.linspace(0.05, 0.5, 10))
    policies = {"thompson": bb.ThompsonSampling(beta(world))}
    prompt = final(sim.run(world, policies, 600, seeds=4)).thompson
    for late in {"batch": 300}, {"delay": 300}:
        assert final(sim.run(world, policies, 600, seeds=4, **late)).thompson > 1.3 * prompt


@pytest.mark.parametrize(
    ("world", "model"),
    [
        (sim.Linear(n_actions=4, n_features=3), "Linear"),
        (sim.Logistic(n_actions=4, n_features=3), "Logistic"),
        (sim.Labelled(np.eye(3)[np.arange(30) % 3], np.arange(30) % 3), "Logistic"),
        (sim.Slates(sim.Logistic(n_actions=5, n_features=2), (1, 0.8)), "Logistic"),
    ],
)
def test_thompson_sampling_learns_each_world(world, model):
    thompson = bb.ThompsonSampling(world.prior(getattr(bb.rewards, model)()))
    regret = final(sim.run(world, {"thompson": thompson, "uniform": world.logger}, 600, seeds=2))
    assert 0 < regret.thompson < 0.4 * regret.uniform


@pytest.mark.slow
def test_forgetting_pays_when_tastes_drift():
    world = sim.Streaming(drift=10_000)
    prior = world.prior(bb.rewards.Logistic())
    policies = {
        "remembers": bb.ThompsonSampling(prior),
        "forgets": bb.ThompsonSampling(prior, half_life=4_000),
    }
    regret = final(sim.run(world, policies, 30_000, seeds=1))
    assert regret.forgets < regret.remembers


def test_a_cluster_gives_the_results_of_the_plain_loop(tmp_path):
    distributed = pytest.importorskip("distributed")
    world = sim.Streaming()
    policies = {"thompson": bb.ThompsonSampling(world.prior(bb.rewards.Logistic()))}

    def experiments():
        online = sim.run(world, policies, 200, seeds=4, delay=3)
        loop = sim.feedback_loop(world, {"it": sim.most_played}, users=50, generations=2, seeds=2)
        study = sim.study_estimators(world, bb.Uniform(world.actions), 300, seeds=3)
        logs = [log.to_frame().to_xarray() for log in online.log.values.flat]
        return online.drop_vars("log"), loop, study, *logs

    settings = {"n_workers": 2, "threads_per_worker": 1, "local_directory": tmp_path}
    settings |= {
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(host="127.0.0.1", **settings) as cluster,
        distributed.Client(cluster) as client,
        distributed.get_task_stream(client) as tasks,
    ):
        spread = experiments()
    assert len(tasks.data) >= 4 + 2 + 3
    for remote, local in zip(spread, experiments(), strict=True):
        xr.testing.assert_allclose(remote, local, rtol=1e-9, atol=0)


def test_seeds_run_in_a_loop_without_dask(monkeypatch):
    monkeypatch.setitem(sys.modules, "dask", None)
    assert trials(pow, {"two": 2, "three": 3}, [0, 2]) == [[1, 4], [1, 9]]


def test_simulating_imports_neither_pymc_nor_matplotlib():
    code = """
import sys
import bayesbandit as bb
world = bb.simulation.Logistic()
bb.simulation.run(world, {"it": bb.ThompsonSampling(world.prior(bb.rewards.Logistic()))}, 10)
assert not {"pymc", "matplotlib"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)


@pytest.mark.parametrize(
    "bad",
    [{"rounds": 0}, {"batch": 0}, {"delay": -1}, {"seeds": 0}, {"seeds": [1, 1]}, {"seeds": [-1]}],
)
def test_bad_settings_are_refused_by_name(bad):
    with pytest.raises(ValueError, match=next(iter(bad)).rstrip("s")):
        sim.run(COINS, {"uniform": COINS.logger}, **{"rounds": 5, **bad})


def test_policies_must_be_named_policies():
    with pytest.raises(TypeError, match="mapping"):
        sim.run(COINS, [COINS.logger], 5)
    with pytest.raises(TypeError, match="Expected a policy"):
        sim.run(COINS, {"posterior": beta()}, 5)
