"""The checks that a user's columns pass once, on their way into a `Log`."""

import warnings
from collections.abc import Collection, Hashable, Iterable, Mapping, Set
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from bayesbandit.errors import DataError, refuse_rows, refusing
from bayesbandit.logs import frames, lists
from bayesbandit.logs.actions import action_table, availability, probability_matrix
from bayesbandit.logs.cells import ANSWERS
from bayesbandit.logs.context import Context, as_context
from bayesbandit.logs.hashing import hash_strings
from bayesbandit.logs.labels import WHOLE, Labels, ordered
from bayesbandit.logs.layout import Layout
from bayesbandit.logs.log import Log


def frame_log(frame: pd.DataFrame, layout: Layout) -> Log:
    """Build a log from the columns that `layout` names."""
    columns = {role: frames.column(frame, name) for role, name in layout.names.items()}
    values: dict[str, Any] = {"actions": None, **layout.given, **columns}
    if layout.recorded_actions:
        values["actions"] = layout.actions(frames.distinct(values["action"], "action")[1])
    names = layout.categorical if layout.context is None else layout.context
    context = frames.frame_context(frame, names, layout.categorical)
    log = build_log(context, categorical=(), names=layout.names, **values)
    with refusing("The table's hashes of users or origins are damaged"):
        hashes: dict[str, Any] = {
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
    rewards = read("reward", np.nan if reward is None else reward, _rewards, reward_range)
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
    if not hasattr(values, "__len__") or isinstance(values, Set | Mapping):
        raise DataError(f"Column {name!r} is a {type(values).__name__}. Give one value a row.")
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
    if values.dtype.kind not in "biuf":
        answers = values.astype("str").str.strip().str.lower().map(ANSWERS)
        values = values.astype(object).mask(answers.notna(), answers)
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
    if 0 < chances.min() <= chances.max() <= 1:
        return chances
    remedy = "A propensity is the probability that the logger gave to the action it took."
    refuse_rows(np.isnan(chances), name, "is missing", remedy)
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
    remedy = "Give each anonymous visit an id of its own."
    refuse_rows(values.isna().to_numpy(), name, "is missing", remedy)
    if values.dtype.kind in "iu":
        return _hashed(pa.array(values))
    if isinstance(values.dtype, pd.StringDtype) and values.str.isascii().all():
        if values.str.endswith(".0").any():
            values = values.str.replace(f"^{WHOLE}$", r"\1", regex=True)
        return _hashed(pa.array(values))
    codes, levels = frames.category(values, name)
    return _hashed(pa.array([level.encode(errors="replace") for level in levels]))[codes]


def _hashed(ids: Any) -> np.ndarray:
    hashes = []
    for part in pa.chunked_array(ids).cast(pa.large_string()).chunks:
        _, ends, data = part.buffers()
        ends = np.frombuffer(ends, np.int64)[part.offset : part.offset + len(part) + 1]
        hashes.append(hash_strings(np.frombuffer(data, np.uint8), ends))
    return np.concatenate(hashes)


def _times(values: pd.Series, name: str) -> np.ndarray:
    if values.dtype.kind in "iu":
        refuse_rows(values.isna().to_numpy(), name, "is missing", "Give each row a time.")
        return values.to_numpy(np.int64)
    if values.dtype.kind == "f":
        seconds = frames.numbers(values, name)
        refuse_rows(~np.isfinite(seconds), name, "is missing", "Give each row a time.")
        bits = np.abs(seconds).view(np.int64)  # The bits of positive floats sort as they do.
        return np.where(seconds < 0, -bits, bits)
    times = pd.to_datetime(values, format="ISO8601", utc=True, errors="coerce", cache=False)
    remedy = "Write times as 2027-01-31 12:00:00, or as numbers."
    if times.isna().all() and isinstance(values.iloc[0], str):
        times = _local_times(values.astype("str"), name, remedy)
    refuse_rows(times.isna().to_numpy(), name, "is not a time", remedy, values)
    return times.dt.tz_localize(None).to_numpy("datetime64[us]").view(np.int64)


def _local_times(texts: pd.Series, name: str, remedy: str) -> pd.Series:
    """Times such as 31/01/2027, provided that only one order of day and month fits them all."""
    with warnings.catch_warnings(action="ignore"):
        formats = {guess_datetime_format(texts.iloc[0], dayfirst) for dayfirst in (False, True)}
    readings = [
        pd.to_datetime(texts, format=format or "ISO8601", utc=True, errors="coerce")
        for format in formats
    ]
    best, *others = sorted(readings, key=lambda times: times.isna().sum())
    for other in others:
        if other.notna().all():
            refuse_rows(
                (best != other).to_numpy(), name, "may be day or month first", remedy, texts
            )
    return best
