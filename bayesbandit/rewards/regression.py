"""The built-in regressions: one partly pooled model, with a likelihood plugged in."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from bayesbandit.inference import laplace, sampling
from bayesbandit.inference.layout import Layout
from bayesbandit.inference.pooled import Pooled
from bayesbandit.logs.actions import action_table
from bayesbandit.logs.context import Context
from bayesbandit.logs.encoder import Encoder
from bayesbandit.logs.labels import Labels
from bayesbandit.logs.log import Log
from bayesbandit.logs.rows import Rows
from bayesbandit.logs.seen import Seen
from bayesbandit.rewards.fitted import FAMILIES, RegressionPosterior, read_part
from bayesbandit.rewards.model import RewardModel, Weighting, check_method
from bayesbandit.rewards.traits import Traits

NUTS_ROWS, NUTS_COEFFICIENTS = 500, 100
MAX_INTERACTIONS = 512


@dataclass(frozen=True)
class Regression(RewardModel):
    """An action's coefficients are shared effects, those of its features, and its own deviations.

    Parameters
    ----------
    pooled
        Whether actions share effects and learn from each other how far they differ.
    interactions
        Whether action features also change an action's slopes. By default they do while that
        takes at most 512 effects, since a decision's time grows as the square of their number.
    """

    pooled: bool = True
    interactions: bool | None = None
    quick_method = "laplace"

    def __post_init__(self) -> None:
        if not isinstance(self.pooled, bool) or not isinstance(self.interactions, bool | None):
            raise ValueError("`pooled` and `interactions` are booleans. A log goes to `fit`.")

    def prior(
        self,
        actions: Iterable[Hashable],
        context: int | Sequence[str] = (),
        *,
        categorical: Collection[str] = (),
        action_features: Any = None,
    ) -> RegressionPosterior:
        labels = Labels(actions)
        features = action_table(action_features, labels)
        return self._blank(labels, Encoder.undecided(context, categorical), features)

    def fit(
        self,
        log: Rows,
        method: str = "auto",
        *,
        weighting: Weighting = None,
        draws: int = 1_000,
        seed: int | None = None,
    ) -> RegressionPosterior:
        check_method(log, method, ("nuts", "advi", "laplace"), draws)
        posterior = self._blank(log.actions, Encoder.fit(log), log.action_features)
        reason = "as asked"
        if method == "auto":
            method, reason = _choose(log, posterior, weighting)
        if method != "laplace":
            log = log.in_memory(f"method={method!r}", "method='laplace'")

        checks = []
        for prefix, gaussian in posterior.parts.items():
            read = partial(read_part, posterior.name, prefix, posterior.encoder, weighting)
            found = laplace.fit(gaussian, log, read)
            checks += [
                check._replace(name=prefix.replace("_", " ") + check.name) for check in found
            ]
        posterior.fitted(log, weighting, method, reason, tuple(checks), draws, seed)
        posterior.seen = Seen.of(log)
        if method != "laplace":
            asked = posterior.model, list(posterior.labels()[0]), draws, seed
            posterior.trace = (
                sampling.nuts(*asked) if method == "nuts" else sampling.advi(*asked)[0]
            )
        return posterior

    def _blank(
        self, actions: Labels, encoder: Encoder, features: Context | None
    ) -> RegressionPosterior:
        traits = Traits.fit(features, len(actions))
        name = next(kind.__name__ for kind in type(self).__mro__ if kind.__name__ in FAMILIES)
        interactions = self.interactions
        if interactions is None:
            width = max(encoder.width, len(encoder.columns)) + 1
            interactions = (traits.encoder.width + 1) * width <= MAX_INTERACTIONS
        layout = Layout(encoder, traits.values, traits.described, self.pooled, interactions)
        parts = {prefix: Pooled.blank(kind, layout) for prefix, kind in FAMILIES[name].items()}
        return RegressionPosterior(name, actions, traits, parts)


class Logistic(Regression):
    """For rewards of 0 or 1, such as clicks.

    >>> posterior = Logistic().prior(actions=["a", "b"], context=3)
    >>> posterior.predict([[0.0, 0.0, 0.0]])["mean"].values.round(2).tolist()
    [[0.5, 0.5]]
    """


class Linear(Regression):
    """For real rewards with normal noise, such as ratings."""


class Poisson(Regression):
    """For counts whose variance is about their mean."""


class Hurdle(Regression):
    """For rewards that are zero or positive, such as minutes streamed.

    A logistic regression says whether there is any, and a gamma regression how much.
    """


def _choose(log: Rows, posterior: RegressionPosterior, weighting: Weighting) -> tuple[str, str]:
    size = len(posterior.actions) * (posterior.encoder.width + 1) * len(posterior.parts)
    found = f"picked for {len(log):,} rows and {size:,} coefficients"
    if weighting or log.head(0).weight is not None:
        return "laplace", "picked for weighted rows, whose uncertainty it corrects"
    if len(log) <= NUTS_ROWS and size <= NUTS_COEFFICIENTS and isinstance(log, Log):
        return "nuts", found
    return "laplace", f"{found}; NUTS is picked up to {NUTS_ROWS} and {NUTS_COEFFICIENTS}"
