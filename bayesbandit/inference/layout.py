"""The prior of a built-in regression: which effects it has, and which scale each is drawn with.

An action's coefficients are the shared effects that load on it plus its own deviations:
theta[a] = W[a] @ shared + own[a], over an intercept and the standardised features.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.logs.encoder import Encoder

MAX_CELLS = 150_000_000  # Of actions x features x (features + shared effects): about 4 GB.


@dataclass(frozen=True, eq=False)
class Layout:
    """Scales come in groups: the intercept, the numeric columns, and each categorical column.

    The vector of scales holds the groups' own scales, then their shared ones, then those of the
    action features, of their interactions with the context, and of the noise.

    Attributes
    ----------
    traits
        Standardised action features over (action, trait); `described` is false where unknown.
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

    @property
    def width(self) -> int:
        return self.encoder.width + 1

    @cached_property
    def groups(self) -> tuple[str, ...]:
        return ("intercept", "numeric columns", *self.encoder.categorical)

    @cached_property
    def column_scale(self) -> np.ndarray:
        """For each context column, its group."""
        places = {name: place for place, name in enumerate(self.encoder.categorical, 2)}
        return np.array([places.get(name, 1) for name in self.encoder.columns], dtype=np.int64)

    @cached_property
    def own_scale(self) -> np.ndarray:
        """For each coefficient, the position of its deviations' scale."""
        group = dict(zip(self.encoder.columns, self.column_scale, strict=True))
        indicators = (group[name] for name, _ in self.encoder.indicators)
        return np.array([0, *[1] * len(self.encoder.numeric), *indicators])

    @cached_property
    def _effects(self) -> tuple[np.ndarray, np.ndarray]:
        """Each shared effect's trait (0 is a constant) and coefficient."""
        present = np.zeros((self.traits.shape[1] + 1, self.width), bool)
        present[0], present[1:], present[1:, 0] = self.pooled, self.interactions, True
        trait, coefficient = np.nonzero(present)
        return trait.copy(), coefficient.copy()

    @property
    def coefficient(self) -> np.ndarray:
        """For each shared effect, the coefficient that it adds to."""
        return self._effects[1]

    @cached_property
    def loading(self) -> np.ndarray:
        """How much of each shared effect each action gets, over (action, effect)."""
        return np.column_stack([np.ones(len(self.traits)), self.traits])[:, self._effects[0]]

    @cached_property
    def selection(self) -> np.ndarray:
        """Over (effect, coefficient): W[a] is `(loading[a, :, None] * selection).T`."""
        return np.eye(self.width)[self.coefficient]

    @cached_property
    def shared_scale(self) -> np.ndarray:
        """For each shared effect, the position of its scale."""
        (trait, coefficient), count = self._effects, len(self.groups)
        by_trait = 2 * count + (coefficient > 0)
        return np.where(trait == 0, count + self.own_scale[coefficient], by_trait)

    @cached_property
    def prior(self) -> tuple[np.ndarray, np.ndarray]:
        """Each scale's log-normal prior: its median, and the sd of its log (0 fixes it).

        Medians shrink with the number of columns, so that their joint effect stays of order one.
        """
        count = len(self.groups)
        slope = 0.5 / np.sqrt(max(len(self.encoder.columns), 1))
        trait = 0.5 / np.sqrt(max((self.traits**2).sum(1)[self.described].max(initial=0), 1))
        median, spread = np.full(2 * count + 3, slope), np.ones(2 * count + 3)
        median[[0, count, -3, -2, -1]] = 0.5, 2.5, trait, trait * slope, 0.5
        spread[count] = 0
        if not self.pooled:
            median[0], median[1:count], median[count : 2 * count] = 2.5, 4 * slope, 0
            spread[: 2 * count] = 0
        return median, spread

    def own_variance(self, scales: np.ndarray) -> np.ndarray:
        """Over (..., action, coefficient). Unknown traits widen an action's own deviations."""
        variance = scales[..., None, self.own_scale] ** 2
        if self.described.all():
            return variance + np.zeros((len(self.traits), 1))
        typical = self.loading[self.described].var(0) * scales[..., self.shared_scale] ** 2
        return variance + ~self.described[:, None] * (typical @ self.selection)[..., None, :]

    def pool(self, shared: np.ndarray) -> np.ndarray:
        """The shared effects' part of the coefficients, over (..., action, coefficient)."""
        return (shared[..., None, :] * self.loading) @ self.selection

    def novel_sd(self, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Over (..., column), the sd of an unseen level's own effect and of its shared one."""
        typical = (self.traits[self.described] ** 2).sum() / max(self.described.sum(), 1)
        through_traits = self.interactions * typical * scales[..., -2, None] ** 2
        own = np.sqrt(scales[..., self.column_scale] ** 2 + through_traits)
        return own, scales[..., len(self.groups) + self.column_scale]

    def names(self, traits: tuple[str, ...]) -> dict[str, list[str]]:
        """Labels for the coefficients, the shared effects and the scales."""
        features = ["(intercept)", *self.encoder.features]
        effects = [
            f"{traits[trait - 1]} x {features[place]}" if trait else features[place]
            for trait, place in zip(*self._effects, strict=True)
        ]
        scales = [f"{kind}: {group}" for kind in ("own", "shared") for group in self.groups]
        scales += ["action features", "action features x context", "noise"]
        return {"feature": features, "effect": effects, "scale": scales}
