"""The bandits of the literature: Bernoulli, linear, logistic, and a labelled data set."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesbandit.errors import DataError, refuse_rows
from bayesbandit.logs.context import Context, numbered
from bayesbandit.logs.hashing import hash_numbers, hash_texts
from bayesbandit.logs.labels import Labels
from bayesbandit.logs.log import Log
from bayesbandit.simulation.bandit import Bandit
from bayesbandit.simulation.seeds import stream
from bayesbandit.simulation.world import check_counts


@dataclass(frozen=True)
class Bernoulli(Bandit):
    """Actions that each pay 1 at a fixed rate, with no context.

    >>> world = Bernoulli({"red": 0.1, "blue": 0.3})
    >>> round(world.value(world.logger), 6)
    0.2
    """

    rates: Sequence[float] | Mapping[Hashable, float]

    def __post_init__(self) -> None:
        if not (len(self._rates) and self._rates.between(0, 1).all()):
            raise ValueError(f"`rates` must be one or more probabilities, not {self.rates!r:.200}.")

    @cached_property
    def actions(self) -> Labels:
        return Labels(self._rates.index)

    @cached_property
    def _rates(self) -> pd.Series:
        return pd.Series(self.rates, dtype=np.float64, copy=True)

    def _contexts(self, rows: int, rng: np.random.Generator) -> Context:
        return Context((), np.empty((rows, 0)))

    def _population(self) -> Context:
        return self._visitors(1, 0)

    def _expected(self, context: Context, time: np.ndarray) -> np.ndarray:
        return np.tile(self._rates.to_numpy(), (len(context), 1))


@dataclass(frozen=True, kw_only=True)
class _Regression(Bandit):
    n_actions: int = 10
    n_features: int = 20
    scale: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        check_counts(n_actions=self.n_actions, n_features=self.n_features)

    @cached_property
    def actions(self) -> Labels:
        return Labels(range(self.n_actions))

    @cached_property
    def weights(self) -> np.ndarray:
        """The true weights, over (feature, action)."""
        shape = self.n_features, self.n_actions
        return stream(self.seed, "weights").normal(0, self.scale / np.sqrt(self.n_features), shape)

    def _contexts(self, rows: int, rng: np.random.Generator) -> Context:
        return Context(numbered(self.n_features), rng.standard_normal((rows, self.n_features)))


@dataclass(frozen=True, kw_only=True)
class Linear(_Regression):
    """Standard normal features x, and the reward `x @ weights` plus normal noise.

    The weights are drawn from `seed`, so that `x @ weights` has a standard deviation near `scale`.

    >>> Linear(n_actions=3, n_features=2).weights.shape
    (2, 3)
    """

    noise: float = 0.5

    @property
    def reward_range(self) -> None:
        return None

    def _expected(self, context: Context, time: np.ndarray) -> np.ndarray:
        return context.numbers @ self.weights

    def _rewards(
        self, expected: np.ndarray, action: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return expected + rng.normal(0, self.noise, expected.shape)


@dataclass(frozen=True, kw_only=True)
class Logistic(_Regression):
    """As `Linear`, but the reward is 1 with log odds `intercept + x @ weights`, and otherwise 0.

    >>> world = Logistic(intercept=-5, scale=1)
    >>> round(world.value(world.logger), 2)
    0.01
    """

    scale: float = 2.0
    intercept: float = 0.0

    def _expected(self, context: Context, time: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -self.intercept - context.numbers @ self.weights))


class Labelled(Bandit):
    """A classification data set as a bandit: the actions are the classes, and the right one pays 1.

    Rows come in a random order, and none comes again until all have.

    Parameters
    ----------
    features
        A frame or a 2-D array.
    labels
        Each row's class.

    >>> world = Labelled([[0.0], [1.0], [2.0], [3.0]], ["low", "low", "high", "high"])
    >>> world.expected([[3.0]]).to_pandas().to_dict("list")
    {'high': [1.0], 'low': [0.0]}
    """

    def __init__(self, features: Any, labels: Any, categorical: Sequence[str] = ()) -> None:
        self._data = Log.from_arrays(
            context=features, action=labels, reward=1, propensity=None, categorical=categorical
        )
        if self._data.context.sparse:
            raise DataError("A labelled world needs dense features. Pass `features.toarray()`.")
        # Rows that are alike, to single precision, share the reward between their labels.
        kind, self._known = pd.factorize(_hashes(self._data.context))
        counts = np.zeros((len(self._known), len(self.actions)))
        np.add.at(counts, (kind, self._data.action), 1)
        self._shares = counts / counts.sum(1, keepdims=True)

    def __repr__(self) -> str:
        return f"Labelled({len(self._data):,} rows, {len(self.actions):,} classes)"

    @property
    def actions(self) -> Labels:
        return self._data.actions

    def _population(self) -> Context:
        return self._data.context

    def _contexts(self, rows: int, rng: np.random.Generator) -> Context:
        size = len(self._data)
        passes = [rng.permutation(size) for _ in range(0, rows, size)]
        return self._data.context.take(np.concatenate(passes)[:rows])

    def _expected(self, context: Context, time: np.ndarray) -> np.ndarray:
        kind = self._known.get_indexer(_hashes(context))
        refuse_rows(kind < 0, "context", "is not in the data set", "Only its rows have labels.")
        return self._shares[kind]


def _hashes(context: Context) -> pd.Index:
    hashes = hash_numbers(context.numbers, hash_texts(context.numeric) | np.uint64(1))
    for name, (codes, levels) in context.categories.items():
        hashes += hash_texts([*(f"{name}={level}" for level in levels), name])[codes]
    return pd.Index(hashes)
