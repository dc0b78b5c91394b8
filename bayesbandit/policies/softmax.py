"""A fixed linear softmax, such as a logging policy that was trained elsewhere."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.logs.encoder import Encoded, Encoder
from bayesbandit.policies.choosing import softmax
from bayesbandit.policies.policy import Policy
from bayesbandit.storage import State


class SoftmaxPolicy(Policy):
    """Probabilities proportional to `exp(x @ weights + bias)`, on raw features.

    Parameters
    ----------
    weights
        Over (feature, action).
    context
        The features' names, or the encoder that makes them. Without it they match by position.

    >>> SoftmaxPolicy([[0.0, np.log(3)]]).probability_matrix([[1.0]]).round(2).tolist()
    [[0.25, 0.75]]
    """

    def __init__(
        self,
        weights: Any,
        bias: Any = None,
        actions: Iterable[Hashable] | None = None,
        context: Sequence[str] | Encoder | None = None,
        **options: Any,
    ) -> None:
        self.weights = np.array(weights, dtype=np.float64)
        if self.weights.ndim != 2:
            raise DataError(f"`weights` must be (features, actions), not {self.weights.shape}.")
        features, count = self.weights.shape
        self.bias = np.zeros(count) if bias is None else np.array(bias, dtype=np.float64)
        if not isinstance(context, Encoder):
            context = Encoder.blank(features if context is None else context)
        super().__init__(range(count) if actions is None else actions, context, **options)
        wanted = (self.encoder.width, len(self.actions))
        if self.weights.shape != wanted or self.bias.shape != wanted[1:]:
            raise DataError(
                f"`weights` must be (features, actions) = {wanted} and `bias` {wanted[1:]}, "
                f"not {self.weights.shape} and {self.bias.shape}."
            )
        if not (np.isfinite(self.weights).all() and np.isfinite(self.bias).all()):
            raise DataError("`weights` and `bias` must be finite.")

    def _rule(self, x: Encoded, available: np.ndarray | None) -> np.ndarray:
        if x.novel is not None:
            for name, novel in zip(self.encoder.columns, x.novel.any(0), strict=True):
                if novel and name in self.encoder.numeric and not self.encoder.fill.any():
                    raise DataError(f"Column {name!r} is missing, and has no weight for that.")
        return softmax(x.matrix @ self.weights + self.bias, available)

    def to_state(self) -> State:
        fields = ("weights", "bias", "actions", "encoder")
        return {**super().to_state(), **{name: getattr(self, name) for name in fields}}

    @classmethod
    def from_state(cls, state: State) -> Self:
        policy = cls(state["weights"], state["bias"], state["actions"], state["encoder"])
        return policy._restored(state)
