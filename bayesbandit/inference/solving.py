"""The kernels that turn a `Pooled` Gaussian's evidence into its posterior, and read it back."""

import numpy as np

from bayesbandit.jit import jit


@jit
def pool(
    covariance: np.ndarray,
    gram: np.ndarray,
    noise: float,
    centre: np.ndarray,
    precision: np.ndarray,
    loading: np.ndarray,
    coefficient: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`Pooled.own` and `link`, and the actions' evidence about the shared effects.

    That evidence is a precision, with the precision times the mean as one more row. An action
    whose deviations have the prior mean `centre` and `precision` L, and then the `covariance` S,
    adds W' (L - L S L) W to it.
    """
    (actions, width, _), effects = covariance.shape, len(coefficient)
    own, kept = np.empty((width, width + 1, actions)), np.empty((width, actions))
    link, pull = np.empty((effects, actions)), np.empty(width)
    for action in range(actions):
        for e in range(effects):
            link[e, action] = loading[action, e] * precision[action, coefficient[e]]
        for i in range(width):
            pull[i] = gram[action, width, i] / noise**2 + precision[action, i] * centre[action, i]
        for i in range(width):
            mean = determined = 0.0
            for j in range(width):
                own[i, j, action] = (covariance[action, i, j] + covariance[action, j, i]) / 2
                mean += covariance[action, i, j] * pull[j]
                determined += covariance[action, i, j] * gram[action, i, j]
            own[i, width, action], kept[i, action] = mean, determined / noise**2
    evidence = np.empty((effects + 1, effects))
    for e in range(effects):
        i = coefficient[e]
        for f in range(e + 1):
            total = 0.0
            if coefficient[f] == i:  # L - L S L would lose its digits where the data say little.
                for action in range(actions):
                    total += link[e, action] * kept[i, action] * loading[action, f]
            else:
                for action in range(actions):
                    total -= link[e, action] * own[i, coefficient[f], action] * link[f, action]
            evidence[e, f] = evidence[f, e] = total
        total = 0.0
        for action in range(actions):
            total += link[e, action] * (own[i, width, action] - centre[action, i])
        evidence[effects, e] = total
    return own, link, evidence


@jit
def deviations(
    own: np.ndarray,
    link: np.ndarray,
    loading: np.ndarray,
    coefficient: np.ndarray,
    shared: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Fill `moments` with the own deviations' means and variances, over (action, coefficient)."""
    (width, _, actions), effects = own.shape, len(coefficient)
    reach, spread = np.empty((effects, actions)), np.zeros((effects + 1, actions))
    for i in range(width):
        for e in range(effects):
            for action in range(actions):
                reach[e, action] = link[e, action] * own[i, coefficient[e], action]
                if coefficient[e] == i:
                    reach[e, action] -= loading[action, e]
        if effects:
            np.dot(shared, reach, spread)
        for action in range(actions):
            variance = own[i, i, action]
            for e in range(effects):
                variance += reach[e, action] * spread[e, action]
            moments[0, action, i] = own[i, width, action] + spread[effects, action]
            moments[1, action, i] = variance


@jit
def means(
    own: np.ndarray, link: np.ndarray, coefficient: np.ndarray, shared: np.ndarray
) -> np.ndarray:
    """The coefficients' posterior means, over (action, coefficient)."""
    width, _, actions = own.shape
    mean = np.empty((actions, width))
    for action in range(actions):
        for i in range(width):
            mean[action, i] = own[i, width, action]
            for e in range(len(coefficient)):
                mean[action, i] += own[i, coefficient[e], action] * link[e, action] * shared[-1, e]
    return mean
