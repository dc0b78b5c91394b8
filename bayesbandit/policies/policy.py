"""The protocol that every policy follows, built on the one rule each of them defines."""

import copy
import math
import os
import secrets
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from bayesbandit import storage
from bayesbandit.errors import DataError, warn, within
from bayesbandit.inference.picking import pick, pick_each
from bayesbandit.logs.actions import availability
from bayesbandit.logs.context import Context, as_context
from bayesbandit.logs.encoder import Encoded, Encoder
from bayesbandit.logs.labels import Labels
from bayesbandit.logs.log import Log
from bayesbandit.logs.rows import Rows, require_log
from bayesbandit.logs.seen import Seen
from bayesbandit.policies import slates
from bayesbandit.policies.choosing import evenly
from bayesbandit.policies.ledger import Ledger
from bayesbandit.storage import State, checked

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

CHUNK_CELLS = 2**18  # Rows times actions scored at once.
_NUMBERS = (float, int, np.bool_, Real)  # The concrete ones first, which are quicker to check.


class Decision(NamedTuple):
    """What to show, the probability that it had, and the id to report its reward under."""

    action: Any
    propensity: float
    id: str


class Policy(ABC):
    """A rule that gives each action a probability. Decisions are drawn from those very numbers.

    A subclass defines `_rule`; one that learns also defines `_learn` and `_learn_from`.
    One policy can be shared between threads.

    Parameters
    ----------
    floor
        The share of probability spread evenly over the available actions, so that this
        policy's log can evaluate the next one.
    capacity
        How many of the latest decisions are remembered for `reward` and `to_log`.
    """

    def __init__(
        self,
        actions: Iterable[Hashable],
        encoder: Encoder,
        *,
        floor: float = 0.0,
        capacity: int = 100_000,
        seed: int | None = None,
    ) -> None:
        self.actions, self.encoder, self.seen = Labels(actions), encoder, Seen()
        if not self.actions:
            raise DataError("A policy needs at least one action.")
        self.floor = floor
        self._active: np.ndarray | None = None
        self._ledger = Ledger(capacity)
        self._lock = threading.RLock()
        self.reseed(seed)

    @abstractmethod
    def _rule(self, x: Encoded, available: np.ndarray | None) -> np.ndarray:
        """Probabilities over (row, action), with 0 wherever `available` is false."""

    def _learn(self, values: Any, action: int, reward: float) -> None:
        """Take in one outcome. A fixed policy only checks it."""
        self.encoder.encode_row(values)

    def _learn_from(self, log: Log) -> None:
        """Take in a log. A fixed policy only checks it."""
        self.encoder.conform(log.head(0))

    def _add_action(self, action: Hashable, features: Any) -> None:
        """Append an action to `actions` and to whatever the rule reads."""
        raise DataError(f"A {type(self).__name__} has no weights for a new action. Fit it again.")

    @property
    def learns(self) -> bool:
        """Whether updates change what it shows."""
        return type(self)._learn is not Policy._learn

    @property
    def floor(self) -> float:
        return self._floor

    @floor.setter
    def floor(self, share: float) -> None:
        self._floor = within("floor", share, 0, 1, closed=True)

    def reseed(self, seed: int | None) -> None:
        """Restart the random draws. Decision ids are unique whatever the seed."""
        self._seeded, self._rng = seed is not None, np.random.default_rng(seed)
        self._prefix, self._issued = secrets.token_hex(6), 0
        _LIVE.add(self)

    def decide(self, x: Any = None, available: Any = None) -> Decision:
        """Choose an action for one context: a mapping, a Series or a 1-D array."""
        with self._lock:
            values, mask = self.encoder.values(x), self._mask(available, 1)
            action, propensity = self._draw(self.encoder.encode_row(values), mask)
            return Decision(
                self.actions[action], propensity, self._file(values, action, propensity, mask)
            )

    def decide_many(
        self, contexts: Any, available: Any = None, *, remember: bool = False
    ) -> "pd.DataFrame":
        """Choose independently for each row: a frame of action and propensity.

        With `remember`, the frame also has an `id` for each decision, to pass to `reward`.
        """
        import pandas as pd

        with self._lock:
            context, mask = self._request(contexts, available)
            picks = [pick_each(p, self._rng.random(len(p))) for p in self._chunked(context, mask)]
            actions, propensities = map(np.concatenate, zip(*picks, strict=True))
            columns: dict[str, Any] = {"action": self.actions.array()[actions]}
            columns["propensity"] = propensities
            if remember:
                if self.encoder.untyped:  # Its numbers have been read as text.
                    context = as_context(contexts, self.encoder.columns)
                rows = context.to_frame().to_numpy(object).tolist()
                masks = [None] * len(rows) if mask is None else np.array(mask)[:, None]
                columns["id"] = list(map(self._file, rows, actions, propensities, masks))
        return pd.DataFrame(columns, index=contexts.index if hasattr(contexts, "iloc") else None)

    def probabilities(self, contexts: Any, available: Any = None) -> "xr.DataArray":
        """Each action's probability for each row. A log brings its own available actions."""
        import xarray as xr

        with self._lock:
            chances = self.probability_matrix(contexts, available)
            coords = {"action": self.actions.array()}
        return xr.DataArray(chances, coords, ("row", "action"), name="probability")

    def probability_matrix(self, contexts: Any, available: Any = None) -> np.ndarray:
        """`probabilities` as a bare array, its columns in the order of `actions`."""
        with self._lock:
            return np.concatenate(list(self._chunked(*self._request(contexts, available))))

    def decide_slate(self, x: Any, size: int, available: Any = None) -> slates.Slate:
        """Fill `size` slots without repeats, each by this policy's rule over what is left."""
        with self._lock:
            row = self.encoder.encode_row(self.encoder.values(x))
            rule, offered = self._slate_rule(row, self._mask(available, 1))
            return slates.draw_slate(rule, offered, size, self._rng, self.actions)

    def slate_marginals(self, contexts: Any, size: int, available: Any = None) -> np.ndarray:
        """The chance that `decide_slate` puts an action in a slot, over (row, slot, action)."""
        with self._lock:
            context, mask = self._request(contexts, available)
            rule, offered = self._slate_rule(self.encoder.encode(context), mask)
            return slates.marginals(rule, offered, size, np.random.default_rng(0))

    def update(self, x: Any, action: Hashable, reward: float) -> None:
        """Learn from one outcome, in place. Bad input changes nothing."""
        with self._lock:
            values = self.encoder.values(x)
            if type(values) is list:
                self.encoder.refuse_nan(values)
            self._learn(values, self._position(action), _finite(reward))

    def update_from(self, log: Rows) -> None:
        """Learn from every row of a log, in place."""
        require_log(log)
        if self.learns and (share := self.seen.overlap(log)):
            warn(f"About {share:.0%} of these rows are known already, and will count twice.")
        with self._lock:
            known = len(self.actions)
            self._learn_from(log.in_memory("`update_from`", "Use the reward model's `fit`."))
            self._widen(known)

    def reward(self, id: str, reward: float) -> None:
        """Learn from the reward of an earlier decision. Each takes one, in any order."""
        with self._lock:
            entry, reward = self._ledger.awaiting(id), _finite(reward)
            self._learn(entry.values, entry.action, reward)
            self._ledger.settle(id, reward)

    def to_log(self, missing: float | None = None) -> Log:
        """The remembered decisions that have a reward, and with `missing` the others too."""
        with self._lock:
            log, fresh = self._ledger.to_log(self.encoder, self.actions, missing)
            if self.learns:
                self.seen |= Seen.of(log.take(fresh), self.encoder.columns)
            return log

    def add_action(self, action: Hashable, features: Any = None) -> None:
        """Start to offer a new action, or bring back a retired one."""
        with self._lock:
            if self.actions.position(action) < 0:
                self._add_action(action, features)
                self._widen(len(self.actions) - 1)
            elif self._active is None or self._active[self.actions.position(action)]:
                raise DataError(f"The action {action!r} is on offer already.")
            else:
                self._active[self.actions.position(action)] = True

    def retire_action(self, action: Hashable) -> None:
        """Stop offering an action. It stays in `actions`, so late rewards still count."""
        with self._lock:
            active = (
                np.ones(len(self.actions), bool) if self._active is None else self._active.copy()
            )
            active[self._position(action)] = False
            if not active.any():
                raise DataError(f"{action!r} is the last action on offer, and cannot be retired.")
            self._active = active

    def save(self, path: str | os.PathLike[str], *, decisions: bool = False) -> None:
        """Write the policy to a file that `bayesbandit.load` opens.

        Remembered decisions hold users' contexts, and so are written only with `decisions`.
        """
        with self._lock:
            ledger = self._ledger
            self._ledger = ledger if decisions else Ledger(ledger.capacity)
            try:
                storage.save(self, path)
            finally:
                self._ledger = ledger

    def to_state(self) -> State:
        """A subclass adds its own fields to these."""
        ledger = self._ledger.to_state()
        return {"floor": self.floor, "active": self._active, "seen": self.seen, "ledger": ledger}

    @classmethod
    def from_state(cls, state: State) -> Self:
        raise DataError(f"A {cls.__name__} cannot be loaded.")

    def _restored(self, state: State) -> Self:
        """This policy with the fields of `Policy.to_state`: the last step of a `from_state`."""
        self.floor, self.seen = state["floor"], Seen() | state["seen"]
        if state["active"] is not None:
            self._active = checked(state["active"], (len(self.actions),), np.bool_)
        self._ledger = Ledger.from_state(state["ledger"], self.encoder, len(self.actions))
        return self

    def __repr__(self) -> str:
        settings = {**self._settings(), **({"floor": self.floor} if self.floor else {})}
        shown = "".join(f", {name}={value!r}" for name, value in settings.items())
        return f"{type(self).__name__}({len(self.actions):,} actions{shown})"

    def _settings(self) -> dict[str, Any]:
        """What `repr` shows."""
        return {}

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = object.__new__(type(self))
        with self._lock:
            twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._part_ways()

    def _part_ways(self) -> None:
        """Give a copy or a forked process its own lock and ids and, unless seeded, own draws."""
        seeded, rng = self._seeded, self._rng
        self._lock = threading.RLock()
        self.reseed(None)
        if seeded:
            self._seeded, self._rng = seeded, rng

    def _position(self, action: Hashable) -> int:
        position = self.actions.position(action)
        if position < 0:
            raise DataError(f"The action {action!r} is unknown. Call `add_action` for a new one.")
        return position

    def _widen(self, known: int) -> None:
        """Allow for the actions that have joined the first `known`."""
        if added := len(self.actions) - known:
            self._ledger.close_offer(known)
            if self._active is not None:
                self._active = np.pad(self._active, (0, added), constant_values=True)

    def _mask(self, available: Any, rows: int) -> np.ndarray | None:
        if available is None and self._active is None:
            return None
        mask = availability(available, self.actions, rows)
        if self._active is None:
            return mask
        offered = np.tile(self._active, (rows, 1)) if mask is None else mask & self._active
        return availability(offered, self.actions, rows)

    def _request(self, contexts: Any, available: Any) -> tuple[Context, np.ndarray | None]:
        context = self.encoder.conform(contexts)
        if available is None and isinstance(contexts, Log) and contexts.available is not None:
            columns = contexts.actions.positions(self.actions)
            available = contexts.available[:, columns] & (columns >= 0)
        return context, self._mask(available, len(context))

    def _chunked(self, context: Context, mask: np.ndarray | None) -> Iterator[np.ndarray]:
        if not len(context):
            yield np.empty((0, len(self.actions)))
        step = max(self._chunk_rows(), 1)
        for start in range(0, len(context), step):
            rows = slice(start, start + step)
            x = self.encoder.encode(context.take(rows))
            yield self._chances(x, None if mask is None else np.array(mask[rows]))

    def _chunk_rows(self) -> int:
        return CHUNK_CELLS // max(len(self.actions), self.encoder.width // 8)

    def _chances(self, x: Encoded, mask: np.ndarray | None) -> np.ndarray:
        chances = self._rule(x, mask)
        if self._floor:
            return (1 - self._floor) * chances + self._floor * evenly(chances.shape, mask)
        return chances

    def _draw(self, x: Encoded, mask: np.ndarray | None) -> tuple[int, float]:
        return pick(self._chances(x, mask), 0, self._rng.random())

    def _slate_rule(self, x: Encoded, mask: np.ndarray | None) -> tuple[slates.Rule, np.ndarray]:
        def rule(rows: np.ndarray, masks: np.ndarray) -> np.ndarray:
            step = max(self._chunk_rows(), 1)
            parts = (slice(start, start + step) for start in range(0, len(rows), step))
            return np.concatenate([self._chances(x.take(rows[p]), masks[p]) for p in parts])

        return rule, np.ones((x.matrix.shape[0], len(self.actions)), bool) if mask is None else mask

    def _file(self, values: Any, action: int, propensity: float, mask: np.ndarray | None) -> str:
        self._issued += 1
        name = f"{self._prefix}-{self._issued}"
        self._ledger.file(name, (values, action, propensity, mask))
        return name


def _finite(reward: Any) -> float:
    if isinstance(reward, _NUMBERS) and math.isfinite(reward):
        return float(reward)
    raise DataError(f"The reward must be a finite number, not {reward!r:.60}.")


def _after_fork() -> None:
    for policy in list(_LIVE):
        policy._part_ways()


_LIVE: "weakref.WeakSet[Policy]" = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
