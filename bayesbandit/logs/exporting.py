"""A log as a table that reads back whole: its `attrs` record what each column is."""

import json
import os
from typing import Any

import numpy as np
import pandas as pd

from bayesbandit import storage
from bayesbandit.errors import DataError
from bayesbandit.logs.labels import text
from bayesbandit.logs.layout import NOTE
from bayesbandit.logs.log import Log


def to_frame(log: Log) -> pd.DataFrame:
    return _table(log, log.actions.array(), {})


def to_parquet(log: Log, path: str | os.PathLike[str]) -> None:
    labels = log.actions.array()
    if labels.dtype == object:  # A column has one type, and the record restores the labels' own.
        labels = np.array([text(label) for label in labels], dtype=object)
    frame = _table(log, labels, {"origin": log.origins()})
    with storage.replacing(path) as file:
        frame.to_parquet(file, index=False, row_group_size=2**18)


def _table(log: Log, labels: np.ndarray, more: dict[str, np.ndarray]) -> pd.DataFrame:
    propensity = np.full(len(log), np.nan) if log.propensity is None else log.propensity
    main = {"action": labels[log.action], "reward": log.reward, "propensity": propensity}
    optional: dict[str, Any] = {"weight": log.weight, "user": log.user, "time": log.time, **more}
    if log.available is not None:
        optional["available"] = [labels[row].tolist() for row in log.available]
    if log.logging_probabilities is not None:
        optional["logging_probabilities"] = log.logging_probabilities.tolist()
    optional = {role: values for role, values in optional.items() if values is not None}

    names = {}
    for role in (*main, *optional):
        names[role] = role
        while names[role] in log.context.names:
            names[role] += "_"
    before, after = (pd.DataFrame(part).rename(columns=names) for part in (main, optional))
    frame = pd.concat([before, log.context.to_frame(), after], axis=1)
    if log.propensity is None:
        del names["propensity"]
    frame.attrs[NOTE] = _record(log, names)
    return frame


def _record(log: Log, names: dict[str, str]) -> str:
    features = None
    if log.action_features is not None:
        features = log.action_features.to_frame().to_dict("list")
    hashes = {role: names.pop(role) for role in ("user", "origin") if role in names}
    is_binary = log.reward_range == (0, 1) and np.isin(log.reward, (0, 1)).all()
    record = {
        "names": names,
        "hashes": hashes,
        "context": log.context.names,
        "categorical": list(log.context.categories),
        "actions": [_storable(label) for label in log.actions],
        "action_features": features,
        "reward_range": None if is_binary else log.reward_range,
        "estimated_propensities": log.estimated_propensities,
    }
    return json.dumps(storage.to_json(record, []))


def _storable(label: Any) -> Any:
    """The label, or else its text, which matches it."""
    try:
        storage.to_json(label, [])
    except DataError:
        return text(label)
    return label
