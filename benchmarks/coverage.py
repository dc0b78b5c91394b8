"""How often the default intervals hold the truth, and how wide they are.

    python -m benchmarks.coverage [worlds ...] [--logs 500] [--seed 0]

The first worlds come from ../shared/worlds.py. The rest are made to break the assumption that
reward changes gradually with the importance weight, or that rows are alike and independent.
Those from "greedy logger" on are everyday cases that played no part in choosing the prior.
"""

import argparse
import importlib.util
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from estimators.bandits import cressieread
from scipy.special import expit, softmax

import bayesbandit as bb
from benchmarks.timing import table


def shared_worlds():
    path = Path(__file__).parents[2] / "shared" / "worlds.py"
    spec = importlib.util.spec_from_file_location("worlds", path)
    module = sys.modules["worlds"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def pick(chances, rng):
    drawn = (chances.cumsum(1) < rng.random((len(chances), 1))).sum(1)
    return drawn.clip(max=chances.shape[1] - 1)


def coin(mean, rng):
    return (rng.random(len(mean)) < mean).astype(float)


def as_log(action, reward, propensity, target, **more):
    actions = range(target.shape[1])
    return bb.Log.from_arrays(
        action=action, reward=reward, propensity=propensity, actions=actions, **more
    )


# A case is a function of a generator that gives a log, a target, its value and the logger's.
def given(world):
    def case(rng):
        _, action, reward, propensity, target = world.sample(rng)
        log = as_log(action, reward, propensity, target)
        return log, target, world.target_value, world.logger_value

    return case


def altered(world, mean=None, logger=None, target=None, pay=coin, keep=None):
    """`world` with other mean rewards, policies or noise, or with rows dropped by their reward."""
    x = np.random.default_rng(0).normal(size=(200_000, 5))
    logged = world.logger(x) if logger is None else logger(world.logger(x), world.target(x))
    chosen = world.target(x) if target is None else target(logged, world.target(x))
    means = expit(world.effect(x) + world.offset)
    means = means if mean is None else mean(means, logged, chosen)
    values = (chosen * means).sum(1).mean(), (logged * means).sum(1).mean()

    def case(rng):
        rows = rng.integers(len(x), size=world.spec.rows)
        action = pick(logged[rows], rng)
        reward, more = pay(means[rows, action], rng), {}
        if keep is not None:
            kept = rng.random(len(rows)) < keep(reward)
            rows, action, reward = rows[kept], action[kept], reward[kept]
            more = {"weight": 1 / keep(reward)}
        log = as_log(action, reward, logged[rows, action], chosen[rows], **more)
        return log, chosen[rows], *values

    return case


def learning(rng, rounds=40, batch=50, segments=4, arms=8):
    """The logger is Thompson sampling with no floor; the target plays a fixed arm a segment."""
    rates = np.random.default_rng(0).beta(2, 14, (segments, arms))
    target = 0.95 * np.eye(arms)[np.argsort(rates)[range(segments), [-1, -2, -4, 0]]] + 0.05 / arms
    tallies, rows, logger_value = np.ones((2, segments, arms)), [], 0.0
    for _ in range(rounds):
        best = rng.beta(*tallies, (200, segments, arms)).argmax(2)
        chances = np.eye(arms)[best].mean(0)
        segment = rng.integers(segments, size=batch)
        action = pick(chances[segment], rng)
        reward = coin(rates[segment, action], rng)
        np.add.at(tallies, (1 - reward.astype(int), segment, action), 1)
        rows.append((action, reward, chances[segment, action], target[segment]))
        logger_value += (chances * rates).sum(1).mean() / rounds
    columns = [np.concatenate(column) for column in zip(*rows, strict=True)]
    return as_log(*columns), columns[3], (target * rates).sum(1).mean(), logger_value


def returning(rng, users=150, visits=40):
    """Each user has a rate of their own for each action, and comes back many times."""
    logger, target = np.array([0.6, 0.3, 0.1]), np.array([0.1, 0.2, 0.7])
    rates = np.array([0.1, 0.15, 0.2])
    tastes = rng.beta(rates, 1 - rates, (users, 3))
    user = np.repeat(np.arange(users), rng.geometric(1 / visits, users))
    action, chances = rng.choice(3, len(user), p=logger), np.tile(target, (len(user), 1))
    log = as_log(action, coin(tastes[user, action], rng), logger[action], chances, user=user)
    return log, chances, target @ rates, logger @ rates


def catalogue(rng, rows=20_000, items=200, segments=30):
    """The logger follows popularity, and so does reward; the target finds each segment's niche."""
    fixed, rank = np.random.default_rng(0), np.arange(1, items + 1)
    rates = 0.03 * rank**-0.3 * fixed.lognormal(0, 0.7, (segments, items))
    logger = rank**-1.2 / np.sum(rank**-1.2)
    target = np.eye(items)[(rates * fixed.lognormal(0, 0.5, rates.shape)).argmax(1)]
    segment, action = rng.integers(segments, size=rows), rng.choice(items, rows, p=logger)
    log = as_log(action, coin(rates[segment, action], rng), logger[action], target)
    return log, target[segment], (target * rates).sum(1).mean(), (logger * rates).sum(1).mean()


def split_test(rates, rows, shares=(0.5, 0.5), size=None):
    """Two arms with no context, and a target that takes the second. `size` has a mean of 1."""

    def case(rng):
        action, target = rng.choice(2, rows, p=shares), np.tile([0.0, 1.0], (rows, 1))
        reward = coin(np.take(rates, action), rng) * (1 if size is None else size(rng, rows))
        log = as_log(action, reward, np.take(shares, action), target)
        return log, target, rates[1], np.dot(shares, rates)

    return case


def spend(sigma):
    return lambda rng, rows: rng.lognormal(-(sigma**2) / 2, sigma, rows)


def cases(shared, seed=0):
    """Makers of the cases, by name."""

    def world(name, **changes):
        return shared.World(replace(shared.SPECS[name], **changes), seed)

    def rare(mean, below, liked=0.0):
        return lambda means, logger, target: np.where(
            (logger < below) & (target >= liked), mean, means
        )

    def without(logger, target):
        kept = logger * (logger > 0.01)
        return kept / kept.sum(1, keepdims=True)

    def greedy(chances, epsilon):
        count = chances.shape[1]
        return (1 - epsilon) * np.eye(count)[chances.argmax(1)] + epsilon / count

    def flat(**changes):
        return world("null", **{"base_rate": 0.05, "actions": 10, "rows": 5_000, **changes})

    return {
        **{name: lambda name=name: given(world(name)) for name in shared.SPECS},
        "jump up": lambda: altered(flat(), rare(0.4, 0.005)),
        "jump down": lambda: altered(flat(base_rate=0.3), rare(0.01, 0.005)),
        "jump, 1,000 rows": lambda: altered(flat(rows=1_000), rare(0.4, 0.005)),
        "hidden jump up": lambda: altered(flat(), rare(0.2, 0.01, 0.5)),
        "hidden jump down": lambda: altered(flat(base_rate=0.3), rare(0.01, 0.01, 0.5)),
        "trap": lambda: altered(world("curved", effect="linear", base_rate=0.2), rare(0.0, 0.01)),
        "learning logger": lambda: learning,
        "300 rows": lambda: given(world("curved", rows=300)),
        "300 rows, easy": lambda: given(world("easy", rows=300)),
        "300 rows, minutes": lambda: given(world("minutes", rows=300)),
        "no support": lambda: altered(flat(), rare(0.5, 1e-9), logger=without),
        "no support, trap": lambda: altered(
            world("curved", effect="linear", base_rate=0.2), rare(0.0, 1e-9), logger=without
        ),
        "near the logger": lambda: altered(
            world("curved"), target=lambda a, b: 0.98 * a + 0.02 * b
        ),
        "tempered logger": lambda: altered(
            world("opposed"), target=lambda a, _: softmax(0.5 * np.log(a), axis=1)
        ),
        "signed rewards": lambda: altered(
            world("curved"),
            lambda means, *_: 10 * means - 3,
            pay=lambda m, rng: m + rng.standard_t(4, len(m)),
        ),
        "dropped rows": lambda: altered(
            world("curved", rows=20_000), keep=lambda reward: np.where(reward > 0, 1, 0.1)
        ),
        "returning users": lambda: returning,
        "greedy logger": lambda: altered(
            world("clicks-large", rows=20_000, actions=10, base_rate=0.03),
            logger=lambda a, _: greedy(a, 0.05),
        ),
        "greedy logger, worse target": lambda: altered(
            world("curved", effect="linear"),
            logger=lambda _, b: greedy(b, 0.05),
            target=lambda a, _: np.roll(a, 1, axis=1),
        ),
        "catalogue": lambda: catalogue,
        "split test, rare clicks": lambda: split_test((0.004, 0.006), 4_000),
        "canary": lambda: split_test((0.05, 0.02), 10_000, (0.99, 0.01)),
        "nearly always paid": lambda: given(world("curved", base_rate=0.95)),
        "ratings": lambda: altered(
            world("curved", base_rate=0.7),
            lambda means, *_: 1 + 4 * means,
            pay=lambda m, rng: 1.0 + rng.binomial(4, (m - 1) / 4),
        ),
        "revenue": lambda: split_test((0.02, 0.03), 10_000, size=spend(1.0)),
        "revenue, big spenders": lambda: split_test((0.02, 0.03), 10_000, size=spend(1.5)),
        "revenue, few sales": lambda: split_test((0.01, 0.015), 2_000, size=spend(1.5)),
        "watch time": lambda: split_test((0.6, 0.7), 1_000, size=spend(1.5)),
    }


def cressie_read(log, target):
    """The width of Vowpal Wabbit's interval. Its running sums are filled in at once."""
    w, r = target[np.arange(len(log)), log.action] / log.propensity, log.reward
    interval = cressieread.Interval()
    sums = {"n": w**0, "sumw": w, "sumwsq": w**2, "sumwr": w * r, "sumwsqr": w**2 * r}
    for name, terms in {**sums, "sumwsqrsq": (w * r) ** 2}.items():
        setattr(interval._impl, name, terms.sum())
    lower, upper = interval.get()
    return upper - lower


def measure(case, logs, seed=1):
    """Over `logs` logs: the truth, both coverages, median widths, and the shares of verdicts."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(logs):
        log, target, value, logger_value = case(rng)
        result, lift = bb.evaluate(target, log), value - logger_value
        plain = log.reward_range == (0, 1) and log.weight is None and log.user is None
        rows.append(
            (
                value,
                lift,
                result.lower <= value <= result.upper,
                result.lift.lower <= lift <= result.lift.upper,
                result.verdict == "ship",
                result.verdict == "keep",
                result.upper - result.lower,
                cressie_read(log, target) if plain else np.nan,
            )
        )
    return [*np.mean(rows, axis=0)[:6], *np.median(rows, axis=0)[6:]]


def main(logs, names, seed):
    shared, ratios = shared_worlds(), []

    def rows():
        for name, make in cases(shared, seed).items():
            if name in names or not names:
                *found, width, peer = measure(make(), logs)
                if name in shared.SPECS and np.isfinite(peer):
                    ratios.append(np.log(peer / width))
                yield name, *found, width, peer if np.isfinite(peer) else ""

    header = ["World", "Value", "Lift", "Value covered", "Lift covered", "Ship", "Keep", "Width"]
    table([*header, "Cressie-Read width"], rows())
    if ratios:
        times = np.exp(np.mean(ratios))
        print(f"\n{times:.2f} times narrower than Cressie-Read on the shared 0/1 worlds.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the worlds to run; all of them by default")
    parser.add_argument("--logs", type=int, default=500, help="for each world")
    parser.add_argument("--seed", type=int, default=0, help="of the worlds themselves")
    main(**vars(parser.parse_args()))
