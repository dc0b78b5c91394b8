from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import bayesbandit as bb
from bayesbandit.crm.objectives import OBJECTIVES
from benchmarks.crm_worlds import labelled, logged, many_actions, tabular

TASK = tabular(1_500, 4, 3, 0.3, "unrelated", seed=0, signal=3)
X = TASK.log.context.numbers


def fit(log, logger=None, **settings):
    return bb.BayesianCRM(**settings).fit(log, logger, seed=0)


def relogged(**changes):
    log = TASK.log
    columns = {"action": log.action, "reward": log.reward, "propensity": log.propensity}
    return bb.Log.from_arrays(**{"context": X, **columns, **changes})


@pytest.fixture(scope="module")
def chances():
    return fit(TASK.log).probability_matrix(X)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_every_objective_closes_most_of_the_gap_to_the_best_policy(objective):
    start, best = TASK.value(TASK.logger), TASK.rewards.max(1).mean()
    assert TASK.value(fit(TASK.log, TASK.logger, objective=objective)) > start + 0.7 * (
        best - start
    )


def test_the_units_of_rewards_do_not_matter(chances):
    policy = fit(relogged(reward=1_000 + 50 * TASK.log.reward))
    np.testing.assert_allclose(policy.probability_matrix(X), chances, atol=1e-4)


def test_the_units_of_features_do_not_matter(chances):
    x = X * [1e-6, 1, 1e6] + [0, 1e4, 1e9]
    np.testing.assert_allclose(fit(relogged(context=x)).probability_matrix(x), chances, atol=1e-3)


def test_a_constant_column_has_no_effect_even_once_it_varies():
    logger = bb.SoftmaxPolicy(np.vstack([TASK.logger.weights, np.ones(4)]))
    policy = fit(relogged(context=np.c_[X, np.full(len(X), 0.1)]), logger)
    same, other = (policy.probability_matrix(np.c_[X, np.full(len(X), x)]) for x in (0.1, 1e6))
    np.testing.assert_array_equal(same, other)


@pytest.mark.parametrize("source", ["weights", "policy", "probabilities", "propensities"])
def test_a_strong_prior_returns_the_logger(source):
    wanted = TASK.logger.probability_matrix(X)
    log = relogged(logging_probabilities=wanted) if source == "probabilities" else TASK.log
    loggers = {"weights": TASK.logger, "policy": bb.SoftmaxPolicy(TASK.logger.weights, floor=1e-9)}
    policy = fit(log, loggers.get(source), objective="ips-lpr", strength=1e4)
    np.testing.assert_allclose(policy.probability_matrix(X), wanted, atol=0.02)


def test_a_logger_is_matched_by_the_names_of_its_features_and_actions():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    logger = bb.SoftmaxPolicy(TASK.logger.weights[::-1, ::-1], None, [3, 2, 1, 0], ["c", "b", "a"])
    policy = fit(relogged(context=frame), logger, objective="ips-lpr", strength=1e4)
    wanted = TASK.logger.probability_matrix(X)
    np.testing.assert_allclose(policy.probability_matrix(frame), wanted, atol=1e-3)


def test_the_logging_prior_wins_where_actions_are_many():
    task = many_actions(seed=0, rows=1_500)
    ours, *others = (
        task.value(fit(task.log, task.logger, objective=name))
        for name in ("variational", "poem", "ips-l2")
    )
    assert ours > max(others) + 0.15


def test_a_learned_logger_is_improved_on_where_actions_are_many():
    """With fewer rows than weights, the learned logger's argmax is worth only 0.42."""
    task = many_actions(seed=2)
    assert task.value(fit(task.log)) > task.argmax_value(task.logger) - 0.01 > 0.44


def test_defaults_beat_a_weighted_classifier():
    gaps = []
    for seed, logger in enumerate(["uniform", "unrelated", "opposed", "aligned", "good"]):
        task = tabular(3_000, 10, 5, 0.15, logger, seed)
        log = task.log
        peer = LogisticRegression().fit(
            log.context.numbers, log.action, log.reward / log.propensity
        )
        gaps.append(task.value(fit(log)) - task.value_of(peer.predict(task.contexts)))
    assert np.mean(gaps) > 0


