"""An encoder under which a column of user ids stays one column."""

from functools import cached_property
from typing import Any

import numpy as np

from bayesbandit.logs.context import Category, Context
from bayesbandit.logs.encoder import Encoded, Encoder, _is_missing
from bayesbandit.logs.labels import text


class CodedEncoder(Encoder):
    """One feature a column: the numbers, with NaN if missing, and then each category's code.

    Code 0 stands for every level that was never seen. New levels take the next codes.
    """

    @cached_property
    def width(self) -> int:
        return len(self.columns)

    @property
    def features(self) -> tuple[str, ...]:
        return self.numeric + self.categorical

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.features)}

    @cached_property
    def levels(self) -> dict[str, list[str | None]]:
        """Each categorical column's levels, in the order of their codes."""
        return {
            name: [level for column, level in self.indicators if column == name]
            for name in self.categorical
        }

    def encode(self, data: Any) -> Encoded:
        context = self.conform(data)
        codes = self._codes[self.indicator_codes(context)]
        return Encoded(np.hstack([Encoded(context.numbers).dense(), codes]))

    def encode_row(self, values: Any) -> Encoded:
        numbers, levels = self._split(values)
        codes = [self._codes[self._feature.get(item, -1)] for item in levels.items()]
        return Encoded(np.hstack([numbers, [codes]]))

    def context_of_row(self, values: Any) -> Context:
        """`context_of([values])`, without pandas."""
        numbers, levels = self._split(values)
        categories = {
            name: Category(np.array([-1 if level is None else 0]), (level or "",))
            for name, level in levels.items()
        }
        return Context(self.columns, numbers, categories)

    def spelled(self, name: str, level: str) -> str:
        """A level as this encoder first met it: "True" may be "1"."""
        feature = self._feature.get((name, level))
        return level if feature is None else str(self.indicators[feature - len(self.numeric)][1])

    def _split(self, values: Any) -> tuple[np.ndarray, dict[str, str | None]]:
        if type(values) is np.ndarray:
            return values[None], {}
        named = dict(zip(self.columns, values, strict=True))
        numbers = self._numbers.encode_row([named[name] for name in self.numeric]).matrix
        return numbers, {x: None if _is_missing(named[x]) else text(named[x]) for x in self.levels}

    @cached_property
    def _numbers(self) -> Encoder:
        return Encoder(self.numeric, self.numeric, np.full(len(self.numeric), np.nan))

    @cached_property
    def _codes(self) -> np.ndarray:
        """The code of each of the plain encoder's features, and last of all 0, for -1."""
        codes = np.zeros(len(self.numeric) + len(self.indicators) + 1)
        for name, levels in self.levels.items():
            codes[[self._feature[name, level] for level in levels]] = np.arange(len(levels)) + 1
        return codes
