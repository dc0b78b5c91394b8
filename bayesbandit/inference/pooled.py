"""A Gaussian over a regression's coefficients, with memory linear in the number of actions."""

import copy
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from bayesbandit.inference import filtering
from bayesbandit.inference.beliefs import Normal
from bayesbandit.inference.filtering import CENTRE, INVERSE, MEAN, SQUARES
from bayesbandit.inference.layout import Layout
from bayesbandit.inference.likelihoods import Likelihood
from bayesbandit.logs.encoder import Encoded
from bayesbandit.storage import State, checked

# Scales are single values, taken at the mode of scale ** CAUTION x posterior. That lies as far
# above the mode as 95% intervals need in order to allow for a scale's own uncertainty.
CAUTION = 0.75


@dataclass(eq=False)
class Pooled:
    """The evidence about each action, and the posterior that it implies under `layout`.

    Attributes
    ----------
    units
        The centre and inverse sd in force, and the running mean and sum of squares, of each
        feature and of the reward. An inverse of 0 marks one that has not varied yet. The
        intercept's column holds the count of rows, and the count at which to `refresh`.
    gram
        For each action, the sum over its rows of information x [x, z][x, z]', where z is the
        normal observation that stands in for the reward.
    factors
        The z of `layout.prior`, which gives the `scales`.
    own
        Over (coefficient, coefficient + 1, action): an action's covariance given the shared
        effects, then its mean were they zero. `link` says how they move it.
    shared
        The shared effects' covariance, with their mean as one more row.
    noise, offset, unit
        Scores and noise are in standard units: on the link's scale, `offset + unit * score`.
    still
        The numeric features that have not varied yet.
    """

    likelihood: Likelihood
    layout: Layout
    units: np.ndarray
    gram: np.ndarray
    factors: np.ndarray
    scales: np.ndarray = field(init=False)
    own: np.ndarray = field(init=False)
    link: np.ndarray = field(init=False)
    shared: np.ndarray = field(init=False)
    noise: float = field(init=False)
    offset: float = field(init=False)
    unit: float = field(init=False)
    still: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.solve()

    @classmethod
    def blank(cls, likelihood: Likelihood, layout: Layout) -> Self:
        units = np.zeros((4, layout.width + 1))
        units[INVERSE] = 1
        units[INVERSE, 1 : len(layout.encoder.numeric) + 1] = 0
        gram = np.zeros((len(layout.traits), layout.width + 1, layout.width + 1))
        return cls(likelihood, layout, units, gram, CAUTION * layout.prior[1].max(0))

    def design(self, features: np.ndarray) -> np.ndarray:
        """An intercept and the standardised features."""
        x = (features - self.units[CENTRE, 1:-1]) * self.units[INVERSE, 1:-1]
        return np.column_stack([np.ones(len(x)), x])

    def novel(self, x: Encoded) -> np.ndarray | None:
        """`x.novel`, and where a feature that has not varied yet does."""
        if not len(self.still):
            return x.novel
        novel = np.zeros((x.matrix.shape[0], len(self.layout.encoder.columns)), bool)
        moved = x.dense()[:, self.still] != self.units[CENTRE, self.still + 1]
        novel[:, self.layout.own_scale[self.still + 1] - 1] = moved | (self.units[MEAN, 0] == 0)
        if x.novel is not None:
            novel |= x.novel
        return novel if novel.any() else None

    def belief(self, x: Encoded) -> Normal:
        features, layout = x.dense(), self.layout
        if len(features) > 8 * layout.width and len(layout.coefficient) > layout.width:
            moments = self._moments_by_action(features)
        else:
            moments = filtering.score_moments(
                features, self.units, self.own, self.link, layout.coefficient, self.shared
            )
        if (novel := self.novel(x)) is not None:
            own, shared = (novel @ sd**2 for sd in self.layout.novel_sd(self.scales))
            moments[1:] += np.array([own + shared, own])[..., None]
        return Normal(moments, self.likelihood.link, self.offset, self.unit)

    def observe(
        self, features: np.ndarray, action: int, reward: float, weight: float = 1.0
    ) -> bool:
        """Take in one row, and say whether that brought on a `refresh`."""
        for counted in (False, True):
            if filtering.absorb(
                features,
                action,
                reward,
                weight,
                counted,
                self.likelihood.code,
                self.noise,
                self.units,
                self.own,
                self.link,
                self.layout.coefficient,
                self.shared,
                self.gram,
            ):
                break
            self.refresh()
        return counted

    def refresh(self) -> None:
        """Learn the scales, move to the units of the rows so far, and solve afresh."""
        self.learn_scales()
        self.restandardise()
        self.solve()

    def restandardise(self) -> None:
        """Adopt the running moments as the units, and restate the evidence in them."""
        old, rows = self.units[[CENTRE, INVERSE]], self.units[MEAN, 0]
        centre, sd = self.units[MEAN].copy(), np.sqrt(self.units[SQUARES] / max(rows, 1))
        inverse = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 1e-13 * np.abs(centre))
        plain = slice(len(self.layout.encoder.numeric) + 1, -1)
        centre[plain], inverse[plain], centre[0], inverse[0] = 0, 1, 0, 1
        if self.likelihood.link != "identity":
            centre[-1], inverse[-1] = self._baseline(centre[-1] * rows, rows), 1
        change = np.diag(np.divide(inverse, old[1], out=np.zeros_like(sd), where=old[1] > 0))
        change[1:, 0] = ((old[0] - centre) * inverse)[1:]
        self.gram = change @ self.gram @ change.T
        self.units[CENTRE], self.units[INVERSE] = centre, inverse
        self.units[SQUARES, 0] = rows + min(0.7 * rows, 100 + rows / 10)

    def solve(self) -> None:
        """The exact posterior for the evidence and scales as they stand."""
        self.scales = self.layout.scales(self.factors)
        self.noise = float(self.scales[-1]) if self.likelihood.noisy else 1.0
        self.offset, inverse = self.units[:2, -1].tolist()
        self.unit = 1 / inverse if inverse else abs(self.offset) or 1.0
        self.still = np.flatnonzero(self.units[INVERSE, 1:-1] == 0)
        layout, evidence = self.layout, self.gram[:, :-1] / self.noise**2
        precision, width = 1 / layout.own_variance(self.scales), layout.width
        matrix = evidence[..., :-1].copy()
        matrix.reshape(len(matrix), -1)[:, :: width + 1] += precision
        covariance = _symmetric(np.linalg.inv(matrix))
        solved = covariance @ evidence
        link = layout.loading * precision[:, layout.coefficient]

        # Each action informs the shared effects through W' (precision x solved) [W, 1].
        left = (link[:, None] * layout.selection.T).reshape(len(link) * width, -1)
        right = solved[..., layout.coefficient] * layout.loading[:, None]
        joint = left.T @ right.reshape(left.shape) + np.diag(self.scales[layout.shared_scale] ** -2)
        shared = _symmetric(np.linalg.inv(joint))
        self.shared = np.vstack([shared, shared @ (left.T @ solved[..., -1].ravel())])
        self.own = _packed(solved[..., -1], covariance)
        self.link = link.T.copy()

    def conditional(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Given shared effects s, an action's coefficients are N(base + slope @ s, covariance)."""
        own = self.own.transpose(2, 0, 1)
        return own[..., -1], own[..., self.layout.coefficient] * self.link.T[:, None], own[..., :-1]

    def marginals(self) -> tuple[np.ndarray, np.ndarray]:
        """Each action's mean and covariance."""
        base, slope, covariance = self.conditional()
        return base + slope @ self.shared[-1], covariance + slope @ self.shared[:-1] @ slope.mT

    def learn_scales(self) -> None:
        """One cautious Newton step towards the most probable scales. `solve` must follow."""
        if not self.units[INVERSE, -1]:  # Rewards that are all alike say nothing about any scale.
            return
        spread, (excess, counts) = self.layout.prior[1], self._tallies()
        slope = (excess - counts) @ spread + CAUTION * spread.max(0) - self.factors
        curvature = ((counts + np.maximum(excess, counts)) * spread.T) @ spread
        step = np.linalg.solve(curvature + np.eye(len(slope)), slope)
        self.factors = np.maximum(self.factors + step, -8)

    def draw_factors(self, draws: int, rng: np.random.Generator) -> np.ndarray:
        """From a normal approximation to the posterior of the scales' factors."""
        spread, identity = self.layout.prior[1], np.eye(len(self.factors))
        covariance = np.linalg.inv((2 * self._tallies()[1] * spread.T) @ spread + identity)
        mode = self.factors - covariance @ (CAUTION * spread.max(0))
        return rng.multivariate_normal(mode, covariance, draws, method="cholesky")

    def _tallies(self) -> tuple[np.ndarray, np.ndarray]:
        """For each scale: its effects' sum of squares in its units, and how many are determined."""
        layout, (base, slope, covariance) = self.layout, self.conditional()
        shared, joint = self.shared[-1], self.shared[:-1]
        fit = np.column_stack([base + slope @ shared, -np.ones(len(base))])
        slope -= layout.loading[:, None] * layout.selection.T
        variance = np.diagonal(covariance, 0, 1, 2) + np.einsum("aij,aij->ai", slope @ joint, slope)
        determined = 1 - variance / layout.own_variance(self.scales)
        pinned = 1 - np.diag(joint) / self.scales[layout.shared_scale] ** 2

        places, size = np.append(layout.own_scale, layout.shared_scale), len(self.scales)
        own_squares = layout.described @ (base + slope @ shared) ** 2
        squares = np.bincount(places, np.append(own_squares, shared**2), size)
        counts = np.bincount(places, np.append(layout.described @ determined, pinned), size)
        if self.likelihood.noisy:
            squares[-1] = np.vdot(self.gram @ fit[..., None], fit)
            counts[-1] = self.gram[:, 0, 0].sum() - determined.sum() - pinned.sum()
        return np.maximum(squares, 0) / np.maximum(self.scales, 1e-100) ** 2, np.maximum(counts, 0)

    def copy(self) -> Self:
        clone = copy.copy(self)
        for name in ("units", "gram", "own", "shared"):
            setattr(clone, name, getattr(self, name).copy())
        return clone

    def relaid(self, layout: Layout) -> Self:
        """The same evidence under a layout with more actions or features."""
        old, new = self.layout.encoder, layout.encoder
        places = {key: place for place, key in enumerate((*new.numeric, *new.indicators), 1)}
        kept = np.array(
            [0, *(places[key] for key in (*old.numeric, *old.indicators)), layout.width]
        )
        wider = self.blank(self.likelihood, layout)
        wider.units[[CENTRE, MEAN], 1 : len(new.numeric) + 1] = new.fill
        wider.units[:, kept] = self.units
        wider.gram[: len(self.gram), kept[:, None], kept] = self.gram
        wider.factors = self.factors
        wider.solve()
        return wider

    def to_state(self) -> State:
        return {"units": self.units, "gram": self.gram, "factors": self.factors}

    @classmethod
    def from_state(cls, state: State, likelihood: Likelihood, layout: Layout) -> Self:
        size = layout.width + 1
        units, gram = (
            checked(state["units"], (4, size)),
            checked(state["gram"], (len(layout.traits), size, size)),
        )
        return cls(
            likelihood, layout, units, gram, checked(state["factors"], layout.prior[1].shape[1:])
        )

    def _moments_by_action(self, features: np.ndarray) -> np.ndarray:
        """The same moments with many shared effects summed out first, once for all the rows."""
        (mean, total), (_, slope, own) = self.marginals(), self.conditional()
        weight = 1 / np.trace(own, axis1=1, axis2=2)[:, None, None]
        weight /= weight.sum()
        slope -= (weight * slope).sum(0)
        contrast = own + slope @ self.shared[:-1] @ slope.mT / np.maximum(1 - weight, 1e-6)
        stacked = _packed(np.vstack([mean, mean]), np.vstack([total, contrast]))
        nothing = np.empty((0, 2 * len(mean))), np.empty(0, np.int64), np.empty((1, 0))
        means, variances, _ = filtering.score_moments(features, self.units, stacked, *nothing)
        return np.array([means[:, : len(mean)], *np.hsplit(variances, 2)])

    def _baseline(self, total: float, rows: float) -> float:
        """The link of the mean reward, smoothed where that could be 0 or 1."""
        if self.likelihood.link == "logit":
            return np.log((total + 0.5) / (rows - total + 0.5))
        if not rows:
            return 0.0
        return np.log(total / rows if self.likelihood.noisy else (total + 0.5) / rows)


def _symmetric(matrices: np.ndarray) -> np.ndarray:
    return (matrices + matrices.mT) / 2


def _packed(mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    return np.concatenate([covariance, mean[..., None]], axis=2).transpose(1, 2, 0).copy()