def test_noise_leaves_the_policy_at_the_logger():
    task = tabular(3_000, 10, 5, 0.01, "unrelated", seed=1, signal=0)
    policy = fit(task.log, task.logger)
    gap = policy.probability_matrix(task.contexts) - task.logger.probability_matrix(task.contexts)
    assert abs(gap).sum(1).mean() / 2 < 0.1
    assert not {check.name: check.passed for check in policy.checks}["validation"]


def test_sparse_context_learns_as_well_as_dense():
    wide = sparse.hstack([X, sparse.csr_array((len(X), 5_000))], format="csr")
    fresh = sparse.hstack([TASK.contexts, sparse.csr_array((5_000, 5_000))], format="csr")
    policy = fit(relogged(context=wide))
    assert TASK._replace(contexts=fresh).value(policy) > TASK.value(fit(TASK.log)) - 0.02


def test_an_action_is_judged_only_where_it_was_available():
    """The best action is on offer a fifth of the time, and pays less than the others in all."""
    rng = np.random.default_rng(0)
    available = np.c_[rng.random(2_000) < 0.2, np.ones((2_000, 2), bool)]
    decided = bb.Uniform(range(3), seed=0).decide_many(np.empty((2_000, 0)), available)
    reward = rng.random(2_000) < np.array([0.8, 0.5, 0.2])[decided.action]
    log = bb.Log.from_arrays(**decided, reward=reward, available=available)
    chances = fit(log).probability_matrix(log)
    assert (chances[~available] == 0).all()
    assert (chances.argmax(1) == np.where(available[:, 0], 0, 1)).all()


def test_action_features_share_what_is_learned():
    rng = np.random.default_rng(0)
    traits, x = rng.normal(size=(60, 2)), rng.normal(size=(3_000, 2))
    rewards = 1 / (1 + np.exp(2 - x @ traits.T))
    log = logged(bb.SoftmaxPolicy(np.zeros((2, 60))), x[:1_500], rewards[:1_500], seed=1)
    task = TASK._replace(contexts=x[1_500:], rewards=rewards[1_500:])
    columns = {"action": log.action, "reward": log.reward, "propensity": log.propensity}
    described = bb.Log.from_arrays(context=x[:1_500], **columns, action_features=traits)
    assert task.value(fit(described)) > task.value(fit(log)) + 0.05


def test_weights_undo_the_subsampling_of_one_action():
    """The worse action's failures were mostly dropped, so unweighted it looks the better."""
    action, reward = (
        np.repeat([0, 0, 1, 1], [600, 400, 400, 60]),
        np.repeat([1, 0, 1, 0], [600, 400, 400, 60]),
    )
    weight = np.where((action == 1) & (reward == 0), 10.0, 1.0)
    log = bb.Log.from_arrays(action=action, reward=reward, propensity=0.5, weight=weight)
    assert fit(log).probability_matrix(log)[0, 0] > 0.9


def test_centres_learn_what_no_linear_policy_can():
    x = np.random.default_rng(0).normal(size=(4_000, 2))
    y = (x[:, 0] * x[:, 1] > 0).astype(int)
    task = labelled(x[:2_000], y[:2_000], x[2_000:], y[2_000:], 20, seed=0, penalty=100)
    policy = fit(task.log, centres=40)
    assert task.value(fit(task.log)) < 0.75 < 0.9 < task.value(policy)
    assert policy.kernel.distances(policy.kernel.place(x)).min() > 1e-12


def test_no_centre_is_one_users_context():
    user = np.arange(len(X)) % 50
    policy = fit(relogged(context=X[user], user=user), centres=5, strength=1)
    assert (policy.kernel.distances(policy.kernel.place(X[:50])) > 1e-9).all()
    assert not len(
        fit(relogged(context=X[user], user=user), centres=150, strength=1).kernel.centres
    )


def test_a_policy_that_has_stood_still_since_it_logged_is_the_prior():
    logger = bb.ThompsonSampling(bb.rewards.Logistic().fit(TASK.log.head(200), "laplace", seed=0))
    log = logged(logger, TASK.contexts[:500], TASK.rewards[:500], seed=0)
    policy = fit(log, logger, objective="ips-lpr", strength=1e4)
    assert "prior" not in [check.name for check in policy.checks]
    assert abs(policy.probability_matrix(X) - logger.probability_matrix(X)).mean() < 0.05


