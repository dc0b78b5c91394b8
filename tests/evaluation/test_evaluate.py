"""`evaluate` and `compare` as a user meets them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import bayesbandit as bb
from bayesbandit.inference.checks import Check

WEIGHTS = np.array([[1.5, 0.0, -1.5], [0.0, 1.0, 0.0]])
TITLES = ["drama", "news", "sport"]
LOGGER = bb.SoftmaxPolicy(0.2 * WEIGHTS[::-1], actions=TITLES, context=["age", "hour"])
GOOD = bb.SoftmaxPolicy(2 * WEIGHTS, actions=TITLES, context=["age", "hour"])
BAD = bb.SoftmaxPolicy(-2 * WEIGHTS, actions=TITLES, context=["age", "hour"])


def plays(rows=3_000, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2))
    chances = softmax(x @ LOGGER.weights, axis=1)
    logged = np.arange(rows), (chances.cumsum(1) < rng.random((rows, 1))).sum(1)
    return pd.DataFrame(x, columns=["age", "hour"]).assign(
        action=np.array(TITLES)[logged[1]],
        reward=(rng.random(rows) < expit(x @ WEIGHTS - 1)[logged]).astype(float),
        propensity=chances[logged],
        user=rng.integers(500, size=rows),
        weight=rng.uniform(1, 3, rows),
    )


def as_log(frame, **more):
    return bb.Log.from_frame(frame, context=["age", "hour"], **more)


def truth(policy):
    x = np.random.default_rng(9).normal(size=(200_000, 2))
    return (policy.probability_matrix(x) * expit(x @ WEIGHTS - 1)).sum(1).mean()


@pytest.fixture(scope="module")
def log():
    return as_log(plays())


def test_verdicts(log):
    good, bad, same = (bb.evaluate(policy, log) for policy in (GOOD, BAD, LOGGER))
    assert (good.verdict, bad.verdict, same.verdict) == ("ship", "keep", "keep")
    assert good.lower < truth(GOOD) < good.upper
    assert good.value == pytest.approx(good.logger.value + good.lift.value)
    assert (good.probability_better, good.expected_loss, good.rows_needed) == (1, 0, 0)
    assert bad.expected_loss == pytest.approx(-bad.lift.value, rel=0.05)
    assert same.lift == (0, 0, 0)
    assert same.value == pytest.approx(log.reward.mean())
    assert good.exposure["logger"].to_dict() == pytest.approx(
        plays()["action"].value_counts(normalize=True).to_dict()
    )
    assert good.exposure["target"].to_numpy() == pytest.approx(GOOD.probability_matrix(log).mean(0))


def test_results_repeat_and_levels_nest(log):
    usual, strict = bb.evaluate(GOOD, log), bb.evaluate(GOOD, log, level=0.999)
    pd.testing.assert_frame_equal(usual.to_frame(), bb.evaluate(GOOD, log).to_frame())
    assert strict.lower < usual.lower < usual.upper < strict.upper


def test_the_rows_said_to_be_needed_do_settle_it():
    slight = bb.SoftmaxPolicy(
        LOGGER.weights + 0.1 * WEIGHTS, actions=TITLES, context=["age", "hour"]
    )
    results = [bb.evaluate(slight, as_log(plays(40, seed))) for seed in range(15)]
    more = int(np.median([r.rows_needed for r in results if r.verdict == "undecided"]))
    assert more < 1_000
    later = [bb.evaluate(slight, as_log(plays(40 + more, seed))).verdict for seed in range(15, 35)]
    assert later.count("ship") >= 12


def test_every_kind_of_target_gives_the_same_answer(log):
    chances = GOOD.probabilities(log)
    frame = chances.to_pandas()[TITLES[::-1]]
    reordered = bb.SoftmaxPolicy(
        2 * WEIGHTS[:, ::-1], actions=TITLES[::-1], context=["age", "hour"]
    )

    def function(context):
        return softmax(context[["age", "hour"]].to_numpy() @ GOOD.weights, axis=1)

    expected = bb.evaluate(GOOD, log).to_frame()
    for target in (chances, chances.values, chances.values[..., None], frame, reordered, function):
        pd.testing.assert_frame_equal(bb.evaluate(target, log).to_frame(), expected, rtol=1e-9)

    best = chances.values.argmax(1)
    chosen = bb.evaluate(np.array(TITLES)[best], log)
    assert chosen.lift == bb.evaluate(np.eye(3)[best], log).lift
    assert chosen.lift == bb.evaluate(lambda x: np.array(TITLES)[function(x).argmax(1)], log).lift


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (np.full((3_000, 3), 0.3), "does not sum to 1"),
        (np.tile([1.5, -0.5, 0], (3_000, 1)), "negative"),
        (np.full((3_000, 2), 0.5), "has shape"),
        (["opera"] * 3_000, "unknown action"),
        (["news"] * 5, "5 actions for 3,000 rows"),
        ("news", "A target is"),
    ],
)
def test_bad_targets_are_refused(log, target, message):
    with pytest.raises(bb.DataError, match=message):
        bb.evaluate(target, log)


def test_other_bad_input_is_refused(log):
    with pytest.raises(bb.DataError, match="missing or infinite"):
        bb.evaluate(GOOD, log, reward_model=np.full((3_000, 3), np.nan))
    with pytest.raises(bb.DataError, match="Expected a log"):
        bb.evaluate(GOOD, plays())
    with pytest.raises(ValueError, match="level"):
        bb.evaluate(GOOD, log, level=95)
    limited = bb.Log.from_arrays(action=[0, 1], reward=[0, 1], propensity=1, available=[[0], [1]])
    with pytest.raises(bb.DataError, match=r"not available \(first in row 1\)"):
        bb.evaluate([0, 0], limited)


def test_training_rows_are_refused_even_after_a_save(log, tmp_path):
    train, test = log.split(0.3, seed=0)
    posterior = bb.rewards.Logistic().fit(train, method="laplace", seed=0)
    bb.ThompsonSampling(posterior).save(tmp_path / "policy.bandit")
    loaded, learned = bb.load(tmp_path / "policy.bandit"), bb.BayesianCRM().fit(train, seed=0)
    for rows in (train, log):
        for target in (loaded, learned, loaded.probabilities):
            with pytest.raises(bb.DataError, match=r"fitted on .* log\.split"):
                bb.evaluate(target, rows)
        with pytest.raises(bb.DataError, match="reward model was fitted"):
            bb.evaluate(GOOD, rows, reward_model=posterior)
        with pytest.raises(bb.DataError, match="'new' was fitted"):
            bb.compare({"old": LOGGER, "new": loaded}, rows)
    result = bb.evaluate(loaded, test)
    assert result.verdict == "ship"
    assert {"direct", "dr", "sndr", "switch_dr", "shrinkage_dr"} < set(result.estimates.index)


def test_the_direct_interval_holds_the_posteriors_uncertainty(log):
    def direct(rows):
        posterior = bb.rewards.Logistic().fit(as_log(plays(rows, 1)), method="laplace", seed=0)
        value, lower, upper = bb.evaluate(GOOD, log, reward_model=posterior).estimates.loc["direct"]
        means = posterior.predict(log)["mean"]
        assert value == pytest.approx(float((means * GOOD.probabilities(log)).sum("action").mean()))
        assert lower < truth(GOOD) < upper
        return upper - lower

    assert direct(600) > 2.5 * direct(20_000)


def test_a_model_is_cross_fitted(log, monkeypatch):
    fitted_on, fit = [], bb.rewards.Logistic.fit

    def watched(model, rows, **options):
        fitted_on.append(rows)
        return fit(model, rows, **options)

    with monkeypatch.context() as patch:
        patch.setattr(bb.rewards.Logistic, "fit", watched)
        result = bb.evaluate(GOOD, log, reward_model=bb.rewards.Logistic())
    expected = 0.0
    for train, test in (fitted_on, fitted_on[::-1]):
        means = bb.rewards.Logistic().fit(train, method="laplace", seed=0).predict(test)["mean"]
        expected += float((means * GOOD.probabilities(test)).sum()) / len(log)
    assert result.estimates.loc["direct", "value"] == pytest.approx(expected)
    assert result.estimates.loc["dr", "value"] == pytest.approx(truth(GOOD), abs=0.03)


def test_a_failed_fit_has_no_say_in_the_verdict(log, monkeypatch):
    rosy = bb.rewards.Logistic().fit(
        as_log(plays(seed=1).eval("reward = 1 - reward")), method="laplace"
    )
    failed = (Check("R-hat", False, "It is <b>2</b>.", "Fit again."),)
    monkeypatch.setattr(type(rosy), "checks", property(lambda _: failed))
    result = bb.evaluate(BAD, log, reward_model=rosy)
    value, lower, upper = result.estimates.loc["direct"]
    assert value > 2 * result.logger.value
    assert (lower, upper, result.verdict) == (0, 1, "keep")
    assert result.lift == bb.evaluate(BAD, log).lift
    assert "failed a check" in repr(result)
    assert "&lt;b&gt;2" in result._repr_html_()


def test_estimated_propensities_are_always_mentioned(log):
    bare = replace(log, propensity=None)
    with pytest.raises(bb.DataError, match="estimate_propensities"):
        bb.evaluate(GOOD, bare)
    estimated = bb.estimate_propensities(bare)
    for result in (bb.evaluate(GOOD, estimated), bb.compare([GOOD, BAD], estimated)):
        figure = result.plot()
        titles = figure.get_suptitle() + figure.axes[0].get_title()
        for shown in (repr(result), result._repr_html_(), result.to_frame().to_csv(), titles):
            assert "no guarantee" in shown


def test_compare_ranks_with_paired_differences(log):
    tweak = bb.SoftmaxPolicy(1.8 * WEIGHTS, actions=TITLES, context=["age", "hour"])
    name = r"<i>$\oops$</i>"
    ranking = bb.compare(
        {name: BAD, "tweak": tweak, "logger": LOGGER, "good": GOOD, "twin": GOOD}, log
    )
    assert list(ranking.to_frame().index) == ["good", "twin", "tweak", "logger", name]
    assert (ranking.best, ranking.verdict, ranking.differences["twin"]) == (
        "good",
        "ship",
        (0, 0, 0),
    )
    gap, best = ranking.differences["tweak"], ranking.results["good"]
    assert gap.lower < truth(tweak) - truth(GOOD) < gap.upper
    assert gap.upper - gap.lower < (best.upper - best.lower) / 10
    assert best.lift.lower < bb.evaluate(GOOD, log).lift.lower
    assert "<i>" not in ranking._repr_html_()
    ranking.plot().draw_without_rendering()


def test_the_best_of_many_equal_policies_is_not_shipped():
    rng, ships, naive = np.random.default_rng(0), 0, 0
    for _ in range(8):
        log = bb.Log.from_arrays(
            action=rng.integers(2, size=600), reward=rng.random(600) < 0.3, propensity=0.5
        )
        ranking = bb.compare(list(rng.integers(2, size=(12, 600))), log, level=0.8)
        ships += ranking.verdict == "ship"
        naive += ranking.results[ranking.best].probability_better > 0.9
    assert ships <= 2 < 4 <= naive


@pytest.mark.parametrize("partitions", [1, 7])
def test_partitioning_changes_nothing(partitions):
    import dask.dataframe as dd

    frame, roles = plays(), {"user": "user", "weight": "weight"}
    whole, parts = as_log(frame, **roles), as_log(dd.from_pandas(frame, partitions), **roles)
    posterior = bb.rewards.Logistic().fit(as_log(plays(seed=1)), method="laplace", seed=0)
    for run in (
        lambda log: bb.evaluate(bb.ThompsonSampling(posterior), log),
        lambda log: bb.evaluate(GOOD, log.filter(lambda chunk: chunk.moments() > 1_000)),
        lambda log: bb.compare({"a": GOOD, "b": BAD.probability_matrix(whole)}, log),
    ):
        pd.testing.assert_frame_equal(
            run(parts).to_frame(), run(whole).to_frame(), rtol=0, atol=1e-9
        )


def test_a_policy_is_asked_for_one_chunk_at_a_time():
    sizes = []

    class Watched(bb.Uniform):
        def probability_matrix(self, contexts, available=None):
            sizes.append(len(contexts))
            return super().probability_matrix(contexts, available)

    log = bb.Log.from_arrays(
        action=np.arange(5_000) % 1_000, reward=np.arange(5_000) % 2, propensity=1e-3
    )
    bb.evaluate(Watched(range(1_000)), log)
    assert sum(sizes) == 5_000
    assert max(sizes) < 1_100
