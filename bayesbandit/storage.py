"""Saving and loading: one zip of a JSON manifest and plain arrays, with no code in it."""

import importlib
import json
import math
import os
import secrets
import stat
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import IO, Any, Protocol, Self
from uuid import UUID

import numpy as np

from bayesbandit.errors import DataError, refusing
from bayesbandit.migrations import MIGRATIONS

VERSION = 2
MANIFEST = "manifest.json"
MAX_BYTES = 2**33
MAX_MANIFEST_BYTES = 2**28
MAX_DEPTH = 32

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

# Scalars that JSON lacks: their type, how one is written as text, and how it is read back.
_SCALARS: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, str, float),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "uuid": (UUID, str, UUID),
    "decimal": (Decimal, str, Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}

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
    manifest = {"format": "bayesbandit", "version": VERSION, "root": to_json(item, arrays)}
    text = json.dumps(manifest, separators=(",", ":"), allow_nan=False)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), text)
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)
        _check_sizes(archive, file.tell())


def load(
    path: str | os.PathLike[str], model: Callable[..., Any] | None = None, seed: int | None = None
) -> Any:
    """Open a saved policy or posterior. Nothing in the file is run.

    Parameters
    ----------
    model
        The `build` function, if the reward model is a custom one.
    seed
        For a policy's draws. Without one, each load draws differently.
    """
    token = given_model.set(model)
    try:
        with Path(path).expanduser().open("rb") as file:
            item = _read(file, os.fspath(path))
    finally:
        given_model.reset(token)
    if seed is not None and hasattr(item, "reseed"):
        item.reseed(seed)
    return item


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path`, and its permissions, once it is on the disk."""
    target = Path(path).expanduser().resolve()
    old = target.stat() if target.exists() else None
    if old and not (stat.S_ISREG(old.st_mode) and os.access(target, os.W_OK)):
        raise PermissionError(f"{path} is not a file that may be overwritten.")
    target.parent.stat()
    draft = target.with_name(f".{target.name:.50}.{secrets.token_hex(6)}.tmp")
    mode = 0o600 if old else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            if old:
                for owner in ((-1, old.st_gid), (old.st_uid, -1)):
                    with suppress(OSError, AttributeError):  # Not every user or system can.
                        os.chown(draft, *owner)
                draft.chmod(stat.S_IMODE(old.st_mode))
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    with suppress(OSError):  # Makes the rename durable, on systems that can open a folder.
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def to_json(value: Any, arrays: list[np.ndarray], depth: int = 0) -> Any:
    """`value` as JSON can hold it, its arrays being appended to `arrays`."""
    _check_depth(depth)
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, list | tuple):
        return [to_json(item, arrays, depth + 1) for item in value]
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"fields": {key: to_json(item, arrays, depth + 1) for key, item in value.items()}}
    for tag, (kind, write, read) in _SCALARS.items():
        if isinstance(value, kind) and str(read(write(value))) == str(value):
            return {tag: write(value)}
    place = f"{type(value).__module__.removeprefix('bayesbandit.')}:{type(value).__name__}"
    if place not in _KIND_OF:
        raise DataError(
            f"The {type(value).__name__} {value!r:.60} cannot be saved. A file holds the built-in "
            "policies and posteriors, with labels that are text, numbers, dates, times to the "
            "microsecond, UUIDs, bytes or tuples of those."
        )
    return {"kind": _KIND_OF[place], **to_json(value.to_state(), arrays, depth)}


def from_json(
    value: Any, array: Callable[[int], np.ndarray], version: int = VERSION, depth: int = 0
) -> Any:
    """The reverse of `to_json`, for JSON of that format version. Lists come back as tuples."""
    _check_depth(depth)
    if isinstance(value, list):
        return tuple(from_json(item, array, version, depth + 1) for item in value)
    if not isinstance(value, dict):
        return value
    if "fields" not in value:
        ((tag, content),) = value.items()
        return array(content) if tag == "array" else _SCALARS[tag][2](content)
    fields = {
        key: from_json(item, array, version, depth + 1) for key, item in value["fields"].items()
    }
    if "kind" not in value:
        return fields
    if value["kind"] not in KINDS:
        raise DataError(f"The kind {value['kind']!r:.60} is unknown. Upgrade bayesbandit.")
    for part in fields.keys() & {"encoder", "seen"}:
        if value["fields"][part]["kind"] != part:
            raise DataError(f"The field {part!r} holds something else.")
    for older in range(version, VERSION):
        if migrate := MIGRATIONS.get((value["kind"], older)):
            migrate(fields)
    module, name = KINDS[value["kind"]].split(":")
    return getattr(importlib.import_module(f"bayesbandit.{module}"), name).from_state(fields)


def _read(file: IO[bytes], name: str) -> Any:
    try:
        with refusing("It may be cut short, damaged or not a saved policy"):
            size = file.seek(0, os.SEEK_END)
            _check_size("It", size, MAX_BYTES)
            archive = zipfile.ZipFile(file)
            _check_sizes(archive, size)
            # Each member is handed out once, so memory is bounded by the sizes just checked.
            members = {info.filename: info for info in archive.infolist()}
            info = members.pop(MANIFEST)
            manifest = json.loads(archive.open(info).read(info.file_size))
            if manifest["format"] != "bayesbandit":
                raise DataError("It is not a saved policy or posterior.")
            if (version := manifest["version"]) not in range(1, VERSION + 1):
                raise DataError(
                    f"It has format version {version!r:.20}, and this release reads "
                    f"up to version {VERSION}. Upgrade bayesbandit to read a newer file."
                )
            item = from_json(
                manifest["root"],
                lambda number: _array(archive, members.pop(f"{number}.npy")),
                version,
            )
            if not hasattr(item, "save"):
                raise DataError("It is not a saved policy or posterior.")
            return item
    except DataError as error:
        raise DataError(f"{name} cannot be loaded: {error}") from error.__cause__


def _array(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(info) as member:
        if np.lib.format.read_magic(member) != (1, 0):
            raise DataError(f"{info.filename} is not in version 1.0 of NumPy's format.")
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        stated = math.prod(shape) * dtype.itemsize
        if dtype.kind not in "biuf" or stated != info.file_size - member.tell():
            raise DataError(f"{info.filename} is not an array of numbers of the size it states.")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def _check_sizes(archive: zipfile.ZipFile, size: int) -> None:
    members = archive.infolist()
    if any(x.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for x in members):
        raise DataError("It is compressed by a method other than deflate.")
    unpacked = sum(info.file_size for info in members)
    _check_size("Unpacked, it", unpacked, min(MAX_BYTES - 2**20, 10 * size + 2**24))
    _check_size("Its manifest", archive.getinfo(MANIFEST).file_size, MAX_MANIFEST_BYTES)


def _check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise DataError(f"{what} takes {size:,} bytes, and the limit is {limit:,}.")


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise DataError(f"Values are nested more than {MAX_DEPTH} deep.")
