"""A bounded memory of decisions, to which rewards are joined when they arrive."""

from collections import OrderedDict
from typing import Any, NamedTuple, Self

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.logs.encoder import Encoder
from bayesbandit.logs.labels import Labels
from bayesbandit.logs.log import Log
from bayesbandit.storage import State


class Entry(NamedTuple):
    values: Any
    action: int
    propensity: float
    available: np.ndarray | None  # One row, as wide as the actions were then.
    reward: float | None = None


class Ledger:
    """The latest `capacity` decisions. Entries are plain tuples, which are quicker to make."""

    def __init__(self, capacity: int) -> None:
        if not isinstance(capacity, int) or capacity < 0:
            raise ValueError(f"`capacity` must be a count of decisions, not {capacity!r}.")
        self.capacity = capacity
        self._entries: OrderedDict[str, tuple[Any, ...]] = OrderedDict()
        self._logged: set[str] = set()

    def file(self, id: str, entry: tuple[Any, ...]) -> None:
        self._entries[id] = entry
        if len(self._entries) > self.capacity:
            self._entries.popitem(last=False)

    def awaiting(self, id: str) -> Entry:
        """The decision with this id, which must not have had its reward."""
        if id not in self._entries:
            raise DataError(
                f"No decision {id!r} is remembered. A policy keeps its latest {self.capacity:,} "
                "(`capacity`), and across a save only with `decisions=True`. "
                "`update(x, action, reward)` needs no id."
            )
        entry = Entry(*self._entries[id])
        if entry.reward is not None:
            raise DataError(f"Decision {id!r} has had its reward, {entry.reward:g}, already.")
        return entry

    def settle(self, id: str, reward: float) -> None:
        self._entries[id] = (*self._entries[id][:4], reward)

    def close_offer(self, actions: int) -> None:
        """Record that the decisions so far had only these first actions to choose from."""
        everything = np.ones((1, actions), bool)
        for id, entry in self._entries.items():
            if entry[3] is None:
                self._entries[id] = (*entry[:3], everything, *entry[4:])

    def to_log(
        self, encoder: Encoder, actions: Labels, missing: float | None
    ) -> tuple[Log, np.ndarray]:
        """The log, and which of its rewarded rows were in no earlier one."""
        found = {id: Entry(*entry) for id, entry in self._entries.items()}
        found = {id: x for id, x in found.items() if missing is not None or x.reward is not None}
        entries = list(found.values())
        if not entries:
            raise DataError(
                "No remembered decision has a reward. Report rewards with `reward(id, value)`, "
                "or count the absent ones with `missing=0`."
            )
        if 2 * len(entries) < len(self._entries) and all(entry.reward for entry in entries):
            raise DataError(
                "Most decisions have no reward, and no reward is 0. If only successes were "
                "reported, count the rest with `missing=0`. Report the zeros too: a policy that "
                "hears only of successes overrates what it shows."
            )
        available = None
        if any(entry.available is not None for entry in entries):
            available = np.ones((len(entries), len(actions)), bool)
            for row, entry in enumerate(entries):
                if entry.available is not None:
                    available[row] = np.pad(entry.available[0], (0, len(actions)))[: len(actions)]
        log = Log.from_arrays(
            context=encoder.context_of([entry.values for entry in entries]),
            action=actions.array()[[entry.action for entry in entries]],
            reward=[missing if entry.reward is None else entry.reward for entry in entries],
            propensity=[entry.propensity for entry in entries],
            actions=actions,
            available=available,
            time=np.arange(len(entries)),
        )
        rewarded = {id for id, entry in found.items() if entry.reward is not None}
        fresh, self._logged = rewarded - self._logged, rewarded
        return log, np.array([id in fresh for id in found])

    def to_state(self) -> State:
        def plain(values: Any, action: int, chance: float, mask: Any, reward: Any = None) -> Any:
            return list(values), action, chance, None if mask is None else mask[0].tolist(), reward

        entries = {id: plain(*entry) for id, entry in self._entries.items()}
        return {"capacity": self.capacity, "decisions": entries}

    @classmethod
    def from_state(cls, state: State, encoder: Encoder, actions: int) -> Self:
        ledger = cls(state["capacity"])
        for id, (values, action, chance, mask, reward) in state["decisions"].items():
            if action not in range(actions):
                raise DataError("a remembered decision has an unknown action")
            mask = None if mask is None else np.array(mask, dtype=bool).reshape(1, -1)
            reward = None if reward is None else float(reward)
            ledger.file(id, (encoder.values(values), int(action), float(chance), mask, reward))
        return ledger
