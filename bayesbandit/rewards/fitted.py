"""The posterior of a built-in regression."""

import copy
from dataclasses import replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesbandit.errors import DataError, refuse_rows
from bayesbandit.inference import filtering
from bayesbandit.inference.beliefs import Belief, Draws, Gated
from bayesbandit.inference.checks import Check
from bayesbandit.inference.coefficients import Coefficients
from bayesbandit.inference.laplace import Batch
from bayesbandit.inference.layout import Layout
from bayesbandit.inference.likelihoods import BERNOULLI, GAMMA, NORMAL, POISSON
from bayesbandit.inference.pooled import Pooled
from bayesbandit.inference.posterior import Posterior, Sampler, coordinates
from bayesbandit.inference.sampling import Trace
from bayesbandit.inference.scales import draw_factors
from bayesbandit.inference.units import CENTRE
from bayesbandit.inference.weighting import row_weights, tempered_weights
from bayesbandit.logs.context import Context
from bayesbandit.logs.encoder import Encoded, Encoder
from bayesbandit.logs.labels import Labels
from bayesbandit.logs.log import Log
from bayesbandit.logs.rows import Rows
from bayesbandit.logs.seen import Seen
from bayesbandit.rewards import definition
from bayesbandit.rewards.traits import Traits
from bayesbandit.storage import State, checked

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

# A family's regressions, by the prefix of their variables. A gate says whether there is a reward.
FAMILIES = {
    "Logistic": {"": BERNOULLI},
    "Linear": {"": NORMAL},
    "Poisson": {"": POISSON},
    "Hurdle": {"gate_": BERNOULLI, "": GAMMA},
}
_IDATA_CELLS = 20_000_000
_CACHED = ("model", "idata", "_sampled")


def read_part(family: str, prefix: str, encoder: Encoder, weighting: str | None, log: Log) -> Batch:
    """The rows and rewards that one of a family's regressions learns from."""
    likelihood, weight = FAMILIES[family][""], row_weights(log, weighting)
    problem, remedy = (
        f"is not {likelihood.support}",
        f"{family} needs that; Linear takes any number.",
    )
    refuse_rows(~likelihood.allows(log.reward), "reward", problem, remedy, log.reward)
    batch = Batch(encoder.encode(log).dense(), log.action, log.reward, weight)
    if prefix:
        return batch._replace(reward=(log.reward > 0).astype(float))
    if "gate_" in FAMILIES[family]:
        paid = log.reward > 0
        weight = None if weight is None else weight[paid]
        return Batch(batch.features[paid], log.action[paid], log.reward[paid], weight)
    return batch


