"""ADVI and NUTS for logs on which each pass over the rows is dear."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from bayesbandit.inference.density import Density, Gaussian
from bayesbandit.inference.sampling import CHAINS, Trace, nuts

if TYPE_CHECKING:
    import pymc as pm

MANY_ROWS = 5_000
_ROWS_A_DRAW = 500_000


def nuts_from(
    trace: Trace,
    gaussian: Gaussian,
    model: "pm.Model",
    seed: int,
    rows: int,
    judged: Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]],
) -> Trace:
    """NUTS that starts at ADVI's draws and takes its covariance as the mass matrix.

    Short trajectories then do. Their limit falls as the rows grow, to seven steps.
    """
    import pymc as pm
    from pymc.step_methods.hmc.quadpotential import QuadPotentialFull

    names, depth = list(trace.values), max(int(np.log2(_ROWS_A_DRAW / rows)), 3)
    step = pm.NUTS(
        potential=QuadPotentialFull(gaussian.root.T @ gaussian.root),
        max_treedepth=depth,
        early_max_treedepth=depth,
        target_accept=0.95 if rows <= MANY_ROWS else 0.8,
        model=model,
    )
    starts = [{name: trace.flat(name)[chain] for name in names} for chain in range(CHAINS)]
    draws = len(trace.flat(names[0]))
    return nuts(model, names, draws, seed, judged, tune=75, step=step, initvals=starts)


class Sharded(Density):
    """An unbiased estimate of the log density: each mirrored pair of points reads one shard.

    The shards make up all the rows, so their errors cancel in the mean slope.
    """

    def __init__(self, model: "pm.Model", rng: np.random.Generator) -> None:
        super().__init__(model)
        dims = model.named_vars_to_dims
        self._data = [x for x in model.data_vars if dims.get(x.name, ())[:1] == ("row",)]
        self._whole = [x.get_value() for x in self._data]
        order = rng.permutation(len(self._whole[0]))
        self._shuffled = [values[order] for values in self._whole]

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = len(points) // 2
        prior = self._on(slice(0), points)
        values, gradients = (np.empty_like(x) for x in prior)
        ends = np.linspace(0, len(self._whole[0]), count + 1, dtype=int)
        for at in range(count):
            pair = slice(at, None, count)
            values[pair], gradients[pair] = self._on(slice(*ends[at : at + 2]), points[pair])
        for variable, whole in zip(self._data, self._whole, strict=True):
            variable.set_value(whole, borrow=True)
        return count * values - (count - 1) * prior[0], count * gradients - (count - 1) * prior[1]

    def _on(self, rows: slice, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        for variable, values in zip(self._data, self._shuffled, strict=True):
            variable.set_value(values[rows], borrow=True)
        return super().__call__(points)
