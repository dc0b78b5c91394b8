"""The rows that a custom posterior has learned from, kept so that it can be fitted again."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.logs.context import Category, Context
from bayesbandit.logs.encoder import Encoded
from bayesbandit.rewards.custom.coded import CodedEncoder
from bayesbandit.rewards.custom.layout import Batch
from bayesbandit.storage import State

FORGOTTEN = math.log(1e-6)


@dataclass(frozen=True, eq=False)
class History:
    """Rows that copies of a posterior can share, since adding some makes a new history.

    Attributes
    ----------
    blocks
        Each over (row, field): action, reward, log weight, the numbers, then codes into `levels`.
        Each is over twice as long as the next, so that there are few.
    fade
        Added to every log weight, so that forgetting touches no row.
    """

    columns: tuple[str, ...]
    levels: dict[str, dict[str, int]]
    blocks: tuple[np.ndarray, ...]
    fade: float = 0.0

    @classmethod
    def empty(cls, encoder: CodedEncoder) -> Self:
        levels: dict[str, dict[str, int]] = {name: {} for name in encoder.categorical}
        return cls(encoder.columns, levels, (np.empty((0, 3 + encoder.width)),))

    def plus(
        self, encoder: CodedEncoder, context: Context, rows: Batch, weight: np.ndarray
    ) -> Self:
        levels, codes = {}, []
        for name, known in self.levels.items():
            found, given = context.categories[name]
            used = np.unique(found[found >= 0])
            names = [encoder.spelled(name, given[code]) for code in used]
            new = dict.fromkeys(level for level in names if level not in known)
            levels[name] = known | {x: at for at, x in enumerate(new, len(known))} if new else known
            places = np.full(len(given) + 1, -1)
            places[used] = [levels[name][level] for level in names]
            codes.append(places[found])
        faded, numbers = np.log(weight.clip(1e-300)) - self.fade, Encoded(context.numbers).dense()
        blocks = [*self.blocks, np.column_stack([rows.action, rows.reward, faded, numbers, *codes])]
        while len(blocks) > 1 and len(blocks[-2]) <= 2 * len(blocks[-1]):
            blocks[-2:] = [np.concatenate(blocks[-2:])]
        return replace(self, levels=levels, blocks=tuple(blocks))

    def faded(self, kept: float) -> Self:
        return replace(self, fade=self.fade + math.log(max(kept, 1e-300)))

    def compacted(self) -> Self:
        """In one block, without the rows that have been forgotten."""
        table = np.concatenate(self.blocks)
        table[:, 2] += self.fade
        return replace(self, blocks=(table[table[:, 2] > FORGOTTEN],), fade=0.0)

    def rows(self) -> tuple[Context, np.ndarray, np.ndarray, np.ndarray]:
        """The context, action, reward and weight of each row that still counts."""
        (table,) = self.compacted().blocks
        split = table.shape[1] - len(self.levels)
        categories = {
            name: Category(codes.astype(np.int64), tuple(known))
            for (name, known), codes in zip(self.levels.items(), table.T[split:], strict=True)
        }
        context = Context(self.columns, table[:, 3:split], categories)
        return context, table[:, 0].astype(np.int64), table[:, 1].copy(), np.exp(table[:, 2])

    def to_state(self) -> State:
        return {
            "table": self.compacted().blocks[0],
            "levels": list(map(list, self.levels.values())),
        }

    @classmethod
    def from_state(cls, state: State, encoder: CodedEncoder, actions: int) -> Self:
        table, split = state["table"], 3 + len(encoder.numeric)
        levels = {
            name: {str(level): code for code, level in enumerate(known)}
            for name, known in zip(encoder.categorical, state["levels"], strict=True)
        }
        sizes = [len(known) for known in levels.values()]
        if not (
            table.dtype == np.float64
            and table.shape[1:] == (3 + encoder.width,)
            and np.isfinite(table[:, :3]).all()
            and not np.isinf(table).any()
            and ((table[:, 0] >= 0) & (table[:, 0] < actions)).all()
            and ((table[:, split:] >= -1) & (table[:, split:] < sizes)).all()
        ):
            raise DataError("the saved rows do not fit the model's columns and actions")
        return cls(encoder.columns, levels, (table,))
