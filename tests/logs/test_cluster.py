"""Two worker processes on loopback give the results of the log in memory."""

import os
from itertools import pairwise

import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest

import bayesbandit as bb

ROWS = 3000
COLUMNS = {"context": ["age", "device"], "user": "user"}
SAMPLE = pd.DataFrame({"age": [-1, 0, np.nan, 1], "device": ["phone", "tv", "tv", "watch"]})


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("workers"),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    age, action = rng.normal(size=ROWS), rng.choice(3, ROWS, p=[0.6, 0.3, 0.1])
    return pd.DataFrame(
        {
            "action": action,
            "reward": rng.random(ROWS) < 1 / (1 + np.exp(1 + age * (1 - action))),
            "propensity": np.array([0.6, 0.3, 0.1])[action],
            "age": np.where(rng.random(ROWS) < 0.05, np.nan, age),
            "device": np.where(np.arange(ROWS) < 2900, rng.choice(["phone", "tv"], ROWS), "watch"),
            "user": rng.integers(1000, size=ROWS),
        }
    )


@pytest.fixture(scope="module")
def whole(frame):
    return bb.Log.from_frame(frame, **COLUMNS)


@pytest.fixture(scope="module")
def folder(frame, tmp_path_factory):
    """Uneven files, one of which is empty and one of which has a single row."""
    folder = tmp_path_factory.mktemp("plays")
    for number, (start, end) in enumerate(pairwise([0, 1, 1, 2900, ROWS])):
        frame[start:end].to_parquet(folder / f"{number}.parquet")
    return folder


@pytest.fixture(
    scope="module", params=["uneven files", pytest.param("halves", marks=pytest.mark.slow)]
)
def parted(request, client, frame, folder):
    if request.param == "uneven files":
        return bb.read_log(folder, **COLUMNS)
    return bb.Log.from_frame(dd.from_pandas(frame, npartitions=2), **COLUMNS)


@pytest.fixture(scope="module")
def posterior(whole):
    return bb.rewards.Logistic().fit(whole.split(seed=0)[0], "laplace", seed=0)


def assert_same_evaluation(ours, theirs):
    pd.testing.assert_frame_equal(ours.estimates, theirs.estimates, rtol=0, atol=1e-9)
    numbers = [[x.value, x.lower, x.upper] for x in (ours, ours.lift, theirs, theirs.lift)]
    np.testing.assert_allclose(numbers[:2], numbers[2:], rtol=0, atol=1e-9)
    assert ours.verdict == theirs.verdict


def assert_same_fit(ours, theirs):
    predictions = (posterior.predict(SAMPLE).to_dataarray() for posterior in (ours, theirs))
    np.testing.assert_allclose(*predictions, rtol=0, atol=1e-3)


def test_the_work_is_done_by_the_workers(client, parted):
    assert parted.reduce(lambda chunk: {os.getpid()}, set.union) <= {
        *client.run(os.getpid).values()
    }


def test_split(parted, whole, assert_same):
    for ours, theirs in zip(parted.split(seed=0), whole.split(seed=0), strict=True):
        assert_same(ours.collect(), theirs)


def test_evaluate(parted, whole, posterior):
    policy = bb.ThompsonSampling(posterior)
    ours, theirs = (
        bb.evaluate(policy, log.split(seed=0)[1], reward_model=posterior, seed=0)
        for log in (parted, whole)
    )
    assert "dr" in ours.estimates.index
    assert_same_evaluation(ours, theirs)


def test_compare(parted, whole, posterior):
    policies = {"greedy": bb.Greedy(posterior), "uniform": bb.Uniform(range(3))}
    ours, theirs = (bb.compare(policies, log.split(seed=0)[1]) for log in (parted, whole))
    assert ours.best == theirs.best == "greedy"
    pd.testing.assert_frame_equal(ours.to_frame(), theirs.to_frame(), rtol=0, atol=1e-9)


def test_conjugate_fit(client, frame, folder):
    logs = bb.read_log(folder, context="device"), bb.Log.from_frame(frame, context="device")
    assert_same_fit(*(bb.rewards.BetaBernoulli().fit(log, seed=0) for log in logs))


def test_laplace_fit(parted, posterior):
    fitted = bb.rewards.Logistic().fit(parted.split(seed=0)[0], seed=0)
    assert fitted.method == "laplace"
    assert_same_fit(fitted, posterior)


@pytest.mark.parametrize(
    "settings", [{"strength": 0.01, "steps": 6}, pytest.param({}, marks=pytest.mark.slow)]
)
def test_crm_fit(client, folder, whole, settings):
    parted = bb.read_log(folder, **COLUMNS).persist()
    ours, theirs = (bb.BayesianCRM(**settings).fit(log, seed=0) for log in (parted, whole))
    chances = (policy.probability_matrix(SAMPLE) for policy in (ours, theirs))
    np.testing.assert_allclose(*chances, rtol=0, atol=1e-3)
    assert ours.certificate.lower == pytest.approx(theirs.certificate.lower, abs=1e-3)


def test_nuts_is_refused(parted):
    with pytest.raises(bb.DataError, match=r"nuts.*partitioned.*laplace"):
        bb.rewards.Logistic().fit(parted, "nuts")


def test_a_workers_refusal_reaches_the_user(client, frame):
    bad = frame.assign(propensity=frame.propensity.mask(frame.index == 2000, 7))
    with pytest.raises(bb.DataError, match="row 2000"):
        bb.Log.from_frame(dd.from_pandas(bad, npartitions=2), **COLUMNS)


def test_a_worker_killed_midway(client, frame, whole, posterior, tmp_path):
    """Each read of a partition uses up a ticket, and the worker that takes the last one dies."""

    def read(partition):
        for ticket in sorted(tmp_path.iterdir(), reverse=True):
            try:
                ticket.unlink()
            except FileNotFoundError:
                continue
            if ticket.name == "0":
                os._exit(1)
            break
        return partition

    def with_a_death(work):
        for number in range(6):
            (tmp_path / str(number)).touch()
        result = work()
        assert not list(tmp_path.iterdir())
        return result

    source = dd.from_pandas(frame, npartitions=4)
    log = bb.Log.from_frame(source.map_partitions(read, meta=source._meta), **COLUMNS)
    (train, test), policy = log.split(seed=0), bb.Greedy(posterior)
    before = set(client.run(os.getpid).values())
    assert_same_fit(with_a_death(lambda: bb.rewards.Logistic().fit(train, seed=0)), posterior)
    result = with_a_death(lambda: bb.evaluate(policy, test))
    assert_same_evaluation(result, bb.evaluate(policy, whole.split(seed=0)[1]))
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != before
