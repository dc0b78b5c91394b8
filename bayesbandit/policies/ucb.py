"""Policies that take the action with the highest upper bound."""

import math
from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np

from bayesbandit.errors import within
from bayesbandit.inference.posterior import Posterior
from bayesbandit.logs.encoder import Encoded, Encoder
from bayesbandit.logs.labels import Labels
from bayesbandit.logs.log import Log
from bayesbandit.logs.seen import Seen
from bayesbandit.policies.choosing import highest
from bayesbandit.policies.learning import PosteriorPolicy
from bayesbandit.policies.policy import Policy
from bayesbandit.storage import State, checked


class LinUCB(PosteriorPolicy):
    """The highest mean plus `alpha` posterior sds: LinUCB, given a `Linear` posterior."""

    settings = ("alpha",)

    def __init__(self, posterior: Posterior, alpha: float = 1.0, **options: Any) -> None:
        self.alpha = within("alpha", alpha, 0, 1e6, closed=True)
        super().__init__(posterior, **options)

    def _rule(self, x: Encoded, available: np.ndarray | None) -> np.ndarray:
        belief = self._posterior.belief(x)
        return highest(belief.mean() + self.alpha * belief.sd(), available)


class BayesUCB(PosteriorPolicy):
    """The highest `level` quantile of the expected reward."""

    settings = ("level",)

    def __init__(self, posterior: Posterior, level: float = 0.9, **options: Any) -> None:
        self.level = within("level", level, 0, 1)
        super().__init__(posterior, **options)

    def _rule(self, x: Encoded, available: np.ndarray | None) -> np.ndarray:
        return highest(self._posterior.belief(x).quantile(self.level), available)


class UCB1(Policy):
    """Without context: the highest `mean + c sqrt(ln N / N_a)`, untried actions first.

    The default `c` suits rewards between 0 and 1; for others, scale it by their range.
    """

    def __init__(
        self, actions: Iterable[Hashable], c: float = math.sqrt(2), **options: Any
    ) -> None:
        self.c = within("c", c, 0, math.inf)
        super().__init__(actions, Encoder.blank(()), **options)
        self._sums = np.zeros((2, len(self.actions)))  # Each action's count and total reward.

    def _rule(self, x: Encoded, available: np.ndarray | None) -> np.ndarray:
        counts, totals = self._sums
        tried, rounds = np.where(counts > 0, counts, 1), max(counts.sum(), 1)
        bounds = totals / tried + self.c * np.sqrt(math.log(rounds) / tried)
        return highest(np.tile(np.where(counts > 0, bounds, np.inf), (len(x.matrix), 1)), available)

    def _learn(self, values: Any, action: int, reward: float) -> None:
        self._sums[:, action] += 1, reward

    def _learn_from(self, log: Log) -> None:
        self.seen |= Seen.of(log, ())
        for label in log.actions:
            if self.actions.position(label) < 0:
                self._add_action(label, None)
        action = self.actions.positions(log.actions)[log.action]
        weight = np.ones(len(log)) if log.weight is None else log.weight
        self._sums += [
            np.bincount(action, w, len(self.actions)) for w in (weight, weight * log.reward)
        ]

    def _add_action(self, action: Hashable, features: Any) -> None:
        self.actions, self._sums = (
            Labels([*self.actions, action]),
            np.pad(self._sums, [(0, 0), (0, 1)]),
        )

    def _settings(self) -> dict[str, Any]:
        return {"c": self.c}

    def to_state(self) -> State:
        return super().to_state() | {"actions": self.actions, "c": self.c, "sums": self._sums}

    @classmethod
    def from_state(cls, state: State) -> Self:
        policy = cls(state["actions"], state["c"])
        policy._sums = checked(state["sums"], policy._sums.shape)
        return policy._restored(state)
