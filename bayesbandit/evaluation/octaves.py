"""Rows summed by the size of their weight: all that the headline posterior needs of a log."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesbandit.jit import jit

SMALLEST, COUNT = -20, 84  # Octave k holds weights from 2**k; the two ends take what lies beyond.
GROUPS = 1_024  # Users are hashed into this many, which keeps each user's rows together.


class Side(NamedTuple):
    """Sums for each occupied octave, with u the size of a row's weight times its row weight v."""

    octave: np.ndarray
    rows: np.ndarray
    v: np.ndarray
    u: np.ndarray
    ur: np.ndarray
    uv: np.ndarray
    uu: np.ndarray
    uur: np.ndarray
    uurr: np.ndarray

    def squares(self, centre: np.ndarray | float) -> np.ndarray:
        """The sum of (u (r - centre))**2 in each octave."""
        return np.maximum(self.uurr - 2 * centre * self.uur + centre**2 * self.uu, 0)


@dataclass(frozen=True)
class Octaves:
    """Sums over (sign, octave, sum), and over (group of users, sign, [u, ur]) if there are any."""

    sums: np.ndarray
    groups: np.ndarray

    @staticmethod
    def of(
        weight: np.ndarray, reward: np.ndarray, counts: np.ndarray, group: np.ndarray | None
    ) -> "Octaves":
        sums = np.zeros((2, COUNT, len(Side._fields) - 1))
        groups = np.zeros((0 if group is None else GROUPS, 2, 2))
        members = np.empty(0, np.int64) if group is None else group
        _accumulate(weight, weight.view(np.int64), reward, counts, members, sums, groups)
        return Octaves(sums, groups)

    def __add__(self, other: "Octaves") -> "Octaves":
        return Octaves(self.sums + other.sums, self.groups + other.groups)

    @property
    def positive(self) -> Side:
        return self._side(0)

    @property
    def negative(self) -> Side:
        return self._side(1)

    def _side(self, sign: int) -> Side:
        occupied = np.flatnonzero(self.sums[sign, :, 0])
        return Side(occupied + SMALLEST, *self.sums[sign, occupied].T)


@jit
def _accumulate(
    weight: np.ndarray,
    bits: np.ndarray,
    reward: np.ndarray,
    counts: np.ndarray,
    group: np.ndarray,
    sums: np.ndarray,
    groups: np.ndarray,
) -> None:
    for row in range(len(weight)):
        if abs(weight[row]) < 1e-100:  # Its square would underflow.
            continue
        sign = (bits[row] >> 63) & 1
        octave = min(max(((bits[row] >> 52) & 2047) - 1023 - SMALLEST, 0), COUNT - 1)
        v, r = counts[row], reward[row]
        u = abs(weight[row]) * v
        for column, value in enumerate((1.0, v, u, u * r, u * v, u * u, u * u * r, (u * r) ** 2)):
            sums[sign, octave, column] += value
        if len(groups):
            groups[group[row], sign, 0] += u
            groups[group[row], sign, 1] += u * r
