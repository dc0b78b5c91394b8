"""The engines agree with the PyMC model that defines them."""

import numpy as np
import pytest

import bayesbandit as bb
from bayesbandit.rewards import Hurdle, Linear, Logistic, Poisson, definition
from benchmarks import fidelity
from tests.rewards.test_regression import simulate

TRAITS = [[0.0], [1], [0], [3]]


@pytest.mark.parametrize("model", [Linear, Logistic, Poisson, Hurdle])
def test_the_gaussian_is_where_the_models_own_density_puts_it(model):
    """At the fitted scales, the model's slope averages 0 and its curvature is the precision."""
    import pytensor

    posterior = model().fit(simulate(model, 1_500, action_features=TRAITS)[0], "laplace")
    rng, draws, graph = np.random.default_rng(0), 400, posterior.model
    names = [prefix + name for prefix in posterior.parts for name in ("shared_raw", "own_raw")]
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        slope_at = graph.compile_dlogp([graph[name] for name in names])
    values = {}
    for prefix, gaussian in posterior.parts.items():
        factors = np.tile(gaussian.factors, (draws, 1))
        drawn = definition.to_variables(gaussian, factors, rng)
        values |= {prefix + name: drawn[name] for name in ("scale_raw", "shared_raw", "own_raw")}
    slopes = np.array([slope_at({k: v[draw] for k, v in values.items()}) for draw in range(draws)])
    points = np.hstack([values[name].reshape(draws, -1) for name in names])
    fitted = np.linalg.lstsq(np.column_stack([np.ones(draws), points - points.mean(0)]), slopes)[0]
    precision = -(fitted[1:] + fitted[1:].T) / 2
    distance = fitted[0] @ np.linalg.solve(precision, fitted[0])
    assert distance < 3 * points.shape[1] / draws
    assert np.trace(precision @ np.cov(points.T)) == pytest.approx(points.shape[1], rel=0.06)


@pytest.fixture(scope="module")
def small():
    log, _ = simulate(Logistic, 500, actions=3)
    return log, Logistic().fit(log, seed=0)


def test_auto_says_what_it_picked(small):
    _, posterior = small
    assert posterior.method == "nuts"
    assert "nuts (picked for 500 rows" in repr(posterior)
    assert all(check.passed for check in posterior.checks)
    assert posterior.idata["posterior"]["coefficients"].dims == (
        "chain",
        "draw",
        "action",
        "feature",
    )
    assert Logistic().fit(simulate(Logistic, 600)[0]).method == "laplace"


@pytest.mark.parametrize("method", ["laplace", "advi", "filter"])
def test_approximations_agree_with_nuts(small, method):
    """Even with three actions and a weak signal, where the scales are barely known."""
    log, nuts = small
    if method == "filter":
        posterior = Logistic().fit(log.head(50), "laplace")
        posterior.observe_log(log.take(slice(50, None)))
    else:
        posterior = Logistic().fit(log, method, seed=0)
    exact, found = (x.predict(log, [0, 1, 2, "new"]) for x in (nuts, posterior))
    assert (abs(found["mean"] - exact["mean"]) / exact.parameter_sd).mean() < 0.3
    ratio = (found.parameter_sd / exact.parameter_sd).mean("row")
    np.testing.assert_allclose(ratio[:3], 1, atol=0.15)
    assert abs(ratio[3] - 1) < 0.2 or not all(check.passed for check in posterior.checks)


def test_laplace_draws_of_the_scales_are_as_uncertain_as_those_of_nuts(small):
    log, nuts = small
    exact, found = (
        np.log(x.idata["posterior"]["scale"]).std(("chain", "draw"))
        for x in (nuts, Logistic().fit(log, "laplace", seed=0))
    )
    assert 0.85 < (found / exact).mean() < 1.2


@pytest.mark.slow
def test_streamed_thompson_probabilities_are_those_of_nuts():
    _, streamed, batch = fidelity.distances(0.3, seed=0)
    assert max(streamed, batch) < 0.07


@pytest.mark.parametrize("name", ["Linear", "Logistic"])
def test_intervals_cover_data_drawn_from_the_prior(name):
    seen, unseen = np.mean([fidelity.covered(name, 300, seed) for seed in range(400)], 0)
    assert 0.92 < seen < 0.98
    assert 0.92 < unseen < 0.98


def test_draws_are_saved_and_give_way_to_the_filter(small, tmp_path):
    log, posterior = small
    posterior.save(tmp_path / "posterior.bandit")
    loaded = bb.load(tmp_path / "posterior.bandit")
    assert loaded.predict(log, [2, "new"]).equals(posterior.predict(log, [2, "new"]))
    assert loaded.idata["posterior"].equals(posterior.idata["posterior"])
    assert loaded.checks == posterior.checks
    assert {"scale_raw", "own_raw"} <= {variable.name for variable in loaded.model.free_RVs}

    policy, gap = bb.ThompsonSampling(loaded), [[np.nan, 0, 0], [0, 0, 0]]
    spread = loaded.predict(gap).parameter_sd
    assert (spread[0] > spread[1]).all()
    policy.update(np.zeros(3), 0, 1)
    assert policy.posterior.method == "filter"
    assert "approximate" in repr(policy.posterior)
