"""Policies that act on a posterior, and keep it current."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.inference.posterior import Posterior
from bayesbandit.inference.weighting import tempering
from bayesbandit.logs.actions import action_table
from bayesbandit.logs.labels import Labels
from bayesbandit.logs.log import Log
from bayesbandit.logs.seen import Seen
from bayesbandit.policies.policy import CHUNK_CELLS, Policy
from bayesbandit.storage import State, checked

FORGETS = 20  # How many times in a half-life the evidence is discounted.


class PosteriorPolicy(Policy):
    """A policy with its own copy of a posterior. A subclass names its `settings` and a `_rule`.

    Parameters
    ----------
    half_life
        For tastes that drift: after this many updates, older evidence counts half.
    """

    settings: ClassVar[tuple[str, ...]] = ()
    _snapshot: Posterior | None

    def __init__(
        self, posterior: Posterior, *, half_life: float | None = None, **options: Any
    ) -> None:
        if not isinstance(posterior, Posterior):
            raise DataError(
                f"Expected a posterior, not a {type(posterior).__name__}. "
                "Call the reward model's `fit` or `prior` first."
            )
        if half_life is not None and not half_life >= 1:
            raise ValueError(f"`half_life` is a number of updates, at least 1, not {half_life}.")
        super().__init__(posterior.actions, posterior.encoder, **options)
        self.half_life, self._unforgotten, self._weight_sums = half_life, 0, np.zeros(2)
        self._adopt(posterior.copy())

    @property
    def posterior(self) -> Posterior:
        """The posterior as it is now. Later updates leave it alone."""
        with self._lock:
            if self._snapshot is None:
                self._snapshot = self._posterior.copy()
            self._snapshot.seen = self.seen
            return self._snapshot

    def _learn(self, values: Any, action: int, reward: float) -> None:
        self._posterior.observe(values, action, reward)
        self.encoder, self._snapshot = self._posterior.encoder, None
        if self.half_life is not None:
            self._age(self._posterior, 1)

    def _learn_from(self, log: Log) -> None:
        posterior, unforgotten, sums = self._posterior.copy(), self._unforgotten, self._weight_sums
        if log.weight is not None:  # One factor for all logs so far keeps their rows in proportion.
            sums = sums + np.array([log.weight.sum(), log.weight @ log.weight])
            log = replace(log, weight=log.weight * tempering(*sums))
        try:
            if self.half_life is None:
                posterior.observe_log(log)
            else:
                for start in range(0, len(log), step := int(self.half_life / FORGETS) + 1):
                    posterior.observe_log(rows := log.take(slice(start, start + step)))
                    self._age(posterior, len(rows))
        except BaseException:
            self._unforgotten = unforgotten
            raise
        self._weight_sums = sums
        self._adopt(posterior)

    def _add_action(self, action: Hashable, features: Any) -> None:
        labels = Labels([action])
        table = None if features is None else action_table({action: features}, labels)
        self._adopt(self._posterior.including(labels, table))

    def _adopt(self, posterior: Posterior) -> None:
        """Take over a posterior, and the record of its rows."""
        self._posterior = posterior
        self._snapshot = None
        self.seen, posterior.seen = self.seen | posterior.seen, Seen()
        self.actions, self.encoder = posterior.actions, posterior.encoder

    def _age(self, posterior: Posterior, updates: int) -> None:
        assert self.half_life is not None
        self._unforgotten += updates
        if self._unforgotten >= self.half_life / FORGETS:
            posterior.forget(0.5 ** (self._unforgotten / self.half_life))
            self._unforgotten = 0

    def _chunk_rows(self) -> int:
        cells = len(self.actions) * max(self._posterior.belief_draws // 16, 1)
        return min(super()._chunk_rows(), CHUNK_CELLS // cells)

    def _settings(self) -> dict[str, Any]:
        posterior = self._posterior
        shown = {"model": posterior.name, "method": posterior.method, "rows": posterior.rows}
        names = self.settings + ("half_life",) * (self.half_life is not None)
        return shown | {name: getattr(self, name) for name in names}

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_snapshot": None}

    def to_state(self) -> State:
        fields = {name: getattr(self, name) for name in (*self.settings, "half_life")}
        state = {"posterior": self._posterior, "unforgotten": self._unforgotten, **fields}
        return super().to_state() | state | {"weight_sums": self._weight_sums}

    @classmethod
    def from_state(cls, state: State) -> Self:
        policy = cls(state["posterior"], **{x: state[x] for x in (*cls.settings, "half_life")})
        policy._unforgotten = int(state["unforgotten"])
        policy._weight_sums = checked(state["weight_sums"], (2,))
        return policy._restored(state)
