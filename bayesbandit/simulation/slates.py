"""Several of a bandit's actions at once, with position effects and interactions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesbandit.errors import DataError, within
from bayesbandit.inference.picking import pick_each
from bayesbandit.logs.context import Context
from bayesbandit.logs.encoder import Encoder
from bayesbandit.logs.labels import Labels
from bayesbandit.logs.slates import SlateLog
from bayesbandit.policies.policy import Policy
from bayesbandit.simulation.bandit import POPULATION, Bandit
from bayesbandit.simulation.seeds import stream
from bayesbandit.simulation.world import Listener, Played, World, requests

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Slates(World[SlateLog]):
    """A row of distinct actions from `world`, each of which may be played. A round is a slate.

    With q the action's rate in `world`, a slot is played with probability `attention[slot] * q`,
    times `1 - rivalry * q` for each action above it.

    Parameters
    ----------
    world
        A bandit whose rewards are 0 or 1. Its logger is this world's too.
    attention
        For each slot, the chance that it is seen. It does not rise down the slate.
    rivalry
        From 0, where slots are independent, to 1, where a user who finds something stops looking.

    >>> from bayesbandit.simulation import Bernoulli
    >>> Slates(Bernoulli([0.1, 0.2, 0.3, 0.4]), attention=(1, 0.5)).log(100).slots.reward.shape
    (200,)
    """

    world: Bandit
    attention: Sequence[float] = (1.0, 0.7, 0.5)
    rivalry: float = 0.0

    def __post_init__(self) -> None:
        if not isinstance(self.world, Bandit) or self.world.reward_range != (0, 1):
            raise ValueError("Slates are made from a bandit whose rewards are 0 or 1.")
        if not 1 <= len(self.attention) <= len(self.actions):
            raise ValueError(f"`attention` must have from 1 to {len(self.actions)} slots.")
        if not (np.diff([1, *self.attention, 0]) <= 0).all():
            raise ValueError(f"`attention` must be chances that never rise, not {self.attention}.")
        within("rivalry", self.rivalry, 0, 1, closed=True)

    @property
    def actions(self) -> Labels:
        return self.world.actions

    @property
    def encoder(self) -> Encoder:
        return self.world.encoder

    @property
    def decisions(self) -> int:
        return len(self.attention)

    @property
    def action_features(self) -> "pd.DataFrame | None":
        return self.world.action_features

    @cached_property
    def logger(self) -> Policy:
        return self.world.logger

    def value(self, policy: Policy) -> float:
        """The expected plays of a slate, averaged over a large fixed sample of slates."""
        population, rng, totals = self.world._population(), stream(0, "slates"), []
        repeats = math.ceil(POPULATION / len(population))
        context = population.take(np.tile(np.arange(len(population)), repeats))
        for some, rates in self.world._blocks(context, np.zeros(len(context))):
            action, _ = self._fill(policy, some, rng)
            totals.append(self._expected(np.take_along_axis(rates, action, 1)).sum(1))
        return float(np.concatenate(totals).mean())

    def log(self, rows: int, policy: Policy | None = None, seed: int = 0) -> SlateLog:
        context, rng = self.world._visitors(rows, seed), stream(seed, "log")
        policy, parts = self.logger if policy is None else policy, []
        for some, rates in self.world._blocks(context, np.arange(rows)):
            action, conditional = self._fill(policy, some, rng)
            played = rng.random(action.shape) < self._expected(np.take_along_axis(rates, action, 1))
            marginals = np.zeros((*action.shape, len(self.actions)))
            places = list(self._places(policy).values())
            marginals[..., places] = policy.slate_marginals(some, self.decisions)
            marginal = np.take_along_axis(marginals, action[..., None], 2)[..., 0]
            parts.append(
                (action, played, conditional, marginal.clip(conditional.prod(1)[:, None], 1))
            )
        return self._logged(context, *map(np.concatenate, zip(*parts, strict=True)))

    def _play(self, policy: Policy, rounds: int, seed: int, hear: Listener) -> Played[SlateLog]:
        context, rng = self.world._visitors(rounds, seed), stream(seed, "rewards")
        places, size, slates, regrets = self._places(policy), self.decisions, [], []
        for some, rates in self.world._blocks(context, np.arange(rounds)):
            # Since attention falls, the highest rates in order are the best slate at any rivalry.
            best = self._expected(-np.sort(-rates)[:, :size]).sum(1)
            for row, x in enumerate(requests(policy, some)):
                slate = policy.decide_slate(x, size)
                action = [places[label] for label in slate.actions]
                expected = self._expected(rates[row, action])
                played = (rng.random(size) < expected).astype(float).tolist()
                slates.append((action, played, slate.conditional, slate.marginal))
                regrets.append(best[row] - expected.sum())
                for label, reward in zip(slate.actions, played, strict=True):
                    hear(x, label, reward)
        log = self._logged(context, *map(np.array, zip(*slates, strict=True)))
        return Played(log.reward, np.array(regrets), log)

    def _expected(self, rates: np.ndarray) -> np.ndarray:
        """Each slot's chance of a play, given its action's rate. Slots are on the last axis."""
        expected = rates * self.attention
        expected[..., 1:] *= np.cumprod(1 - self.rivalry * rates[..., :-1], axis=-1)
        return expected

    def _fill(
        self, policy: Policy, context: Context, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """What `decide_slate` does, for all rows at once: actions and conditional propensities."""
        size, rows = self.decisions, np.arange(len(context))
        if len(self._places(policy)) < size:
            raise DataError(
                f"A slate of {size} cannot be filled from {len(policy.actions)} actions."
            )
        left = np.ones((len(rows), len(self.actions)), bool)
        action, conditional = np.empty((len(rows), size), int), np.empty((len(rows), size))
        for slot in range(size):
            chances = self._chances(policy, context, left)
            action[:, slot], conditional[:, slot] = pick_each(chances, rng.random(len(rows)))
            left[rows, action[:, slot]] = False
        return action, conditional

    def _logged(self, context: Context, *columns: np.ndarray) -> SlateLog:
        action, played, conditional, marginal = columns
        return SlateLog.from_arrays(
            context=context,
            action=self.actions.array()[action],
            reward=played.astype(np.float64),
            conditional=conditional,
            marginal=marginal,
            actions=self.actions,
            action_features=self.action_features,
        )
