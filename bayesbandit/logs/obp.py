"""To and from the `bandit_feedback` dicts of Open Bandit Pipeline."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesbandit.errors import DataError, refuse_rows, refusing
from bayesbandit.logs.context import Category, Context, as_context
from bayesbandit.logs.encoder import Encoder
from bayesbandit.logs.log import Log
from bayesbandit.logs.slates import SlateLog

POSITION = "position"
MAX_POSITIONS = 1_000


def from_obp(feedback: Mapping[str, Any], **optional: Any) -> Log | SlateLog:
    with refusing("This is not a `bandit_feedback` dict"):
        count = feedback.get("n_actions", feedback.get("n_unique_action"))
        actions, features = count and range(count), feedback.get("action_context")
        given = {"actions": actions, "action_features": features, **optional}
        return (_slates if "slate_id" in feedback else _rows)(feedback, given)


def to_obp(log: Log | SlateLog) -> dict[str, Any]:
    """The dict of a log, or the slate dict of slates of one length."""
    rows = log.slots if isinstance(log, SlateLog) else log
    if rows.weight is not None:
        raise DataError("Open Bandit Pipeline has no row weights, and would misread this log.")
    features = rows.action_features
    shared = {
        "n_rounds": len(log),
        "action": rows.action.astype(np.int64),
        "action_context": np.eye(len(log.actions)) if features is None else _matrix(features),
    }
    return shared | (_from_slates(log) if isinstance(log, SlateLog) else _from_rows(log))


def _rows(feedback: Mapping[str, Any], given: dict[str, Any]) -> Log:
    rows, context = len(feedback["action"]), feedback.get("context")
    context = as_context(np.empty((rows, 0)) if context is None else context)
    position = _positions(feedback, rows)
    if position.any():
        levels = tuple(map(str, range(position.max() + 1)))
        categories = {**context.categories, POSITION: Category(position, levels)}
        context = Context((*context.names, POSITION), context.numbers, categories)
    if feedback.get("pi_b") is not None:
        given.setdefault("logging_probabilities", feedback["pi_b"][np.arange(rows), :, position])
    columns = {name: feedback[name] for name in ("action", "reward")}
    return Log.from_arrays(context=context, propensity=feedback.get("pscore"), **columns, **given)


def _slates(feedback: Mapping[str, Any], given: dict[str, Any]) -> SlateLog:
    position = _positions(feedback, len(feedback["action"]))
    order = np.lexsort((position, feedback["slate_id"]))

    def grid(values: Any) -> Any:
        return None if values is None else np.asarray(values)[order].reshape(-1, position.max() + 1)

    if np.ptp(grid(position), axis=0).any():
        raise DataError("Column 'position' must run from 0 to the same length in every slate.")
    action, whole = grid(feedback["action"]), grid(feedback.get("pscore"))
    cascade = grid(feedback.get("pscore_cascade"))
    if cascade is not None:
        cascade = cascade / np.insert(cascade[:, :-1], 0, 1, axis=1)
        cascade[np.isclose(cascade, 1, rtol=1e-9)] = 1
    return SlateLog.from_arrays(
        context=feedback.get("context"),
        action=action,
        reward=grid(feedback["reward"]),
        conditional=cascade,
        marginal=grid(feedback.get("pscore_item_position")),
        propensity=None if whole is None else whole[:, 0],
        **{"repeats": bool((np.diff(np.sort(action)) == 0).any()), **given},
    )


def _positions(feedback: Mapping[str, Any], rows: int) -> np.ndarray:
    position = feedback.get(POSITION)
    position = np.zeros(rows) if position is None else np.asarray(position).reshape(rows)
    bad = ~np.isin(position, range(MAX_POSITIONS))
    refuse_rows(bad, POSITION, "is not a slot's number", "Count from 0.", position)
    return position.astype(np.int32)


def _from_rows(log: Log) -> dict[str, Any]:
    context, position = log.context, None
    if POSITION in context.names:
        frame = context.to_frame()
        with refusing(f"Column {POSITION!r} must number the slots"):
            slots = frame.pop(POSITION).astype("category")
            numbers = slots.cat.categories.astype(int).to_numpy()
            position = slots.astype(int).to_numpy() - min(numbers.min(), 1)
        context = as_context(frame)
    feedback = {
        "n_actions": len(log.actions),
        "context": _matrix(context),
        "position": position,
        "reward": log.reward.astype(int) if np.isin(log.reward, (0, 1)).all() else log.reward,
        "pscore": log.propensities("Open Bandit Pipeline"),
    }
    if log.logging_probabilities is not None and position is None:
        feedback["pi_b"] = log.logging_probabilities[:, :, None]
    return feedback


def _from_slates(log: SlateLog) -> dict[str, Any]:
    size, slots = log.slot.max() + 1, log.slots
    if len(slots) != size * len(log):
        raise DataError("Open Bandit Pipeline takes only slates of one length.")
    conditional = slots.propensity
    return {
        "n_unique_action": len(log.actions),
        "slate_id": log.slate,
        "context": _matrix(slots.context.take(log.starts)),
        "position": log.slot,
        "reward": slots.reward if log.slot_rewards else slots.reward / size,
        "pscore": None if log.propensity is None else log.propensity[log.slate],
        "pscore_item_position": log.marginal,
        "pscore_cascade": (
            None if conditional is None else conditional.reshape(-1, size).cumprod(1).ravel()
        ),
    }


def _matrix(context: Context) -> np.ndarray:
    return Encoder.fit(context).encode(context).dense()
