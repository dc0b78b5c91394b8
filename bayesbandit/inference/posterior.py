"""What every fitted reward model offers."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesbandit import storage
from bayesbandit.inference.beliefs import Belief
from bayesbandit.inference.checks import Check
from bayesbandit.inference.picking import pick
from bayesbandit.logs.context import Context
from bayesbandit.logs.encoder import Encoded, Encoder
from bayesbandit.logs.labels import Labels
from bayesbandit.logs.log import Log
from bayesbandit.logs.seen import Seen
from bayesbandit.storage import State

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

CHUNK_CELLS = 2**22  # Rows times actions times draws held at once.

# Expected rewards over (row, action, draw), a draw being the same parameters in every call.
type Sampler = Callable[[Encoded], np.ndarray]


class Posterior(ABC):
    """What is known about the reward of each action in each context.

    Attributes
    ----------
    name
        The reward model, such as "Logistic".
    method
        "nuts", "advi", "laplace", "conjugate", "prior", or "filter" once updates took over.
    reason
        Why that method was used.
    rows
        How many rows it has learned from.
    updates
        How it takes in new rows, and whether that is exact.
    """

    name: str
    method: str
    reason: str
    rows: int
    updates: str
    actions: Labels
    encoder: Encoder
    seen: Seen

    @property
    @abstractmethod
    def model(self) -> "pm.Model":
        """The PyMC model, on the training rows if they are at hand and otherwise on none."""

    @property
    @abstractmethod
    def idata(self) -> "xr.DataTree":
        """Draws of the model's variables, for ArviZ."""

    @property
    @abstractmethod
    def checks(self) -> tuple[Check, ...]:
        """The diagnostics that apply to `method`."""

    @abstractmethod
    def belief(self, x: Encoded) -> Belief:
        """The distribution of each expected reward."""

    @abstractmethod
    def intrinsic_variance(self, x: Encoded, belief: Belief) -> np.ndarray:
        """The variance that rewards would keep if the parameters were known, over (row, action)."""

    @abstractmethod
    def sampler(self, draws: int, seed: int | None) -> Sampler:
        """Fix `draws` draws of the parameters, and return their expected rewards as a function."""

    @abstractmethod
    def simulate(self, x: Encoded, action: np.ndarray, draws: int, seed: int) -> np.ndarray:
        """Posterior predictive rewards for one action in each row, over (row, draw)."""

    @abstractmethod
    def log_likelihood(self, log: Log, draws: int, seed: int) -> np.ndarray:
        """The log density of each logged reward, over (row, draw)."""

    @abstractmethod
    def observe(self, values: Any, action: int, reward: float) -> None:
        """Learn in place from one row's `Encoder.values`. Bad input changes nothing."""

    @abstractmethod
    def observe_log(self, log: Log) -> None:
        """Learn in place from a log, taking on its new actions. Bad input changes nothing.

        A row counts as many times as its weight.
        """

    @abstractmethod
    def forget(self, kept: float) -> None:
        """Keep only this share of the evidence, in place."""

    @abstractmethod
    def add_actions(self, actions: Labels, features: Context | None) -> None:
        """Append actions in place, each a draw from the population of actions."""

    @abstractmethod
    def to_state(self) -> State: ...

    @classmethod
    @abstractmethod
    def from_state(cls, state: State) -> Self: ...

    @property
    def belief_draws(self) -> int:
        """How many numbers a belief holds for each (row, action), to size chunks by."""
        return 32

    def pick_best(
        self, x: Encoded, temperature: float, available: np.ndarray | None, uniform: float
    ) -> tuple[int, float]:
        """For one row, an action drawn by its chance of being the best, and that chance."""
        return pick(self.belief(x).chance_best(temperature, available), 0, uniform)

    def copy(self) -> Self:
        """A posterior that later updates to this one leave alone."""
        return copy.deepcopy(self)

    def including(self, actions: Iterable[Hashable], features: Context | None = None) -> Self:
        """This posterior, or a copy that also has those of `actions` it has never seen."""
        labels = Labels(actions)
        new = np.flatnonzero(self.actions.positions(labels) < 0)
        if not len(new):
            return self
        wider = self.copy()
        wider.add_actions(Labels(labels[place] for place in new), features and features.take(new))
        return wider

    def predict(
        self, contexts: Any, actions: Iterable[Hashable] | None = None, *, features: Any = None
    ) -> "xr.Dataset":
        """The expected reward of each action for each row, and how uncertain it is.

        Parameters
        ----------
        actions
            Which ones and in what order. One that was never seen is drawn from the population.
        features
            Action features for `actions`, if some are unseen and the model reads any.

        Returns
        -------
        Dataset over (row, action): `mean`; `lower` and `upper`, its 95% interval; `parameter_sd`,
        which more data would shrink; and `intrinsic_sd`, which it would not.
        """
        import xarray as xr

        posterior, labels, columns = self._for(actions, features)
        parts = []
        for x in posterior.chunks(contexts, self.belief_draws):
            belief = posterior.belief(x)
            intrinsic = np.sqrt(posterior.intrinsic_variance(x, belief))
            ends = belief.quantile(0.025), belief.quantile(0.975)
            parts.append(np.stack([belief.mean(), *ends, belief.sd(), intrinsic])[..., columns])
        names = ("mean", "lower", "upper", "parameter_sd", "intrinsic_sd")
        values = zip(names, np.concatenate(parts, axis=1), strict=True)
        variables = {name: (("row", "action"), value) for name, value in values}
        return xr.Dataset(variables, {"action": labels.array()})

    def sample_rewards(
        self,
        contexts: Any,
        actions: Iterable[Hashable] | None = None,
        *,
        features: Any = None,
        draws: int = 200,
        seed: int | None = None,
    ) -> "xr.DataArray":
        """Posterior predictive draws of the reward itself, over (row, action, draw)."""
        import xarray as xr

        posterior, labels, columns = self._for(actions, features)
        x = posterior.encoder.encode(contexts)
        rows, count = x.matrix.shape[0], len(columns)
        pairs = x.take(np.repeat(np.arange(rows), count)), np.tile(columns, rows)
        fixed = int(np.random.default_rng(seed).integers(2**31))
        rewards = posterior.simulate(*pairs, draws, fixed).reshape(rows, count, draws)
        coords = {"action": labels.array()}
        return xr.DataArray(rewards, coords, ("row", "action", "draw"), name="reward")

    def chunks(self, contexts: Any, draws: int) -> Iterator[Encoded]:
        """Encoded contexts, in pieces for which (row, action, draw) fits in memory."""
        context = self.encoder.conform(contexts)
        step = max(CHUNK_CELLS // max(len(self.actions) * draws, self.encoder.width), 1)
        for start in range(0, max(len(context), 1), step):
            yield self.encoder.encode(context.take(slice(start, start + step)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the posterior to a file that `bayesbandit.load` opens."""
        storage.save(self, path)

    def __repr__(self) -> str:
        return (
            f"{self.name} posterior: {self.rows:,} rows, {len(self.actions):,} actions, "
            f"{len(self.encoder.columns):,} context columns\n"
            f"  method: {self.method} ({self.reason})\n  updates: {self.updates}"
        )

    def _for(
        self, actions: Iterable[Hashable] | None, features: Any
    ) -> tuple[Self, Labels, np.ndarray]:
        from bayesbandit.logs.actions import action_table

        labels = self.actions if actions is None else Labels(actions)
        posterior = self.including(labels, action_table(features, labels))
        return posterior, labels, posterior.actions.positions(labels)


def coordinates(labels: Labels) -> list[Any]:
    """Labels as PyMC and ArviZ can index by them: as they are if they are of one plain type."""
    if {type(label) for label in labels} in ({int}, {str}):
        return list(labels)
    return [repr(label) for label in labels]
