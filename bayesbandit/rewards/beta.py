"""One rate of success for each discrete context and action."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesbandit.errors import DataError, refuse_rows
from bayesbandit.inference.beliefs import Belief
from bayesbandit.inference.checks import Check
from bayesbandit.inference.posterior import Posterior, Sampler, coordinates
from bayesbandit.inference.rates import Beta, population
from bayesbandit.inference.sampling import Trace
from bayesbandit.inference.weighting import row_weights, tempering
from bayesbandit.logs.context import Context
from bayesbandit.logs.encoder import Encoded, Encoder
from bayesbandit.logs.hashing import mix
from bayesbandit.logs.labels import Labels
from bayesbandit.logs.log import Log
from bayesbandit.logs.rows import Rows
from bayesbandit.logs.seen import Seen
from bayesbandit.rewards.model import RewardModel, Weighting, check_method
from bayesbandit.storage import State, checked

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

MAX_RATES = 10_000_000
_CONJUGATE = "conjugate", "the posterior has a closed form, so no other is needed"

type Cell = tuple[int, ...]  # The indicators that a context sets.


@dataclass(frozen=True)
class BetaBernoulli(RewardModel):
    """For rewards of 0 or 1. Every context column is read as a category.

    Parameters
    ----------
    alpha, beta
        The Beta prior of every rate. Left out, they are learned from the rates in the data.

    >>> posterior = BetaBernoulli(1, 1).fit(
    ...     Log.from_arrays(action=["a", "a", "b"], reward=[1, 1, 0], propensity=0.5)
    ... )
    >>> posterior.predict([[]])["mean"].values.round(2).tolist()
    [[0.75, 0.33]]
    """

    alpha: float | None = None
    beta: float | None = None
    quick_method = "conjugate"

    def __post_init__(self) -> None:
        given = [value for value in (self.alpha, self.beta) if value is not None]
        if len(given) == 1 or not all(0 < value < np.inf for value in given):
            raise ValueError("Give a positive `alpha` and `beta`, or neither.")

    def prior(
        self,
        actions: Iterable[Hashable],
        context: int | Sequence[str] = (),
        *,
        categorical: Collection[str] = (),
        action_features: Any = None,
    ) -> "BetaPosterior":
        if action_features is not None:
            raise DataError("BetaBernoulli reads no action features. Use Logistic.")
        columns = Encoder.blank(context).columns
        shape = np.array([self.alpha or 1.0, self.beta or 1.0], dtype=float)
        return BetaPosterior(
            Labels(actions), Encoder.blank(columns, columns), shape, not self.alpha
        )

    def fit(
        self,
        log: Rows,
        method: str = "auto",
        *,
        weighting: Weighting = None,
        draws: int = 1_000,
        seed: int | None = None,
    ) -> "BetaPosterior":
        check_method(log, method, ("conjugate", "nuts", "advi", "laplace"), draws)
        posterior = self.prior(log.actions, log.head(0).context.names)
        posterior.draws, posterior.seed = draws, int(np.random.default_rng(seed).integers(2**31))
        posterior.count(log, weighting, tempered=True)
        return posterior


class BetaPosterior(Posterior):
    """Successes and failures over (2, cell, action). Cell 0 stands for every unseen context."""

    name = "BetaBernoulli"

    def __init__(self, actions: Labels, encoder: Encoder, shape: np.ndarray, learns: bool) -> None:
        if not actions:
            raise DataError("A reward model needs at least one action.")
        self.actions, self.encoder, self.shape, self.learns = actions, encoder, shape, learns
        self.method, self.reason, self.rows, self.seen = "prior", "no log was fitted", 0, Seen()
        self.updates = (
            "exact" + " given the prior, which is learned again as the rows grow" * learns
        )
        self.cells: dict[Cell, int] = {}
        self.counts = np.zeros((2, 1, len(actions)))
        self.draws, self.seed = 1_000, 0

    @property
    def model(self) -> "pm.Model":
        import pymc as pm

        wins, losses = self.counts[:, self._shown]
        with pm.Model(coords=self._coords()) as model:
            rate = pm.Beta("rate", *self.shape, dims=("context", "action"))
            if (self.counts % 1 == 0).all():
                pm.Binomial(
                    "successes", wins + losses, rate, observed=wins, dims=("context", "action")
                )
            else:
                pm.Potential("weighted", wins * pm.math.log(rate) + losses * pm.math.log(1 - rate))
        return model

    @property
    def idata(self) -> "xr.DataTree":
        rates = self._rates(self._shown, self.draws, self.seed).transpose(2, 0, 1)
        return Trace({"rate": rates[None]}, {}, ()).to_idata(
            {"rate": ("context", "action")}, self._coords()
        )

    @property
    def checks(self) -> tuple[Check, ...]:
        return ()

    def belief(self, x: Encoded) -> Beta:
        both = self.counts.take(self._find(x), axis=1) + self.shape[:, None, None]
        return Beta(both[0], both[1])

    def intrinsic_variance(self, x: Encoded, belief: Belief) -> np.ndarray:
        return belief.mean() * (1 - belief.mean()) - belief.sd() ** 2

    def sampler(self, draws: int, seed: int | None) -> Sampler:
        frozen, fixed = self.copy(), int(np.random.default_rng(seed).integers(2**31))
        return lambda x: frozen._rates(frozen._find(x), draws, fixed)

    def simulate(self, x: Encoded, action: np.ndarray, draws: int, seed: int) -> np.ndarray:
        rates = self._rates(self._find(x), draws, seed, action)
        return (np.random.default_rng(seed).random(rates.shape) < rates).astype(float)

    def log_likelihood(self, log: Log, draws: int, seed: int) -> np.ndarray:
        posterior = self.including(log.actions)
        action = posterior.actions.positions(log.actions)[log.action]
        rates = posterior._rates(self._find(self.encoder.encode(log)), draws, seed, action)
        return np.log(np.maximum(np.where(log.reward[:, None] > 0, rates, 1 - rates), 1e-300))

    def observe(self, values: Any, action: int, reward: float) -> None:
        if reward not in (0, 1):
            raise DataError(f"BetaBernoulli needs a reward that is 0 or 1, not {reward:g}.")
        encoder, x = self.encoder, self.encoder.encode_row(values)
        if x.novel is not None:
            encoder = encoder.extended(encoder.context_of([values]))
            x = encoder.encode_row(values)
        (cell,) = self._open([tuple(x.matrix.nonzero()[1].tolist())])
        self.counts[int(not reward), cell, action] += 1
        self.encoder, self.rows = encoder, self.rows + 1
        self.method, self.reason = _CONJUGATE
        if self.learns and self.rows & (self.rows - 1) == 0:
            self.shape = population(*self.counts)

    def observe_log(self, log: Log) -> None:
        self.count(log, None, tempered=False)

    def count(self, log: Rows, weighting: Weighting, tempered: bool) -> None:
        """Add a log's rows, if `tempered` with each rate's weights scaled to their worth."""
        wider = self.including(log.actions).copy()
        encoder = wider.encoder = wider.encoder.extended(log)
        size, columns = len(log.actions), wider.actions.positions(log.actions)

        def tally(chunk: Log) -> dict[Cell, np.ndarray]:
            bad, remedy = (chunk.reward != 0) & (chunk.reward != 1), "Linear takes any number."
            refuse_rows(bad, "reward", "is not 0 or 1", remedy, chunk.reward)
            cells, cell = _distinct(encoder.indicator_codes(chunk))
            _limit(len(cells), size)
            weight = row_weights(chunk, weighting)
            weight = np.ones(len(chunk)) if weight is None else weight
            places = cell * size + chunk.action
            terms = weight * chunk.reward, weight * (1 - chunk.reward), weight**2
            sums = np.array([np.bincount(places, term, len(cells) * size) for term in terms])
            by_cell = sums.reshape(3, len(cells), size).swapaxes(0, 1)
            return dict(zip((tuple(sorted(x)) for x in cells.tolist()), by_cell, strict=True))

        found = log.reduce(tally, lambda a, b: a | {x: a.get(x, 0) + sums for x, sums in b.items()})
        cells = sorted(found)
        for cell, place in zip(cells, wider._open(cells), strict=True):
            wins, losses, squares = found[cell]
            factor = tempering(wins + losses, squares) if tempered else 1
            wider.counts[:, place, columns] += found[cell][:2] * factor
        wider.rows, wider.seen = self.rows + len(log), self.seen | Seen.of(log, encoder.columns)
        wider.method, wider.reason = _CONJUGATE
        if self.learns:
            wider.shape = population(*wider.counts)
        self.__dict__ = wider.__dict__

    def forget(self, kept: float) -> None:
        self.counts *= kept

    def add_actions(self, actions: Labels, features: Context | None) -> None:
        self.actions = Labels([*self.actions, *actions])
        self.counts = np.pad(self.counts, [(0, 0), (0, 0), (0, len(actions))])

    def to_state(self) -> State:
        state = {name: value for name, value in vars(self).items() if name != "updates"}
        cells = np.array(list(self.cells), np.int64).reshape(
            len(self.cells), len(self.encoder.columns)
        )
        return state | {"cells": cells, "counts": self.counts[:, : len(cells) + 1]}

    @classmethod
    def from_state(cls, state: State) -> Self:
        shape, encoder = checked(state["shape"], (2,)), state["encoder"]
        self = cls(Labels(state["actions"]), encoder, shape, bool(state["learns"]))
        cells = checked(state["cells"], (None, len(encoder.columns)), np.int64)
        self.cells = {tuple(cell): place for place, cell in enumerate(cells.tolist(), 1)}
        self.counts = checked(state["counts"], (2, len(cells) + 1, len(self.actions)))
        if shape.min() <= 0 or self.counts.min() < 0 or encoder.numeric:
            raise DataError("the rates' prior or counts are not valid")
        self.method, self.reason, self.seen = (
            str(state["method"]),
            str(state["reason"]),
            Seen() | state["seen"],
        )
        self.rows, self.draws, self.seed = (int(state[name]) for name in ("rows", "draws", "seed"))
        return self

    @property
    def _shown(self) -> np.ndarray:
        return np.array(list(self.cells.values()) or [0])

    def _coords(self) -> dict[str, list[Any]]:
        features = self.encoder.features
        names = [", ".join(features[place] for place in cell) or "all" for cell in self.cells]
        return {"context": names or ["all"], "action": coordinates(self.actions)}

    def _find(self, x: Encoded) -> np.ndarray:
        if len(x.matrix) == 1:
            return np.array([self.cells.get(tuple(x.matrix.nonzero()[1].tolist()), 0)])
        known = np.ones(len(x.matrix), bool) if x.novel is None else ~x.novel.any(1)
        hot = x.matrix[known].nonzero()[1].reshape(known.sum(), len(self.encoder.columns))
        cells, cell = _distinct(hot)
        places = np.zeros(len(known), int)
        places[known] = np.array([self.cells.get(tuple(x), 0) for x in cells.tolist()], int)[cell]
        return places

    def _open(self, cells: list[Cell]) -> list[int]:
        """The cells' positions, after making room for the new ones."""
        if new := [cell for cell in cells if cell not in self.cells]:
            needed = len(self.cells) + len(new) + 1
            _limit(needed, len(self.actions))
            if needed > self.counts.shape[1]:
                self.counts = np.pad(self.counts, [(0, 0), (0, needed), (0, 0)])
            self.cells.update({cell: place for place, cell in enumerate(new, len(self.cells) + 1)})
        return [self.cells[cell] for cell in cells]

    def _rates(
        self, cells: np.ndarray, draws: int, seed: int, action: Any = slice(None)
    ) -> np.ndarray:
        """Draws over (row, action, draw), or over (row, draw) given an action for each row."""
        distinct, row = np.unique(cells, return_inverse=True)
        rates = np.empty((len(distinct), len(self.actions), draws))
        for place, cell in enumerate(distinct):
            alpha, beta = (self.shape[:, None] + self.counts[:, cell])[..., None]
            rates[place] = np.random.default_rng([seed, cell]).beta(alpha, beta, rates.shape[1:])
        return rates[row, action]


def _distinct(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and each row's place among them. Hashes sort far faster than rows."""
    keys = codes.astype(np.uint64) @ mix(np.arange(1, codes.shape[1] + 1, dtype=np.uint64))
    distinct = np.unique(keys)
    places, firsts = np.searchsorted(distinct, keys), np.empty(len(distinct), int)
    firsts[places] = np.arange(len(keys))
    return codes[firsts], places


def _limit(cells: int, actions: int) -> None:
    if cells * actions > MAX_RATES:
        raise DataError(
            f"{cells:,} contexts and {actions:,} actions make more than {MAX_RATES:,} rates. "
            "Use fewer context columns, or Logistic."
        )
