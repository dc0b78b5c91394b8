"""The importance check, and the Gaussians that it judges."""

import numpy as np
import pytest

from bayesbandit.inference.checks import importance_check, pareto_k
from bayesbandit.inference.density import at_mode, variational


@pytest.mark.parametrize(
    ("parameters", "width", "passes"),
    [
        (1, 1.0, True),
        (1, 0.8, True),
        (50, 0.9, True),
        (20, 1.3, True),
        (10, 0.4, False),
        (100, 0.7, False),
    ],
)
def test_narrow_approximations_fail(parameters, width, passes):
    squares = np.random.default_rng(0).chisquare(parameters, (20, 1_000))
    results = [importance_check(x).passed for x in (1 - width**2) / 2 * squares]
    assert np.mean(results) == pytest.approx(float(passes), abs=0.15)


def test_degenerate_weights():
    assert importance_check(np.full(1_000, -1e9)).passed
    assert not importance_check(np.full(1_000, np.nan)).passed
    assert not importance_check(np.r_[0, np.full(999, -np.inf)]).passed


@pytest.mark.parametrize("k", [0.2, 0.9])
def test_pareto_k_finds_a_known_tail(k):
    assert pareto_k(
        np.sort(np.random.default_rng(0).random(200_000) ** -k), 200_000
    ) == pytest.approx(k, abs=0.1)


class Skewed:
    """A Gaussian far from the start, with strong correlations and units from 0.001 to 100."""

    start, units = np.zeros(6), np.logspace(-3, 2, 6)
    mean, correlation = 30 * units, 0.95 + 0.05 * np.eye(6)

    def __call__(self, points):
        scores = (points - self.mean) / self.units
        pull = np.linalg.solve(self.correlation, scores.T).T
        return -(scores * pull).sum(1) / 2, -pull / self.units


@pytest.mark.parametrize("method", [at_mode, variational])
def test_a_badly_scaled_gaussian_is_found(method):
    (mean, root), converged, *_ = method(Skewed(), np.random.default_rng(0))
    assert converged
    assert np.allclose(mean / Skewed.units, 30, atol=0.05)
    assert np.allclose(
        (root / Skewed.units).T @ (root / Skewed.units), Skewed.correlation, atol=0.05
    )
