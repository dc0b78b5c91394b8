"""The checks that a user's columns pass once, on their way into a `Log`."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesbandit.errors import DataError, refuse_rows, refusing
from bayesbandit.logs import frames, lists
from bayesbandit.logs.actions import action_table, availability, probability_matrix
from bayesbandit.logs.context import Context, as_context
from bayesbandit.logs.hashing import hash_texts
from bayesbandit.logs.labels import Labels, ordered
from bayesbandit.logs.layout import Layout
from bayesbandit.logs.log import Log


def frame_log(frame: pd.DataFrame, layout: Layout) -> Log:
    """Build a log from the columns that `layout` names."""
    values = {role: frames.column(frame, name) for role, name in layout.names.items()}
    values = {"actions": None, **layout.given, **values}
    names = layout.categorical if layout.context is None else layout.context
    context = frames.frame_context(frame, names, layout.categorical)
    log = build_log(context, categorical=(), names=layout.names, **values)
    with refusing("The table's hashes of users or origins are damaged"):
        hashes = {
            role: frames.column(frame, name).to_numpy(np.uint64)
            for role, name in layout.hashes.items()
        }
    return replace(log, estimated_propensities=layout.estimated_propensities, **hashes)


def build_log(
    context: Any,
    action: Any,
    reward: Any,
    propensity: Any,
    actions: Iterable[Hashable] | None,
    categorical: Collection[str],
    names: Mapping[str, str],
    *,
    weight: Any = None,
    available: Any = None,
    logging_probabilities: Any = None,
    user: Any = None,
    time: Any = None,
    action_features: Any = None,
    reward_range: tuple[float, float] | None = None,
) -> Log:
    """Build a log from one array for each role. `names` are what errors call the roles."""
    rows = len(action) if hasattr(action, "__len__") else 0
    if not rows:
        raise DataError(f"Column {names.get('action', 'action')!r} has no rows: the log is empty.")

    def read(role: str, values: Any, convert: Any, *more: Any) -> Any:
        name = names.get(role, role)
        return None if values is None else convert(_series(values, name, rows), name, *more)

    codes, labels = read("action", action, _actions, actions)
    rewards = read("reward", reward, _rewards, reward_range)
    if reward_range is None and np.all((rewards == 0) | (rewards == 1)):
        reward_range = (0, 1)
    if context is None:
        context = Context((), np.empty((rows, 0)))
    context = as_context(context, categorical=categorical)
    if len(context) != rows:
        raise DataError(f"The context has {len(context):,} rows, but there are {rows:,} actions.")

    if "available" in names:
        available = lists.as_mask(available, names["available"], labels)
    if "logging_probabilities" in names:
        name = names["logging_probabilities"]
        logging_probabilities = lists.as_matrix(logging_probabilities, name, len(labels))
    mask = availability(available, labels, rows)
    if mask is not None:
        name, remedy = names.get("available", "available"), "A logged action was available."
        refuse_rows(~mask[np.arange(rows), codes], name, "leaves out the logged action", remedy)
    propensities = read("propensity", propensity, _propensities)
    if logging_probabilities is not None:
        name = "logging_probabilities"
        logging_probabilities = probability_matrix(logging_probabilities, labels, rows, name)
        logged = logging_probabilities[np.arange(rows), codes]
        if propensities is None:
            propensities = read(name, logged, _propensities)
        bad = ~np.isclose(logged, propensities, rtol=1e-2, atol=1e-4)
        refuse_rows(bad, name, "disagrees with the propensity", "Check its columns' order.", logged)

    return Log(
        context,
        codes,
        rewards,
        propensities,
        labels,
        weight=read("weight", weight, _weights),
        available=mask,
        logging_probabilities=logging_probabilities,
        user=read("user", user, _users),
        time=read("time", time, _times),
        action_features=action_table(action_features, labels),
        reward_range=reward_range and (float(reward_range[0]), float(reward_range[1])),
    )


def _series(values: Any, name: str, rows: int) -> pd.Series:
    if np.isscalar(values):
        values = np.full(rows, values)
    if getattr(values, "ndim", 1) != 1 or len(values) != rows:
        shape = getattr(values, "shape", (len(values),))
        raise DataError(f"Column {name!r} has shape {shape}, not ({rows},): one value a row.")
    return pd.Series(values, copy=False)


def _actions(
    values: pd.Series, name: str, actions: Iterable[Hashable] | None
) -> tuple[np.ndarray, Labels]:
    codes, found = frames.distinct(values, name)
    refuse_rows(codes < 0, name, "is missing", "Drop the rows where nothing was shown.")
    labels = ordered(found) if actions is None else Labels(actions)
    codes = labels.positions(found)[codes]
    refuse_rows(codes < 0, name, "holds an unknown action", "Add it to `actions`.", values)
    return codes, labels


def _rewards(values: pd.Series, name: str, bounds: tuple[float, float] | None) -> np.ndarray:
    rewards = np.array(frames.numbers(values, name))
    remedy = "Fill in 0 where that means no response, and drop rows whose outcome is not in yet."
    refuse_rows(~np.isfinite(rewards), name, "is missing or infinite", remedy, rewards)
    if bounds is not None:
        if len(bounds) != 2 or not -np.inf < bounds[0] < bounds[1] < np.inf:
            raise DataError(f"`reward_range` must be a finite (lowest, highest), not {bounds!r}.")
        bad = (rewards < bounds[0]) | (rewards > bounds[1])
        refuse_rows(bad, name, f"lies outside {bounds}", "Widen `reward_range`.", rewards)
    return rewards


def _propensities(values: pd.Series, name: str) -> np.ndarray:
    chances = np.array(frames.numbers(values, name))
    remedy = "A propensity is the probability that the logger gave to the action it took."
    if chances.min() > 0 and 1 < chances.max() <= 100:
        remedy = "If these are percentages, divide the column by 100."
    refuse_rows(~((chances > 0) & (chances <= 1)), name, "is outside (0, 1]", remedy, chances)
    return chances


def _weights(values: pd.Series, name: str) -> np.ndarray:
    weights = np.array(frames.numbers(values, name))
    remedy = "A row kept with probability q weighs 1 / q."
    bad = ~(np.isfinite(weights) & (weights > 0))
    refuse_rows(bad, name, "is not a positive number", remedy, weights)
    return weights


def _users(values: pd.Series, name: str) -> np.ndarray:
    codes, levels = frames.category(values, name)
    refuse_rows(codes < 0, name, "is missing", "Give each anonymous visit an id of its own.")
    return hash_texts(levels)[codes]


def _times(values: pd.Series, name: str) -> np.ndarray:
    if values.dtype.kind in "iu":
        refuse_rows(values.isna().to_numpy(), name, "is missing", "Give each row a time.")
        return values.to_numpy(np.int64)
    if values.dtype.kind == "f":
        seconds = frames.numbers(values, name)
        refuse_rows(~np.isfinite(seconds), name, "is missing", "Give each row a time.")
        bits = np.abs(seconds).view(np.int64)  # The bits of positive floats sort as they do.
        return np.where(seconds < 0, -bits, bits)
    times = pd.to_datetime(values, format="ISO8601", utc=True, errors="coerce")
    remedy = "Write times as 2027-01-31 12:00:00, or as numbers."
    refuse_rows(times.isna().to_numpy(), name, "is not a time", remedy, values)
    return times.dt.tz_localize(None).to_numpy("datetime64[us]").view(np.int64)
