"""Thompson sampling."""

import math
from typing import Any

import numpy as np

from bayesbandit.errors import within
from bayesbandit.inference.posterior import Posterior
from bayesbandit.logs.encoder import Encoded
from bayesbandit.policies.learning import PosteriorPolicy


class ThompsonSampling(PosteriorPolicy):
    """Each action is shown with the posterior probability that it is the best.

    Parameters
    ----------
    temperature
        Scales the posterior's sd. 1 is exact; less explores less.

    >>> import bayesbandit as bb
    >>> policy = ThompsonSampling(bb.rewards.Logistic().prior(["a", "b"], context=["age"]))
    >>> decision = policy.decide({"age": 31})
    >>> round(decision.propensity, 2)
    0.5
    >>> policy.reward(decision.id, 1)
    """

    settings = ("temperature",)

    def __init__(self, posterior: Posterior, temperature: float = 1.0, **options: Any) -> None:
        self.temperature = within("temperature", temperature, 0, math.inf)
        super().__init__(posterior, **options)

    def _rule(self, x: Encoded, available: np.ndarray | None) -> np.ndarray:
        return self._posterior.belief(x).chance_best(self.temperature, available)

    def _draw(self, x: Encoded, mask: np.ndarray | None) -> tuple[int, float]:
        if self._floor or type(self)._rule is not ThompsonSampling._rule:
            return super()._draw(x, mask)
        return self._posterior.pick_best(x, self.temperature, mask, self._rng.random())
