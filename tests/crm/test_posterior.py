import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.special import softmax

import bayesbandit as bb
from bayesbandit.crm.basis import INTERCEPT
from bayesbandit.crm.objectives import OBJECTIVES
from benchmarks.crm_worlds import tabular

TASK = tabular(300, 3, 2, 0.4, "unrelated", seed=0)
X = TASK.log.context.numbers


def described(context=X):
    """The task's log, with weights, available actions and an action feature."""
    log, rng = TASK.log, np.random.default_rng(0)
    return bb.Log.from_arrays(
        context=context,
        action=log.action,
        reward=log.reward,
        propensity=log.propensity,
        weight=rng.uniform(1, 2, 300),
        available=(rng.random((300, 3)) < 0.8) | np.eye(3, dtype=bool)[log.action],
        action_features=[[0.0], [1.0], [3.0]],
    )


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_gradients_match_finite_differences(objective):
    problem = bb.BayesianCRM(objective=objective, truncation=0.3)._problem(described(), None, 0)
    loss, _ = problem.objective.loss(problem.sample(), 1.0)
    weights = np.random.default_rng(0).normal(size=problem.centre.shape)
    wanted = approx_fprime(weights.ravel(), lambda flat: loss(flat.reshape(weights.shape))[0])
    np.testing.assert_allclose(loss(weights)[1].ravel(), wanted, atol=1e-5)


def test_pm_fit_reaches_the_same_posterior(monkeypatch):
    import pymc as pm

    monkeypatch.setattr("bayesbandit.crm.variational.MOST_PAIRS", 512)  # Less Monte Carlo error.
    monkeypatch.setattr("bayesbandit.crm.variational.NOISE_CELLS", 2**20)
    policy = bb.BayesianCRM(strength=0.01, sharpness=0.5).fit(described(), TASK.logger, seed=0)
    ours = policy.gaussians
    path = []
    pm.fit(
        8_000,
        model=policy.model,
        obj_optimizer=pm.adam(learning_rate=0.01),
        callbacks=[lambda approx, *_: path.append([x.get_value() for x in approx.params])],
        random_seed=0,
        progressbar=False,
    )
    mean, rho = np.mean(path[2_000:], axis=0)
    assert abs(ours.mean - ours.prior_mean).max() > ours.prior_sd
    assert ours.sd.min() < 0.8 * ours.prior_sd
    np.testing.assert_allclose(ours.mean.ravel(), mean, atol=0.1 * ours.prior_sd)
    np.testing.assert_allclose(ours.sd.ravel(), np.logaddexp(0, rho), rtol=0.06)


def test_the_model_takes_a_sparse_context():
    def density(context):
        policy = bb.BayesianCRM(strength=0.01, whiten=False).fit(described(context), seed=0)
        return policy.model.compile_logp(mode="FAST_COMPILE")({"weights": policy.gaussians.mean})

    assert density(sparse.csr_array(X)) == pytest.approx(density(X), rel=1e-3)


def test_the_policy_is_the_softmax_averaged_over_idata():
    crm = bb.BayesianCRM(strength=0.01, sharpness=2, whiten=False)
    policy = crm.fit(TASK.log, seed=0)
    weights = policy.idata["posterior"]["weights"]
    assert weights.coords["feature"].values.tolist() == ["x0", "x1", "(intercept)"]
    logits = np.c_[X, np.full(len(X), INTERCEPT)] @ weights.values[0]
    assert abs(softmax(2 * logits, -1).mean(0) - policy.probability_matrix(X)).mean() < 0.005


def test_arviz_summarises_idata():
    import arviz as az

    policy = bb.BayesianCRM(strength=0.01).fit(described(), seed=0)
    summary = az.summary(policy.idata, kind="stats", round_to="none")
    np.testing.assert_allclose(summary["sd"], policy.gaussians.sd.ravel(), rtol=0.1)


@pytest.mark.parametrize("centres", [0, 8])
def test_a_saved_policy_is_the_same_policy(centres, tmp_path):
    log = bb.Log.from_arrays(
        context=X, action=TASK.log.action, reward=TASK.log.reward * (centres + 1), propensity=0.3
    )
    policy = bb.BayesianCRM(centres=centres).fit(log, seed=0)
    policy.save(tmp_path / "saved.bandit")
    for copy in (bb.load(tmp_path / "saved.bandit"), pickle.loads(pickle.dumps(policy))):
        np.testing.assert_array_equal(copy.probability_matrix(X), policy.probability_matrix(X))
        assert (copy.certificate, copy.checks) == (policy.certificate, policy.checks)
        assert copy.idata.identical(policy.idata)
        assert copy.seen.overlap(log) == 1


def test_a_state_of_the_wrong_shape_is_refused():
    state = bb.BayesianCRM(strength=1).fit(TASK.log, seed=0).to_state()
    with pytest.raises(bb.DataError):
        bb.crm.MixedLogitPolicy.from_state(state | {"draws": state["draws"][1:]})


def test_serving_imports_little(tmp_path):
    bb.BayesianCRM(centres=5, strength=1).fit(TASK.log, seed=0).save(tmp_path / "saved.bandit")
    script = (
        "import sys, bayesbandit as bb; bb.load(sys.argv[1]).decide([0.0, 1.0]);"
        "assert not {'pymc', 'arviz', 'pandas', 'xarray', 'scipy.optimize'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "saved.bandit"], check=True)
