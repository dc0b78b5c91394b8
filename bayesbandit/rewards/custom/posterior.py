"""The posterior of a custom model."""

import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesbandit import storage
from bayesbandit.errors import DataError
from bayesbandit.inference.beliefs import Belief, Draws
from bayesbandit.inference.checks import Check
from bayesbandit.inference.posterior import Posterior, Sampler
from bayesbandit.logs.context import Context
from bayesbandit.logs.encoder import Encoded
from bayesbandit.logs.labels import Labels
from bayesbandit.logs.log import Log
from bayesbandit.logs.seen import Seen
from bayesbandit.rewards.custom.contract import refuse_rewards
from bayesbandit.rewards.custom.data import on_rows
from bayesbandit.rewards.custom.filtering import knows_noise
from bayesbandit.rewards.custom.fit import Fit
from bayesbandit.rewards.custom.fitting import METHODS, fit_rows
from bayesbandit.rewards.custom.history import History
from bayesbandit.rewards.custom.layout import Batch
from bayesbandit.rewards.custom.program import program_for
from bayesbandit.storage import State

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

REFIT_SHARE, REFIT_ROWS = 0.2, 10
FILTER_MEMORY = 100_000  # A filter lets go of the rows once it has taken in this many.


@dataclass(eq=False, repr=False)
class CustomPosterior(Posterior):
    """Draws of a user's model. `Custom.fit` and `Custom.prior` make one.

    `_evidence` is the weight of the rows at the last fit. Since then, `_kept` of it has survived
    forgetting, and `_waiting` rows have come.
    """

    _fit: Fit
    _history: History | None
    _asked: str
    _seed: int
    rows: int
    seen: Seen
    _evidence: float
    _kept: float = 1.0
    _waiting: int = 0

    def __post_init__(self) -> None:
        self.name = "Custom"
        self._adopt(self._fit)

    @property
    def model(self) -> "pm.Model":
        layout = self._fit.layout
        rows, weight = layout.made_up(0), np.empty(0)
        if self._history is not None:
            context, action, reward, weight = self._history.rows()
            rows = layout.batch(context, action, reward)
        return on_rows(self._fit.program.build, layout, rows, weight)

    @property
    def idata(self) -> "xr.DataTree":
        return self._fit.idata

    @property
    def checks(self) -> tuple[Check, ...]:
        return self._fit.trace.checks

    @property
    def belief_draws(self) -> int:
        return self._fit.draws

    def belief(self, x: Encoded) -> Draws:
        return Draws(self._fit.program.expected(self._fit.layout, self._fit.coefs, x.matrix))

    def intrinsic_variance(self, x: Encoded, belief: Belief) -> np.ndarray:
        fit, pairs = self._fit, Batch.pairs(x.matrix, len(self.actions))
        variance = fit.program.run(fit.program.variance, fit.layout, fit.coefs, pairs).mean(0)
        return np.broadcast_to(variance, pairs.action.shape).reshape(-1, len(self.actions))

    def sampler(self, draws: int, seed: int | None) -> Sampler:
        program, layout, coefs = self._fit.program, self._fit.layout, self._fit.some(draws, seed)
        return lambda x: program.expected(layout, coefs, x.matrix)

    def simulate(self, x: Encoded, action: np.ndarray, draws: int, seed: int) -> np.ndarray:
        fit, rows = self._fit, Batch(x.matrix, action, np.zeros(len(action)))
        fit.program.require_in_range(fit.layout, fit.coefs, rows)
        rewards = fit.program.run(
            fit.program.outcome, fit.layout, fit.some(draws, seed), rows, seed
        )
        return rewards.T.astype(float)

    def log_likelihood(self, log: Log, draws: int, seed: int) -> np.ndarray:
        fit = self.including(log.actions, log.action_features)._fit
        action = fit.layout.actions.positions(log.actions)[log.action]
        rows = fit.layout.batch(log, action, log.reward)
        return fit.log_likelihood(fit.some(draws, seed), rows).T

    def observe(self, values: Any, action: int, reward: float) -> None:
        context = self._fit.layout.encoder.context_of_row(values)
        matrix = self.encoder.encode_row(values).matrix
        self._learn(context, Batch(matrix, np.array([action]), np.array([reward])), np.ones(1))

    def observe_log(self, log: Log) -> None:
        wider, context = self.including(log.actions, log.action_features), self.encoder.conform(log)
        action = wider.actions.positions(log.actions)[log.action]
        seen = self.seen | Seen.of(log, self.encoder.columns)
        rows = self._fit.layout.batch(context, action, log.reward)
        wider._learn(context, rows, np.ones(len(log)) if log.weight is None else log.weight)
        vars(self).update(vars(wider), seen=seen)

    def forget(self, kept: float) -> None:
        fit = self._fit.faded(kept)
        self._settle(fit, self._history and self._history.faded(kept), self._kept * kept, 0)

    def add_actions(self, actions: Labels, features: Context | None) -> None:
        self._adopt(self._fit.grown(self._fit.layout.with_actions(actions, features), self._seed))

    def refitted(self) -> Self:
        """A posterior fitted afresh to all the rows so far, without waiting until that is due."""
        twin = self.copy()
        twin._refit(self._fit, self._history)
        return twin

    def copy(self) -> Self:
        return copy.copy(self)

    def to_state(self) -> State:
        history = None if self._fit.link or not self._history else self._history.to_state()
        counts = self._seed, self.rows, float(self._evidence), self._kept, self._waiting
        state = {"history": history, "asked": self._asked, "seen": self.seen, "counts": counts}
        return self._fit.to_state() | state

    @classmethod
    def from_state(cls, state: State) -> Self:
        if (build := storage.given_model.get()) is None:
            raise DataError(
                "It holds a custom model, and a file holds no code. "
                "Pass the model's function: `bayesbandit.load(path, model=build)`."
            )
        fit, history = Fit.from_state(state, getattr(build, "build", build)), None
        if fit.link is None:
            history = History.from_state(
                state["history"], fit.layout.encoder, len(fit.layout.actions)
            )
        if state["asked"] not in ("auto", *METHODS):
            raise DataError("its method is unknown")
        seed, rows, evidence, kept, waiting = state["counts"]
        counts = float(evidence), float(kept), int(waiting)
        return cls(
            fit, history, state["asked"], int(seed), int(rows), Seen() | state["seen"], *counts
        )

    def _learn(self, context: Context, rows: Batch, weight: np.ndarray) -> None:
        fit, few = self._fit, [block[:20] for block in self._fit.coefs]
        refuse_rewards(fit.program, rows.reward, fit.log_likelihood(few, rows))
        if fit.link is not None and not rows.matrix[:, len(self.encoder.numeric) :].all():
            fit = fit.grown(fit.layout.with_levels(context), self._seed)
            rows = fit.layout.batch(context, rows.action, rows.reward)
        fit = fit.filtered(rows, weight)
        history = self._history and self._history.plus(fit.layout.encoder, context, rows, weight)
        if fit.link is not None and self._waiting + len(weight) > FILTER_MEMORY:
            history = None
        self._settle(fit, history, self._kept, len(weight))

    def _settle(self, fit: Fit, history: History | None, kept: float, added: int) -> None:
        """Take on a new state, fitting again first if that is due."""
        change = max(self._waiting + added, (1 - kept) * self._evidence)
        due = change >= max(REFIT_SHARE * self._evidence, REFIT_ROWS)
        lost_filter = fit.link is None and self._fit.link is not None
        if lost_filter or (due and (fit.link is None or self._provisional(fit, history))):
            self._refit(fit, history)
        else:
            self._history, self._kept, self._waiting = history, kept, self._waiting + added
            self._adopt(fit)
        self.rows += added

    @staticmethod
    def _provisional(fit: Fit, history: History | None) -> bool:
        """Whether a filter still needs refits, to learn a new action's noise."""
        return history is not None and not knows_noise(fit.program, fit.coefs)

    def _refit(self, old: Fit, history: History | None) -> None:
        if history is None:
            raise DataError(
                f"This needs a new fit ({old.obstacle or 'as asked'}), but the posterior no longer "
                "holds its rows. Fit the model to the whole log."
            )
        history = history.compacted()
        context, action, reward, weight = history.rows()
        layout = old.layout.resurveyed(context, reward) if len(weight) else old.layout
        program, layout = program_for(old.program.build, layout)
        rows = layout.batch(context, action, reward)
        fit = fit_rows(
            program, layout, rows, weight, self._asked, old.draws, self._seed + self.rows
        )
        self._history, self._evidence, self._kept, self._waiting = history, weight.sum(), 1.0, 0
        self._adopt(fit)

    def _adopt(self, fit: Fit) -> None:
        self._fit, self.actions, self.encoder = fit, fit.layout.actions, fit.layout.encoder
        self.method, self.reason = fit.method, fit.reason
        if fit.link is None:
            self.updates = (
                f"refits whenever the evidence has changed by {REFIT_SHARE:.0%} and by "
                f"{REFIT_ROWS} rows, because {fit.obstacle}; {self._waiting:,} rows are waiting. "
                "It keeps its rows for that, also when saved"
            )
            return
        self.updates = "a Gaussian filter on the coefficients (approximate)"
        if self._provisional(fit, self._history):
            self.updates += ", and refits until every noise is known"
        if self._waiting or self._kept < 1:
            self.method, self.reason = "filter", f"{self._waiting:,} rows since {fit.method}"
