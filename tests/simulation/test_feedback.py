"""The rich get richer under a greedy recommender, and what each remedy repairs."""

import numpy as np
import pytest

import bayesbandit as bb
from bayesbandit import simulation as sim
from bayesbandit.simulation.feedback import _similarity

WORLD = sim.Streaming()


@pytest.fixture(scope="module")
def loop():
    return sim.feedback_loop(WORLD, generations=6, seeds=3)


@pytest.fixture(scope="module")
def end(loop):
    return loop.drop_dims("action").isel(generation=-1).mean("seed").to_pandas().T


def test_the_rich_get_richer(loop):
    naive = loop.sel(recommender="most played")
    assert (naive.gini.sel(generation=6) > 2 * naive.gini.sel(generation=0)).all()
    assert (naive.similarity.sel(generation=6) > 1.5 * naive.similarity.sel(generation=0)).all()
    exposure = naive.exposure.mean("seed").values
    rich = np.argsort(exposure[0])[-5:]
    assert exposure[0, rich].sum() < 0.5
    assert exposure[-1, rich].sum() > 0.9


def test_a_head_start_beats_merit_until_plays_are_weighted():
    world = sim.Bernoulli({"worse": 0.2, "better": 0.3})
    log = world.log(5_000, bb.SoftmaxPolicy(np.zeros((0, 2)), np.log([0.8, 0.2]), world.actions))
    assert world.value(sim.most_played(log)) == pytest.approx(0.2)
    assert world.value(sim.most_played(log, weighting="ips")) == pytest.approx(0.3)


def test_randomisation_spreads_exposure_but_keeps_the_same_winners(loop, end):
    naive, randomised = end["most played"], end["+ randomisation"]
    assert randomised.gini < naive.gini - 0.1
    assert randomised.similarity > 0.9 * naive.similarity
    assert randomised.utility < naive.utility
    last = loop.exposure.isel(generation=-1)
    assert (last.sel(recommender="+ randomisation") > 0).all()
    assert (last.sel(recommender="most played") == 0).mean() > 0.5


def test_ips_weighting_restores_variety_and_utility(end):
    randomised, weighted = end["+ randomisation"], end["+ IPS"]
    assert weighted.gini < randomised.gini - 0.1
    assert weighted.similarity < 0.7 * randomised.similarity
    assert weighted.utility > 1.05 * randomised.utility


def test_thompson_sampling_earns_more_with_less_concentration(end):
    thompson, naive = end["Thompson"], end["most played"]
    assert thompson.utility > 1.1 * max(naive.utility, end["+ IPS"].utility)
    assert thompson.similarity < 0.7 * naive.similarity
    assert thompson.gini < end["greedy model"].gini < naive.gini


def test_the_measures_match_their_pairwise_definitions():
    counts = np.random.default_rng(0).poisson(2.0, (30, 8)) + 0.5
    row = counts[0]
    assert sim.gini(row) == pytest.approx(np.abs(row[:, None] - row).mean() / (2 * row.mean()))
    unit = counts / np.linalg.norm(counts, axis=1, keepdims=True)
    assert _similarity(counts) == pytest.approx((unit @ unit.T)[np.triu_indices(30, 1)].mean())
