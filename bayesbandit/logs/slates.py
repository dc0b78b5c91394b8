"""A log whose rows come in groups: the slots of a slate, or the steps of a visit."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesbandit.errors import DataError, refuse_rows
from bayesbandit.logs import frames
from bayesbandit.logs.context import as_context
from bayesbandit.logs.labels import Labels
from bayesbandit.logs.log import Log


@dataclass(frozen=True, eq=False, repr=False)
class SlateLog:
    """Slates or visits, which may differ in length. Build one with a `from_` method.

    Attributes
    ----------
    slots
        A `Log` with a row for each slot, slate after slate, that reward models can be fitted on.
        Its propensity is the slot's given the slots above, and its user is the slate unless
        users were named. Where only a slate has a reward, each of its slots repeats it.
    slot
        Each of those rows' place in its slate, from 0.
    marginal
        For each of those rows, the probability of its action whatever the other slots hold.
    propensity
        For each slate, its probability as a whole.
    slot_rewards
        Whether each slot has a reward of its own. The slate's is then their sum.
    repeats
        Whether an action can occur twice, as in a visit. If not, a policy chooses among the rest.
    """

    slots: Log
    slot: np.ndarray
    marginal: np.ndarray | None
    propensity: np.ndarray | None
    slot_rewards: bool
    repeats: bool

    @staticmethod
    def from_arrays(
        *,
        context: Any = None,
        action: Any,
        reward: Any,
        conditional: Any = None,
        marginal: Any = None,
        propensity: Any = None,
        available: Any = None,
        repeats: bool = False,
        categorical: Collection[str] = (),
        **optional: Any,
    ) -> "SlateLog":
        """Build a log of slates of one length.

        Parameters
        ----------
        context
            One row for each slate, or an array over (slate, slot, feature).
        action
            Labels over (slate, slot).
        reward
            Over (slate, slot), or one for each slate.
        conditional, marginal, propensity
            As in `Slate`: the first two over (slate, slot), the last for each slate. Give those
            you have. Where slots are chosen independently the first two are the same.
        available
            Booleans that broadcast to (slate, slot, action).
        optional
            `actions`, `action_features`, `reward_range`, and for each slate `user`, `time`
            and `weight`.

        >>> SlateLog.from_arrays(action=[["a", "b"]], reward=[[1, 0]], conditional=[[0.5, 1]])
        SlateLog(1 slates, 2 slots, 2 actions, mean reward 1)
        """
        labels = np.asarray(action, dtype=None if isinstance(action, np.ndarray) else object)
        if labels.ndim != 2:
            raise DataError("`action` must be over (slate, slot). Use `from_frame` if ragged.")
        count, size = labels.shape

        def flat(name: str, values: Any, shape: tuple[int, ...] = (count, size)) -> Any:
            if values is None:
                return None
            if np.shape(values) != shape:
                raise DataError(f"Column {name!r} has shape {np.shape(values)}, not {shape}.")
            return np.ravel(values) if len(shape) == 2 else np.repeat(np.asarray(values), size)

        if getattr(context, "ndim", 2) == 3:
            context = context.reshape(-1, context.shape[2])
        elif context is not None:
            context = as_context(context, categorical=categorical)
            context = context.take(np.repeat(np.arange(len(context)), size))
        if available is not None:
            width = np.shape(available)[-1]
            try:
                available = np.broadcast_to(available, (count, size, width)).reshape(-1, width)
            except ValueError:
                raise DataError("`available` must broadcast to (slate, slot, action).") from None
        for name in {"user", "time", "weight"} & optional.keys():
            optional[name] = flat(name, optional[name], (count,))
        slot_rewards = np.ndim(reward) == 2
        slots = Log.from_arrays(
            context=context,
            action=labels.ravel(),
            reward=flat("reward", reward, (count, size) if slot_rewards else (count,)),
            propensity=flat("conditional", conditional),
            available=available,
            categorical=categorical,
            **optional,
        )
        chances = flat("marginal", marginal), flat("propensity", propensity, (count,))
        return _assemble(slots, np.tile(np.arange(size), count), *chances, slot_rewards, repeats)

    @staticmethod
    def from_frame(
        frame: Any,
        *,
        slate: str = "slate",
        slot: str = "slot",
        action: str = "action",
        reward: str = "reward",
        conditional: str | None = None,
        marginal: str | None = None,
        propensity: str | None = None,
        slot_rewards: bool = True,
        repeats: bool = False,
        context: Sequence[str] | None = None,
        actions: Iterable[Hashable] | None = None,
        **optional: Any,
    ) -> "SlateLog":
        """Build a log from a DataFrame with a row for each slot or step, by naming its columns.

        `slate` identifies the slate or visit, and `slot` is anything that sorts its rows. Slates
        keep the order in which they first occur. With `slot_rewards=False`, each row holds its
        slate's reward. `optional` is as in `Log.from_frame`.
        """
        frame = frames.as_frame(frame)
        roles = {"action": action, "reward": reward, "propensity": conditional, **optional}
        slots = Log.from_frame(frame, context=context, actions=actions, **roles)
        group = pd.factorize(frames.column(frame, slate))[0]
        rank = pd.factorize(frames.column(frame, slot), sort=True)[0]
        refuse_rows(group < 0, slate, "is missing", "Give each slate an id.")
        refuse_rows(rank < 0, slot, "is missing", "Give each row its place in the slate.")
        refuse_rows(_repeated(group, rank), slot, "repeats in a slate", "Keep one row a slot.")
        order = np.lexsort((rank, group))
        place = np.arange(len(order)) - np.searchsorted(group[order], group[order])
        by_slot, whole = (
            None if name is None else _chances(frames.column(frame, name), name)[order]
            for name in (marginal, propensity)
        )
        return _assemble(slots.take(order), place, by_slot, whole, slot_rewards, repeats)

    def __len__(self) -> int:
        return len(self.starts)

    def __repr__(self) -> str:
        return (
            f"SlateLog({len(self):,} slates, {len(self.slots):,} slots, "
            f"{len(self.actions):,} actions, mean reward {self.reward.mean():.4g})"
        )

    @property
    def actions(self) -> Labels:
        return self.slots.actions

    @cached_property
    def starts(self) -> np.ndarray:
        """The row of `slots` at which each slate begins."""
        return np.flatnonzero(self.slot == 0)

    @cached_property
    def slate(self) -> np.ndarray:
        """For each row of `slots`, which slate it is part of."""
        return np.cumsum(self.slot == 0) - 1

    @property
    def reward(self) -> np.ndarray:
        """Each slate's reward."""
        rewards = self.slots.reward
        return np.add.reduceat(rewards, self.starts) if self.slot_rewards else rewards[self.starts]

    def to_obp(self) -> dict[str, Any]:
        """Open Bandit Pipeline's dict for slates, which `Log.from_obp` reads back."""
        from bayesbandit.logs.obp import to_obp

        return to_obp(self)

    def take(self, keep: np.ndarray) -> "SlateLog":
        """The slates that a mask marks."""
        rows = keep[self.slate]
        return replace(
            self,
            slots=self.slots.take(rows),
            slot=self.slot[rows],
            marginal=None if self.marginal is None else self.marginal[rows],
            propensity=None if self.propensity is None else self.propensity[keep],
        )

    def split(
        self,
        test_share: float = 0.3,
        *,
        by: Literal["row", "user", "time"] | None = None,
        seed: int | None = None,
    ) -> tuple["SlateLog", "SlateLog"]:
        """Split as `Log.split` does, keeping each slate whole."""
        firsts = replace(self.slots.take(self.starts), origin=np.arange(len(self), dtype=np.uint64))
        tested = np.zeros(len(self), bool)
        tested[firsts.split(test_share, by=by, seed=seed)[1].origins()] = True
        return self.take(~tested), self.take(tested)


