"""A reward model of your own."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesbandit.inference.weighting import tempered_weights
from bayesbandit.logs.actions import action_table
from bayesbandit.logs.context import Category, Context
from bayesbandit.logs.encoder import Encoder
from bayesbandit.logs.labels import Labels
from bayesbandit.logs.rows import Rows
from bayesbandit.logs.seen import Seen
from bayesbandit.rewards.custom.contract import checked_program, require_mean
from bayesbandit.rewards.custom.data import Build
from bayesbandit.rewards.custom.fitting import METHODS, fit_rows
from bayesbandit.rewards.custom.history import History
from bayesbandit.rewards.custom.layout import Layout
from bayesbandit.rewards.custom.posterior import CustomPosterior
from bayesbandit.rewards.model import RewardModel, Weighting, check_method


@dataclass(frozen=True)
class Custom(RewardModel):
    """Any PyMC model of the reward, used wherever a built-in one is.

    Parameters
    ----------
    build
        Takes a `ModelData` and runs inside an open `pm.Model`. It declares parameters sized by
        `dims`, a Deterministic "mean" with each row's expected reward, and one variable with
        `observed=data.reward`. `check_model` explains any breach.

    Examples
    --------
    >>> import pymc as pm
    >>> def build(data):
    ...     rate = pm.Beta("rate", 1, 9, dims="action")
    ...     mean = pm.Deterministic("mean", rate[data.action])
    ...     pm.Bernoulli("reward", mean, observed=data.reward)
    >>> Custom(build).prior(["a", "b"]).actions
    ('a', 'b')
    """

    build: Build
    quick_method: ClassVar[str] = "advi"

    def __post_init__(self) -> None:
        if not callable(self.build):
            raise TypeError("Pass the function that builds the model, as in `Custom(build)`.")

    def fit(
        self,
        log: Rows,
        method: str = "auto",
        *,
        weighting: Weighting = None,
        draws: int = 1_000,
        seed: int | None = None,
    ) -> CustomPosterior:
        check_method(log, method, METHODS, draws)
        log = log.in_memory("A custom model", "Fit it on `log.head(rows)`, or use a built-in one.")
        weight = tempered_weights(log, weighting)
        weight = np.ones(len(log)) if weight is None else weight
        layout = Layout.of(log.context, log.reward, log.actions, log.action_features)
        program, layout = checked_program(self.build, layout)
        rows = layout.batch(log, log.action, log.reward)
        history = History.empty(layout.encoder).plus(layout.encoder, log.context, rows, weight)
        seed = int(np.random.default_rng(seed).integers(2**31))
        fit = fit_rows(program, layout, rows, weight, method, draws, seed)
        require_mean(program, layout, fit.coefs)
        return CustomPosterior(fit, history, method, seed, len(log), Seen.of(log), weight.sum())

    def prior(
        self,
        actions: Iterable[Hashable],
        context: int | Sequence[str] = (),
        *,
        categorical: Collection[str] = (),
        action_features: Any = None,
    ) -> CustomPosterior:
        blank, labels, none = Encoder.blank(context, categorical), Labels(actions), np.empty(0)
        categories = {name: Category(none.astype(int), ()) for name in blank.categorical}
        empty = Context(blank.columns, np.empty((0, len(blank.numeric))), categories)
        layout = Layout.of(empty, none, labels, action_table(action_features, labels))
        program, layout = checked_program(self.build, layout)
        fit = fit_rows(program, layout, layout.made_up(0), none, "auto", 1_000, 0)
        return CustomPosterior(fit, History.empty(layout.encoder), "auto", 0, 0, Seen(), 0.0)
