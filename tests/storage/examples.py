"""A small policy or posterior of each kind.

`python -m tests.storage.examples` writes them to the folder of the current format version, with
the numbers that each must give. Never replace a file in the folder of a released version.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import bayesbandit as bb
from bayesbandit.logs.encoder import Encoder
from bayesbandit.storage import VERSION

FOLDERS = [Path(__file__).parent / f"v{version + 1}" for version in range(VERSION)]
FOLDER = FOLDERS[-1]
ACTIONS = ["news", 7, ("film", 2)]
CONTEXTS = [
    {"age": 0.5, "device": "phone"},
    {"age": -1.0, "device": "tv"},
    {"age": None, "device": "watch"},
]


def plays(rows=60, seed=0, scale=1, context=("age", "device")):
    rng = np.random.default_rng(seed)
    age, action = rng.normal(size=rows), rng.integers(3, size=rows)
    frame = {
        "action": [ACTIONS[place] for place in action],
        "reward": scale * (rng.random(rows) < 1 / (1 + np.exp(age * (1 - action)))),
        "propensity": 1 / 3,
        "age": np.where(np.arange(rows) == 5, np.nan, age),
        "device": rng.choice(["phone", "tv"], rows),
    }
    features = {label: {"length": place} for place, label in enumerate(ACTIONS)}
    return bb.Log.from_frame(
        pd.DataFrame(frame), context=context, actions=ACTIONS, action_features=features
    )


def fitted(model="Logistic", scale=1):
    return getattr(bb.rewards, model)().fit(plays(scale=scale), "laplace", seed=0)


def counted():
    return bb.rewards.BetaBernoulli().fit(plays(context=["device"]), seed=0)


def served():
    policy = bb.ThompsonSampling(fitted(), temperature=0.8, floor=0.03, half_life=100, seed=0)
    decisions = [policy.decide(x, available=ACTIONS[:2]) for x in CONTEXTS]
    policy.reward(decisions[0].id, 1)
    policy.retire_action(7)
    return policy


def build(data):
    import pymc as pm

    rate = pm.Beta("rate", 1, 1, dims="action")
    pm.Bernoulli("reward", pm.Deterministic("mean", rate[data.action]), observed=data.reward)


def ucb1():
    policy = bb.UCB1(ACTIONS)
    policy.update_from(plays())
    return policy


EXAMPLES = {
    "regression": fitted,
    "regression-sampled": lambda: bb.rewards.Logistic().fit(plays(), "nuts", draws=100, seed=0),
    "beta": counted,
    "custom": lambda: bb.rewards.Custom(build).fit(plays(), "laplace", draws=100, seed=0),
    "thompson": served,
    "greedy": lambda: bb.Greedy(fitted("Poisson", 3)),
    "epsilon-greedy": lambda: bb.EpsilonGreedy(counted(), 0.2),
    "boltzmann": lambda: bb.Softmax(fitted("Hurdle", np.arange(1.0, 61)), 10.0),
    "ucb1": ucb1,
    "linucb": lambda: bb.LinUCB(fitted("Linear", 2.5), 0.5),
    "bayes-ucb": lambda: bb.BayesUCB(bb.rewards.Logistic().prior(ACTIONS, ["age", "device"])),
    "mixed-logit": lambda: bb.BayesianCRM().fit(plays(200), seed=0),
    "uniform": lambda: bb.Uniform(ACTIONS, ["age", "device"], ["device"]),
    "softmax": lambda: bb.SoftmaxPolicy(np.eye(4, 3), [0, 0.5, 0], ACTIONS, Encoder.fit(plays())),
}


def answers(item):
    """A policy's probabilities, or a posterior's means and sds."""
    if isinstance(item, bb.Policy):
        return item.probability_matrix(CONTEXTS)
    return item.predict(CONTEXTS)[["mean", "parameter_sd"]].to_dataarray().values


def load(path):
    return bb.load(path, model=build if b'"kind":"custom"' in path.read_bytes() else None)


def save(item, path):
    item.save(path, **({"decisions": True} if isinstance(item, bb.Policy) else {}))


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    expected = {}
    for name, make in EXAMPLES.items():
        save(item := make(), FOLDER / f"{name}.bandit")
        expected[name] = answers(item).round(10).tolist()
    entries = ",\n".join(f'  "{name}": {json.dumps(x)}' for name, x in expected.items())
    (FOLDER / "expected.json").write_text(f"{{\n{entries}\n}}\n")
