"""The built-in regressions as a PyMC model. Every other engine is tested against this."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesbandit.inference.coefficients import Coefficients
from bayesbandit.inference.laplace import Batch
from bayesbandit.inference.pooled import Pooled
from bayesbandit.inference.scales import expected_factors
from bayesbandit.inference.tails import FREEDOM

if TYPE_CHECKING:
    import pymc as pm

# The variables of each regression, with their dimensions. A hurdle's gate has the prefix "gate_".
DIMS = {
    "scale_raw": ("factor",),
    "scale": ("scale_of",),
    "shared_raw": ("effect",),
    "own_raw": ("action", "feature"),
    "shared": ("effect",),
    "coefficients": ("action", "feature"),
}


def learned(gaussian: Pooled) -> np.ndarray:
    """The positions of the scales that are variables of the model."""
    free = gaussian.layout.prior[1].any(1)
    free[-1] = gaussian.likelihood.noisy
    return np.flatnonzero(free)


def labels(
    parts: Mapping[str, Pooled], actions: list[Any], traits: tuple[str, ...]
) -> tuple[dict[str, tuple[str, ...]], dict[str, list[Any]]]:
    """The dimensions of each variable that has any entries, and the labels along them."""
    names = parts[""].layout.names(traits)
    coords = {"action": actions, "feature": names["feature"], "effect": names["effect"]}
    coords["factor"] = list(range(len(parts[""].factors)))
    dims: dict[str, tuple[str, ...]] = {}
    for prefix, gaussian in parts.items():
        coords[f"{prefix}scale_of"] = [names["scale"][place] for place in learned(gaussian)]
        dims |= {prefix + name: along for name, along in DIMS.items()}
        dims[f"{prefix}scale"] = (f"{prefix}scale_of",)
    coords = {name: values for name, values in coords.items() if values}
    return {name: along for name, along in dims.items() if along[0] in coords}, coords


def build(
    parts: Mapping[str, Pooled], actions: list[Any], traits: tuple[str, ...], rows: Batch
) -> "pm.Model":
    import pymc as pm

    dims, coords = labels(parts, actions, traits)
    with pm.Model(coords=coords) as model:
        action = pm.Data("chosen", rows.action)
        means, noises = {}, {}
        for prefix, gaussian in parts.items():
            x = pm.Data(f"{prefix}x", gaussian.design(rows.features))
            theta, scales = _coefficients(prefix, gaussian, dims)
            offset, unit = (
                pm.Data(prefix + name, getattr(gaussian, name)) for name in ("offset", "unit")
            )
            score = offset + unit * (x * theta[action]).sum(1)
            inverse = {"identity": lambda x: x, "logit": pm.math.sigmoid, "log": pm.math.exp}
            means[prefix], noises[prefix] = (
                inverse[gaussian.likelihood.link](score),
                unit * scales[-1],
            )
        name, arguments = parts[""].likelihood.distribution(means[""], noises[""])
        if "gate_" in parts:
            name, arguments = f"Hurdle{name}", {"psi": means["gate_"], **arguments}
        pm.Deterministic("mean", means[""] * means.get("gate_", 1))
        observed = pm.Data("observed", rows.reward)
        reward = getattr(pm, name)("reward", **arguments, observed=observed, shape=action.shape)
        if rows.weight is not None:
            pm.Potential(
                "weighting", (pm.Data("weight", rows.weight) - 1) * pm.logp(reward, observed)
            )
    return model


def _coefficients(prefix: str, gaussian: Pooled, dims: Mapping[str, Any]) -> tuple[Any, Any]:
    import pymc as pm

    def heavy_tailed(name: str) -> Any:
        sigma = np.sqrt(1 - 2 / FREEDOM)  # For a variance of 1.
        return pm.StudentT(prefix + name, nu=FREEDOM, sigma=sigma, dims=dims[prefix + name])

    layout, free = gaussian.layout, learned(gaussian)
    median, spread = layout.prior
    expected = pm.Data(f"{prefix}expected_scale_raw", expected_factors(gaussian))
    factors = pm.Normal(f"{prefix}scale_raw", expected, dims="factor")
    scales = median * pm.math.exp(pm.math.dot(spread, factors))
    if len(free):
        pm.Deterministic(f"{prefix}scale", scales[free], dims=dims[f"{prefix}scale"])
    theta = heavy_tailed("own_raw") * scales[layout.own_scale]
    if len(layout.shared_scale):
        shared = heavy_tailed("shared_raw") * scales[layout.shared_scale]
        shared = pm.Deterministic(f"{prefix}shared", shared, dims="effect")
        theta += (shared * layout.loading) @ layout.selection
    return pm.Deterministic(f"{prefix}coefficients", theta, dims=DIMS["coefficients"]), scales


def from_variables(gaussian: Pooled, values: Mapping[str, np.ndarray]) -> Coefficients:
    """Draws of the model's variables, named without their prefix, as coefficients."""
    theta = values["coefficients"]
    scales = gaussian.layout.scales(values["scale_raw"])
    return Coefficients.sampled(gaussian, theta, values.get("shared", theta[:, 0, :0]), scales)


def to_variables(
    gaussian: Pooled, factors: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Draws of the model's variables under the Gaussian, given draws of the scales' factors."""
    layout, drawn = gaussian.layout, Coefficients.drawn(gaussian, len(factors), rng)
    scales = layout.scales(factors)
    own = (drawn.theta - layout.pool(drawn.shared)) / scales[:, None, layout.own_scale]
    return {
        "scale_raw": factors,
        "scale": scales[:, learned(gaussian)],
        "shared_raw": drawn.shared / scales[:, layout.shared_scale],
        "own_raw": own,
        "shared": drawn.shared,
        "coefficients": drawn.theta,
    }
