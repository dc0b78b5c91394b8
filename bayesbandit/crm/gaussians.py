"""The Gaussian posterior over the weights, its draws and its PyMC model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.storage import State, checked

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

IDATA_DRAWS, IDATA_CELLS = 1_000, 2**22
DIMS = ("feature", "component")


@dataclass(frozen=True, eq=False)
class Gaussians:
    """Independent Gaussian weights over (feature, component), and the prior that they had.

    A component is an action, or an action feature whose weights all actions share.
    """

    mean: np.ndarray
    sd: np.ndarray
    prior_mean: np.ndarray
    prior_sd: float
    features: tuple[str, ...]
    components: tuple[str, ...]

    def draw(self, pairs: int, rng: np.random.Generator) -> np.ndarray:
        """Pairs of opposite draws, over (draw, feature, component)."""
        noise = self.sd * rng.standard_normal((pairs, *self.sd.shape))
        return self.mean + np.concatenate([noise, -noise])

    def log_ratio(self, draws: np.ndarray) -> float:
        """The draws' mean log density less that under the prior. Its expectation is the KL."""
        prior, own = (draws - self.prior_mean) / self.prior_sd, (draws - self.mean) / self.sd
        return float(
            np.sum(prior**2 - own**2) / (2 * len(draws)) + np.log(self.prior_sd / self.sd).sum()
        )

    def to_idata(self, history: np.ndarray) -> "xr.DataTree":
        import xarray as xr

        count = int(np.clip(IDATA_CELLS // self.mean.size, 20, IDATA_DRAWS))
        noise = np.random.default_rng(0).standard_normal((1, count, *self.mean.shape))
        coords = dict(zip(DIMS, (list(self.features), list(self.components)), strict=True))
        numbering = {"chain": [0], "draw": np.arange(count)}
        draws = {"weights": (("chain", "draw", *DIMS), self.mean + self.sd * noise)}
        moments = {name: (DIMS, getattr(self, name)) for name in ("mean", "sd", "prior_mean")}
        groups = {
            "posterior": xr.Dataset(draws, numbering | coords),
            "constant_data": xr.Dataset({**moments, "prior_sd": self.prior_sd}, coords),
            "fit": xr.Dataset({"loss": ("step", history)}),
        }
        return xr.DataTree.from_dict(groups)

    def to_model(self, rows: dict[str, Any] | None) -> "pm.Model":
        """The prior and, given rows, the truncated-IPS reward as a potential."""
        import pymc as pm
        import pytensor.tensor as pt
        from pytensor import sparse

        with pm.Model(
            coords=dict(zip(DIMS, (self.features, self.components), strict=True))
        ) as model:
            weights = pm.Normal("weights", self.prior_mean, self.prior_sd, dims=DIMS)
            if rows is not None:
                features, action = rows["features"], rows["action"]
                dot = pt.dot
                if not isinstance(features, np.ndarray):
                    features, dot = sparse.as_sparse_variable(features), sparse.structured_dot
                logits = dot(features, weights @ rows["loadings"]) + rows["barred"]
                chance = pt.special.softmax(logits, axis=1)[np.arange(len(action)), action]
                pm.Potential("reward", (rows["gain"] * chance).sum())
        return model

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State) -> Self:
        names = [tuple(map(str, state[name])) for name in ("features", "components")]
        shape = (len(names[0]), len(names[1]))
        mean, sd, prior_mean = (checked(state[x], shape) for x in ("mean", "sd", "prior_mean"))
        if not (state["prior_sd"] > 0 and (sd >= 0).all()):
            raise DataError("a standard deviation is negative")
        return cls(mean, sd, prior_mean, float(state["prior_sd"]), names[0], names[1])
