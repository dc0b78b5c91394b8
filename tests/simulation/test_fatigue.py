"""Where recommendations change the user, a myopic bandit earns less than a far-sighted rule."""

import itertools

import numpy as np
import pytest
from scipy.special import expit

import bayesbandit as bb
from bayesbandit import simulation as sim
from bayesbandit.simulation.fatigue import VIDEOS


def test_values_agree_with_trying_every_sequence():
    def plays(videos):
        fatigue = total = 0
        for appeal, change in videos:
            total, fatigue = total + expit(appeal - 0.5 * fatigue), max(fatigue + change, 0)
        return total

    world, totals = sim.Fatigue(), list(map(plays, itertools.product(VIDEOS.values(), repeat=6)))
    assert world.value(world.far_sighted) == pytest.approx(max(totals))
    assert world.value(world.logger) == pytest.approx(np.mean(totals))
    assert world.value(world.myopic) == pytest.approx(plays([VIDEOS["clickbait"]] * 6))


def test_a_bandit_learns_its_way_to_less_than_chance_earns():
    world = sim.Fatigue()
    bandit = bb.ThompsonSampling(world.prior(bb.rewards.Logistic()))
    result = sim.run(world, {"bandit": bandit, "far": world.far_sighted}, 1_500, seeds=2)
    late = result.reward.sel(round=slice(1_000, None)).mean(["seed", "round"]).to_pandas()
    assert late.bandit < world.value(world.logger) - 0.2
    assert late.bandit < 0.8 * late.far
    np.testing.assert_allclose(result.regret.sel(policy="far"), 0, atol=1e-9)


def test_myopia_costs_nothing_when_users_do_not_tire():
    world = sim.Fatigue(strength=0)
    assert world.value(world.myopic) == pytest.approx(world.value(world.far_sighted))
