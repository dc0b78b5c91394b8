"""An objective set up on a log: its features, its rewards and the centre of its prior."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayesbandit.crm import logger
from bayesbandit.crm.basis import Basis
from bayesbandit.crm.batches import EVERY_FOLD, FOLDS, Batches
from bayesbandit.crm.objectives import OBJECTIVES, Gains, Objective, Sample, wnll
from bayesbandit.crm.optimiser import Fit, Logits, minimise
from bayesbandit.logs.encoder import Encoder
from bayesbandit.logs.labels import text
from bayesbandit.logs.log import Log
from bayesbandit.logs.rows import Rows
from bayesbandit.policies.policy import Policy

LARGE = 2e7  # From this many products in one pass over the rows, passes are rationed.
AMPLE = 4  # Rows for each weight, from which a learned logger no longer fits its own rows best.
WARM_STRENGTH = 1e-4
SHARING = 3.0  # How much further a shared weight moves the logits than an action's own.


class Rewards(NamedTuple):
    """A summary of a log's rewards, and the total weight of its rows."""

    mean: float
    sd: float
    least: float
    weight: float

    @classmethod
    def of(cls, log: Rows) -> "Rewards":
        least = float(log.reduce(lambda chunk: chunk.reward.min(initial=np.inf), min))

        def sums(chunk: Log) -> np.ndarray:
            weight = np.ones(len(chunk)) if chunk.weight is None else chunk.weight
            return np.array([weight @ (chunk.reward - least) ** power for power in range(3)])

        weight, first, second = log.reduce(sums).tolist()
        variance = max(second / weight - (first / weight) ** 2, 0)
        return cls(least + first / weight, variance**0.5, least, weight)


@dataclass(frozen=True, eq=False)
class Problem:
    """What is minimised, on any of the folds.

    Attributes
    ----------
    judge
        The terms that candidates are compared by.
    centre
        The prior's mean: the logger's weights, or zero.
    centre_from
        The centre that some of the folds would give, or None if it would be much the same.
    centre_is_given
        Whether the centre owes nothing to the rows.
    one_sided
        Whether no reward is below the baseline.
    components
        A name for each column of the weights.
    """

    logits: Logits
    objective: Objective
    gains: Gains
    judge: Gains
    centre: np.ndarray
    centre_from: Callable[[Collection[int]], np.ndarray] | None
    centre_is_given: bool
    one_sided: bool
    components: tuple[str, ...]

    @classmethod
    def of(
        cls,
        log: Rows,
        basis: Basis,
        objective: Objective,
        policy: Policy | None,
        baseline: float | None,
        truncation: float,
        seed: int,
    ) -> Self:
        rewards, (shared, traits) = Rewards.of(log), _traits(log)
        gains = judge = Gains(
            rewards.mean if baseline is None else baseline, rewards.sd or 1.0, truncation
        )
        if objective.loss is wnll:  # Its terms have no lower limit unless no gain is negative.
            gains = replace(gains, baseline=min(gains.baseline, rewards.least))

        needed = None if baseline != gains.baseline else lambda chunk: chunk.reward != baseline
        logits = Logits(Batches(log, basis, seed, needed=needed), shared)
        centre, centre_from, given = np.zeros(logits.shape), None, True
        if objective.follows_logger:
            exact = logger.exact_weights(policy, log, basis.encoder)
            given, target = exact is not None, logger.distribution(policy, log)
            batches = Batches(log, basis, seed, target) if target or needed else logits.batches
            padding = [(0, 0), (0, len(traits))]

            def learned(folds: Collection[int]) -> np.ndarray:
                return np.pad(logger.learned_weights(batches, rewards.weight, folds), padding)

            centre = np.pad(basis.express(*exact), padding) if exact else learned(EVERY_FOLD)
            if not target and len(log) < AMPLE * basis.width * len(shared):
                centre_from = learned
        components = (*map(text, log.actions), *(f"shared: {name}" for name in traits))
        one_sided = gains.baseline <= rewards.least
        return cls(
            logits, objective, gains, judge, centre, centre_from, given, one_sided, components
        )

    @property
    def large(self) -> bool:
        features, columns = self.logits.shape
        return self.sample().rows * (features + 100) * columns > LARGE

    def sample(self, folds: Collection[int] = EVERY_FOLD) -> Sample:
        weight, rows = self._sizes[:, list(folds)].sum(1).tolist()
        return Sample(self.logits, self.gains, folds, weight or 1.0, rows or 1.0)

    def solve(
        self,
        start: np.ndarray,
        centre: np.ndarray,
        strength: float,
        steps: int,
        folds: Collection[int] = EVERY_FOLD,
    ) -> Fit:
        """The best single set of weights."""
        if start is centre and self.one_sided and self.objective.loss is not wnll:
            # With no penalties, an action that falls behind early never returns. Start convex.
            convex = replace(self, objective=OBJECTIVES["wnll-lpr"])
            start = convex.solve(centre, centre, WARM_STRENGTH, -(-steps // 3), folds).weights
        loss, prior_strength = self.objective.loss(self.sample(folds), strength)
        return minimise(loss, start, centre, prior_strength, steps)

    @cached_property
    def _sizes(self) -> np.ndarray:
        """The weight and the rows of each fold."""
        seed = self.logits.batches.seed

        def count(chunk: Log) -> np.ndarray:
            folds = (FOLDS * chunk.lottery(seed)).astype(int)
            return np.stack([np.bincount(folds, x, FOLDS) for x in (chunk.weight, None)])

        return self.logits.batches.log.reduce(count)


def _traits(log: Rows) -> tuple[np.ndarray, list[str]]:
    """The action features that vary, free of their units, and their names."""
    if log.action_features is None:
        return np.empty((len(log.actions), 0)), []
    encoder = Encoder.fit(log.action_features)
    traits = encoder.encode(log.action_features).dense()
    varying = np.flatnonzero(np.ptp(traits, axis=0))
    traits = (traits - traits.mean(0))[:, varying]
    if len(varying):
        traits *= abs(traits).sum(0) / np.square(traits).sum(0)
        traits *= SHARING / np.linalg.norm(traits, 2)
    return traits, [encoder.features[column] for column in varying]
