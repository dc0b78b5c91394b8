"""A guarantee of a policy's expected reward."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

from bayesbandit.storage import State


@dataclass(frozen=True)
class Certificate:
    """With probability `level` over logs, the policy's expected reward is at least `lower`.

    Attributes
    ----------
    bound
        Which bound gave `lower`, or "none".
    kl
        What that bound paid, in nats, for the distance from its prior. It is 0 where the prior
        is the posterior learned on the other rows.
    rows
        How many rows that bound was computed on.
    logger_value
        The log's mean reward or, if it has times, that of the held-out rows.
    lowest
        The lowest possible reward, and so what `lower` is when there is no guarantee.
    bounds
        Every bound that applied. They hold together, having shared the risk.
    reason
        Why there is no guarantee, if there is none.
    """

    lower: float
    level: float
    bound: str
    kl: float
    rows: int
    logger_value: float
    lowest: float
    bounds: dict[str, float] = field(default_factory=dict)
    reason: str = ""

    @property
    def vacuous(self) -> bool:
        """Whether it guarantees nothing that is not true of every policy."""
        return self.lower <= self.lowest

    @property
    def clears_logger(self) -> bool:
        """Whether the guarantee is above what the logger earned."""
        return self.lower > self.logger_value

    def void(self, reason: str) -> Self:
        """No guarantee, for this reason."""
        return replace(
            self, lower=self.lowest, bound="none", kl=0.0, rows=0, bounds={}, reason=reason
        )

    def __str__(self) -> str:
        if self.vacuous:
            return f"No guarantee: {self.reason}."
        return (
            f"With {100 * self.level:g}% confidence the expected reward is at least "
            f"{self.lower:.4g}, which {'clears' if self.clears_logger else 'does not clear'} the "
            f"logger's {self.logger_value:.4g} ({self.bound}: {self.rows:,}; KL {self.kl:.3g})."
        )

    def to_state(self) -> State:
        """JSON has no infinity, so an unknown lowest reward is None."""
        return {name: None if value == -math.inf else value for name, value in vars(self).items()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        numbers = ("lower", "level", "kl", "logger_value", "lowest")
        floats: State = {x: -math.inf if state[x] is None else float(state[x]) for x in numbers}
        return cls(**state | floats)
