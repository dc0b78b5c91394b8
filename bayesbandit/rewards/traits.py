"""Action features, standardised over the actions that a model started with."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.logs.context import Context
from bayesbandit.logs.encoder import Encoder
from bayesbandit.storage import State, checked


@dataclass(frozen=True, eq=False)
class Traits:
    """`values` over (action, trait), with zeros where an action is not `described`."""

    encoder: Encoder
    centre: np.ndarray
    inverse: np.ndarray
    values: np.ndarray
    described: np.ndarray

    @classmethod
    def fit(cls, features: Context | None, actions: int) -> Self:
        if not actions:
            raise DataError("A reward model needs at least one action.")
        features = features or Context((), np.empty((actions, 0)))
        encoder = Encoder.fit(features)
        matrix = encoder.encode(features).dense()
        inverse = np.divide(
            1, matrix.std(0), out=np.zeros(encoder.width), where=np.ptp(matrix, 0) > 0
        )
        inverse[len(encoder.numeric) :] = 1
        inverse /= max(np.linalg.norm((matrix - matrix.mean(0)) * inverse, axis=1).max(), 1)
        blank = cls(encoder, matrix.mean(0), inverse, matrix[:0], np.empty(0, bool))
        return blank.appended(features, actions)

    def appended(self, features: Context | None, count: int) -> Self:
        """With `count` more actions. One with a level never seen counts as not described."""
        values, described = (
            np.zeros((count, self.encoder.width)),
            np.full(count, not self.encoder.width),
        )
        if features is not None and self.encoder.width:
            encoded = self.encoder.encode(features)
            values = (encoded.dense() - self.centre) * self.inverse
            described = np.ones(count, bool) if encoded.novel is None else ~encoded.novel.any(1)
        values, described = np.vstack([self.values, values]), np.append(self.described, described)
        return replace(self, values=values, described=described)

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State, actions: int) -> Self:
        width = state["encoder"].width
        centre, inverse = (checked(state[name], (width,)) for name in ("centre", "inverse"))
        values = checked(state["values"], (actions, width))
        return cls(
            state["encoder"],
            centre,
            inverse,
            values,
            checked(state["described"], (actions,), np.bool_),
        )
