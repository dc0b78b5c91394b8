"""The policy that counterfactual risk minimisation learns."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesbandit.crm.certificate import Certificate
from bayesbandit.crm.gaussians import Gaussians
from bayesbandit.crm.kernel import Kernel
from bayesbandit.errors import DataError
from bayesbandit.inference.checks import Check
from bayesbandit.logs.encoder import Encoded, Encoder
from bayesbandit.policies.policy import Policy
from bayesbandit.storage import State, checked

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr


class MixedLogitPolicy(Policy):
    """The softmax averaged over draws of its weights. `BayesianCRM.fit` makes one.

    Attributes
    ----------
    draws
        The weights served, over (feature, action, draw): on the encoder's features, then the
        kernel's, then a bias. They are draws of `gaussians` times the sharpness.
    gaussians
        The posterior, on whitened features.
    settings
        The objective, and the strength, sharpness and prior centre that were chosen or given.
    history
        The optimiser's loss at each step of the final fit.
    checks
        Whether the fit can be trusted.
    """

    def __init__(
        self,
        actions: Iterable[Hashable],
        encoder: Encoder,
        kernel: Kernel | None,
        draws: np.ndarray,
        gaussians: Gaussians,
        settings: dict[str, Any],
        history: np.ndarray,
        seed: int | None = None,
    ) -> None:
        super().__init__(actions, encoder, seed=seed)
        width = encoder.width + (0 if kernel is None else len(kernel.centres))
        self.draws = checked(draws, (width + 1, len(self.actions), None))
        if not self.draws.size:
            raise DataError("there are no draws")
        self.kernel, self.gaussians, self.settings = kernel, gaussians, settings
        self.history = checked(history, (None,))
        self.checks: tuple[Check, ...] = ()
        self._certificate: Certificate
        self._rows: Callable[[], dict[str, Any]] | None = None

    @property
    def certificate(self) -> Certificate:
        """The guarantee for this policy as it now stands, with its `floor` and its actions."""
        certificate = self._certificate
        if self._active is not None and not self._active.all():
            return certificate.void("an action has been retired since the policy was fitted")
        if not self.floor or certificate.vacuous:
            return certificate

        def diluted(lower: float) -> float:
            return lower - self.floor * (lower - certificate.lowest)

        bounds = {name: diluted(lower) for name, lower in certificate.bounds.items()}
        lower, reason = diluted(certificate.lower), "every decision is random" * (self.floor == 1)
        return replace(certificate, lower=lower, bounds=bounds, reason=reason)

    @cached_property
    def model(self) -> "pm.Model":
        """The PyMC model. A policy that was loaded or copied has no rows, and so only the prior."""
        return self.gaussians.to_model(self._rows and self._rows())

    @cached_property
    def idata(self) -> "xr.DataTree":
        """Draws of the model's `weights`, their exact moments, and the optimiser's `fit/loss`."""
        return self.gaussians.to_idata(self.history)

    def _rule(self, x: Encoded, available: np.ndarray | None) -> np.ndarray:
        features = x.matrix if self.kernel is None else self.kernel.extend(x.matrix)
        weights = self.draws.reshape(len(self.draws), -1)
        logits = (features @ weights[:-1] + weights[-1]).reshape(-1, *self.draws.shape[1:])
        if available is not None:
            logits[~available] = -np.inf
        logits -= logits.max(1, keepdims=True)
        chances = np.exp(logits, out=logits)
        shares = 1 / (chances.sum(1) * chances.shape[2])
        return (chances @ shares[..., None])[..., 0]

    def _settings(self) -> dict[str, Any]:
        return {
            name: float(f"{x:.4g}") if isinstance(x, float) else x
            for name, x in self.settings.items()
        }

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__() | {"_rows": None}
        return {name: value for name, value in state.items() if name not in ("model", "idata")}

    def to_state(self) -> State:
        fields = ("actions", "encoder", "draws", "settings", "history", "checks")
        return {
            **super().to_state(),
            **{name: getattr(self, name) for name in fields},
            "kernel": self.kernel and self.kernel.to_state(),
            "gaussians": self.gaussians.to_state(),
            "certificate": self._certificate.to_state(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        encoder, gaussians = state["encoder"], Gaussians.from_state(state["gaussians"])
        kernel = state["kernel"] and Kernel.from_state(state["kernel"], encoder.width)
        fitted = state["draws"], gaussians, dict(state["settings"]), state["history"]
        policy = cls(state["actions"], encoder, kernel, *fitted)
        policy.checks = tuple(Check(*check) for check in state["checks"])
        policy._certificate = Certificate.from_state(state["certificate"])
        return policy._restored(state)
