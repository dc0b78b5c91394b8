"""Action labels and category levels, and the mapping from them to array positions."""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from bayesbandit.errors import DataError

WHOLE = r"(-?[0-9]+)\.0"  # An integer, as written from a column of floats.
_SPELLINGS = {"true": "True", "TRUE": "True", "false": "False", "FALSE": "False"}


def plain(label: Any) -> Any:
    """A NumPy scalar as its Python equivalent."""
    if isinstance(label, np.datetime64):
        label = label.astype("datetime64[us]")  # In nanoseconds it would become an integer.
    return label.item() if isinstance(label, np.generic) else label


def text(label: Any) -> str:
    """What a label is matched by: 7, 7.0, "7" and "7.0" are one label, and "007" is another."""
    if type(label) is not str:
        label = plain(label)
        if isinstance(label, float) and label.is_integer():
            return str(int(label))
        label = str(label)
    if label.endswith(".0") and re.fullmatch(WHOLE, label):
        return label[:-2]
    return _SPELLINGS.get(label) or unicodedata.normalize("NFC", label)


class Labels(tuple[Any, ...]):
    """A tuple of distinct labels that finds a label's position in constant time.

    >>> Labels([3, 7]).positions([7.0, "3", "007"]).tolist()
    [1, 0, -1]
    """

    def __init__(self, labels: Iterable[Hashable]) -> None:
        try:
            self._exact = {label: position for position, label in enumerate(self)}
        except TypeError as error:
            raise DataError(f"Labels must be hashable, as text and numbers are: {error}") from None
        self._by_text = {text(label): position for position, label in enumerate(self)}
        if min(len(self._exact), len(self._by_text)) < len(self):
            repeated = next(
                label
                for position, label in enumerate(self)
                if not position == self._exact[label] == self._by_text[text(label)]
            )
            raise DataError(f"The label {repeated!r} is listed twice. List each one once.")

    def __new__(cls, labels: Iterable[Hashable]) -> "Labels":
        if isinstance(labels, str) or not isinstance(labels, Iterable):
            raise DataError(f"Expected labels such as ['a', 'b'] or range(10), not {labels!r}.")
        return super().__new__(cls, map(plain, labels))

    def position(self, label: Any) -> int:
        """Where `label` stands, or -1."""
        try:
            found = self._exact.get(label)
        except TypeError:
            return -1
        return self._by_text.get(text(label), -1) if found is None else found

    def positions(self, labels: Iterable[Any]) -> np.ndarray:
        """Where each of `labels` stands, or -1."""
        return np.array([self.position(label) for label in labels], dtype=np.int64)

    def array(self) -> np.ndarray:
        """The labels as a 1-D array, whatever their type."""
        if {type(label) for label in self} in ({int}, {float}, {bool}):
            numbers = np.array(self)
            if numbers.tolist() == list(self):
                return numbers
        return np.fromiter(self, dtype=object, count=len(self))


def ordered(labels: Iterable[Hashable]) -> Labels:
    """The distinct labels in sorted order, or by their text where they cannot be compared."""
    found: list[Any] = list({text(label): plain(label) for label in labels}.values())
    try:
        return Labels(sorted(found))
    except TypeError:
        return Labels(sorted(found, key=text))
