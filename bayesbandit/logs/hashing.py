"""Hashes and shuffles that give a row the same number however its log is partitioned."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from bayesbandit.jit import jit


@jit
def mix(value: Any) -> Any:
    """The SplitMix64 finaliser, of one value or an array."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


def hash_texts(texts: Iterable[str]) -> np.ndarray:
    digests = (hashlib.blake2b(text.encode(errors="replace"), digest_size=8) for text in texts)
    return np.frombuffer(b"".join(digest.digest() for digest in digests), dtype="<u8").copy()


@jit
def hash_strings(data: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """A hash of each stretch of bytes from one of `ends` to the next, as Arrow lays out text."""
    hashes = np.empty(len(ends) - 1, np.uint64)
    for row in range(len(hashes)):
        total = word = np.uint64(ends[row + 1] - ends[row])
        for count, byte in enumerate(data[ends[row] : ends[row + 1]]):
            if count % 8 == 0:
                total, word = mix(total + word), np.uint64(0)
            word = (word << np.uint64(8)) | np.uint64(byte)
        hashes[row] = mix(total + word)
    return hashes


@jit
def hash_numbers(matrix: np.ndarray, salts: np.ndarray) -> np.ndarray:
    """A hash of each row, whatever the order of the columns. Those salted with 0 are left out.

    Values are rounded to single precision, so that they survive a trip through text.
    """
    hashes = np.zeros(len(matrix), np.uint64)
    rounded = np.empty(matrix.shape[1], np.float32)
    bits = rounded.view(np.uint32)
    for row in range(len(matrix)):
        for column in range(len(salts)):
            rounded[column] = matrix[row, column]
        total = np.uint64(0)
        for column in range(len(salts)):
            value = np.uint64(bits[column])
            total += (value ^ (value << np.uint64(29)) ^ (value >> np.uint64(13))) * salts[column]
        hashes[row] = total
    return hashes


@jit
def shuffled(start: int, count: int, total: int, key: np.uint64) -> np.ndarray:
    """Entries `start` to `start + count` of a random permutation of `range(total)`.

    A Feistel network permutes the next power of four; walking its cycles stays below `total`.
    """
    half = np.uint64(1)
    while 1 << (2 * np.int64(half)) < total:
        half += np.uint64(1)
    mask = (np.uint64(1) << half) - np.uint64(1)
    places = np.empty(count, np.int64)
    for row in range(count):
        place = np.uint64(start + row)
        while True:
            left, right = place >> half, place & mask
            for step in range(4):
                salt = key + (np.uint64(step) << np.uint64(48))
                left, right = right, left ^ (mix(right ^ salt) & mask)
            place = (left << half) | right
            if place < np.uint64(total):
                break
        places[row] = place
    return places
