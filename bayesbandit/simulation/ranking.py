"""The policy behind the simulations' own rules of thumb."""

from collections.abc import Callable, Hashable, Iterable

import numpy as np

from bayesbandit.logs.encoder import Encoded, Encoder
from bayesbandit.policies.choosing import highest
from bayesbandit.policies.policy import Policy


class Ranking(Policy):
    """Takes the highest of `scores(features)`. It holds a function, so it cannot be saved."""

    def __init__(
        self,
        scores: Callable[[np.ndarray], np.ndarray],
        actions: Iterable[Hashable],
        encoder: Encoder,
        floor: float = 0.0,
    ) -> None:
        super().__init__(actions, encoder, floor=floor)
        self._scores = scores

    def _rule(self, x: Encoded, available: np.ndarray | None) -> np.ndarray:
        return highest(self._scores(x.dense()), available)
