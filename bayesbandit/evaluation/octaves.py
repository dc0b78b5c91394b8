"""Rows summed by the size of their weight: all that the headline posterior needs of a log."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesbandit.jit import jit

SMALLEST, COUNT = -20, 84  # Octave k holds weights from 2**k; the two ends take what lies beyond.
NUDGE = 2**32  # A millionth, in a float's bits: rounding then cannot split weights of 1 or 2.
GROUPS = 1_024  # Users are hashed into this many, which keeps each user's rows together.


class Side(NamedTuple):
    """Sums for each occupied octave, with u the size of a row's weight times its row weight v.

    `ul` sums u times about the base-2 logarithm of the row's rarity.
    """

    octave: np.ndarray
    rows: np.ndarray
    v: np.ndarray
    u: np.ndarray
    ur: np.ndarray
    ul: np.ndarray
    uv: np.ndarray
    uu: np.ndarray
    uur: np.ndarray
    uurr: np.ndarray

    @property
    def rows_worth(self) -> np.ndarray:
        """Kish's effective number of rows."""
        return self.u**2 / self.uu

    def pooled_up_to(self, octave: int) -> "Side":
        """These sums, with every lower octave added to this one."""
        octaves, first = np.unique(np.maximum(self.octave, octave), return_index=True)
        return Side(octaves, *(np.add.reduceat(column, first) for column in self[1:]))

    def squares(self, centre: np.ndarray | float) -> np.ndarray:
        """The sum of (u (r - centre))**2 in each octave, no less than rounding could hide."""
        squares = self.uurr - 2 * centre * self.uur + centre**2 * self.uu
        return np.maximum(squares, 1e-14 * self.uurr)


@dataclass(frozen=True)
class Octaves:
    """Sums over (sign, octave, sum), and over (group of users, sign, [u, ur]) if there are any."""

    sums: np.ndarray
    groups: np.ndarray

    @staticmethod
    def of(
        weight: np.ndarray,
        reward: np.ndarray,
        rarity: np.ndarray,
        counts: np.ndarray,
        group: np.ndarray | None,
    ) -> "Octaves":
        sums = np.zeros((2, COUNT, len(Side._fields) - 1))
        groups = np.zeros((0 if group is None else GROUPS, 2, 2))
        members = np.empty(0, np.int64) if group is None else group
        _accumulate(weight, reward, rarity, counts, members, sums, groups)
        return Octaves(sums, groups)

    def __add__(self, other: "Octaves") -> "Octaves":
        return Octaves(self.sums + other.sums, self.groups + other.groups)

    @cached_property
    def positive(self) -> Side:
        return self._side(0)

    @cached_property
    def negative(self) -> Side:
        return self._side(1)

    def _side(self, sign: int) -> Side:
        occupied = np.flatnonzero(self.sums[sign, :, 0])
        return Side(occupied + SMALLEST, *self.sums[sign, occupied].T)


@jit
def _accumulate(
    weight: np.ndarray,
    reward: np.ndarray,
    rarity: np.ndarray,
    counts: np.ndarray,
    group: np.ndarray,
    sums: np.ndarray,
    groups: np.ndarray,
) -> None:
    bits, rarity_bits = weight.view(np.int64), rarity.view(np.int64)
    for row in range(len(weight)):
        if abs(weight[row]) < 1e-100:  # Its square would underflow.
            continue
        sign = (bits[row] >> 63) & 1
        exponent = ((bits[row] + NUDGE) >> 52 & 2047) - 1023
        octave = min(max(exponent - SMALLEST, 0), COUNT - 1)
        v, r = counts[row], reward[row]
        u = abs(weight[row]) * v
        log = rarity_bits[row] / 2.0**52 - 1023  # A float's bits are nearly its logarithm.
        terms = (1.0, v, u, u * r, u * log, u * v, u * u, u * u * r, (u * r) ** 2)
        for column, value in enumerate(terms):
            sums[sign, octave, column] += value
        if len(groups):
            groups[group[row], sign, 0] += u
            groups[group[row], sign, 1] += u * r
