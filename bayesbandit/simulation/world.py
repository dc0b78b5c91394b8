"""The protocol of a world: it knows what every action is worth in every context."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.inference.posterior import Posterior
from bayesbandit.logs.context import Context
from bayesbandit.logs.encoder import Encoder
from bayesbandit.logs.labels import Labels
from bayesbandit.logs.log import Log
from bayesbandit.policies.choosing import pick_each
from bayesbandit.policies.policy import Policy
from bayesbandit.policies.uniform import Uniform
from bayesbandit.rewards.model import RewardModel

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

CHUNK_CELLS = 2**20  # Rows times actions held at once.
POPULATION = 50_000  # Contexts that a true value is averaged over.


def stream(seed: int, purpose: str) -> np.random.Generator:
    """Random numbers that owe nothing to any other use of the same seed."""
    return np.random.default_rng([zlib.crc32(purpose.encode()), seed])


def check_counts(least: int = 1, **counts: Any) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or count < least:
            raise ValueError(f"`{name}` must be a whole number, at least {least}, not {count!r}.")


class World(ABC):
    """A source of contexts and rewards whose expected rewards are known.

    A subclass gives `actions` and defines `_contexts` and `_expected`; if rewards are not 0 or 1,
    also `_rewards` and `reward_range`. Time counts rounds, and matters only where tastes drift.
    """

    @property
    @abstractmethod
    def actions(self) -> Labels:
        """The labels, in the order of every array."""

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

    @property
    def action_features(self) -> "pd.DataFrame | None":
        """What a model may know of each action before it is ever shown."""
        return None

    @cached_property
    def encoder(self) -> Encoder:
        """The names and kinds of the context's columns."""
        context = self._contexts(1, stream(0, "contexts"))
        return Encoder.blank(context.names, context.categories)

    @cached_property
    def logger(self) -> Policy:
        """The policy in production, which writes `log` unless another is given."""
        return Uniform(self.actions, self.encoder.columns, self.encoder.categorical)

    def prior(self, model: RewardModel) -> Posterior:
        """A reward model's prior over this world's actions, context and action features."""
        return model.prior(
            self.actions,
            self.encoder.columns,
            categorical=self.encoder.categorical,
            action_features=self.action_features,
        )

    def contexts(self, rows: int, seed: int = 0) -> "pd.DataFrame":
        """Draw contexts: those of `log` with the same `rows` and `seed`."""
        check_counts(rows=rows)
        return self._contexts(rows, stream(seed, "contexts")).to_frame()

    def expected(self, contexts: Any, *, time: float = 0) -> "xr.DataArray":
        """The true expected reward over (row, action), for contexts or a log."""
        import xarray as xr

        context = self.encoder.conform(contexts)
        values = self._expected(context, np.full(len(context), time))
        return xr.DataArray(values, {"action": self.actions.array()}, ("row", "action"), "expected")

    def value(self, policy: Policy, *, time: float = 0) -> float:
        """A policy's true expected reward, averaged over a large fixed sample of contexts."""
        population, total = self._population(), 0.0
        for rows in self._blocks(len(population)):
            context = population.take(rows)
            expected = self._expected(context, np.full(len(context), time))
            total += np.vdot(self._chances(policy, context), expected)
        return float(total / len(population))

    def log(self, rows: int, policy: Policy | None = None, seed: int = 0, *, time: int = 0) -> Log:
        """Serve `rows` rounds from `time` on with a policy, which neither learns nor changes."""
        check_counts(rows=rows)
        policy = self.logger if policy is None else policy
        context, rng = self._contexts(rows, stream(seed, "contexts")), stream(seed, "log")
        uniforms, times, parts = rng.random(rows), time + np.arange(rows), []
        for block in self._blocks(rows):
            some = context.take(block)
            action, propensity = pick_each(self._chances(policy, some), uniforms[block])
            expected = self._expected(some, times[block])[np.arange(len(action)), action]
            parts.append((action, self._rewards(expected, action, rng), propensity))
        return self._logged(context, *map(np.concatenate, zip(*parts, strict=True)))

    def _blocks(self, rows: int) -> Iterator[slice]:
        step = max(CHUNK_CELLS // len(self.actions), 1)
        return (slice(start, start + step) for start in range(0, rows, step))

    def _places(self, policy: Policy) -> np.ndarray:
        """Where each of a policy's actions stands among the world's."""
        if not isinstance(policy, Policy):
            raise TypeError(f"Expected a policy, not a {type(policy).__name__}.")
        places = self.actions.positions(policy.actions)
        if (places < 0).any():
            raise DataError(
                f"The policy has the action {policy.actions[int(places.argmin())]!r}, which the "
                "world lacks. Build it on `world.actions`."
            )
        return places

    def _chances(self, policy: Policy, context: Context) -> np.ndarray:
        """A policy's probabilities over (row, the world's action)."""
        chances, places = np.zeros((len(context), len(self.actions))), self._places(policy)
        chances[:, places] = policy.probability_matrix(context)
        return chances

    def _logged(
        self,
        context: Context,
        action: np.ndarray,
        reward: np.ndarray,
        propensity: np.ndarray,
        **optional: Any,
    ) -> Log:
        return Log.from_arrays(
            context=context,
            action=self.actions.array()[action],
            reward=reward,
            propensity=propensity,
            actions=self.actions,
            action_features=self.action_features,
            reward_range=self.reward_range,
            **optional,
        )
