"""The prior of a built-in regression: which effects it has, and which scale each is drawn with.

An action's coefficients are the shared effects that load on it plus its own deviations:
theta[a] = W[a] @ shared + own[a], over an intercept and the standardised features. Each effect
is its scale times a Student's t.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.logs.encoder import Encoder

MAX_CELLS = 150_000_000  # Of actions x features x (features + shared effects): about 4 GB.
LOCAL = 0.8  # The sd of the log of one column's scale, given what the columns have in common.


@dataclass(frozen=True, eq=False)
class Layout:
    """The vector of scales holds the deviations' scale for the intercept and for each context
    column, then the same for the shared effects, then the scales of the action features, of
    their interactions with the context, and of the noise.

    Attributes
    ----------
    traits
        Action features, of length about 1, over (action, trait); unknown unless `described`.
    interactions
        Whether traits also change an action's slopes, and not only its intercept.
    """

    encoder: Encoder
    traits: np.ndarray
    described: np.ndarray
    pooled: bool
    interactions: bool

    def __post_init__(self) -> None:
        actions, width = len(self.traits), self.width
        if actions * width * (width + len(self.shared_scale)) > MAX_CELLS:
            raise DataError(
                f"{actions:,} actions with {width - 1:,} features are too many for a regression, "
                "whose memory grows as actions x features squared. Group rare levels, drop "
                "columns, or write a `Custom` model."
            )

    @cached_property
    def width(self) -> int:
        return self.encoder.width + 1

    @cached_property
    def own_scale(self) -> np.ndarray:
        """For each coefficient, the position of its deviations' scale."""
        places = {name: place for place, name in enumerate(self.encoder.columns, 1)}
        columns = (*self.encoder.numeric, *(name for name, _ in self.encoder.indicators))
        return np.array([0, *(places[name] for name in columns)])

    @cached_property
    def effects(self) -> tuple[np.ndarray, np.ndarray]:
        """Each shared effect's trait (0 is a constant) and coefficient."""
        present = np.zeros((self.traits.shape[1] + 1, self.width), bool)
        present[0], present[1:], present[1:, 0] = self.pooled, self.interactions, True
        trait, coefficient = np.nonzero(present)
        return trait.copy(), coefficient.copy()

    @cached_property
    def coefficient(self) -> np.ndarray:
        """For each shared effect, the coefficient that it adds to."""
        return self.effects[1]

    @cached_property
    def loading(self) -> np.ndarray:
        """How much of each shared effect each action gets, over (action, effect)."""
        return np.column_stack([np.ones(len(self.traits)), self.traits]).take(self.effects[0], 1)

    @cached_property
    def selection(self) -> np.ndarray:
        """Over (effect, coefficient): W[a] is `(loading[a, :, None] * selection).T`."""
        return np.eye(self.width)[self.coefficient]

    @cached_property
    def shared_scale(self) -> np.ndarray:
        """For each shared effect, the position of its scale."""
        (trait, coefficient), count = self.effects, len(self.encoder.columns) + 1
        by_trait = 2 * count + (coefficient > 0)
        return np.where(trait == 0, count + self.own_scale[coefficient], by_trait)

    @cached_property
    def prior(self) -> tuple[np.ndarray, np.ndarray]:
        """The scales are `median * exp(spread @ z)`, for standard normal z.

        The columns' scales move together, and each a little on its own, so that a column that
        matters can stand out. Medians shrink with the number of columns, so that their joint
        effect stays of order one.
        """
        count = len(self.encoder.columns) + 1
        slope = 1 / np.sqrt(max(count - 1, 1))
        median, spread = np.empty(2 * count + 3), np.eye(2 * count + 3)
        median[:count], median[count:] = 0.7 * slope, 0.35 * slope
        median[[0, count, -3, -2, -1]] = 0.25, 2.5, 0.5, 0.25 * slope, 0.5
        columns = np.zeros((len(median), 2))
        columns[1:count, 0] = columns[count + 1 : 2 * count, 1] = 1
        spread[columns.any(1)] *= LOCAL
        spread = np.column_stack([spread, columns])
        spread[count] = 0
        if not self.pooled:
            median[0], median[1:count], median[count : 2 * count] = 2.5, 2 * slope, 0
            spread[: 2 * count] = 0
        spread[-3] *= self.traits.shape[1] > 0
        spread[-2] *= self.traits.shape[1] > 0 and self.interactions
        return median, spread[:, spread.any(0)]

    def scales(self, z: np.ndarray) -> np.ndarray:
        median, spread = self.prior
        return median * np.exp(z @ spread.T)

    def shrunk(self, divisors: np.ndarray) -> np.ndarray:
        """The z that divides each numeric column's scales by its divisor, and moves no other."""
        spread, logs = self.prior[1], np.zeros(len(self.prior[0]))
        places = self.own_scale[1 : len(divisors) + 1]
        logs[places] = logs[places + len(self.encoder.columns) + 1] = -np.log(divisors)
        return logs @ (spread == LOCAL) / LOCAL

    def own_variance(self, scales: np.ndarray) -> np.ndarray:
        """Over (..., action, coefficient). Unknown traits widen an action's own deviations."""
        variance = scales[..., None, self.own_scale] ** 2
        if self.described.all():
            return variance + np.zeros((len(self.traits), 1))
        typical = self.loading[self.described].var(0) * scales[..., self.shared_scale] ** 2
        return variance + ~self.described[:, None] * (typical @ self.selection)[..., None, :]

    def effect_sd(self, scales: np.ndarray) -> np.ndarray:
        """Every effect's prior sd, in a table whose columns are the coefficients.

        The shared effects are at `effects`, among cells that are 1 and belong to none. Below them
        is a row of own deviations for each action.
        """
        sd = np.ones((sum(self.traits.shape) + 1, self.width))
        sd[self.effects] = scales[self.shared_scale]
        sd[-len(self.traits) :] = np.sqrt(self.own_variance(scales))
        return sd

    def pool(self, shared: np.ndarray) -> np.ndarray:
        """The shared effects' part of the coefficients, over (..., action, coefficient)."""
        return (shared[..., None, :] * self.loading) @ self.selection

    def novel_sd(self, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Over (..., column), the sd of an unseen level's own effect and of its shared one."""
        typical = (self.traits[self.described] ** 2).sum() / max(self.described.sum(), 1)
        through_traits = self.interactions * typical * scales[..., -2, None] ** 2
        own, shared = np.split(scales[..., :-3], 2, axis=-1)
        return np.sqrt(own[..., 1:] ** 2 + through_traits), shared[..., 1:]

    def names(self, traits: tuple[str, ...]) -> dict[str, list[str]]:
        """Labels for the coefficients, the shared effects and the scales."""
        features = ["(intercept)", *self.encoder.features]
        effects = [
            f"{traits[trait - 1]} x {features[place]}" if trait else features[place]
            for trait, place in zip(*self.effects, strict=True)
        ]
        columns = ("(intercept)", *self.encoder.columns)
        scales = [f"{kind}: {column}" for kind in ("own", "shared") for column in columns]
        scales += ["action features", "action features x context", "noise"]
        return {"feature": features, "effect": effects, "scale": scales}
