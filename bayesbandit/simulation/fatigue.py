"""Users with a state that recommendations change."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit

from bayesbandit.errors import refuse_rows
from bayesbandit.inference.picking import pick_each
from bayesbandit.logs.context import Context
from bayesbandit.logs.encoder import Encoder
from bayesbandit.logs.labels import Labels
from bayesbandit.logs.slates import SlateLog
from bayesbandit.policies.policy import Policy
from bayesbandit.simulation.ranking import Ranking
from bayesbandit.simulation.seeds import stream
from bayesbandit.simulation.world import Listener, Played, World, check_counts, requests

# The log odds that a fresh user plays each kind of video, and what showing it adds to fatigue.
VIDEOS = {"clickbait": (0.4, 1), "series": (-0.2, 0), "documentary": (-0.6, -1)}
MAX_STEPS = 200


@dataclass(frozen=True)
class Fatigue(World[SlateLog]):
    """Visits of several recommendations, in which clickbait pays best now and worst later.

    The context is the `step`, from 0, and the user's `fatigue`, which starts at 0. Clickbait raises
    it by one, a series leaves it and a documentary lowers it. A bandit sees all that matters and
    still loses, since it credits an action with the next reward alone. A round is a whole visit.

    Parameters
    ----------
    steps
        Recommendations in a visit, at most 200.
    strength
        What a unit of fatigue takes from the log odds of any play.

    >>> world = Fatigue()
    >>> round(world.value(world.myopic), 2), round(world.value(world.far_sighted), 2)
    (1.95, 2.87)
    """

    steps: int = 6
    strength: float = 0.5

    def __post_init__(self) -> None:
        check_counts(steps=self.steps)
        if self.steps > MAX_STEPS:
            raise ValueError(f"A visit has at most {MAX_STEPS} steps, not {self.steps:,}.")
        if not np.isfinite(self.strength):
            raise ValueError(f"`strength` must be finite, not {self.strength!r}.")

    @cached_property
    def actions(self) -> Labels:
        return Labels(VIDEOS)

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder.blank(["step", "fatigue"])

    @property
    def decisions(self) -> int:
        return self.steps

    @cached_property
    def myopic(self) -> Policy:
        """The rule that a perfect bandit arrives at: whatever is likeliest to be played now."""
        return self._following(np.broadcast_to(self._plays, self._worth.shape))

    @cached_property
    def far_sighted(self) -> Policy:
        """The rule that earns most over the whole visit."""
        return self._following(self._worth)

    def by_step(self, policy: Policy) -> pd.DataFrame:
        """The exact expected `reward` and `fatigue` at each step of a visit."""
        users, rows = np.eye(self.steps)[0], []
        for chances in self._table(policy):
            flow = users[:, None] * chances
            rows.append((np.vdot(flow, self._plays), users @ np.arange(self.steps)))
            users = np.bincount(self._after.ravel(), flow.ravel(), self.steps)
        return pd.DataFrame(rows, columns=["reward", "fatigue"]).rename_axis("step")

    def value(self, policy: Policy) -> float:
        """The exact expected number of plays in a visit."""
        return float(self.by_step(policy).reward.sum())

    def log(self, rows: int, policy: Policy | None = None, seed: int = 0) -> SlateLog:
        check_counts(rows=rows)
        rng, fatigue, steps = stream(seed, "log"), np.zeros(rows, int), []
        for chances in self._table(self.logger if policy is None else policy):
            action, propensity = pick_each(chances[fatigue], rng.random(rows))
            played = rng.random(rows) < self._plays[fatigue, action]
            steps.append((fatigue, action, played, propensity))
            fatigue = self._after[fatigue, action]
        return self._logged(np.transpose(steps, (2, 0, 1)))

    def _play(self, policy: Policy, rounds: int, seed: int, hear: Listener) -> Played[SlateLog]:
        places, states, visits = self._places(policy), requests(policy, self._states), []
        plays, after = self._plays.tolist(), self._after.tolist()
        for luck in stream(seed, "rewards").random((rounds, self.steps)).tolist():
            fatigue, outcomes = 0, []
            for step, uniform in enumerate(luck):
                x = states[step * self.steps + fatigue]
                label, propensity, _ = policy.decide(x)
                action = places[label]
                played = float(uniform < plays[fatigue][action])
                outcomes.append((x, label, played))
                visits.append((fatigue, action, played, propensity))
                fatigue = after[fatigue][action]
            for outcome in outcomes:
                hear(*outcome)
        table = np.reshape(visits, (rounds, self.steps, 4))
        expected = self._plays[table[..., 0].astype(int), table[..., 1].astype(int)].sum(1)
        log = self._logged(table)
        return Played(log.reward, self._worth[0, 0].max() - expected, log)

    @cached_property
    def _plays(self) -> np.ndarray:
        """The chance of a play, over (fatigue, action)."""
        appeal = np.array([appeal for appeal, _ in VIDEOS.values()])
        return expit(appeal - self.strength * np.arange(self.steps)[:, None])

    @cached_property
    def _after(self) -> np.ndarray:
        """The next fatigue, over (fatigue, action)."""
        change = np.array([change for _, change in VIDEOS.values()])
        return np.clip(np.arange(self.steps)[:, None] + change, 0, self.steps - 1)

    @cached_property
    def _worth(self) -> np.ndarray:
        """The most that the rest of a visit can earn, over (step, fatigue, action)."""
        worth = [self._plays]
        while len(worth) < self.steps:
            worth.append(self._plays + worth[-1].max(1)[self._after])
        return np.array(worth[::-1])

    @cached_property
    def _states(self) -> Context:
        pairs = np.indices((self.steps, self.steps), np.float64).reshape(2, -1).T
        return Context(self.encoder.columns, np.ascontiguousarray(pairs))

    def _table(self, policy: Policy) -> np.ndarray:
        return self._chances(policy, self._states).reshape(self._worth.shape)

    def _following(self, table: np.ndarray) -> Policy:
        def scores(x: np.ndarray) -> np.ndarray:
            if x.size and not 0 <= x.min() <= x.max() < len(table):
                for name, values in zip(("step", "fatigue"), x.T, strict=True):
                    bad = (values < 0) | (values >= len(table))
                    refuse_rows(bad, name, "cannot occur", f"Give 0 to {len(table) - 1}.", values)
            return table[tuple(x.T.astype(int))]

        return Ranking(scores, self.actions, self.encoder)

    def _logged(self, table: np.ndarray) -> SlateLog:
        """The log of fatigue, action, reward and propensity, over (visit, step, those four)."""
        visit, step = np.indices(table.shape[:2]).reshape(2, -1)
        frame = pd.DataFrame(table.reshape(-1, 4), columns=["fatigue", "action", "reward", "p"])
        return SlateLog.from_frame(
            frame.assign(
                slate=visit, step=step, action=self.actions.array()[frame.action.astype(int)]
            ),
            slot="step",
            conditional="p",
            repeats=True,
            context=self.encoder.columns,
            actions=self.actions,
        )
