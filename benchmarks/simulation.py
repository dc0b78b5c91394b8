"""What `simulation.run` adds to a bare decide-and-update loop. The target is at most 20%.

The bare loop is handed its contexts and rewards ready-made, and keeps nothing. `run` also copies
the policy, draws the world, and builds the regret curves and the log.
"""

import copy
import time

from benchmarks.timing import table  # isort: skip

import numpy as np
from sklearn.datasets import load_digits

import bayesbandit as bb
from bayesbandit import simulation as sim

REPEATS = 5


def cases():
    coins = sim.Bernoulli(np.linspace(0.05, 0.5, 10))
    linear, wide, logistic = sim.Linear(), sim.Linear(n_actions=100), sim.Logistic()
    digits, streaming = sim.Labelled(*load_digits(return_X_y=True)), sim.Streaming()
    yield "Bernoulli", coins, bb.ThompsonSampling(coins.prior(bb.rewards.BetaBernoulli())), 5_000
    yield "Bernoulli", coins, bb.UCB1(coins.actions), 5_000
    yield "Linear", linear, bb.ThompsonSampling(linear.prior(bb.rewards.Linear())), 2_000
    yield "Linear", linear, bb.ThompsonSampling(linear.prior(bb.rewards.Linear())), 10_000
    yield "Linear", linear, bb.LinUCB(linear.prior(bb.rewards.Linear())), 2_000
    yield "Linear", linear, linear.logger, 10_000
    yield "Linear, 100 actions", wide, bb.ThompsonSampling(wide.prior(bb.rewards.Linear())), 2_000
    for name, world in ("Logistic", logistic), ("Digits", digits), ("Streaming", streaming):
        yield name, world, bb.ThompsonSampling(world.prior(bb.rewards.Logistic())), 2_000


def overhead(world, original, rounds):
    """Microseconds a round, bare and simulated: the least of several runs, taken in turn."""
    frame = world.contexts(rounds)
    contexts = frame.to_numpy(object).tolist() if world.encoder.categorical else frame.to_numpy()
    contexts = contexts if world.encoder.categorical else list(np.ascontiguousarray(contexts))
    expected, rng = world.expected(frame).values, np.random.default_rng(0)
    if world.reward_range is None:
        rewards = rng.normal(expected, 0.5)
    else:
        rewards = (rng.random(expected.shape) < expected).astype(float)
    outcomes = [dict(zip(world.actions, row, strict=True)) for row in rewards.tolist()]

    bare, simulated = [], []
    for _ in range(REPEATS):
        policy, start = copy.deepcopy(original), time.process_time()
        for x, outcome in zip(contexts, outcomes, strict=True):
            action = policy.decide(x).action
            policy.update(x, action, outcome[action])
        middle = time.process_time()
        sim.run(world, {"policy": original}, rounds, seeds=1)
        bare.append(middle - start)
        simulated.append(time.process_time() - middle)
    return 1e6 * min(bare) / rounds, 1e6 * min(simulated) / rounds


def rows():
    for name, world, policy, rounds in cases():
        bare, simulated = overhead(world, policy, rounds)
        added = f"{simulated / bare - 1:.0%}"
        yield name, type(policy).__name__, f"{rounds:,}", f"{bare:.1f}", f"{simulated:.1f}", added


if __name__ == "__main__":
    table(["World", "Policy", "Rounds", "Bare, µs a round", "Simulated", "Added"], rows())
