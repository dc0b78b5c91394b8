"""NUTS, ADVI and Laplace on any PyMC model, and their draws as plain arrays that can be saved."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.inference.checks import Check, importance_check
from bayesbandit.inference.density import Density, Gaussian, at_mode, variational
from bayesbandit.progress import watched
from bayesbandit.storage import State

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

CHAINS = 4
CHECKED_DRAWS = 1_000  # The importance check needs this many, however few are kept.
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


def nuts(
    model: "pm.Model",
    names: Sequence[str],
    draws: int,
    seed: int | None,
    judged: Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]] = dict,
    **settings: Any,
) -> Trace:
    """Sample `draws` in all from four chains, keeping the variables in `names`.

    `judged` turns those into the quantities on which the chains must agree. Any `settings` go
    to `pm.sample` in place of the usual tuning.
    """
    import pymc as pm

    idata = pm.sample(
        -(-draws // CHAINS),
        chains=CHAINS,
        cores=1,
        nuts_sampler="pymc",
        var_names=list(names),
        random_seed=seed,
        quiet=not watched(),
        compute_convergence_checks=False,
        model=model,
        **(settings or {"tune": 500, "target_accept": 0.95}),
    )
    values = {name: idata["posterior"][name].values for name in names}
    stats = {name: idata["sample_stats"][name].values for name in _KEPT_STATS}
    return Trace(values, stats, _chain_checks(judged(values), stats["diverging"]))


def advi(
    model: "pm.Model",
    names: Sequence[str],
    draws: int,
    seed: int | None,
    estimate: Callable[["pm.Model", np.random.Generator], Density] | None = None,
) -> tuple[Trace, Gaussian]:
    """Fit a Gaussian until its loss stops falling, and draw from it.

    The Gaussian keeps correlations unless there are too many parameters for that. It is fitted
    to the `estimate` of the density, if there is one, and checked against the density itself.
    """
    density, rng = Density(model), np.random.default_rng(seed)
    gaussian, settled, loss = variational(estimate(model, rng) if estimate else density, rng)
    finding = f"The loss {'settled' if settled else 'was still falling'} after {len(loss):,} steps."
    check = Check("convergence", settled, finding, "Use method='nuts'.")
    return replace(_drawn(density, gaussian, names, draws, rng, check), loss=loss), gaussian


def laplace(model: "pm.Model", names: Sequence[str], draws: int, seed: int | None) -> Trace:
    """Draw from the Gaussian that has the posterior's mode and its curvature there."""
    density, rng = Density(model), np.random.default_rng(seed)
    gaussian, peak = at_mode(density, rng)
    finding = f"The search {'ended at' if peak else 'did not reach'} a peak of the posterior."
    check = Check("convergence", peak, finding, "Use method='nuts'.")
    return _drawn(density, gaussian, names, draws, rng, check)


def _drawn(
    density: Density,
    gaussian: Gaussian,
    names: Sequence[str],
    draws: int,
    rng: np.random.Generator,
    convergence: Check,
) -> Trace:
    noise = rng.standard_normal((max(draws, CHECKED_DRAWS), len(gaussian.mean)))
    points = gaussian.mean + gaussian.spread(noise)
    log_weight = density(points)[0] - gaussian.log_density(noise)
    values = {name: x[None] for name, x in density.variables(points[:draws], names).items()}
    checks = convergence, importance_check(log_weight)
    return Trace(values, {"log_weight": log_weight[None, :draws]}, checks)


def _chain_checks(values: dict[str, np.ndarray], diverging: np.ndarray) -> tuple[Check, ...]:
    import arviz as az

    posterior = az.from_dict({"posterior": {name: x for name, x in values.items() if x.size}})
    posterior = posterior["posterior"].to_dataset()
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
