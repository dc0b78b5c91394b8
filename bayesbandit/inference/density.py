"""Any PyMC model's log density as a function of one unconstrained vector, and Gaussians for it."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.progress import progress

if TYPE_CHECKING:
    import pymc as pm

FULL_RANK = 500  # ADVI keeps the correlations of at most this many parameters.
MAX_HESSIAN = 3_000
_WINDOWS, _WINDOW = 100, 30


class Gaussian(NamedTuple):
    """`mean + noise @ root`, where a 1-D `root` stands for a diagonal matrix."""

    mean: np.ndarray
    root: np.ndarray

    def spread(self, noise: np.ndarray) -> np.ndarray:
        return noise @ self.root if self.root.ndim == 2 else noise * self.root

    def log_density(self, noise: np.ndarray) -> np.ndarray:
        """The log density at `mean + spread(noise)`."""
        full = self.root.ndim == 2
        volume = np.linalg.slogdet(self.root)[1] if full else np.log(self.root).sum()
        return -0.5 * (noise**2 + np.log(2 * np.pi)).sum(1) - volume


def interpreted(inputs: Sequence[Any], outputs: Any, seed: int = 0) -> Callable[..., Any]:
    """A graph as a function that runs on NumPy: slower than compiled, but ready at once."""
    from pymc.pytensorf import compile
    from pytensor.compile.mode import Mode

    mode = Mode("py", "fast_compile")
    return compile(inputs, outputs, random_seed=seed, mode=mode, on_unused_input="ignore")


class Density:
    """The function that NUTS evaluates, so that one compiled graph serves every method."""

    def __init__(self, model: "pm.Model") -> None:
        self._model, self._point = model, model.initial_point(0)
        self._function = model.logp_dlogp_function(ravel_inputs=True, initial_point=self._point)
        self._function.set_extra_values({})
        self.start = np.concatenate([value.ravel() for value in self._point.values()])

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density and its gradient at each point."""
        densities, gradients = zip(*map(self._function, points), strict=True)
        return np.array(densities), np.array(gradients)

    def variables(self, points: np.ndarray, names: Sequence[str]) -> dict[str, np.ndarray]:
        """The model's named variables at each point."""
        from pymc.pytensorf import join_nonshared_inputs

        graphs = self._model.replace_rvs_by_values([self._model[name] for name in names])
        graphs, vector = join_nonshared_inputs(self._point, graphs, self._model.value_vars)
        values = zip(*map(interpreted([vector], graphs), points), strict=True)
        return dict(zip(names, map(np.array, values), strict=True))


def at_mode(density: Density, rng: np.random.Generator) -> tuple[Gaussian, bool]:
    """The Laplace approximation, and whether its centre is a peak."""
    from scipy.optimize import minimize

    size = len(density.start)
    if size > MAX_HESSIAN:
        raise DataError(
            f"The model has {size:,} parameters, and method='laplace' takes {MAX_HESSIAN:,}. "
            "Use method='nuts' or 'advi'."
        )

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        (value,), (gradient,) = density(point[None])
        return (-value, -gradient) if np.isfinite(value) else (1e100, np.zeros(size))

    start = density.start + 0.1 * rng.standard_normal(size)  # Zero is often a saddle.
    options = {"ftol": 1e-13, "maxiter": 2_000, "maxcor": 30}
    mode = minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    steps = 1e-5 * np.maximum(np.abs(mode), 1)
    slopes = density(mode - np.diag(steps))[1] - density(mode + np.diag(steps))[1]
    hessian = slopes / (2 * steps[:, None])
    if not (np.isfinite(hessian).all() and hessian.diagonal().all()):
        raise DataError("The posterior has no smooth peak for method='laplace'. Use 'nuts'.")
    units = np.abs(hessian.diagonal()) ** -0.5
    curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2 * np.outer(units, units))
    root = (axes / np.sqrt(np.maximum(np.abs(curvatures), 1e-10))).T * units
    peak = curvatures.min() > 0 and np.linalg.norm(root @ loss(mode)[1]) < 0.3
    return Gaussian(mode, root), bool(peak)


def variational(density: Density, rng: np.random.Generator) -> tuple[Gaussian, bool, np.ndarray]:
    """The Gaussian with the highest evidence bound, whether the search settled, and its losses."""
    size = len(density.start)
    full = size <= FULL_RANK
    pairs = max(size // 10, 4) if full else 4
    start = density.start + 0.1 * rng.standard_normal(size)
    gaussian = Gaussian(start, 0.03 * (np.eye(size) if full else np.ones(size)))
    rate, windows = 0.1, []
    for _ in progress(range(_WINDOWS), "ADVI"):
        losses = np.empty(_WINDOW)
        for step in range(_WINDOW):
            noise = rng.standard_normal((pairs, size))
            gaussian, losses[step] = _step(density, gaussian, noise, rate)
        if not np.isfinite(losses).any():
            raise DataError("ADVI diverged. Use method='nuts', or tighten the model's priors.")
        windows.append(losses[np.isfinite(losses)])
        jitter = np.diff(windows[-1], append=windows[-1][-1]).std() / np.sqrt(_WINDOW)
        if len(windows) > 1 and windows[-2].mean() - windows[-1].mean() < max(jitter, 0.01):
            rate /= 2
        if rate < 0.005:
            break
    return gaussian, rate < 0.005, np.concatenate(windows)


def _step(
    density: Density, gaussian: Gaussian, noise: np.ndarray, rate: float
) -> tuple[Gaussian, float]:
    """One natural-gradient step, which is the same whatever units the parameters have.

    Draws come in mirrored pairs: their sum tells the slope, and their difference the curvature.
    """
    (mean, root), pairs, full = gaussian, len(noise), gaussian.root.ndim == 2
    mirrored = np.concatenate([noise, -noise])
    values, gradients = density(mean + gaussian.spread(mirrored))
    if not (np.isfinite(values).all() and np.isfinite(gradients).all()):
        return Gaussian(mean, root / 2), np.inf
    misfit = (gradients @ root.T if full else gradients * root) + mirrored
    slope, bend = misfit.mean(0), (misfit[:pairs] - misfit[pairs:]) / (2 * pairs)
    if full:
        change = (noise.T @ bend + bend.T @ noise) / 4
        rate = min(rate, 0.7 / np.linalg.norm(change))
        root = root + rate * change @ root
    else:
        change = (noise * bend).sum(0) / 2
        rate = np.minimum(rate, 0.3 / np.abs(change))
        root = root * (1 + rate * change)
    mean = mean + gaussian.spread(np.clip(rate * slope, -5, 5))
    return Gaussian(mean, root), float((gaussian.log_density(mirrored) - values).mean())
