"""NUTS and ADVI on any PyMC model, and their draws as plain arrays that can be saved."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.inference.checks import Check
from bayesbandit.progress import progress, watched
from bayesbandit.storage import State

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

CHAINS = 4
ADVI_STEPS, ADVI_WINDOW = 40_000, 1_000
_KEPT_STATS = ("diverging", "energy", "lp", "tree_depth")


@dataclass(frozen=True)
class Trace:
    """Draws over (chain, draw, ...), with the diagnostics made when they were drawn.

    `stats` holds NUTS' statistics, or an approximation's `log_weight`: each draw's log density
    under the model less that under the approximation. `loss` is the optimiser's history.
    """

    values: dict[str, np.ndarray]
    stats: dict[str, np.ndarray]
    checks: tuple[Check, ...]
    loss: np.ndarray | None = None

    def flat(self, name: str) -> np.ndarray:
        """A variable's draws, the chains joined."""
        chains, draws, *shape = self.values[name].shape
        return self.values[name].reshape(chains * draws, *shape)

    def to_idata(
        self, dims: Mapping[str, Sequence[str]], coords: Mapping[str, Any]
    ) -> "xr.DataTree":
        import arviz as az
        import xarray as xr

        groups = {"posterior": self.values, **({"sample_stats": self.stats} if self.stats else {})}
        dims = {name: list(dims[name]) for name in self.values if name in dims}
        idata = az.from_dict(groups, dims=dims, coords=dict(coords))
        if self.loss is not None:
            idata["fit"] = xr.Dataset({"loss": ("step", self.loss)})
        return idata

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State) -> Self:
        arrays = [*state["values"].values(), *state["stats"].values()]
        if len({array.shape[:2] for array in arrays}) != 1:
            raise DataError("the draws differ in number")
        checks = tuple(Check(*check) for check in state["checks"])
        return cls(state["values"], state["stats"], checks, state["loss"])


def nuts(model: "pm.Model", names: Sequence[str], draws: int, seed: int | None) -> Trace:
    """Sample `draws` in all from four chains, keeping the variables in `names`."""
    import pymc as pm

    idata = pm.sample(
        -(-draws // CHAINS),
        tune=500,
        chains=CHAINS,
        cores=1,
        target_accept=0.9,
        nuts_sampler="pymc",
        var_names=list(names),
        random_seed=seed,
        quiet=not watched(),
        compute_convergence_checks=False,
        model=model,
    )
    values = {name: idata["posterior"][name].values for name in names}
    stats = {name: idata["sample_stats"][name].values for name in _KEPT_STATS}
    return Trace(values, stats, _chain_checks(idata["posterior"].to_dataset(), stats["diverging"]))


def advi(model: "pm.Model", names: Sequence[str], draws: int, seed: int | None) -> Trace:
    """Fit a Gaussian until its loss stops falling, and draw from it.

    The Gaussian keeps correlations unless there are too many parameters for that.
    """
    import pymc as pm
    import pytensor

    size = sum(value.size for value in model.initial_point().values())
    rate = pytensor.shared(0.02)
    with model:
        fitter = (pm.FullRankADVI if size <= 500 else pm.ADVI)(random_seed=seed)
    group = fitter.approx.groups[0]
    for name in {
        "L_tril",
        "rho",
    } & group.shared_params.keys():  # Start narrow, where steps are calm.
        start = group.shared_params[name].get_value()
        group.shared_params[name].set_value(np.where((start != 0) | (name == "rho"), -3.0, 0.0))
    step = fitter.objective.step_function(score=True, obj_optimizer=pm.adam(learning_rate=rate))

    windows: list[np.ndarray] = []
    for _ in progress(range(ADVI_STEPS // ADVI_WINDOW), "ADVI"):
        windows.append(np.array([step() for _ in range(ADVI_WINDOW)]))
        if not np.isfinite(windows[-1]).all():
            raise DataError("ADVI diverged. Use method='nuts', or tighten the model's priors.")
        noise = windows[-1].std() * np.sqrt(2 / ADVI_WINDOW)
        if len(windows) > 1 and windows[-2].mean() - windows[-1].mean() < 2 * noise:
            rate.set_value(rate.get_value() / 3)
        if converged := rate.get_value() < 2e-4:
            break

    posterior = fitter.approx.sample(draws, random_seed=seed)["posterior"]
    finding = f"The loss {'settled' if converged else 'was still falling'} after {len(windows) * ADVI_WINDOW:,} steps."
    checks = (Check("convergence", bool(converged), finding, "Use method='nuts'."),)
    loss = np.concatenate(windows).reshape(-1, 50).mean(1)
    return Trace({name: posterior[name].values for name in names}, {}, checks, loss)


def _chain_checks(posterior: "xr.Dataset", diverging: np.ndarray) -> tuple[Check, ...]:
    import arviz as az

    posterior = posterior[[name for name, values in posterior.items() if values.size]]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # A constant has no R-hat.
        rhat = np.nanmax([float(values.max()) for values in az.rhat(posterior).values()])
        ess = np.nanmin([float(values.min()) for values in az.ess(posterior).values()])
    longer, count = "Fit again with more `draws`.", int(diverging.sum())
    return (
        Check("R-hat", bool(rhat < 1.05), f"The largest R-hat is {rhat:.3f} (limit 1.05).", longer),
        Check(
            "effective sample size",
            bool(ess >= 100),
            f"The smallest effective sample size is {ess:,.0f} (at least 100 needed).",
            longer,
        ),
        Check(
            "divergences",
            count <= 0.01 * diverging.size,
            f"{count:,} of {diverging.size:,} transitions diverged (limit 1%).",
            "Tighten the priors, or write hierarchical effects in non-centred form.",
        ),
    )