def _assemble(
    slots: Log, slot: np.ndarray, marginal: Any, whole: Any, slot_rewards: bool, repeats: bool
) -> SlateLog:
    starts, slate = np.flatnonzero(slot == 0), np.cumsum(slot == 0) - 1
    if slots.propensity is None and marginal is None and whole is None:
        raise DataError("Slates need propensities: `conditional`, `marginal` or `propensity`.")
    marginal = None if marginal is None else _chances(marginal, "marginal")
    whole = None if whole is None else _chances(whole, "propensity")
    shared = {"propensity": whole, "user": slots.user, "weight": slots.weight}
    for name, values in {**shared, "reward": None if slot_rewards else slots.reward}.items():
        if values is not None:
            bad = values != values[starts][slate]
            refuse_rows(bad, name, "varies within a slate", "Repeat the slate's value in each row.")
    if not repeats:
        remedy = "Pass `repeats=True` if the same action can be chosen again."
        refuse_rows(_repeated(slate, slots.action), "action", "repeats in a slate", remedy)

    propensity = None if whole is None else whole[starts]
    if slots.propensity is not None:
        product = np.multiply.reduceat(slots.propensity, starts)
        if propensity is not None:
            bad, remedy = ~np.isclose(product, propensity, rtol=1e-2, atol=0), "Correct either."
            refuse_rows(bad, "propensity", "is not the product of the conditionals", remedy)
        propensity = product
    if slots.user is None:
        slots = replace(slots, user=slate.astype(np.uint64))
    return SlateLog(slots, slot, marginal, propensity, slot_rewards, repeats)


def _chances(values: Any, name: str) -> np.ndarray:
    chances = frames.numbers(values, name)
    bad, remedy = ~((chances > 0) & (chances <= 1)), "Give the logger's probabilities."
    refuse_rows(bad, name, "is outside (0, 1]", remedy, chances)
    return chances


def _repeated(slate: np.ndarray, values: np.ndarray) -> np.ndarray:
    return pd.Index(slate * (values.max() + 1) + values).duplicated()
