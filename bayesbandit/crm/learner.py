"""`BayesianCRM`: from a log to a policy and its certificate."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bayesbandit.crm import bounds, logger, variational
from bayesbandit.crm.basis import fit_basis, raw_basis
from bayesbandit.crm.batches import Batches
from bayesbandit.crm.certificate import Certificate
from bayesbandit.crm.gaussians import Gaussians
from bayesbandit.crm.objectives import OBJECTIVES, Gains, ips
from bayesbandit.crm.optimiser import Logits, by_action
from bayesbandit.crm.policy import MixedLogitPolicy
from bayesbandit.crm.tuning import SHARPNESSES, Choice, Problem
from bayesbandit.errors import DataError
from bayesbandit.inference.checks import Check
from bayesbandit.logs.encoder import Encoder
from bayesbandit.logs.labels import text
from bayesbandit.logs.log import Log
from bayesbandit.logs.rows import Rows
from bayesbandit.logs.seen import Seen
from bayesbandit.policies.policy import Policy

PRIOR_NOISE = 0.5  # The prior's standard deviation of a served logit, for a typical row.
SERVED_PAIRS, SERVED_CELLS = 8, 2**22
FINAL_STEPS = 15


class Rewards(NamedTuple):
    mean: float
    sd: float
    least: float


@dataclass(frozen=True, kw_only=True)
class BayesianCRM:
    """DOC"""

    objective: str = "variational"
    strength: float | None = None
    sharpness: float | None = None
    centres: int = 0
    holdout: float = 0.2
    level: float = 0.95
    truncation: float | None = None
    baseline: float | None = None
    whiten: bool = True

    def fit(
        self, log: Rows, logging_policy: Policy | None = None, *, seed: int | None = None
    ) -> MixedLogitPolicy:
        log.head(0).propensities("BayesianCRM")
        rng = np.random.default_rng(seed)
        key = int(rng.integers(2**62))
        truncation = self.truncation or 0.1 / max(len(log.actions), 10)
        learning, held = self._split(log, key)
        problem, centre, fixed = self._problem(learning, logging_policy, truncation, key + 1)
        centres = [centre, 0 * centre] if centre.any() and self.strength is None else [centre]
        sharpnesses = SHARPNESSES if self.sharpness is None else (self.sharpness,)
        choice = problem.tune(
            centres, None if self.strength is None else [self.strength], sharpnesses
        )
        sample, basis, shared = (
            problem.sample(),
            problem.logits.batches.basis,
            problem.logits.shared,
        )
        prior_sd = PRIOR_NOISE / (choice.sharpness * basis.length)
        if self.objective == "variational":
            mean, sd, history = variational.fit_gaussians(
                sample, choice.weights, choice.centre, prior_sd, choice.strength, FINAL_STEPS
            )
        else:
            mean, history = problem.solve(
                choice.weights, choice.centre, choice.strength, FINAL_STEPS
            )
            sd = np.full(mean.shape, prior_sd / np.sqrt(len(log)))
        components = (*map(text, log.actions), *(f"shared: {n}" for n in range(shared.shape[1])))
        gaussians = Gaussians(mean, sd, choice.centre, prior_sd, basis.names, components)
        draws = gaussians.draw(int(np.clip(SERVED_CELLS // mean.size, 1, SERVED_PAIRS)), rng)
        served = np.moveaxis(choice.sharpness * by_action(draws, shared), 0, -1)
        served = basis.raw(served.reshape(basis.width, -1)).reshape(served.shape)
        settings = {
            "objective": self.objective,
            "strength": choice.strength,
            "sharpness": choice.sharpness,
            "prior": "logger" if choice.centre is centre else "uniform",
        }
        policy = MixedLogitPolicy(
            log.actions, basis.encoder, basis.kernel, served, gaussians, settings, history, seed
        )
        policy.seen = Seen.of(log)
        low, high = log.reward_range or (-np.inf, np.inf)
        c = Certificate(
            low,
            self.level,
            "none",
            0.0,
            0,
            _rewards(log).mean,
            low,
            reason="the rewards have no stated range",
        )
        if held is not None and log.reward_range and not log.estimated_propensities:
            share = len(held) / len(learning)
            found = bounds.held_out_bounds(
                policy,
                held,
                learning.filter(lambda chunk: chunk.lottery(key + 5) < share),
                truncation,
                1 - self.level,
                key + 6,
            )
            best = max(found, key=lambda b: b.lower)
            c = replace(
                c,
                lower=low + (high - low) * max(best.lower, 0),
                bound=best.name,
                rows=best.rows,
                reason="too few rows" * (best.lower <= 0),
            )
        policy._certificate = c
        policy._rows = lambda: variational.potential(sample, prior_sd, choice.strength)
        return policy

    def _split(self, log: Rows, key: int) -> tuple[Rows, Rows | None]:
        share = self.holdout
        held = log.filter(lambda chunk: chunk.lottery(key) < share)
        if not 0 < len(held) < len(log):
            return log, None
        return log.filter(lambda chunk: chunk.lottery(key) >= share), held

    def _problem(self, log: Rows, policy: Policy | None, truncation: float, key: int) -> Any:
        objective, encoder, rewards = OBJECTIVES[self.objective], Encoder.fit(log), _rewards(log)
        basis = (
            fit_basis(log, encoder, self.centres, key + 2) if self.whiten else raw_basis(encoder)
        )
        baseline = rewards.least if self.objective == "wnll-lpr" else rewards.mean
        baseline = baseline if self.baseline is None else self.baseline
        gains = Gains(baseline, rewards.sd or 1.0, truncation)
        exact = logger.exact_weights(policy, log, encoder)
        batches = Batches(
            log, basis, key, logger.distribution(policy, log) if exact is None else None
        )
        shared = _traits(log)
        logits = Logits(batches, shared)
        problem = Problem(logits, objective, gains, replace(gains, baseline=rewards.mean))
        centre = np.zeros(logits.shape)
        if objective.follows_logger:
            centre[:, : len(shared)] = (
                logger.learned_weights(batches, problem.sample().weight)
                if exact is None
                else basis.express(*exact)
            )
        return problem, centre, False


def _rewards(log: Rows) -> Rewards:
    least = log.reduce(lambda chunk: chunk.reward.min(initial=np.inf), min)

    def sums(chunk: Log) -> np.ndarray:
        weight = np.ones(len(chunk)) if chunk.weight is None else chunk.weight
        return np.array([weight @ (chunk.reward - least) ** power for power in range(3)])

    weight, first, second = log.reduce(sums)
    variance = max(second / weight - (first / weight) ** 2, 0)
    return Rewards(float(least + first / weight), float(np.sqrt(variance)), float(least))


def _traits(log: Rows) -> np.ndarray:
    if log.action_features is None:
        return np.empty((len(log.actions), 0))
    traits = Encoder.fit(log.action_features).encode(log.action_features).dense()
    traits = traits[:, np.ptp(traits, axis=0) > 0]
    traits = traits - traits.mean(0)
    return traits * abs(traits).sum(0) / np.square(traits).sum(0)
