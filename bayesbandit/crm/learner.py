"""`BayesianCRM`: from a log to a policy and its certificate."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from bayesbandit.crm import variational
from bayesbandit.crm.basis import MAX_WHITENED, fit_basis, raw_basis
from bayesbandit.crm.bounds import certify
from bayesbandit.crm.gaussians import Gaussians
from bayesbandit.crm.holdout import hold_out
from bayesbandit.crm.logger import has_learned_from, stood_still
from bayesbandit.crm.objectives import OBJECTIVES
from bayesbandit.crm.optimiser import by_action
from bayesbandit.crm.policy import MixedLogitPolicy
from bayesbandit.crm.problem import Problem
from bayesbandit.crm.tuning import SHARPNESSES, Choice, tune
from bayesbandit.inference.checks import Check
from bayesbandit.logs.encoder import Encoder
from bayesbandit.logs.log import Log
from bayesbandit.logs.rows import Rows, require_log
from bayesbandit.logs.seen import Seen
from bayesbandit.policies.policy import Policy

PRIOR_NOISE = 0.5  # The prior's standard deviation of a served logit, for a typical row.
SERVED_PAIRS, SERVED_CELLS = 8, 2**22
SETTLED = 1e-3  # A fall in the loss, in standard deviations of the reward.


@dataclass(frozen=True, kw_only=True)
class BayesianCRM:
    """Bayesian counterfactual risk minimisation (London and Sandler, 2019).

    Learns a Gaussian posterior over a softmax policy's weights, with the logging policy as its
    prior, and bounds the expected reward of the resulting policy from below.

    Parameters
    ----------
    objective
        "variational" learns means and variances. "ips-lpr" and "wnll-lpr" learn means alone, as
        do the baselines that ignore the logger: "ips", "ips-l2", "poem" and "poem-l2".
    strength
        The weight of the squared distance from the prior's mean, against the mean reward in
        standard deviations; for "poem", that of the standard error. Giving it turns tuning off.
    sharpness
        What the served logits are multiplied by. If `strength` is given, the default is 1.
    centres
        Adds up to this many non-linear features: similarities to cluster centres of the context.
    holdout
        The share kept back for the certificate: the latest rows, as the logger may have been
        learning, and as many of the users if the log has them.
    level
        The certificate's confidence.
    truncation
        Propensities are raised to this while learning. The default is 0.01, or with over ten
        actions a tenth of the uniform propensity.
    baseline
        Subtracted from each reward while learning. The default is the mean reward.
    whiten
        Whether to free the features of their units and correlations.
    steps
        The most optimiser steps in the final fit. The default depends on the log's size.

    >>> from bayesbandit import Log
    >>> log = Log.from_arrays(action=[0, 1] * 500, reward=[0, 1] * 500, propensity=0.5)
    >>> policy = BayesianCRM().fit(log, seed=0)
    >>> policy.decide().action, policy.certificate.clears_logger
    (1, True)
    """

    objective: str = "variational"
    strength: float | None = None
    sharpness: float | None = None
    centres: int = 0
    holdout: float = 0.1
    level: float = 0.95
    truncation: float | None = None
    baseline: float | None = None
    whiten: bool = True
    steps: int | None = None

    def __post_init__(self) -> None:
        def within(value: float | None, low: float, high: float = math.inf) -> bool:
            return value is None or low < value < high

        centres, most = self.centres, MAX_WHITENED if self.whiten else 0
        rules = {
            "objective": (self.objective in OBJECTIVES, f"one of {list(OBJECTIVES)}"),
            "strength": (within(self.strength, 0), "positive"),
            "sharpness": (within(self.sharpness, 0), "positive"),
            "centres": (
                isinstance(centres, Integral) and 0 <= centres <= most,
                f"a count up to {MAX_WHITENED:,}, and 0 without `whiten`",
            ),
            "holdout": (0 <= self.holdout < 1, "at least 0 and below 1"),
            "level": (0 < self.level < 1, "between 0 and 1"),
            "truncation": (within(self.truncation, 0, 1), "between 0 and 1"),
            "baseline": (within(self.baseline, -math.inf), "finite"),
            "steps": (within(self.steps, 0), "positive"),
        }
        for name, (met, wanted) in rules.items():
            if not met:
                raise ValueError(f"`{name}` must be {wanted}, not {getattr(self, name)!r}.")

    def fit(
        self, log: Rows, logging_policy: Policy | None = None, *, seed: int | None = None
    ) -> MixedLogitPolicy:
        """Learn a policy from a log with propensities.

        Parameters
        ----------
        logging_policy
            The policy that made the log, to centre the prior on. Without it the centre comes
            from the log's `logging_probabilities`, or else from its actions and propensities.
            So it does if the policy has since learned from the log.
        """
        require_log(log)
        log.head(0).propensities("BayesianCRM")
        if not isinstance(logging_policy, Policy | None):
            raise TypeError(
                f"`logging_policy` must be a policy, not a {type(logging_policy).__name__}. "
                "Wrap weights in `SoftmaxPolicy`; give probabilities to the log as "
                "`logging_probabilities`."
            )
        steady = stood_still(logging_policy, log)
        leaks = logging_policy is not None and has_learned_from(logging_policy, log, steady)
        logger, rng = None if leaks else logging_policy, np.random.default_rng(seed)
        key = int(rng.integers(2**62))
        learning, held = hold_out(log, self.holdout, steady, key)
        problem = self._problem(learning, logger, key)
        choice = self._choose(problem)
        gaussians, history = self._posterior(problem, choice)

        basis, pairs = problem.logits.batches.basis, SERVED_CELLS // gaussians.mean.size
        draws = gaussians.draw(min(max(pairs, 1), SERVED_PAIRS), rng)
        served = np.moveaxis(choice.sharpness * by_action(draws, problem.logits.shared), 0, -1)
        served = basis.raw(served.reshape(basis.width, -1)).reshape(served.shape)
        follows = problem.objective.follows_logger and choice.centre is problem.centre
        settings = {
            "objective": self.objective,
            "strength": float(choice.strength),
            "sharpness": float(choice.sharpness),
            "prior": "logger" if follows else "uniform",
        }
        policy = MixedLogitPolicy(
            log.actions, basis.encoder, basis.kernel, served, gaussians, settings, history, seed
        )
        policy.seen = Seen.of(log)

        kl = self._divergence(problem, gaussians.log_ratio(draws))
        truncation = problem.gains.truncation
        policy._certificate = certify(policy, log, held, kl, truncation, self.level, key + 1)
        policy.checks = _checks(history, choice, problem.gains.unit, leaks)
        if self.objective in ("variational", "ips-lpr") and isinstance(log, Log):

            def rows() -> dict[str, Any]:
                """Set up again when asked for, so that the policy keeps no copy of the rows."""
                again = self._problem(hold_out(log, self.holdout, steady, key)[0], logger, key)
                return variational.potential(again.sample(), gaussians.prior_sd, choice.strength)

            policy._rows = rows
        return policy

    def _problem(self, log: Rows, logger: Policy | None, key: int) -> Problem:
        encoder, objective = Encoder.fit(log), OBJECTIVES[self.objective]
        basis = (
            fit_basis(log, encoder, self.centres, key + 10) if self.whiten else raw_basis(encoder)
        )
        truncation = self.truncation or 0.1 / max(len(log.actions), 10)
        return Problem.of(log, basis, objective, logger, self.baseline, truncation, key + 5)

    def _choose(self, problem: Problem) -> Choice:
        if self.strength is not None:
            return Choice(self.strength, self.sharpness or 1.0, problem.centre, problem.centre)
        return tune(problem, SHARPNESSES if self.sharpness is None else [self.sharpness])

    def _posterior(self, problem: Problem, choice: Choice) -> tuple[Gaussians, np.ndarray]:
        basis, sample = problem.logits.batches.basis, problem.sample()
        prior_sd = PRIOR_NOISE / (choice.sharpness * basis.length)
        steps = self.steps or (12 if problem.large else 60)
        mean, history = problem.solve(choice.start, choice.centre, choice.strength, steps)
        sd = np.full(mean.shape, prior_sd / np.sqrt(sample.rows))
        if self.objective == "variational":
            mean, sd, more = variational.fit_gaussians(
                sample, mean, choice.centre, prior_sd, choice.strength, -(-steps // 4)
            )
            history = np.concatenate([history, more])
        gaussians = Gaussians(mean, sd, choice.centre, prior_sd, basis.names, problem.components)
        return gaussians, history

    def _divergence(self, problem: Problem, log_ratio: float) -> float | None:
        """The KL term for a bound on the whole log, or None if the prior has seen its rows."""
        encoder = problem.logits.batches.basis.encoder
        if not problem.centre_is_given or encoder.indicators or (self.whiten and encoder.width):
            return None
        # Tuning picks the prior: one of two centres, and a width for each sharpness.
        priors = 1 if self.strength else 2 if self.sharpness else 2 * len(SHARPNESSES)
        return max(log_ratio, 0) + math.log(priors)


def _checks(history: np.ndarray, choice: Choice, unit: float, leaks: bool) -> tuple[Check, ...]:
    fall = float(history[-2:][0] - history[-1])
    finding = (
        f"The last of {len(history) - 1} steps lowered the loss by {fall:.1g} (limit {SETTLED})."
    )
    checks = [Check("convergence", fall < SETTLED, finding, "Raise `steps`.")]
    if not math.isnan(choice.lift):
        finding = (
            f"In cross-validation the lift over the logger was {choice.lift * unit:.2g}, with a "
            f"standard error of {choice.error * unit:.2g}; being the best of many, it runs high."
        )
        remedy = "No lift was clear, so the policy stays near the logger. Log more rows."
        checks.append(Check("validation", choice.assured > 0, finding, remedy))
    if leaks:
        finding = (
            "The logging policy has learned since it made the log, perhaps from these very rows, "
            "so the prior was taken from the log in its place."
        )
        checks.append(Check("prior", True, finding, ""))
    return tuple(checks)
