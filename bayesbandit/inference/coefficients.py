"""Draws of a regression's parameters, and the expected rewards that they give."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesbandit.inference.beliefs import inverse_link
from bayesbandit.inference.pooled import Pooled
from bayesbandit.logs.encoder import Encoded


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Draws run along the first axis. `gaussian` gives their layout and units."""

    gaussian: Pooled
    theta: np.ndarray
    shared: np.ndarray
    scales: np.ndarray
    seed: int

    @classmethod
    def drawn(cls, gaussian: Pooled, draws: int, rng: np.random.Generator) -> Self:
        """From the Gaussian, with the scales at their fitted values."""
        base, slope, covariance = gaussian.conditional()
        root = np.linalg.cholesky(gaussian.shared[:-1])
        shared = gaussian.shared[-1] + rng.normal(size=(draws, len(root))) @ root.T
        theta = np.linalg.cholesky(covariance) @ rng.normal(size=(*base.shape, draws))
        theta += base[..., None] + slope @ shared.T
        scales = np.tile(gaussian.scales, (draws, 1))
        return cls(gaussian, theta.transpose(2, 0, 1), shared, scales, int(rng.integers(2**31)))

    @classmethod
    def sampled(
        cls, gaussian: Pooled, theta: np.ndarray, shared: np.ndarray, scales: np.ndarray
    ) -> Self:
        """From a sampler. Actions added since come from each draw's own population."""
        layout, known = gaussian.layout, theta.shape[1]
        if known < len(layout.traits):
            sd = np.sqrt(layout.own_variance(scales)[:, known:])
            noise = np.random.default_rng(0).normal(size=sd.swapaxes(0, 1).shape).swapaxes(0, 1)
            theta = np.concatenate([theta, layout.pool(shared)[:, known:] + sd * noise], axis=1)
        return cls(gaussian, theta, shared, scales, 0)

    def take(self, draws: np.ndarray) -> Self:
        parts = (self.theta[draws], self.shared[draws], self.scales[draws])
        return type(self)(self.gaussian, *parts, self.seed)

    @property
    def noise(self) -> np.ndarray:
        """In the likelihood's own units."""
        return self.gaussian.unit * self.scales[:, -1]

    def means(self, x: Encoded, action: np.ndarray | None = None) -> np.ndarray:
        """Over (row, action, draw), or over (row, draw) given one action for each row."""
        design, (draws, actions, _) = self.gaussian.design(x.dense()), self.theta.shape
        if action is None:
            scores = np.tensordot(design, self.theta.transpose(2, 1, 0), 1)
        else:
            scores = np.empty((len(design), draws))
            for chosen in np.unique(action):
                scores[action == chosen] = design[action == chosen] @ self.theta[:, chosen].T
        if (novel := self.gaussian.novel(x)) is not None:
            own, shared = self.gaussian.layout.novel_sd(self.scales)
            for column in np.flatnonzero(novel.any(0)).tolist():
                noise = np.random.default_rng([self.seed, column, 1]).normal(
                    size=(actions + 1, draws)
                )
                effect, rows = (
                    noise[0] * shared[:, column] + noise[1:] * own[:, column],
                    novel[:, column],
                )
                scores[rows] += effect if action is None else effect[action[rows]]
        scores *= self.gaussian.unit
        scores += self.gaussian.offset
        return inverse_link(self.gaussian.likelihood.link, scores)
