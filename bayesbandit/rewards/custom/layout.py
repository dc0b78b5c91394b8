"""From labels and raw values to the indices and matrices that a custom model reads."""

import sys
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.inference.posterior import coordinates
from bayesbandit.logs.context import Context
from bayesbandit.logs.encoder import MAX_LEVELS, Encoded, Encoder
from bayesbandit.logs.labels import Labels
from bayesbandit.rewards.custom.coded import CodedEncoder
from bayesbandit.storage import State, checked

ANY_NUMBER = sys.maxsize
_RESERVED = {"action", "feature", "action_feature", "row", "chain", "draw"}


class Batch(NamedTuple):
    """Rows: their context as a `CodedEncoder` gives it, action index and reward."""

    matrix: np.ndarray
    action: np.ndarray
    reward: np.ndarray

    @classmethod
    def pairs(cls, matrix: np.ndarray, actions: int) -> "Batch":
        """Each row with each action in turn, and no reward."""
        action = np.tile(np.arange(actions), len(matrix))
        return cls(matrix.repeat(actions, 0), action, np.zeros(len(action)))

    def take(self, rows: np.ndarray | slice) -> "Batch":
        return Batch(self.matrix[rows], self.action[rows], self.reward[rows])


@dataclass(frozen=True, eq=False)
class Layout:
    """Every mapping from a label to an index. Indices are only ever appended.

    Attributes
    ----------
    in_x
        The context columns that `ModelData.x` holds.
    scale
        The standard deviation of each numeric column.
    ends
        Over (lowest and highest, column): the range of the reward, then of each numeric column.
    action_matrix, action_scale
        The encoded action features, and over (mean and sd, feature) what standardises them.
    """

    encoder: CodedEncoder
    in_x: tuple[str, ...]
    scale: np.ndarray
    ends: np.ndarray
    actions: Labels
    action_encoder: Encoder
    action_matrix: np.ndarray
    action_scale: np.ndarray

    @classmethod
    def of(cls, context: Context, reward: np.ndarray, actions: Labels, table: Any) -> Self:
        if not actions:
            raise DataError("A model needs at least one action.")
        table = Context((), np.empty((len(actions), 0))) if table is None else table
        encoder = Encoder.fit(table)
        matrix, count = encoder.encode(table).dense(), len(encoder.numeric)
        scale = np.stack([matrix.mean(0), _spread(matrix)])
        scale[:, count:] = [[0], [1]]
        return cls(*_survey(context, reward), actions, encoder, matrix, scale)

    def resurveyed(self, context: Context, reward: np.ndarray) -> Self:
        """The same actions, with the columns' levels and scales taken from other rows."""
        encoder, _, scale, ends = _survey(context, reward)
        return replace(self, encoder=encoder, scale=scale, ends=ends).with_x(self.in_x)

    def with_x(self, columns: Collection[str]) -> Self:
        for name, levels in self.encoder.levels.items():
            if name in columns and len(levels) > MAX_LEVELS:
                raise DataError(
                    f"Column {name!r} has {len(levels):,} levels, and `data.x` takes "
                    f"{MAX_LEVELS:,}. Read it with `data.codes({name!r})`, or leave it out."
                )
        return replace(self, in_x=tuple(x for x in self.encoder.columns if x in columns))

    def with_levels(self, context: Context) -> Self:
        encoder = self.encoder.extended(context, ANY_NUMBER)
        return self if encoder is self.encoder else replace(self, encoder=encoder).with_x(self.in_x)

    def with_actions(self, actions: Labels, table: Context | None) -> Self:
        """More actions. Without features of their own they get the average ones."""
        if table is None or not self.action_encoder.columns:
            rows = np.tile(self.action_matrix.mean(0), (len(actions), 1))
        else:
            rows = self.action_encoder.encode(table).dense()
        matrix = np.concatenate([self.action_matrix, rows])
        return replace(self, actions=Labels([*self.actions, *actions]), action_matrix=matrix)

    @cached_property
    def coords(self) -> dict[str, list[Any]]:
        features = [
            *(self.encoder.numeric[place] for place in self._numeric_in_x),
            *(f"{name}={_shown(level)}" for name, level in self._indicators),
        ]
        return {
            "action": coordinates(self.actions),
            "feature": features,
            "action_feature": list(self.action_encoder.features),
            **{name: list(map(_shown, (0, *known))) for name, known in self.encoder.levels.items()},
        }

    @cached_property
    def action_features(self) -> np.ndarray:
        return (self.action_matrix - self.action_scale[0]) / self.action_scale[1]

    def batch(self, context: Any, action: np.ndarray, reward: np.ndarray) -> Batch:
        return Batch(self.encoder.encode(context).matrix, action, reward)

    def column(self, matrix: np.ndarray, name: str) -> np.ndarray:
        place = self.encoder.places[name]
        if name in self.encoder.levels:
            return matrix[:, place].astype(np.int32)
        return np.where(np.isnan(matrix[:, place]), self.encoder.fill[place], matrix[:, place])

    def x(self, matrix: np.ndarray) -> np.ndarray:
        places, x = self._numeric_in_x, np.zeros((len(matrix), len(self.coords["feature"])))
        numbers = (matrix[:, places] - self.encoder.fill[places]) / self.scale[places]
        x[:, : len(places)] = np.where(np.isnan(numbers), 0, numbers)
        for place, features in self._hot.items():
            if place < len(self.scale):
                x[:, features[0]] = np.isnan(matrix[:, place])
            else:
                x[np.arange(len(x)), features[matrix[:, place].astype(int)]] = 1
        return x

    def made_up(self, rows: int, lean: float = 1.0) -> Batch:
        """Rows that reach both ends of every range, the same on every machine."""
        sizes = [len(self.actions), *(len(known) + 1 for known in self.encoder.levels.values())]
        steps: np.ndarray = (
            np.outer(np.arange(rows), np.sqrt(np.arange(self.encoder.width + 2) + 2.1)) % 1
        )
        steps[1:2] = 1
        steps, count = steps**lean, len(self.scale) + 1
        steps[:, 0] = steps[:, 0].round()  # A reward between two valid ones may not be valid.
        numbers = self.ends[0] * (1 - steps[:, :count]) + self.ends[1] * steps[:, :count]
        codes = (steps[:, count:] * (np.array(sizes) - 1)).round()
        return Batch(np.hstack([numbers[:, 1:], codes[:, 1:]]), codes[:, 0], numbers[:, 0])

    def to_state(self) -> State:
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return {**fields, "encoder": self.encoder.to_state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        encoder, actions = CodedEncoder.from_state(state["encoder"]), Labels(state["actions"])
        count, width = len(encoder.numeric), state["action_encoder"].width
        return cls(
            encoder,
            state["in_x"],
            checked(state["scale"], (count,)),
            checked(state["ends"], (2, count + 1)),
            actions,
            state["action_encoder"],
            checked(state["action_matrix"], (len(actions), width)),
            checked(state["action_scale"], (2, width)),
        )

    @cached_property
    def _numeric_in_x(self) -> np.ndarray:
        return np.flatnonzero(np.isin(self.encoder.numeric, self.in_x))

    @cached_property
    def _indicators(self) -> list[tuple[str, Any]]:
        unseen = [(name, 0) for name in self.encoder.categorical]
        return [item for item in (*unseen, *self.encoder.indicators) if item[0] in self.in_x]

    @cached_property
    def _hot(self) -> dict[int, np.ndarray]:
        """For each place in a coded row, the feature that each of its codes sets."""
        hot: dict[int, list[int]] = {}
        for feature, (name, _) in enumerate(self._indicators, len(self._numeric_in_x)):
            hot.setdefault(self.encoder.places[name], []).append(feature)
        return {place: np.array(features) for place, features in hot.items()}


def _survey(
    context: Context, reward: np.ndarray
) -> tuple[CodedEncoder, tuple[str, ...], np.ndarray, np.ndarray]:
    encoder = CodedEncoder.fit(context, ANY_NUMBER)
    for name in _RESERVED.intersection(encoder.categorical):
        raise DataError(f"Column {name!r} has the name of one of the model's dims. Rename it.")
    numbers = Encoded(context.numbers).dense()
    numbers = np.where(np.isnan(numbers), encoder.fill, numbers)
    both = np.column_stack([reward, numbers])
    if not len(both):
        both, numbers = np.outer([0, 1], np.ones(both.shape[1])), np.zeros((1, numbers.shape[1]))
    return encoder, encoder.numeric, _spread(numbers), np.stack([both.min(0), both.max(0)])


def _spread(numbers: np.ndarray) -> np.ndarray:
    """Each column's standard deviation; for a constant one its size, or else 1."""
    spread = np.where(np.ptp(numbers, axis=0) > 0, numbers.std(0), np.abs(numbers[0]))
    return np.where(spread > 0, spread, 1.0)


def _shown(level: Any) -> str:
    return {0: "(unseen)", None: "(missing)"}.get(level, level)
