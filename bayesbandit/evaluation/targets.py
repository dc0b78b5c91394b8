"""Whatever was given as a target, as probabilities for any chunk of the log."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesbandit.errors import DataError, refuse_rows
from bayesbandit.inference.posterior import Posterior
from bayesbandit.logs.actions import probability_matrix
from bayesbandit.logs.context import numbered
from bayesbandit.logs.labels import Labels
from bayesbandit.logs.log import Log
from bayesbandit.logs.rows import Rows
from bayesbandit.policies.policy import Policy

# Numbers over (row, action) for a chunk of the log.
type ByAction = Callable[[Log], np.ndarray]


def all_actions(log: Rows, targets: Iterable[Any]) -> Labels:
    """The log's actions, then those that only a target has."""
    labels = log.actions
    for target in targets:
        if isinstance(target, Policy):
            labels = Labels([*labels, *(a for a in target.actions if labels.position(a) < 0)])
    return labels


def as_target(target: Any, log: Rows, actions: Labels) -> ByAction:
    """Read a policy, a function of the context, probabilities or chosen actions."""
    if isinstance(target, Policy):
        columns = actions.positions(target.actions)
        return lambda chunk: placed(target.probability_matrix(chunk), columns, len(actions))

    columns, known = np.arange(len(log.actions)), log.actions
    if callable(target):

        def called(chunk: Log) -> np.ndarray:
            if not len(chunk):
                return np.empty((0, len(actions)))
            given = _read(target(_as_given(chunk)), known, len(chunk))
            return placed(_offered(given, chunk), columns, len(actions))

        return called

    given, rows_of = _read(target, known, len(log)), locator(log)
    return lambda chunk: placed(_offered(given[rows_of(chunk)], chunk), columns, len(actions))


def locator(log: Rows) -> Callable[[Log], slice]:
    """A function that says which rows of `log` a chunk holds."""
    first = log.start if isinstance(log, Log) else 0
    return lambda chunk: slice(chunk.start - first, chunk.start - first + len(chunk))


def placed(matrix: np.ndarray, columns: np.ndarray, width: int) -> np.ndarray:
    """A matrix of `width` columns that has those of `matrix` at `columns`, and 0 elsewhere."""
    if np.array_equal(columns, np.arange(width)):
        return matrix
    wide = np.zeros((len(matrix), width))
    wide[:, columns] = matrix
    return wide


def chosen(values: Any, actions: Labels) -> np.ndarray:
    """The positions of a target's chosen actions."""
    values = pd.Series(values)
    codes, found = pd.factorize(values)
    positions = np.append(actions.positions(found), -1)[codes]
    remedy = "Give the log's actions, or probabilities with a column for each of them."
    refuse_rows(positions < 0, "target", "holds an unknown action", remedy, values)
    return positions


def refuse_seen(named: Mapping[str, Any], log: Rows) -> None:
    """Raise `DataError` if any policy or posterior among these was fitted on rows of `log`."""
    checked = set()
    for name, fitted in named.items():
        if not isinstance(fitted, Policy | Posterior):
            fitted = getattr(fitted, "__self__", None)  # Such as `policy.probabilities`.
        if not isinstance(fitted, Policy | Posterior):
            continue
        key = fitted.seen.identities.tobytes()
        if key not in checked and (share := fitted.seen.overlap(log)):
            raise DataError(
                f"{name} was fitted on about {max(share, 0.01):.0%} of these rows, where it would "
                "look better than it is. Split first, with `train, test = log.split(0.3)`; then "
                "fit on `train` and evaluate on `test`."
            )
        checked.add(key)


def posterior_of(target: Any, log: Rows) -> Posterior | None:
    """The posterior that a policy acts on, unless it is plainly about another reward."""
    posterior = getattr(target, "posterior", None) if isinstance(target, Policy) else None
    if not isinstance(posterior, Posterior):
        return None
    clicks = posterior.name in ("Logistic", "BetaBernoulli")
    return None if clicks and log.reward_range != (0, 1) else posterior


def failures(posteriors: Iterable[Posterior]) -> tuple[str, ...]:
    """A note for each check that a reward model failed."""
    failed = (check for posterior in posteriors for check in posterior.checks if not check.passed)
    return tuple(
        f"The reward model failed a check, so `direct` is not to be trusted. {finding} {remedy} "
        "The verdict rests on the weights alone."
        for _, _, finding, remedy in {check.name: check for check in failed}.values()
    )


def _read(values: Any, actions: Labels, rows: int) -> np.ndarray:
    """Probabilities over (row, action), or the position of each row's chosen action."""
    try:
        shape = np.shape(values)
    except ValueError:
        raise DataError("The rows of the target differ in length.") from None
    if not shape:
        raise DataError(
            "A target is a policy, a function of the context, probabilities over (row, action) "
            f"or an action for each row, not a {type(values).__name__}."
            + " Wrap it in a policy, such as `ThompsonSampling`."
            * isinstance(values, Posterior)
        )
    if len(shape) == 1:
        if shape[0] != rows:
            raise DataError(f"The target chooses {shape[0]:,} actions for {rows:,} rows.")
        return chosen(values, actions)
    if shape[2:] == (1,):  # Open Bandit Pipeline's, with one position.
        values = np.asarray(values)[..., 0]
    return probability_matrix(values, actions, rows, "target")


def _offered(given: np.ndarray, chunk: Log) -> np.ndarray:
    if given.ndim == 1:
        given = (given[:, None] == np.arange(len(chunk.actions))).astype(float)
    if chunk.available is not None:
        bad = np.flatnonzero((given * ~chunk.available).sum(1) > 1e-9)
        if len(bad):
            raise DataError(
                f"Column 'target' gives probability to an action that was not available (first in "
                f"row {chunk.start + bad[0]}). It may choose only among a row's available actions."
            )
    return given


def _as_given(chunk: Log) -> Any:
    """The context as an array if it came as one, else as a frame."""
    context = chunk.context
    plain = not context.categories and context.names == numbered(len(context.names))
    return context.numbers if plain or context.sparse else context.to_frame()
