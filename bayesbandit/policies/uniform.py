"""The policy that ignores everything."""

from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np

from bayesbandit.logs.encoder import Encoded, Encoder
from bayesbandit.logs.labels import Labels
from bayesbandit.policies.choosing import evenly
from bayesbandit.policies.policy import Policy
from bayesbandit.storage import State


class Uniform(Policy):
    """Every available action is as likely as any other.

    `context` and `categorical` name the columns that `to_log` should keep.

    >>> Uniform(["a", "b", "c", "d"]).decide().propensity
    0.25
    """

    def __init__(
        self, actions: Iterable[Hashable], context: Any = (), categorical: Any = (), **options: Any
    ) -> None:
        super().__init__(actions, Encoder.blank(context, categorical), **options)

    def _rule(self, x: Encoded, available: np.ndarray | None) -> np.ndarray:
        return evenly((x.matrix.shape[0], len(self.actions)), available)

    def _add_action(self, action: Hashable, features: Any) -> None:
        self.actions = Labels([*self.actions, action])

    def to_state(self) -> State:
        return {**super().to_state(), "actions": self.actions, "encoder": self.encoder}

    @classmethod
    def from_state(cls, state: State) -> Self:
        encoder = state["encoder"]
        return cls(state["actions"], encoder.columns, encoder.categorical)._restored(state)