def test_unseen_actions_and_levels_are_unremarkable():
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.where(X[:, 1] > 0, "up", "down")})
    policy = fit(relogged(context=frame, actions=range(5)))
    assert policy.probability_matrix(frame)[:, 4].mean() < 0.02
    assert policy.decide({"x": None, "kind": "new"}).action in range(4)


@pytest.mark.parametrize("rows", [1, 2, 7])
@pytest.mark.parametrize("centres", [0, 10])
def test_a_tiny_log_gives_a_policy_and_promises_nothing(rows, centres):
    policy = fit(TASK.log.head(rows), centres=centres)
    np.testing.assert_allclose(policy.probability_matrix(X).sum(1), 1)
    assert policy.certificate.lower < 0.05


def test_a_log_with_no_rewards_leaves_the_policy_at_the_logger():
    policy = fit(relogged(reward=0), TASK.logger)
    assert abs(policy.probability_matrix(X) - TASK.logger.probability_matrix(X)).mean() < 0.02


@pytest.mark.parametrize(
    "settings",
    [{"objective": "dr"}, {"strength": 0}, {"holdout": 1}, {"level": 95}, {"centres": 10**6}],
    ids=str,
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        bb.BayesianCRM(**settings)


def test_bad_input_is_refused():
    with pytest.raises(bb.DataError, match="estimate_propensities"):
        fit(replace(TASK.log, propensity=None))
    with pytest.raises(bb.DataError, match="none of the log's actions"):
        fit(TASK.log, bb.SoftmaxPolicy(TASK.logger.weights, actions=list("abcd")))
    with pytest.raises(TypeError, match="SoftmaxPolicy"):
        fit(TASK.log, TASK.logger.weights)


def test_estimated_propensities_are_near_the_true_ones_and_void_the_guarantee():
    log = bb.estimate_propensities(replace(TASK.log, propensity=None))
    assert abs(log.propensity - TASK.log.propensity).mean() < 0.04
    assert "estimates" in str(fit(log).certificate)


def test_estimated_propensities_do_not_fit_noise():
    task = tabular(1_000, 5, 50, 0.3, "uniform", seed=0)
    assert abs(bb.estimate_propensities(task.log).propensity - 0.2).mean() < 0.02


@pytest.mark.parametrize("partitions", [2, 5])
def test_a_partitioned_log_gives_the_same_policy(partitions, monkeypatch):
    dask, dd = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    frame = TASK.log.to_frame().assign(kind=np.where(np.arange(len(X)) < 100, "early", "late"))
    context, settings = list(frame.columns[3:]), {2: {}, 5: {"centres": 10, "strength": 0.01}}
    whole = fit(bb.Log.from_frame(frame, context=context), **settings[partitions])
    with dask.config.set(scheduler="synchronous"):
        log = bb.Log.from_frame(dd.from_pandas(frame, partitions), context=context).persist()
        monkeypatch.delattr(type(log), "collect")
        parted = fit(log, **settings[partitions])
    wanted = whole.probability_matrix(frame)
    np.testing.assert_allclose(parted.probability_matrix(frame), wanted, atol=1e-6)
    assert parted.certificate.lower == pytest.approx(whole.certificate.lower, abs=1e-6)


def test_real_clicks_are_not_overfitted(shared):
    frame = pd.read_csv(shared / "data/open-bandit/bts-men.csv.gz")
    context = ["position", *(f"user_feature_{n}" for n in range(4))]
    roles = {"action": "item_id", "reward": "click", "propensity": "propensity_score"}
    policy = fit(bb.Log.from_frame(frame, **roles, context=context, categorical=context))
    assert policy.probability_matrix(frame).max(1).mean() < 0.5
    assert not policy.certificate.clears_logger


@pytest.mark.slow
def test_fashion_mnist():
    from benchmarks.datasets import fashion_mnist

    try:
        task = labelled(*fashion_mnist(), 1_000, seed=0, penalty=1 / 0.008)
    except FileNotFoundError:
        pytest.skip("Fashion-MNIST is not installed")
    policy = fit(task.log, task.logger)
    assert task.value(task.logger) < 0.53
    assert 0.79 < policy.certificate.lower < task.value(policy)
    assert task.value(policy) > 0.825
