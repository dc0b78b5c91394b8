"""Online bandit problems, and one calling convention for us and for each peer.

A player is made from (workload, seed), and is a function that plays one round: it takes the
context and every action's reward, decides, learns from its own action's reward, and returns it.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

import bayesbandit as bb
from benchmarks.datasets import fashion_mnist


class Workload(NamedTuple):
    contexts: np.ndarray
    expected: np.ndarray
    rewards: np.ndarray

    @property
    def actions(self):
        return self.rewards.shape[1]

    @property
    def binary(self):
        return bool(np.isin(self.rewards, (0, 1)).all())


def linear(rng, actions=10, features=20, rounds=2_000, noise=0.5, common=0.0):
    x = rng.normal(size=(rounds, features))
    weights = rng.normal(size=(features, actions)) + common * rng.normal(size=(features, 1))
    expected = x @ weights / np.sqrt(features)
    return Workload(x, expected, expected + noise * rng.normal(size=expected.shape))


def logistic(rng, actions=10, features=20, rounds=2_000, size=2.0, intercept=0.0):
    x, scores, _ = linear(rng, actions, features, rounds)
    expected = expit(intercept + size * scores)
    return Workload(x, expected, (rng.random(expected.shape) < expected).astype(float))


def labelled(rng, x, y, rounds=None):
    order = rng.permutation(len(x))[:rounds]
    right = np.eye(y.max() + 1)[y[order]]
    return Workload(np.asarray(x[order], dtype=float), right, right)


@cache
def _fashion():
    x, y, _, _ = fashion_mnist()
    return PCA(50, whiten=True, random_state=0).fit(x[:20_000]).transform(x), y


def _standardised(load):
    x, y = load(return_X_y=True)
    return scale(x), y


STANDARD = {
    "Linear": linear,
    "Linear, 100 actions": lambda rng: linear(rng, 100),
    "Logistic": logistic,
    "Digits": lambda rng: labelled(rng, *_standardised(datasets.load_digits)),
    "Fashion": lambda rng: labelled(rng, *_fashion(), 10_000),
}
# No default was chosen by looking at these.
HELD_OUT = {
    "Noisy, 30 actions": lambda rng: linear(rng, 30, 5, 3_000, noise=2.0, common=1.5),
    "Rare clicks": lambda rng: logistic(rng, 5, 8, 6_000, size=1.0, intercept=-3.5),
    "Breast cancer": lambda rng: labelled(rng, *_standardised(datasets.load_breast_cancer)),
}


def ours(policy=bb.ThompsonSampling, **settings):
    def make(workload, seed):
        model = bb.rewards.Logistic() if workload.binary else bb.rewards.Linear()
        prior = model.prior(range(workload.actions), workload.contexts.shape[1])
        agent = policy(prior, seed=seed, **settings)

        def play(x, rewards):
            action = agent.decide(x).action
            agent.update(x, action, rewards[action])
            return action

        return play

    return make


def bayesianbandits(learner, **settings):
    def make(workload, seed):
        import bayesianbandits as peer

        arms = [
            peer.Arm(action, learner=getattr(peer, learner)(**settings))
            for action in range(workload.actions)
        ]
        agent = peer.ContextualAgent(arms, peer.ThompsonSampling(), random_seed=seed)

        def play(x, rewards):
            row = np.append(x, 1.0)[None]
            (action,) = agent.pull(row)
            agent.update(row, np.array([rewards[action]]))
            return action

        return play

    return make


def mabwiser(name):
    def make(workload, seed):
        from mabwiser.mab import MAB, LearningPolicy

        agent = MAB(list(range(workload.actions)), getattr(LearningPolicy, name)(), seed=seed)
        agent.fit([0], [0.0], np.zeros((1, workload.contexts.shape[1] + 1)))

        def play(x, rewards):
            row = np.append(x, 1.0)[None]
            action = agent.predict(row)
            agent.partial_fit([action], [rewards[action]], row)
            return action

        return play

    return make


def vw_features(x):
    return " ".join([f"{place}:{value:.5f}" for place, value in enumerate(x.tolist())])


def _draw(chances, rng):
    left = rng.random() * sum(chances)
    for action, chance in enumerate(chances):
        left -= chance
        if left < 0:
            return action
    return len(chances) - 1


def vw_explore(workload, seed):
    from vowpalwabbit import Workspace

    agent = Workspace(f"--cb_explore {workload.actions} --quiet")
    rng = np.random.default_rng(seed)

    def play(x, rewards):
        features = vw_features(x)
        chances = agent.predict(f"| {features}")
        action = _draw(chances, rng)
        agent.learn(f"{action + 1}:{-rewards[action]}:{chances[action]} | {features}")
        return action

    return play


def vw_squarecb(workload, seed):
    from vowpalwabbit import Workspace

    agent = Workspace("--cb_explore_adf --squarecb -q sa --quiet")
    rng = np.random.default_rng(seed)
    options = [f"|a action{action}" for action in range(workload.actions)]

    def play(x, rewards):
        lines = [f"shared |s {vw_features(x)}", *options]
        chances = agent.predict(lines)
        action = _draw(chances, rng)
        lines[action + 1] = f"0:{-rewards[action]}:{chances[action]} {options[action]}"
        agent.learn(lines)
        return action

    return play


def play_through(make, workload, seed):
    """The actions that a new player takes."""
    play = make(workload, seed)
    return [play(x, r) for x, r in zip(workload.contexts, workload.rewards, strict=True)]
