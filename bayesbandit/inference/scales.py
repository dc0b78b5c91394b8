"""Learning the prior of a `Pooled` Gaussian, its scales and stand-ins, from the evidence alone."""

from typing import TYPE_CHECKING

import numpy as np

from bayesbandit.inference import solving, tails
from bayesbandit.inference.units import INVERSE, flag_lengths

if TYPE_CHECKING:
    from bayesbandit.inference.pooled import Pooled

# Scales are single values, taken at the mode of scale ** CAUTION x posterior. That lies as far
# above the mode as 95% intervals need in order to allow for a scale's own uncertainty.
CAUTION = 0.75


def learn_scales(gaussian: "Pooled") -> float:
    """One cautious Newton step towards the most probable scales, with new stand-ins.

    Returns how far that moved the log of any prior sd. `solve` must follow.
    """
    if not gaussian.units[INVERSE, -1]:  # Rewards that are all alike say nothing about any scale.
        return 0.0
    spread, (excess, counts, found) = gaussian.layout.prior[1], _tallies(gaussian)
    pull = expected_factors(gaussian) + CAUTION * spread.max(0) - gaussian.factors
    # An upper bound on the curvature would have 1 for 0.7, and take shorter steps than needed.
    curvature = (0.7 * (counts + np.maximum(excess, counts)) * spread.T) @ spread
    step = np.linalg.solve(curvature + np.eye(len(pull)), (excess - counts) @ spread + pull)
    step = np.maximum(step, -8 - gaussian.factors)
    moved = max(abs(step).max(), abs(np.log(found[1] / gaussian.stand_in[1])).max() / 2)
    gaussian.factors, gaussian.stand_in = gaussian.factors + step, found[:2]
    return moved


def expected_factors(gaussian: "Pooled") -> np.ndarray:
    """Their prior mean, which is 0 but for a numeric column that is like a rare flag.

    Its sd is small for its range. An ordinary effect for each sd would be a huge one where
    the flag is set, so its scales are smaller in proportion.
    """
    return gaussian.layout.shrunk(
        flag_lengths(gaussian.units, len(gaussian.layout.encoder.numeric))
    )


def draw_factors(gaussian: "Pooled", draws: int, rng: np.random.Generator) -> np.ndarray:
    """From a normal approximation to the posterior of the scales' factors."""
    mode, caution = gaussian.copy(), CAUTION * gaussian.layout.prior[1].max(0)
    mode.factors = gaussian.factors - _covariance(gaussian) @ caution
    mode.solve()
    return rng.multivariate_normal(mode.factors, _covariance(mode), draws, method="cholesky")


def _covariance(gaussian: "Pooled") -> np.ndarray:
    """The inverse of the information about the factors, where they stand."""
    spread, (_, counts, found) = gaussian.layout.prior[1], _tallies(gaussian)
    # An effect of which the data determine the share k has the information 2 k^2, or under
    # heavy tails somewhat less, about the log of its scale.
    information = 2 * tails.FREEDOM / (tails.FREEDOM + 3) * _by_scale(gaussian, found[3] ** 2)
    information[-1] = 2 * counts[-1]
    return np.linalg.inv((information * spread.T) @ spread + np.eye(len(gaussian.factors)))


def _by_scale(gaussian: "Pooled", table: np.ndarray) -> np.ndarray:
    """The sum over each scale's effects, leaving out actions whose traits are unknown."""
    layout, size = gaussian.layout, len(gaussian.scales)
    own = np.bincount(layout.own_scale, layout.described @ table[-len(gaussian.gram) :], size)
    return own + np.bincount(layout.shared_scale, table[layout.effects], size)


def _tallies(gaussian: "Pooled") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each scale's sum of squares in its own units and degrees of freedom; `tails.match`."""
    layout, moments = gaussian.layout, gaussian.stand_in.copy()
    moments[:, *layout.effects] = gaussian.shared[-1], gaussian.shared.diagonal()
    own = moments[:, -len(gaussian.gram) :]
    solving.deviations(
        gaussian.own, gaussian.link, layout.loading, layout.coefficient, gaussian.shared, own
    )
    found = tails.match(
        moments, gaussian.sd, gaussian.stand_in, gaussian.likelihood.link == "identity"
    )
    excess, counts = _by_scale(gaussian, found[2]), _by_scale(gaussian, found[3])
    if gaussian.likelihood.noisy:
        theta = gaussian.means()
        fit = np.column_stack([theta, -np.ones(len(theta))])
        excess[-1] = max(np.vdot(gaussian.gram @ fit[..., None], fit), 0) / gaussian.noise**2
        counts[-1] = max(gaussian.gram[:, 0, 0].sum() - found[3].sum(), 0)
    return excess, counts, found
