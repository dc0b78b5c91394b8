"""Independent random streams, and the same experiment over many seeds."""

import operator
import sys
import zlib
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import stdtrit

from bayesbandit.progress import progress

type Seeds = int | Iterable[int]


def stream(seed: int, purpose: str) -> np.random.Generator:
    """Random numbers that owe nothing to any other use of the same seed."""
    return np.random.default_rng([zlib.crc32(purpose.encode()), seed])


def seed_list(seeds: Seeds) -> list[int]:
    """The seeds themselves, given them or their count."""
    listed: list[Any] = list(seeds if isinstance(seeds, Iterable) else range(seeds))
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"`seeds` must be a positive count or distinct seeds, not {seeds!r}.")
    if not all(isinstance(seed, Integral) and int(seed) >= 0 for seed in listed):
        raise ValueError(f"A seed is a whole number from 0 up, unlike some of {seeds!r}.")
    return listed


def trials[C, T](
    trial: Callable[[C, int], T], contenders: Mapping[str, C], seeds: list[int]
) -> list[list[T]]:
    """Results over (contender, seed), from Dask if the user has a client or chose a scheduler.

    Otherwise this is a loop: Dask's default, threads, would only queue for the interpreter.
    """
    if not isinstance(contenders, Mapping) or not contenders:
        raise TypeError("Name what is compared in a mapping, such as {'new': ..., 'old': ...}.")
    names = [(name, seed) for name in contenders for seed in seeds]

    def work(name: str, seed: int) -> T:
        return trial(contenders[name], seed)

    dask = sys.modules.get("dask")  # Nobody has a client without having imported it.
    if dask is None or dask.base.get_scheduler() is None:
        results = [work(*pair) for pair in progress(names, "Simulating")]
    else:
        shared = dask.delayed(work)
        results = dask.compute(*(dask.delayed(operator.call)(shared, *pair) for pair in names))
    return [results[start : start + len(seeds)] for start in range(0, len(names), len(seeds))]


def band(values: np.ndarray) -> dict[str, np.ndarray]:
    """The mean over seeds, on axis 1, and its 95% interval, which one seed leaves as NaN."""
    mean, count = values.mean(1), values.shape[1]
    half = stdtrit(count - 1, 0.975) * values.std(1) / np.sqrt(count - 1) if count > 1 else np.nan
    return {"mean": mean, "lower": mean - half, "upper": mean + half}