class RegressionPosterior(Posterior):
    """A Gaussian for each of the family's regressions, which updates keep current.

    After NUTS or ADVI, predictions come from the `trace` instead, until the first update.
    """

    def __init__(
        self, name: str, actions: Labels, traits: Traits, parts: dict[str, Pooled]
    ) -> None:
        self.name, self.actions, self.traits, self.parts = name, actions, traits, parts
        self.encoder, self.seen, self.rows = parts[""].layout.encoder, Seen(), 0
        self.method, self.reason = "prior", "no log was fitted"
        self.trace: Trace | None = None
        self._checks: tuple[Check, ...] = ()
        self._training: tuple[Log, str | None] | None = None
        self._draws, self._seed, self._fresh = 1_000, 0, True
        self.updates = (
            "exact given a normal prior, which is learned again as the rows grow"
            if name == "Linear"
            else "approximate, by a Gaussian filter that keeps correlations"
        )

    def fitted(
        self,
        log: Rows,
        weighting: str | None,
        method: str,
        reason: str,
        checks: tuple[Check, ...],
        draws: int,
        seed: int | None,
    ) -> None:
        """Record how the Gaussians were fitted."""
        self.rows, self.method, self.reason, self._checks = len(log), method, reason, checks
        self._draws, self._seed = draws, int(np.random.default_rng(seed).integers(2**31))
        self._training = (log, weighting) if isinstance(log, Log) else None

    @cached_property
    def model(self) -> "pm.Model":
        self._fresh = True
        rows = Batch(np.empty((0, self.encoder.width)), np.empty(0, int), np.empty(0), None)
        if self._training:
            log, weighting = self._training
            weight = tempered_weights(log, weighting)
            rows = Batch(self.encoder.encode(log).dense(), log.action, log.reward, weight)
        return definition.build(
            self.parts, coordinates(self.actions), self.traits.encoder.features, rows
        )

    @cached_property
    def idata(self) -> "xr.DataTree":
        self._fresh, (dims, coords) = True, self.labels()
        if self.trace is not None:
            fitted = self.trace.values["coefficients"].shape[2]
            return self.trace.to_idata(dims, {**coords, "action": coords["action"][:fitted]})
        rng, size = np.random.default_rng(self._seed), len(self.actions) * (self.encoder.width + 1)
        draws = min(self._draws, max(_IDATA_CELLS // size, 100))
        values = {
            prefix + name: values[None]
            for prefix, gaussian in self.parts.items()
            for name, values in definition.to_variables(
                gaussian, draw_factors(gaussian, draws, rng), rng
            ).items()
        }
        return Trace({name: values[name] for name in dims}, {}, ()).to_idata(dims, coords)

    @property
    def checks(self) -> tuple[Check, ...]:
        return self._checks if self.trace is None else self.trace.checks

    @property
    def belief_draws(self) -> int:
        return 16 if self.trace is None else len(self._sampled[""].theta)

    def labels(self) -> tuple[dict[str, tuple[str, ...]], dict[str, list[Any]]]:
        """The dimensions of the model's variables, and the labels along them."""
        return definition.labels(
            self.parts, coordinates(self.actions), self.traits.encoder.features
        )

    def belief(self, x: Encoded) -> Belief:
        if self.trace is not None:
            return Draws(_expected(self._sampled, x))
        belief = self.parts[""].belief(x)
        return Gated(self.parts["gate_"].belief(x), belief) if len(self.parts) > 1 else belief

    def pick_best(
        self, x: Encoded, temperature: float, available: np.ndarray | None, uniform: float
    ) -> tuple[int, float]:
        g = self.parts[""]
        if self.trace is not None or len(self.parts) > 1 or g.novel(x) is not None:
            return super().pick_best(x, temperature, available, uniform)
        return filtering.pick_best(
            x.matrix,
            g.units,
            g.own,
            g.link,
            g.layout.coefficient,
            g.shared,
            temperature,
            available,
            uniform,
        )

    def intrinsic_variance(self, x: Encoded, belief: Belief) -> np.ndarray:
        def moments(prefix: str, belief: Belief) -> tuple[np.ndarray, np.ndarray, Any]:
            gaussian, mean = self.parts[prefix], belief.mean()
            square, noise = mean**2 + belief.sd() ** 2, gaussian.unit * gaussian.noise
            if self.trace is not None:
                noise = np.sqrt(np.mean(self._sampled[prefix].noise ** 2))
            return mean, square, np.maximum(gaussian.likelihood.variance(mean, square, noise), 0)

        if "gate_" not in self.parts:
            return moments("", belief)[2]
        if isinstance(belief, Gated):
            parts: list[Belief] = [belief.chance, belief.amount]
        else:
            parts = [Draws(drawn.means(x)) for drawn in self._sampled.values()]
        (chance, _, gate), (_, square, variance) = map(moments, self.parts, parts)
        return chance * variance + gate * square

    def sampler(self, draws: int, seed: int | None) -> Sampler:
        drawn = self._drawn(draws, np.random.default_rng(seed))
        return lambda x: _expected(drawn, x)

    def simulate(self, x: Encoded, action: np.ndarray, draws: int, seed: int) -> np.ndarray:
        rng = np.random.default_rng(seed)
        laws = self._laws(x, action, draws, rng).values()
        return reduce(np.multiply, (law.rvs((len(action), draws), rng) for law in laws)).astype(
            float
        )

    def log_likelihood(self, log: Log, draws: int, seed: int) -> np.ndarray:
        posterior = self.including(log.actions, log.action_features)
        x, action = self.encoder.encode(log), posterior.actions.positions(log.actions)[log.action]
        laws, reward = (
            posterior._laws(x, action, draws, np.random.default_rng(seed)),
            log.reward[:, None],
        )
        density = (laws[""].logpdf if self.parts[""].likelihood.noisy else laws[""].logpmf)(reward)
        if "gate_" not in laws:
            return density
        return laws["gate_"].logpmf(reward > 0) + np.where(reward > 0, density, 0)

    def observe(self, values: Any, action: int, reward: float) -> None:
        likelihood = self.parts[""].likelihood
        if not likelihood.allows(reward):
            raise DataError(
                f"{self.name} needs a reward that is {likelihood.support}, not {reward:g}."
            )
        if not 0 <= action < len(self.actions):
            raise DataError(f"There is no action at position {action}.")
        if type(values) is not np.ndarray or len(values) != self.encoder.width:
            values = list(values)
            x = self.encoder.encode_row(values)
            if x.novel is not None:
                self._relay(self.encoder.extended(self.encoder.context_of([values])), self.traits)
                x = self.encoder.encode_row(values)
            values = x.matrix[0]
        self._take(values, action, reward, 1.0)

    def observe_log(self, log: Log) -> None:
        wider = self.including(log.actions, log.action_features).copy()
        wider._relay(wider.encoder.extended(log.context), wider.traits)
        places = wider.actions.positions(log.actions)
        for chunk in log.chunks(10_000):
            features, action, _, weight = read_part(self.name, "gate_", wider.encoder, None, chunk)
            weight = np.ones(len(chunk)) if weight is None else weight
            outcomes = (values.tolist() for values in (places[action], chunk.reward, weight))
            for row in zip(features, *outcomes, strict=True):
                wider._take(*row)
        wider.seen |= Seen.of(log, self.encoder.columns)
        self.__dict__ = wider.__dict__

    def forget(self, kept: float) -> None:
        self._outdate()
        for gaussian in self.parts.values():
            gaussian.forget(kept)

    def add_actions(self, actions: Labels, features: Context | None) -> None:
        labels = Labels([*self.actions, *actions])
        self._relay(self.encoder, self.traits.appended(features, len(actions)))
        self.actions = labels

    def copy(self) -> Self:
        clone = copy.copy(self)
        clone.parts = {prefix: gaussian.copy() for prefix, gaussian in self.parts.items()}
        clone._training = self._training
        return clone

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in _CACHED} | {"_training": None}

    def to_state(self) -> State:
        layout = self.parts[""].layout
        return {
            **{name: getattr(self, name) for name in ("name", "actions", "encoder", "seen")},
            **{name: getattr(self, name) for name in ("method", "reason", "rows")},
            "pooled": layout.pooled,
            "interactions": layout.interactions,
            "traits": self.traits.to_state(),
            "parts": [gaussian.to_state() for gaussian in self.parts.values()],
            "trace": self.trace and self.trace.to_state(),
            "checks": self._checks,
            "draws": self._draws,
            "seed": self._seed,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        actions = Labels(state["actions"])
        traits = Traits.from_state(state["traits"], len(actions))
        options = bool(state["pooled"]), bool(state["interactions"])
        layout = Layout(state["encoder"], traits.values, traits.described, *options)
        saved = zip(FAMILIES[state["name"]].items(), state["parts"], strict=True)
        parts = {prefix: Pooled.from_state(part, kind, layout) for (prefix, kind), part in saved}
        self = cls(state["name"], actions, traits, parts)
        self.method, self.reason, self.rows = (
            str(state["method"]),
            str(state["reason"]),
            int(state["rows"]),
        )
        self.seen, self._checks = Seen() | state["seen"], tuple(Check(*x) for x in state["checks"])
        self._draws, self._seed = int(state["draws"]), int(state["seed"])
        if state["trace"] is not None:
            self.trace = Trace.from_state(state["trace"])
            for drawn in self._sampled.values():
                checked(drawn.theta, (None, len(actions), layout.width))
                checked(drawn.scales, (None, None))
        return self

    @cached_property
    def _sampled(self) -> dict[str, Coefficients]:
        assert self.trace is not None
        names = {
            prefix: {x: prefix + x for x in definition.DIMS if prefix + x in self.trace.values}
            for prefix in self.parts
        }
        return {
            prefix: definition.from_variables(
                gaussian, {name: self.trace.flat(full) for name, full in names[prefix].items()}
            )
            for prefix, gaussian in self.parts.items()
        }

    def _drawn(self, draws: int, rng: np.random.Generator) -> dict[str, Coefficients]:
        if self.trace is None:
            return {
                key: Coefficients.drawn(part.copy(), draws, rng) for key, part in self.parts.items()
            }
        chosen = np.resize(rng.permutation(self.belief_draws), draws)
        return {prefix: drawn.take(chosen) for prefix, drawn in self._sampled.items()}

    def _laws(self, x: Encoded, action: np.ndarray, draws: int, rng: Any) -> dict[str, Any]:
        """Each regression's SciPy distribution of rewards, over (row, draw)."""
        from scipy import stats

        laws = {}
        for prefix, drawn in self._drawn(draws, rng).items():
            name, *arguments = drawn.gaussian.likelihood.density(
                drawn.means(x, action), drawn.noise
            )
            laws[prefix] = getattr(stats, name)(*arguments)
        return laws

    def _take(self, features: np.ndarray, action: int, reward: float, weight: float) -> None:
        if self._fresh:
            self._outdate()
        self.rows += 1
        first = self.parts.get("gate_")
        if first is None:
            first = self.parts[""]
        elif reward > 0:
            self.parts[""].observe(features, action, reward, weight)
            reward = 1.0
        if first.observe(features, action, reward, weight):
            centre = first.units[CENTRE, 1 : len(self.encoder.numeric) + 1]
            self.encoder = self.encoder.refilled(centre)

    def _outdate(self) -> None:
        """Drop all that describes the posterior as it was before an update."""
        if self.method != "filter":
            self.method, self.reason = "filter", f"updates since method={self.method!r}"
        self.trace, self._training, self._fresh = None, None, False
        self._uncache()

    def _uncache(self) -> None:
        for name in _CACHED:
            vars(self).pop(name, None)

    def _relay(self, encoder: Encoder, traits: Traits) -> None:
        old = self.parts[""].layout
        layout = replace(old, encoder=encoder, traits=traits.values, described=traits.described)
        self.parts = {prefix: gaussian.relaid(layout) for prefix, gaussian in self.parts.items()}
        self.encoder, self.traits = encoder, traits
        self._uncache()


def _expected(drawn: dict[str, Coefficients], x: Encoded) -> np.ndarray:
    return reduce(np.multiply, (part.means(x) for part in drawn.values()))
