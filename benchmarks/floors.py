"""Bare NumPy for the core arithmetic of each feature: no checks, labels, pooling or intervals."""

import numpy as np


def blocks(x, action, reward):
    """Each action's rows, with an intercept."""
    order = np.argsort(action, kind="stable")
    cuts = np.cumsum(np.bincount(action))[:-1]
    design = np.column_stack([np.ones(len(x)), x])[order]
    return list(zip(np.split(design, cuts), np.split(reward[order], cuts), strict=True))


def ridge(x, action, reward):
    fits = []
    for design, y in blocks(x, action, reward):
        covariance = np.linalg.inv(design.T @ design + np.eye(design.shape[1]))
        fits.append((covariance @ (design.T @ y), covariance))
    return [np.array(part) for part in zip(*fits, strict=True)]


def newton(x, action, reward, steps=6):
    for design, y in blocks(x, action, reward):
        theta, identity = np.zeros(design.shape[1]), np.eye(design.shape[1])
        for _ in range(steps):
            chance = 1 / (1 + np.exp(-design @ theta))
            curvature = (design.T * (chance * (1 - chance))) @ design + identity
            theta += np.linalg.solve(curvature, design.T @ (y - chance) - theta)


def scores(x, mean, covariance):
    """Each action's mean score and its sd."""
    design = np.column_stack([np.ones(len(x)), x])
    variance = [np.einsum("ri,ri->r", design @ each, design) for each in covariance]
    return design @ mean.T, np.sqrt(variance).T


def intervals(x, mean, covariance):
    score, sd = scores(x, mean, covariance)
    return [1 / (1 + np.exp(-score - z * sd)) for z in (-1.96, 0, 1.96)]


def thompson(x, mean, covariance):
    """One draw for each row, and no propensity."""
    score, sd = scores(x, mean, covariance)
    return (score + sd * np.random.default_rng(0).standard_normal(sd.shape)).argmax(1)


def filter_rows(x, action, reward, mean, covariance):
    mean, covariance = mean.copy(), covariance.copy()
    for row, a, y in zip(np.column_stack([np.ones(len(x)), x]), action, reward, strict=True):
        spread = covariance[a] @ row
        gain = spread / (1 + row @ spread)
        mean[a] += gain * (y - row @ mean[a])
        covariance[a] -= np.outer(gain, spread)


def snips(target, action, reward, propensity):
    weight = target[np.arange(len(action)), action] / propensity
    return weight @ reward / weight.sum(), (weight * reward).std()
