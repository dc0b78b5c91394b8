"""Saving and loading: one zip of a JSON manifest and plain arrays, with no code in it."""

import importlib
import io
import json
import os
import tempfile
import zipfile
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np

from bayesbandit.errors import DataError

VERSION = 1

# A file names kinds, never classes: only what is listed here can come out of one.
KINDS = {
    "encoder": "logs.encoder:Encoder",
    "seen": "logs.seen:Seen",
    "regression": "rewards.fitted:RegressionPosterior",
    "beta": "rewards.beta:BetaPosterior",
    "custom": "rewards.custom.posterior:CustomPosterior",
    "thompson": "policies.thompson:ThompsonSampling",
    "greedy": "policies.greedy:Greedy",
    "epsilon-greedy": "policies.greedy:EpsilonGreedy",
    "boltzmann": "policies.greedy:Softmax",
    "ucb1": "policies.ucb:UCB1",
    "linucb": "policies.ucb:LinUCB",
    "bayes-ucb": "policies.ucb:BayesUCB",
    "mixed-logit": "crm.policy:MixedLogitPolicy",
    "uniform": "policies.uniform:Uniform",
    "softmax": "policies.softmax:SoftmaxPolicy",
}
_KIND_OF = {place: kind for kind, place in KINDS.items()}

# The `model=` given to the `load` in progress, for a custom posterior's `from_state`.
given_model: ContextVar[Callable[..., Any] | None] = ContextVar("given_model", default=None)

type State = dict[str, Any]


class Storable(Protocol):
    """A state holds JSON values, tuples, numeric arrays and other storable objects."""

    def to_state(self) -> State: ...

    @classmethod
    def from_state(cls, state: State) -> Self: ...


def checked(value: Any, shape: tuple[int | None, ...], dtype: type = np.float64) -> np.ndarray:
    """A loaded array, refused unless finite and of this type and shape (None: any length)."""
    if not (
        isinstance(value, np.ndarray)
        and value.dtype == dtype
        and value.ndim == len(shape)
        and all(wanted in (None, size) for wanted, size in zip(shape, value.shape, strict=True))
        and np.isfinite(value).all()
    ):
        raise DataError(f"expected a finite {np.dtype(dtype)} array of shape {shape}")
    return np.ascontiguousarray(value)


def save(item: Storable, path: str | os.PathLike[str]) -> None:
    """Write `item` to `path`, replacing any older file only once the new one is whole."""
    arrays: list[np.ndarray] = []
    manifest = {"format": "bayesbandit", "version": VERSION, "root": _pack(item, arrays)}
    with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
        draft = Path(folder, "draft")
        with zipfile.ZipFile(draft, "w") as archive:
            archive.writestr("manifest.json", json.dumps(manifest))
            for number, array in enumerate(arrays):
                with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
        os.replace(draft, path)


def load(path: str | os.PathLike[str], model: Callable[..., Any] | None = None) -> Any:
    """Open a saved policy or posterior. `model` is the `build` function of a custom model."""
    given_model.set(model)
    with zipfile.ZipFile(path) as archive:
        return _unpack(json.loads(archive.read("manifest.json"))["root"], archive)


def _pack(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, list | tuple):
        return [_pack(item, arrays) for item in value]
    if isinstance(value, dict):
        return {"fields": {key: _pack(item, arrays) for key, item in value.items()}}
    place = f"{type(value).__module__.removeprefix('bayesbandit.')}:{type(value).__name__}"
    if place not in _KIND_OF:
        raise DataError(f"A {type(value).__name__} cannot be saved.")
    return {"kind": _KIND_OF[place], **_pack(value.to_state(), arrays)}


def _unpack(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return tuple(_unpack(item, archive) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return np.load(io.BytesIO(archive.read(f"{value['array']}.npy")), allow_pickle=False)
    fields = {key: _unpack(item, archive) for key, item in value["fields"].items()}
    if "kind" not in value:
        return fields
    module, name = KINDS[value["kind"]].split(":")
    return getattr(importlib.import_module(f"bayesbandit.{module}"), name).from_state(fields)
