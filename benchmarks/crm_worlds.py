"""Logs whose every expected reward is known, for the CRM benchmark and tests."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

import bayesbandit as bb


class Task(NamedTuple):
    """A log, its logger, and fresh contexts with the expected reward of each action."""

    log: bb.Log
    logger: bb.Policy
    contexts: np.ndarray
    rewards: np.ndarray

    def value(self, policy):
        return float((policy.probability_matrix(self.contexts) * self.rewards).sum(1).mean())

    def argmax_value(self, policy):
        return self.value_of(policy.probability_matrix(self.contexts).argmax(1))

    def value_of(self, actions):
        return float(self.rewards[np.arange(len(actions)), actions].mean())


def logged(logger, contexts, rewards, seed):
    """One decision for each context, paying 1 with the probability in `rewards`."""
    rng = np.random.default_rng(seed)
    logger.reseed(int(rng.integers(2**31)))
    action, propensity = (column.to_numpy() for _, column in logger.decide_many(contexts).items())
    paid = rng.random(len(action)) < rewards[np.arange(len(action)), action]
    return bb.Log.from_arrays(
        context=contexts, action=action, reward=paid, propensity=propensity, actions=logger.actions
    )


def tabular(rows, actions, features, rate, logger, seed, signal=1.0):
    """Logistic rewards around `rate`. With no `signal`, every action pays alike."""
    rng = np.random.default_rng(seed)
    taste, unrelated = rng.normal(size=(2, features, actions)) / np.sqrt(features)
    appeal = rng.normal(size=actions) / 2
    weights = {
        "uniform": 0 * taste,
        "unrelated": 1.5 * unrelated,
        "opposed": -taste,
        "aligned": taste + unrelated,
        "good": 2 * taste + unrelated,
    }
    policy, x = bb.SoftmaxPolicy(weights[logger]), rng.normal(size=(rows + 5_000, features))
    rewards = expit(signal * (x @ taste + appeal) + logit(rate))
    return Task(
        logged(policy, x[:rows], rewards[:rows], seed + 1), policy, x[rows:], rewards[rows:]
    )


def labelled(x, y, test_x, test_y, taught, seed, penalty, sharpness=1.0):
    """London and Sandler's protocol: a softmax trained on `taught` rows logs the others."""
    from sklearn.linear_model import LogisticRegression

    order, right = np.random.default_rng(seed).permutation(len(x)), np.eye(y.max() + 1)
    first, rest = order[:taught], order[taught:]
    fit = LogisticRegression(alpha=penalty, max_iter=300).fit(x[first], y[first])
    weights, bias = np.zeros((x.shape[1], len(right))), np.full(len(right), -3.0)
    weights[:, fit.classes_], bias[fit.classes_] = fit.coef_.T, fit.intercept_
    logger = bb.SoftmaxPolicy(sharpness * weights, sharpness * bias)
    return Task(logged(logger, x[rest], right[y[rest]], seed + 1), logger, test_x, right[test_y])


def many_actions(seed, rows=3_000):
    """100 overlapping classes in 40 dimensions, and a logger taught on 500 labelled rows."""
    rng = np.random.default_rng(seed)
    y, cut = rng.integers(100, size=rows + 3_500), rows + 500
    x = rng.normal(size=(100, 40))[y] * 0.6 + rng.normal(size=(len(y), 40))
    return labelled(x[:cut], y[:cut], x[cut:], y[cut:], 500, seed, penalty=10)


def chased(seed, rows=1_500, segments=150, users=None, timed=False):
    """A log, in time order, of a logger that repeats whatever last paid in each segment.

    Each of the five actions pays half the time, so every policy is worth 0.5. The propensities
    give away earlier rewards, which is the worst case for a certificate.
    """
    rng, liked = np.random.default_rng(seed), np.full(segments, -1)
    segment, paid = rng.integers(segments, size=rows), rng.random(rows) < 0.5
    action, chances = np.zeros(rows, int), np.full((rows, 5), 0.2)
    for row, place in enumerate(segment):
        if liked[place] >= 0:
            chances[row] = 0.1 + 0.5 * (np.arange(5) == liked[place])
        action[row] = rng.choice(5, p=chances[row])
        if paid[row]:
            liked[place] = action[row]
    return bb.Log.from_arrays(
        context=np.eye(segments)[segment],
        action=action,
        reward=paid,
        propensity=chances[np.arange(rows), action],
        logging_probabilities=chances,
        user=None if users is None else rng.integers(users, size=rows),
        time=np.arange(rows) if timed else None,
    )
