"""Worlds whose rounds are independent: one context, one action, one reward."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesbandit.errors import refuse_rows
from bayesbandit.inference.picking import pick_each
from bayesbandit.logs.context import Context
from bayesbandit.logs.encoder import Encoder
from bayesbandit.logs.log import Log
from bayesbandit.policies.policy import Policy
from bayesbandit.simulation.seeds import stream
from bayesbandit.simulation.world import Listener, Played, World, check_counts, requests

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

CHUNK_CELLS = 2**18  # Rows times actions held at once.
POPULATION = 50_000  # Contexts that a true value is averaged over.


class Bandit(World[Log]):
    """A world that knows the expected reward of every action in every context.

    A subclass defines `actions`, `_contexts` and `_expected`; if rewards are not 0 or 1, also
    `_rewards` and `reward_range`. Time counts rounds, and matters only where tastes drift.
    """

    @abstractmethod
    def _contexts(self, rows: int, rng: np.random.Generator) -> Context:
        """Independent contexts."""

    @abstractmethod
    def _expected(self, context: Context, time: np.ndarray) -> np.ndarray:
        """Expected rewards over (row, action), each row at its own time."""

    def _rewards(
        self, expected: np.ndarray, action: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """A reward for each expected one. The actions' positions broadcast against them."""
        return (rng.random(expected.shape) < expected).astype(np.float64)

    def _population(self) -> Context:
        """The contexts that `value` averages over."""
        return self._contexts(POPULATION, stream(0, "population"))

    @property
    def reward_range(self) -> tuple[float, float] | None:
        return (0, 1)

    @cached_property
    def encoder(self) -> Encoder:
        context = self._visitors(1, 0)
        return Encoder.blank(context.names, context.categories)

    def contexts(self, rows: int, seed: int = 0) -> "pd.DataFrame":
        """Draw contexts: those of `log` with the same `rows` and `seed`."""
        return self._visitors(rows, seed).to_frame()

    def expected(self, contexts: Any, *, time: float = 0) -> "xr.DataArray":
        """The true expected reward over (row, action), for contexts or a log."""
        import xarray as xr

        context = self.encoder.conform(contexts)
        values = self._expected(context, np.full(len(context), time))
        refuse_rows(np.isnan(values).any(1), "context", "has a gap", "Give every value.")
        return xr.DataArray(values, {"action": self.actions.array()}, ("row", "action"), "expected")

    def value(self, policy: Policy, *, time: float = 0) -> float:
        """A policy's true expected reward, averaged over a large fixed sample of contexts."""
        population = self._population()
        blocks = self._blocks(population, np.full(len(population), time))
        total = sum(np.vdot(self._chances(policy, some), expected) for some, expected in blocks)
        return float(total / len(population))

    def log(self, rows: int, policy: Policy | None = None, seed: int = 0, *, time: int = 0) -> Log:
        """Serve `rows` rounds from `time` on, with `logger` or a policy that is left as it was."""
        context, rng = self._visitors(rows, seed), stream(seed, "log")
        policy, parts = self.logger if policy is None else policy, []
        for some, expected in self._blocks(context, time + np.arange(rows)):
            parts.append(self._served(self._chances(policy, some), expected, rng))
        return self._logged(context, parts)

    def _play(self, policy: Policy, rounds: int, seed: int, hear: Listener) -> Played[Log]:
        context, rng = self._visitors(rounds, seed), stream(seed, "rewards")
        decide, places, parts, regrets = policy.decide, self._places(policy), [], []
        for some, expected in self._blocks(context, np.arange(rounds)):
            rewards = self._rewards(expected, np.arange(len(self.actions)), rng)
            actions, propensities = [], []
            for row, x in enumerate(requests(policy, some)):
                label, propensity, _ = decide(x)
                actions.append(action := places[label])
                propensities.append(propensity)
                hear(x, label, rewards.item(row, action))
            taken = np.arange(len(some)), np.array(actions)
            parts.append((taken[1], rewards[taken], np.array(propensities)))
            regrets.append(expected.max(1) - expected[taken])
        log = self._logged(context, parts)
        return Played(log.reward, np.concatenate(regrets), log)

    def _visitors(self, rows: int, seed: int) -> Context:
        check_counts(rows=rows)
        return self._contexts(rows, stream(seed, "contexts"))

    def _blocks(self, context: Context, time: np.ndarray) -> Iterator[tuple[Context, np.ndarray]]:
        """Consecutive contexts and their expected rewards, in pieces that fit in memory."""
        step = max(CHUNK_CELLS // len(self.actions), 1)
        for start in range(0, len(context), step):
            some = context.take(slice(start, start + step))
            yield some, self._expected(some, time[start : start + step])

    def _served(
        self, chances: np.ndarray, expected: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, ...]:
        """An action for each row, its reward and its propensity."""
        action, propensity = pick_each(chances, rng.random(len(chances)))
        reward = self._rewards(expected[np.arange(len(action)), action], action, rng)
        return action, reward, propensity

    def _logged(self, context: Context, parts: Sequence[tuple[np.ndarray, ...]]) -> Log:
        """The log of consecutive results of `_served`."""
        action, reward, propensity = map(np.concatenate, zip(*parts, strict=True))
        return Log.from_arrays(
            context=context,
            action=self.actions.array()[action],
            reward=reward,
            propensity=propensity,
            actions=self.actions,
            action_features=self.action_features,
            reward_range=self.reward_range,
        )
