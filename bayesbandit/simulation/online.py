"""Policies side by side, learning as they serve."""

import copy
import itertools
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayesbandit.policies.policy import Policy
from bayesbandit.simulation.seeds import Seeds, band, seed_list, stream, trials
from bayesbandit.simulation.world import Listener, Played, World, check_counts


def run(
    world: World[Any],
    policies: Mapping[str, Policy],
    rounds: int,
    *,
    seeds: Seeds = 10,
    batch: int = 1,
    delay: int = 0,
) -> xr.Dataset:
    """Let a fresh copy of each policy decide and learn for `rounds` rounds, once for each seed.

    Under one seed every policy meets the same contexts and the same luck, so their differences
    are paired. Seeds are spread over the Dask cluster if there is one, with the same results.

    Parameters
    ----------
    seeds
        How many, or which.
    batch
        Policies learn only after every `batch` rounds, from all the rewards that have arrived.
    delay
        How many further rounds pass before a reward arrives.

    Returns
    -------
    Dataset
        Over (policy, seed, round): `reward`, and `regret`, the running total of expected reward
        lost to the best choice. Over (policy, round): `regret_mean`, with its 95% band from
        `regret_lower` to `regret_upper`. Over (policy, seed): `log`, what each copy wrote.

    >>> from bayesbandit.simulation import Bernoulli
    >>> world = Bernoulli([0.2, 0.8])
    >>> result = run(world, {"uniform": world.logger}, 100, seeds=3)
    >>> len(result.log.sel(policy="uniform", seed=2).item())
    100
    """
    check_counts(rounds=rounds, batch=batch)
    check_counts(0, delay=delay)

    def trial(original: Policy, seed: int) -> Played[Any]:
        world._places(original)
        policy = copy.deepcopy(original)
        policy.reseed(int(stream(seed, "policy").integers(2**62)))
        if batch == 1 and not delay:
            return world._play(policy, rounds, seed, policy.update)
        hear = _late(policy.update, batch * world.decisions, delay * world.decisions)
        return world._play(policy, rounds, seed, hear)

    listed = seed_list(seeds)
    played = [one for row in trials(trial, policies, listed) for one in row]
    shape, dims = (len(policies), len(listed), -1), ("policy", "seed", "round")
    rewards, regrets, logs = zip(*played, strict=True)
    regret = np.reshape(regrets, shape).cumsum(2)
    variables = {
        "regret": (dims, regret),
        **{f"regret_{name}": (dims[::2], curve) for name, curve in band(regret).items()},
        "reward": (dims, np.reshape(rewards, shape)),
        "log": (dims[:2], np.fromiter(logs, object).reshape(shape[:2])),
    }
    coords = {"policy": list(policies), "seed": listed, "round": np.arange(1, rounds + 1)}
    return xr.Dataset(variables, coords, {"world": repr(world), "batch": batch, "delay": delay})


def _late(update: Listener, batch: int, delay: int) -> Listener:
    """After every `batch` outcomes, pass on all but the latest `delay`."""
    waiting: deque[Any] = deque()
    heard = itertools.count(1)

    def hear(*outcome: Any) -> None:
        waiting.append(outcome)
        if next(heard) % batch == 0:
            while len(waiting) > delay:
                update(*waiting.popleft())

    return hear
