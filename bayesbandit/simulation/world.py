"""The protocol of a world: it writes logs, plays against policies and knows their true value."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.inference.posterior import Posterior
from bayesbandit.logs.context import Context
from bayesbandit.logs.encoder import Encoder
from bayesbandit.logs.labels import Labels
from bayesbandit.policies.policy import Policy
from bayesbandit.policies.uniform import Uniform
from bayesbandit.rewards.model import RewardModel

if TYPE_CHECKING:
    import pandas as pd

# Takes the context, action and reward of each decision, once its round has ended.
type Listener = Callable[[Any, Hashable, float], None]


class Played[L](NamedTuple):
    """Each round's reward and regret, and the log that the policy wrote."""

    reward: np.ndarray
    regret: np.ndarray
    log: L


class World[L](ABC):
    """Rounds with a known truth, whose logs are of type `L`.

    A round is one decision in a `Bandit`, a slate in `Slates` and a visit in `Fatigue`.
    """

    @property
    @abstractmethod
    def actions(self) -> Labels:
        """The labels, in the order of every array."""

    @property
    @abstractmethod
    def encoder(self) -> Encoder:
        """The names and kinds of the context's columns."""

    @abstractmethod
    def value(self, policy: Policy) -> float:
        """A policy's true expected reward in a round."""

    @abstractmethod
    def log(self, rows: int, policy: Policy | None = None, seed: int = 0) -> L:
        """Serve `rows` rounds with a policy, by default `logger`. The policy is left as it was."""

    @abstractmethod
    def _play(self, policy: Policy, rounds: int, seed: int, hear: Listener) -> Played[L]:
        """Ask a live policy for each decision in turn. Any policy meets the same luck."""

    @property
    def decisions(self) -> int:
        """How many actions a round takes."""
        return 1

    @property
    def action_features(self) -> "pd.DataFrame | None":
        """What a model may know of each action before it is ever shown."""
        return None

    @cached_property
    def logger(self) -> Policy:
        """The policy in production. Unless a world says otherwise, it is uniform."""
        return Uniform(self.actions, self.encoder.columns, self.encoder.categorical)

    def prior(self, model: RewardModel) -> Posterior:
        """A reward model's prior over this world's actions, context and action features."""
        return model.prior(
            self.actions,
            self.encoder.columns,
            categorical=self.encoder.categorical,
            action_features=self.action_features,
        )

    def _places(self, policy: Policy) -> dict[Hashable, int]:
        """Where each of a policy's actions, which may be fewer, stands among the world's."""
        if not isinstance(policy, Policy):
            raise TypeError(f"Expected a policy, not a {type(policy).__name__}.")
        places = self.actions.positions(policy.actions)
        if (places < 0).any():
            raise DataError(
                f"The policy has the action {policy.actions[int(places.argmin())]!r}, which the "
                "world lacks. Build it on `world.actions`."
            )
        return dict(zip(policy.actions, places.tolist(), strict=True))

    def _chances(
        self, policy: Policy, context: Context, available: np.ndarray | None = None
    ) -> np.ndarray:
        """A policy's probabilities over (row, the world's action)."""
        places = list(self._places(policy).values())
        chances = np.zeros((len(context), len(self.actions)))
        mask = None if available is None else available[:, places]
        chances[:, places] = policy.probability_matrix(context, mask)
        return chances


def requests(policy: Policy, context: Context) -> list[Any]:
    """The rows as `decide` reads them fastest: the world's own values, in the policy's order."""
    names = policy.encoder.columns
    if not names:
        return [None] * len(context)
    if not set(names) <= set(context.names):
        policy.encoder.conform(context.take(slice(1)))  # Fails unless they match by position.
        names = context.names
    if names == context.names == context.numeric:
        return list(context.numbers)
    columns = dict(zip(context.numeric, context.numbers.T, strict=True))
    for name, (codes, levels) in context.categories.items():
        columns[name] = np.array([*levels, None], object)[codes]
    return list(zip(*(columns[name].tolist() for name in names), strict=True))


def check_counts(least: int = 1, **counts: Any) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or int(count) < least:
            raise ValueError(f"`{name}` must be a whole number, at least {least}, not {count!r}.")
