"""What every reward model offers."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any, ClassVar, Literal

from bayesbandit.inference.posterior import Posterior
from bayesbandit.logs.rows import Rows, require_log

type Weighting = Literal["ips"] | None


class RewardModel(ABC):
    """The settings of a PyMC model of the reward given context and action.

    Attributes
    ----------
    quick_method
        The method to use where many fits are needed, as in cross-fitting.
    """

    quick_method: ClassVar[str]

    @abstractmethod
    def fit(
        self,
        log: Rows,
        method: str = "auto",
        *,
        weighting: Weighting = None,
        draws: int = 1_000,
        seed: int | None = None,
    ) -> Posterior:
        """Learn from a log.

        Parameters
        ----------
        method
            "nuts", "advi" or "laplace". "auto" picks by size, and the posterior says why.
        weighting
            "ips" learns as if the logger had chosen its actions uniformly.
        draws
            How many draws `idata` holds.
        """

    @abstractmethod
    def prior(
        self,
        actions: Iterable[Hashable],
        context: int | Sequence[str] = (),
        *,
        categorical: Collection[str] = (),
        action_features: Any = None,
    ) -> Posterior:
        """The posterior before any data. `context` is a count of numeric columns, or names."""


def check_method(log: Rows, method: str, known: tuple[str, ...], draws: int) -> None:
    """Refuse what `fit` cannot work with."""
    require_log(log)
    if method not in ("auto", *known):
        raise ValueError(f"`method` must be one of {('auto', *known)}, not {method!r}.")
    if draws < 100:
        raise ValueError(f"`draws` must be at least 100, not {draws}.")
