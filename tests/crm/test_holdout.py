from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bayesbandit as bb
from bayesbandit.crm.holdout import hold_out, looks_sorted
from benchmarks.crm_worlds import chased, tabular

TASK = tabular(2_000, 4, 3, 0.2, "unrelated", seed=0)
LOG, X = TASK.log, TASK.log.context.numbers
DAY = np.arange(len(LOG)) // 700
ORDERS = {
    "reward": [LOG.reward],
    "falling reward": [-LOG.reward],
    "action": [LOG.action],
    "propensity": [LOG.propensity],
    "falling propensity": [-LOG.propensity],
    "feature": [X[:, 1]],
    "sign of a feature": [X[:, 1] < 0],
    "day and reward": [LOG.reward, DAY],
    "day and action": [LOG.action, DAY],
}


def fit(log, logger=None, **settings):
    return bb.BayesianCRM(strength=1e-3, **settings).fit(log, logger, seed=0)


@pytest.mark.parametrize(("users", "timed"), [(None, False), (5_000, False), (5_000, True)])
def test_a_logger_that_gives_rewards_away_does_not_raise_the_guarantee(users, timed):
    """Every policy is worth 0.5, and a valid bound on so few rows averages well below that."""
    logs = [chased(seed, users=users, timed=timed) for seed in range(5)]
    assert 0.1 < np.mean([fit(log, sharpness=32).certificate.lower for log in logs]) < 0.4


def test_with_users_the_policy_sees_neither_later_rows_nor_held_out_users():
    rng = np.random.default_rng(0)
    log = replace(LOG, time=rng.permutation(2_000), user=rng.integers(300, size=2_000, dtype="u8"))
    learning, (users, latest) = hold_out(log, 0.1, False, 0)
    assert not np.isin(users.rows.user, learning.user).any()
    assert latest.rows.time.min() == 1_800 > learning.time.max()
    assert len(learning) + len(users.rows) + len(latest.rows) == len(log)


def test_with_users_the_worse_of_the_two_sets_counts():
    time = np.arange(len(LOG))
    log = replace(LOG, time=time, user=time.astype("u8"))
    assert not fit(log).certificate.vacuous
    assert fit(replace(log, reward=log.reward * (time < 1_800))).certificate.vacuous
    assert fit(replace(log, reward=log.reward * (time >= 1_800))).certificate.vacuous


@pytest.mark.parametrize("order", ORDERS)
def test_a_sorted_log_is_held_out_at_random(order):
    log = LOG.take(np.lexsort(ORDERS[order]))
    assert looks_sorted(log, 0.1)
    assert 0 < fit(log).certificate.lower < TASK.value(fit(log))


def test_a_logger_that_stood_still_is_held_out_at_random():
    """So the order does not matter, and the last rows are learned from like any others."""
    flipped = replace(LOG, reward=np.where(np.arange(len(LOG)) < 1_800, LOG.reward, 0))
    np.testing.assert_array_equal(fit(LOG).draws, fit(flipped).draws)
    assert not np.array_equal(fit(LOG, TASK.logger).draws, fit(flipped, TASK.logger).draws)


def test_learning_is_not_taken_for_sorting():
    rng, rows = np.random.default_rng(0), np.arange(3_000)
    for _ in range(20):
        exploring = rows < rng.integers(100, 2_000)  # Then it commits to the best action.
        action = np.where(exploring, rng.integers(3, size=len(rows)), 2)
        rare = sparse.random_array((len(rows), 500), density=1e-3, rng=rng)
        log = bb.Log.from_arrays(
            context=sparse.hstack([rare, np.full((len(rows), 1), 0.1)], format="csr"),
            action=action,
            reward=rng.random(len(rows)) < np.array([0.1, 0.2, 0.6])[action],
            propensity=np.where(exploring, 1 / 3, 1),
        )
        assert not looks_sorted(log, 0.1)


@pytest.mark.parametrize("order", [[DAY], [LOG.reward], [X[:, 1]], [LOG.action, DAY]])
def test_partitions_do_not_change_what_looks_sorted(order):
    dask, dd = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    log = LOG.take(np.lexsort(order))
    frame = pd.DataFrame(log.to_frame().to_dict("list"))
    with dask.config.set(scheduler="synchronous"):
        parted = bb.Log.from_frame(dd.from_pandas(frame, 3), context=list(frame.columns[3:]))
        assert looks_sorted(parted, 0.1) == looks_sorted(log, 0.1)
