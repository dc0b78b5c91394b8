"""A Gaussian over a regression's coefficients, with memory linear in the number of actions."""

import copy
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from bayesbandit.inference import filtering, saturation, solving
from bayesbandit.inference.beliefs import Normal
from bayesbandit.inference.layout import Layout
from bayesbandit.inference.likelihoods import Likelihood
from bayesbandit.inference.scales import CAUTION, learn_scales
from bayesbandit.inference.units import (
    CENTRE,
    INVERSE,
    LEAST,
    MEAN,
    MOST,
    blank_units,
    restandardise,
)
from bayesbandit.logs.encoder import Encoded
from bayesbandit.storage import State, checked

_SAVED = ("units", "gram", "factors", "stand_in", "anchor")


@dataclass(eq=False)
class Pooled:
    """The evidence about each action, and the posterior that it implies under `layout`.

    Attributes
    ----------
    units
        See `inference.units`.
    gram
        For each action, the sum over its rows of information x [x, z][x, z]', where z is the
        normal observation that stands in for the reward.
    factors
        The z of `layout.prior`, which gives the `scales`.
    sd, stand_in
        Each effect's prior sd, as `Layout.effect_sd` tabulates it. In units of that, the mean
        and then the variance of the normal that stands in for its prior (see `tails`).
    anchor
        For each action, where a logistic filter last made its evidence true (see `saturation`).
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
    stand_in: np.ndarray
    anchor: np.ndarray
    scales: np.ndarray = field(init=False)
    sd: np.ndarray = field(init=False)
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
        (actions, traits), size = layout.traits.shape, layout.width + 1
        stand_in = np.zeros((2, actions + traits + 1, layout.width))
        stand_in[1] = 1
        gram, factors = np.zeros((actions, size, size)), CAUTION * layout.prior[1].max(0)
        units, anchor = blank_units(layout.encoder), np.zeros((actions, size))
        return cls(likelihood, layout, units, gram, factors, stand_in, anchor)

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
        self._review()
        numeric = slice(1, len(self.layout.encoder.numeric) + 1)
        before = self.units[INVERSE, numeric].copy()
        self.restandardise()
        if self.units[MEAN, 0] > 20:  # An outlier multiplies a column's sd, and so its effects.
            ratio = self.units[INVERSE, numeric] / np.where(before > 0, before, np.inf)
            self.factors = self.factors + self.layout.shrunk(np.where(ratio > 0, ratio, 1))
        self.solve()

    def restandardise(self) -> None:
        restandardise(self.units, self.gram, self.likelihood, len(self.layout.encoder.numeric))

    def solve(self) -> None:
        """The exact posterior for the evidence, scales and stand-ins as they stand."""
        self.scales = self.layout.scales(self.factors)
        self.noise = float(self.scales[-1]) if self.likelihood.noisy else 1.0
        self.offset, inverse = self.units[:2, -1].tolist()
        self.unit = 1 / inverse if inverse else abs(self.offset) or 1.0
        self.still = np.flatnonzero(self.units[INVERSE, 1:-1] == 0)
        layout, matrix = self.layout, self.gram[:, :-1, :-1] / self.noise**2
        self.sd, own = layout.effect_sd(self.scales), slice(-len(matrix), None)
        centre, precision = self.stand_in[0] * self.sd, 1 / (self.stand_in[1] * self.sd**2)
        matrix.reshape(len(matrix), -1)[:, :: layout.width + 1] += precision[own]
        self.own, self.link, shared = solving.pool(
            np.linalg.inv(matrix),
            self.gram,
            self.noise,
            centre[own],
            precision[own],
            layout.loading,
            layout.coefficient,
        )
        covariance = np.linalg.inv(shared[:-1] + np.diag(precision[layout.effects]))
        shared[-1] = covariance @ (shared[-1] + (centre * precision)[layout.effects])
        shared[:-1] = (covariance + covariance.T) / 2
        self.shared = shared

    def settle(self, steps: int) -> bool:
        """Solve, learning the scales in up to `steps` steps. Says whether they stopped moving."""
        self.solve()
        for _ in range(steps):
            moved = learn_scales(self)
            self.solve()
            if moved < 0.01:
                return True
        return False

    def forget(self, kept: float) -> None:
        self._review()
        self.gram *= kept
        self.anchor[:, -1] *= kept
        self.solve()

    def conditional(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Given shared effects s, an action's coefficients are N(base + slope @ s, covariance)."""
        own = self.own.transpose(2, 0, 1)
        return own[..., -1], own[..., self.layout.coefficient] * self.link.T[:, None], own[..., :-1]

    def means(self) -> np.ndarray:
        return solving.means(self.own, self.link, self.layout.coefficient, self.shared)

    def marginals(self) -> tuple[np.ndarray, np.ndarray]:
        """Each action's mean and covariance."""
        _, slope, covariance = self.conditional()
        return self.means(), covariance + slope @ self.shared[:-1] @ slope.mT

    def copy(self) -> Self:
        clone = copy.copy(self)
        for name in ("units", "gram", "anchor", "own", "shared"):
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
        wider.units[[CENTRE, MEAN, LEAST, MOST], 1 : len(new.numeric) + 1] = new.fill
        wider.units[:, kept] = self.units
        wider.stand_in[:, : len(self.sd), kept[:-1]] = self.stand_in
        wider.gram[: len(self.gram), kept[:, None], kept] = self.gram
        wider.anchor[: len(self.gram), kept] = self.anchor
        wider.factors = self.factors
        wider.solve()
        return wider

    def to_state(self) -> State:
        return {name: getattr(self, name) for name in _SAVED}

    @classmethod
    def from_state(cls, state: State, likelihood: Likelihood, layout: Layout) -> Self:
        size, (actions, traits) = layout.width + 1, layout.traits.shape
        shapes = (
            (6, size),
            (actions, size, size),
            layout.prior[1].shape[1:],
            (2, actions + traits + 1, size - 1),
            (actions, size),
        )
        self = cls(likelihood, layout, *map(checked, (state[name] for name in _SAVED), shapes))
        checked(self.own, self.own.shape)  # Finite evidence can still have no finite posterior.
        return self

    def _review(self) -> None:
        """Bring the prior and the evidence up to date with the posterior. `solve` must follow."""
        learn_scales(self)
        if self.likelihood.link == "logit":
            mean, inverse = self.means(), self.units[INVERSE]
            saturation.follow(self.gram, self.anchor, mean, self.own, inverse, self.offset)

    def _moments_by_action(self, features: np.ndarray) -> np.ndarray:
        """The same moments with many shared effects summed out first, once for all the rows."""
        (mean, total), (_, slope, own) = self.marginals(), self.conditional()
        weight = 1 / np.trace(own, axis1=1, axis2=2)[:, None, None]
        weight /= weight.sum()
        slope -= (weight * slope).sum(0)
        contrast = own + slope @ self.shared[:-1] @ slope.mT / np.maximum(1 - weight, 1e-6)
        stacked = np.dstack([np.vstack([total, contrast]), np.vstack([mean, mean])])
        stacked = stacked.transpose(1, 2, 0).copy()
        nothing = np.empty((0, 2 * len(mean))), np.empty(0, np.int64), np.empty((1, 0))
        means, variances, _ = filtering.score_moments(features, self.units, stacked, *nothing)
        return np.array([means[:, : len(mean)], *np.hsplit(variances, 2)])
