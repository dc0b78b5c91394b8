"""Choosing a method for a custom model, and running it."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.inference import sampling
from bayesbandit.inference.density import FULL_RANK
from bayesbandit.inference.sampling import Trace
from bayesbandit.rewards.custom import filtering, large
from bayesbandit.rewards.custom.contract import require_possible
from bayesbandit.rewards.custom.data import on_rows
from bayesbandit.rewards.custom.fit import Fit, flat
from bayesbandit.rewards.custom.layout import Batch, Layout
from bayesbandit.rewards.custom.program import Program

METHODS = ("nuts", "advi", "laplace")
NUTS_ROWS = 2_000
_PROBED_ROWS = 200


def fit_rows(
    program: Program,
    layout: Layout,
    rows: Batch,
    weight: np.ndarray,
    method: str,
    draws: int,
    seed: int,
) -> Fit:
    if len(weight):
        require_possible(program, layout, rows)
        trace, method, reason = _sampled(program, layout, rows, weight, method, draws, seed)
    else:
        values = {name: x[None] for name, x in program.draw(layout, draws, seed).items()}
        trace, method, reason = Trace(values, {}, ()), "prior", "no rows yet"
    coefs = program.coefficients(layout, flat(trace.values))
    link, obstacle = filtering.choose_link(program, layout, coefs, _probe(rows))
    return Fit(program, layout, trace, coefs, method, reason, link, obstacle)


def _sampled(
    program: Program,
    layout: Layout,
    rows: Batch,
    weight: np.ndarray,
    method: str,
    draws: int,
    seed: int,
) -> tuple[Trace, str, str]:
    model = on_rows(program.build, layout, rows, weight)
    names = [variable.name for variable in model.free_RVs]

    def predictions(values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Chains are judged on these: factors and hidden units may differ and predict alike."""
        coefs = program.coefficients(layout, flat(values))
        both = program.run([program.mean, program.density], layout, coefs, _probe(rows))
        return {"predictions": both.reshape(sampling.CHAINS, -1, both[0].size)}

    count, many = len(weight), len(weight) > large.MANY_ROWS
    nuts = partial(sampling.nuts, model, names, draws, seed, predictions)
    laplace = partial(sampling.laplace, model, names, draws, seed)
    advi = partial(sampling.advi, model, names, draws, seed, large.Sharded if many else None)
    if method != "auto":
        engines: dict[str, Callable[[], Trace]] = {
            "nuts": nuts,
            "laplace": laplace,
            "advi": lambda: advi()[0],
        }
        return engines[method](), method, "as asked"
    if count <= NUTS_ROWS:
        return nuts(), "nuts", f"at most {NUTS_ROWS:,} rows"
    if sum(x.size for x in program.draw(layout, 1, 0).values()) > FULL_RANK:
        reason = f"over {FULL_RANK} parameters, where approximations are too sure of themselves"
        return nuts(), "nuts", reason

    quickest = "the quickest method that passed its checks"
    with suppress(DataError):
        if not many and _passed(trace := laplace()):
            return trace, "laplace", quickest
    with suppress(DataError):
        trace, gaussian = advi()
        if _passed(trace):
            return trace, "advi", quickest
        trace = large.nuts_from(trace, gaussian, model, seed, count, predictions)
        if many or _passed(trace):
            return trace, "nuts", "short trajectories from ADVI, which failed its checks"
    return nuts(), "nuts", "quicker methods failed their checks"


def _passed(trace: Trace) -> bool:
    return all(check.passed for check in trace.checks)


def _probe(rows: Batch) -> Batch:
    count = len(rows.action)
    return rows.take(np.linspace(0, count - 1, min(count, _PROBED_ROWS), dtype=int))
