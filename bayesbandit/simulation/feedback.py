"""The feedback loop: a recommender that is retrained on the logs it wrote itself."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayesbandit import rewards
from bayesbandit.logs.encoder import Encoder
from bayesbandit.logs.log import Log
from bayesbandit.policies.greedy import Greedy
from bayesbandit.policies.policy import Policy
from bayesbandit.policies.thompson import ThompsonSampling
from bayesbandit.rewards.model import Weighting
from bayesbandit.simulation.bandit import Bandit
from bayesbandit.simulation.ranking import Ranking
from bayesbandit.simulation.seeds import Seeds, seed_list, stream, trials
from bayesbandit.simulation.world import check_counts

type Recommender = Callable[[Log], Policy]


def most_played(log: Log, *, floor: float = 0.0, weighting: Weighting = None) -> Policy:
    """The naive recommender: show each user what users like them have played most.

    It is a linear regression of plays on context that counts a title that was not shown as one
    that was not played, as training on implicit feedback does. It so learns appeal times exposure.

    Parameters
    ----------
    floor
        The share of traffic that sees a random title.
    weighting
        "ips" divides each play by its propensity, which takes exposure out again.
    """
    if weighting not in (None, "ips"):
        raise ValueError(f"`weighting` is 'ips' or None, not {weighting!r}.")
    encoder, plays = Encoder.fit(log), np.zeros((len(log), len(log.actions)))
    credit = log.reward / log.propensities("IPS weighting") if weighting else log.reward
    plays[np.arange(len(log)), log.action] = credit
    design = np.column_stack([np.ones(len(log)), encoder.encode(log).dense()])
    root = 1 if log.weight is None else np.sqrt(log.weight)[:, None]
    fitted = np.linalg.lstsq(root * design, root * plays)[0]
    return Ranking(lambda x: fitted[0] + x @ fitted[1:], log.actions, encoder, floor)


def gini(amounts: ArrayLike) -> float:
    """Concentration: 0 if all amounts are equal, and 1 - 1/n if one of the n has everything.

    >>> gini([5, 5, 5, 5]), gini([0, 0, 0, 20])
    (0.0, 0.75)
    """
    values = np.sort(np.asarray(amounts, dtype=np.float64))
    if values.ndim != 1 or not (0 < values.sum() < np.inf and values[0] >= 0):
        raise ValueError("`gini` needs a list of amounts, none negative and not all zero.")
    return float(np.arange(1 - len(values), len(values), 2) @ values / (len(values) * values.sum()))


def feedback_loop(
    world: Bandit,
    recommenders: Mapping[str, Recommender] | None = None,
    *,
    users: int = 1_000,
    visits: int = 5,
    generations: int = 8,
    seeds: Seeds = 5,
) -> xr.Dataset:
    """Serve the same users again and again, retraining on the whole log after each generation.

    The world's logger serves generation 0. In each one, each user makes `visits` visits.

    Parameters
    ----------
    recommenders
        Functions from a log to a policy. By default: `most_played`, then with a fifth of traffic
        randomised, then with IPS weights too; and a reward model served greedily and by Thompson
        sampling.

    Returns
    -------
    Dataset
        Over (recommender, seed, generation): `gini`, the concentration of that generation's
        exposure; `similarity`, the mean cosine between two users' counts of what they have been
        shown so far; and `utility`, the true expected reward. Also over action: `exposure`, each
        one's share of what was shown.
    """
    if not isinstance(world, Bandit):
        raise TypeError(f"A feedback loop needs a bandit world, not {type(world).__name__}.")
    check_counts(2, users=users)
    check_counts(visits=visits, generations=generations)
    titles = len(world.actions)

    def trial(recommender: Recommender, seed: int) -> list[tuple[float, float, float, np.ndarray]]:
        people, rng = world._visitors(users, seed), stream(seed, "feedback")
        visitor, histories = np.tile(np.arange(users), visits), np.zeros((users, titles))
        policy, measures = world.logger, []
        served: list[tuple[np.ndarray, ...]] = []
        for generation in range(generations + 1):
            if served:
                so_far = people.take(np.tile(visitor, generation))
                policy = recommender(world._logged(so_far, served))
            expected = world._expected(people, np.full(users, generation * len(visitor)))
            chances = world._chances(policy, people)
            served.append(world._served(chances[visitor], expected[visitor], rng))
            np.add.at(histories, (visitor, served[-1][0]), 1)
            exposure = np.bincount(served[-1][0], minlength=titles) / len(visitor)
            utility = np.vdot(chances, expected) / users
            measures.append((gini(exposure), _similarity(histories), utility, exposure))
        return measures

    recommenders = _usual(world) if recommenders is None else recommenders
    listed, dims = seed_list(seeds), ("recommender", "seed", "generation", "action")
    results, variables = trials(trial, recommenders, listed), {}
    for place, name in enumerate(("gini", "similarity", "utility", "exposure")):
        values = np.array([[[step[place] for step in one] for one in row] for row in results])
        variables[name] = (dims[: values.ndim], values)
    labels = list(recommenders), listed, np.arange(generations + 1), world.actions.array()
    return xr.Dataset(variables, dict(zip(dims, labels, strict=True)), {"world": repr(world)})


def _usual(world: Bandit) -> dict[str, Recommender]:
    model = rewards.Logistic() if world.reward_range == (0, 1) else rewards.Linear()
    return {
        "most played": most_played,
        "+ randomisation": partial(most_played, floor=0.2),
        "+ IPS": partial(most_played, floor=0.2, weighting="ips"),
        "greedy model": lambda log: Greedy(model.fit(log, "laplace", seed=0)),
        "Thompson": lambda log: ThompsonSampling(model.fit(log, "laplace", seed=0)),
    }


def _similarity(histories: np.ndarray) -> float:
    """The mean cosine over pairs of distinct rows."""
    total = (histories / np.linalg.norm(histories, axis=1, keepdims=True)).sum(0)
    return float((total @ total - len(histories)) / (len(histories) * (len(histories) - 1)))
