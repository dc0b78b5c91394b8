"""The logistic filter where the context nearly decides the reward."""

import numpy as np
import pytest
from scipy.special import expit

import bayesbandit as bb
from bayesbandit.inference import saturation


def evidence(x, reward, theta):
    """What one action's `gram` holds if every row is taken at `theta`."""
    chance = expit(x @ theta)
    information = chance * (1 - chance)
    rows = np.column_stack([x, x @ theta + (reward - chance) / information])
    return (rows.T * information) @ rows


def peak(gram):
    return np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])


def followed(start):
    """Evidence taken at `start` times the true slopes: as it was, moved, and taken again."""
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(50_000), rng.normal(size=(50_000, 3)) @ np.triu(np.ones((3, 3)))])
    truth = np.array([0, 2.0, -1, 2])
    reward = rng.random(len(x)) < expit(x @ truth)
    stale, fresh = evidence(x, reward, start * truth), evidence(x, reward, truth)
    gram, anchor = stale[None].copy(), np.zeros((1, 5))
    for size in np.geomspace(start, 1, 8):
        saturation.follow(gram, anchor, size * truth[None], np.zeros((4, 5, 1)), np.ones(5), 0.0)
    return stale, gram[0], fresh


def test_evidence_that_follows_growing_slopes_is_near_that_of_the_rows_taken_again():
    stale, moved, fresh = followed(0.6)

    def errors(gram):
        ratios = np.linalg.eigvals(np.linalg.solve(fresh[:-1, :-1], gram[:-1, :-1]))
        return np.array([abs(np.log(ratios)).max(), abs(peak(gram) - peak(fresh)).max()])

    assert (errors(moved) < 0.25 * errors(stale)).all()


def test_evidence_does_not_grow_when_slopes_shrink():
    stale, moved, _ = followed(1.5)
    np.testing.assert_array_equal(moved, stale)


def streamed(size, intercept, seed, rows=3_000, **options):
    rng = np.random.default_rng(seed)
    weights = size * rng.normal(size=(5, 3)) / np.sqrt(5)
    x, action = rng.normal(size=(rows, 5)), rng.integers(3, size=rows)
    truth = expit(intercept + x @ weights)
    reward = rng.random(rows) < truth[range(rows), action]
    policy = bb.ThompsonSampling(bb.rewards.Logistic().prior(range(3), 5), **options)
    policy.update_from(
        bb.Log.from_arrays(context=x, action=action, reward=reward, propensity=1 / 3)
    )
    return policy.posterior.predict(x[:200]), truth[:200]


@pytest.mark.parametrize(("size", "intercept"), [(1, 0), (8, 0), (4, -5)])
def test_streamed_intervals_cover_strong_effects(size, intercept):
    """A filter that leaves its evidence where it was taken covers 50% to 70% of the last two."""
    runs = (streamed(size, intercept, seed) for seed in range(20))
    covered = [((found.lower <= truth) & (truth <= found.upper)).mean() for found, truth in runs]
    assert 0.9 < np.mean(covered) < 0.98


@pytest.mark.parametrize("half_life", [None, 300])
def test_a_reward_that_the_context_decides_is_learned_and_stays_finite(half_life):
    found, truth = streamed(1e6, 0, seed=0, rows=60_000, half_life=half_life)
    assert np.isfinite(found.to_dataarray()).all()
    assert abs(found["mean"] - truth).mean() < 0.05


def test_an_action_that_is_never_shown_again_can_be_forgotten_entirely():
    rng, posterior = np.random.default_rng(0), bb.rewards.Logistic().prior(range(2), 2)
    for step, x in enumerate(rng.normal(size=(1_200, 2))):
        posterior.observe(x, int(step < 20), float(x[0] > 0))
        posterior.forget(1 if step < 20 else 0.5)
    assert np.isfinite(posterior.predict(x).to_dataarray()).all()
