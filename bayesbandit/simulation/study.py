"""How far off each off-policy estimator is, and whether the error is bias or variance."""

from typing import Any

import numpy as np
import xarray as xr

from bayesbandit import evaluation
from bayesbandit.policies.policy import Policy
from bayesbandit.simulation.seeds import Seeds, seed_list, stream, trials
from bayesbandit.simulation.world import World

HEADLINE = "headline"


def study_estimators(
    world: World[Any],
    target: Policy,
    rows: int,
    *,
    logger: Policy | None = None,
    seeds: Seeds = 100,
    **options: Any,
) -> xr.Dataset:
    """Evaluate `target` on one fresh log for each seed, and compare the estimates with the truth.

    Parameters
    ----------
    rows
        The length of each log.
    logger
        What writes the logs, if not the world's own.
    options
        Passed to `bayesbandit.evaluate`, such as `reward_model` and `level`.

    Returns
    -------
    Dataset
        `truth`. Over (estimator, seed): `value`, `lower` and `upper`. Over estimator: `mse`, which
        is `bias` squared plus `variance`; `bias_se`, how much of a bias so few seeds can show by
        chance; and the intervals' `coverage` and median `width`. The estimator "headline" is the
        answer that `evaluate` acts on.
    """

    def trial(policy: Policy, seed: int) -> Any:
        # Fitted policies are usually trained on `world.log(rows, seed=0)`: keep clear of its draws.
        fresh = int(stream(seed, "study").integers(2**62))
        result = evaluation.evaluate(policy, world.log(rows, logger, fresh), seed=seed, **options)
        table = result.estimates[["value", "lower", "upper"]].copy()
        table.loc[HEADLINE] = result.value, result.lower, result.upper
        return table.rename_axis("estimator").to_xarray()

    listed, truth = seed_list(seeds), world.value(target)
    [tables] = trials(trial, {"target": target}, listed)
    study = xr.concat(tables, "seed", join="inner").assign_coords(seed=listed).transpose()
    error = study.value - truth
    covered = (study.lower <= truth) & (truth <= study.upper)
    return study.assign(
        truth=truth,
        bias=error.mean("seed"),
        bias_se=error.std("seed") / np.sqrt(error.count("seed") - 1),
        variance=error.var("seed"),
        mse=(error**2).mean("seed"),
        coverage=covered.where(study.lower.notnull()).mean("seed"),
        width=(study.upper - study.lower).median("seed"),
    ).assign_attrs(world=repr(world), rows=rows)
