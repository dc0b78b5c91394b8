"""`evaluate`: is this policy better than the one that made the log?"""

from typing import Any, Literal

from bayesbandit.evaluation.actions import evaluate_actions
from bayesbandit.evaluation.conclusion import Settings
from bayesbandit.evaluation.result import Evaluation
from bayesbandit.evaluation.slates import FOR_SLATES, evaluate_slates
from bayesbandit.logs.rows import Rows
from bayesbandit.logs.slates import SlateLog


def evaluate(
    target: Any,
    log: Rows | SlateLog,
    *,
    reward_model: Any = None,
    level: float = 0.95,
    interval: Literal["posterior", "betting"] = "posterior",
    estimator: str | None = None,
    seed: int | None = 0,
) -> Evaluation:
    """Estimate a policy's value from another policy's log, and say whether to ship it.

    Parameters
    ----------
    target
        A policy, probabilities over (row, action), an action for each row, or a function from
        the context to either. It must not have been fitted on these rows.
    reward_model
        For the direct and doubly robust estimates: a model to cross-fit, a fitted posterior or
        predictions over (row, action). The default is the policy's own posterior, if it has one.
    interval
        "betting" gives wider bounds that assume only the rewards' range, and that hold under an
        adaptive logger however often you look.
    estimator
        For a `SlateLog`, whose weights the verdict rests on. The default assumes the least.
    seed
        The same seed and rows give the same result.

    >>> from bayesbandit import Log
    >>> log = Log.from_arrays(action=["a", "b"] * 100, reward=[1, 0] * 100, propensity=0.5)
    >>> result = evaluate(["a"] * 200, log)
    >>> result.verdict, round(result.lift.value, 1)
    ('ship', 0.5)
    """
    settings = Settings.of(level, seed)
    if interval not in ("posterior", "betting"):
        raise ValueError(f"`interval` must be 'posterior' or 'betting', not {interval!r}.")
    if isinstance(log, SlateLog):
        if reward_model is not None:
            raise ValueError("The slate estimators take no `reward_model`.")
        return evaluate_slates(target, log, estimator, settings, interval == "betting")
    if estimator is not None:
        raise ValueError(FOR_SLATES)
    return evaluate_actions(target, log, reward_model, settings, interval == "betting")
