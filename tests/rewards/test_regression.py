"""The built-in regressions, against closed forms and simulations with known truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayesbandit as bb
from bayesbandit.inference.likelihoods import GAMMA, POISSON, site
from bayesbandit.inference.units import SQUARES
from bayesbandit.rewards import Hurdle, Linear, Logistic, Poisson

FAMILIES = {
    Linear: (lambda s: 3 + s, lambda m, rng: rng.normal(m, 0.7), lambda m: 0.7 + 0 * m),
    Logistic: (
        lambda s: expit(s - 1),
        lambda m, rng: rng.random(m.shape) < m,
        lambda m: np.sqrt(m - m * m),
    ),
    Poisson: (lambda s: np.exp(1 + s), lambda m, rng: rng.poisson(m), np.sqrt),
    Hurdle: (
        lambda s: 0.4 * np.exp(3 + s),
        lambda m, rng: (rng.random(m.shape) < 0.4) * rng.gamma(4, m / 1.6),
        lambda m: m * np.sqrt(1.25 / 0.4 - 1),
    ),
}
families = pytest.mark.parametrize("model", FAMILIES, ids=lambda model: model.__name__)


def simulate(model, rows, seed=0, actions=4, **optional):
    rng = np.random.default_rng(seed)
    weights, x = 0.3 * rng.normal(size=(4, actions)), rng.normal(size=(rows, 3))
    expected, action = (
        FAMILIES[model][0](weights[0] + x @ weights[1:]),
        rng.integers(actions, size=rows),
    )
    reward = FAMILIES[model][1](expected[np.arange(rows), action], rng)
    log = bb.Log.from_arrays(
        context=x, action=action, reward=reward, propensity=1 / actions, **optional
    )
    return log, expected


def assert_solves_the_whole_model(posterior, log):
    """The block algebra equals one dense Bayesian linear regression on every effect."""
    gaussian = posterior.parts[""]
    layout, x = gaussian.layout, gaussian.design(log.context.numbers)
    count, width = len(log.actions), x.shape[1]
    shared = layout.loading[:, None] * layout.selection.T
    to_theta = np.hstack([shared.reshape(count * width, -1), np.eye(count * width)])
    centre, prior = (
        np.append(table[layout.effects], table[-count:])
        for table in gaussian.stand_in * [gaussian.sd, gaussian.sd**2]
    )
    rows = np.einsum("ri,aie->rae", x, to_theta.reshape(count, width, -1))
    design, y = (
        rows[np.arange(len(log)), log.action],
        (log.reward - gaussian.offset) / gaussian.unit,
    )
    covariance = np.linalg.inv(design.T @ design / gaussian.noise**2 + np.diag(1 / prior))
    mean = gaussian.offset + gaussian.unit * rows @ covariance @ (
        design.T @ y / gaussian.noise**2 + centre / prior
    )
    sd = gaussian.unit * np.sqrt(np.einsum("rae,ef,raf->ra", rows, covariance, rows))
    predicted = posterior.predict(log)
    np.testing.assert_allclose(predicted["mean"], mean, atol=1e-8)
    np.testing.assert_allclose(predicted["parameter_sd"], sd, atol=1e-8)


@pytest.mark.parametrize(
    "model", [Linear(), Linear(pooled=False), Linear(interactions=False)], ids=repr
)
@pytest.mark.parametrize(
    "features", [None, [[0, 1.0], [1, 3], [0, 2], [5, 2]]], ids=["plain", "traits"]
)
def test_linear_is_exact_in_batch_and_row_by_row(model, features):
    log, _ = simulate(Linear, 130, action_features=features)
    assert_solves_the_whole_model(model.fit(log, "laplace"), log)
    streamed = model.prior(range(4), 3, action_features=features)
    streamed.observe_log(log)
    assert_solves_the_whole_model(streamed, log)


@families
@pytest.mark.parametrize("streamed", [False, True], ids=["fitted", "streamed"])
def test_it_finds_the_truth_and_splits_its_uncertainty(model, streamed):
    covered = []
    for seed in range(6):
        log, expected = simulate(model, 2_000, seed)
        posterior = model().prior(range(4), 3) if streamed else model().fit(log, "laplace")
        if streamed:
            posterior.observe_log(log)
        assert all(check.passed for check in posterior.checks)
        found, truth = posterior.predict(log.head(300)), expected[:300]
        covered.append(((found.lower < truth) & (truth < found.upper)).mean())
        assert found["mean"].mean() == pytest.approx(truth.mean(), rel=0.08)
        assert found.intrinsic_sd.mean() == pytest.approx(FAMILIES[model][2](truth).mean(), rel=0.1)
    assert 0.9 < np.mean(covered) < 0.995
    total = np.hypot(found.parameter_sd, found.intrinsic_sd)[:5]
    drawn = posterior.sample_rewards(log.head(5), draws=4_000, seed=0)
    np.testing.assert_allclose(drawn.std("draw"), total, rtol=0.15)


@pytest.mark.parametrize("rate", [0.005, 0.5, 0.995])
def test_the_prior_suits_any_click_rate(rate):
    rng = np.random.default_rng(0)
    x, action, reward = (
        rng.normal(size=(10_000, 8)),
        rng.integers(30, size=10_000),
        rng.random(10_000) < rate,
    )
    found = (
        Logistic()
        .fit(bb.Log.from_arrays(context=x, action=action, reward=reward, propensity=1 / 30))
        .predict(x[:500])
    )
    assert abs(found["mean"].mean() - reward.mean()) < 0.05 * min(rate, 1 - rate)
    assert ((found.lower < rate) & (rate < found.upper)).mean() > 0.95


@families
def test_extreme_logs_settle(model):
    rng = np.random.default_rng(0)
    x, action = rng.lognormal(0, 2, (3_000, 2)), np.append(rng.integers(3, size=2_990), [3] * 10)
    for reward in (
        action == 3,
        x[:, 0] > 1,
        0 * action,
        (action == 3) * (1 if model is Logistic else 5_000),
    ):
        log = bb.Log.from_arrays(context=x, action=action, reward=reward, propensity=0.25)
        posterior = model().fit(log, "laplace")
        assert all(check.passed for check in posterior.checks if "convergence" in check.name)
        assert np.isfinite(posterior.predict(x[:50]).to_dataarray()).all()


@pytest.mark.parametrize("model", [Linear, Logistic, Hurdle])
def test_units_do_not_matter(model):
    log, _ = simulate(model, 300)
    gain, shift = {Linear: (1e-4, 7), Logistic: (1, 0), Hurdle: (60, 0)}[model]
    x = log.context.numbers * [1e6, 1e-5, 1] + [0, 0, 1e5]
    other = bb.Log.from_arrays(
        context=x, action=log.action, reward=log.reward * gain + shift, propensity=0.25
    )

    def chances(log):
        online = bb.ThompsonSampling(model().prior(range(4), 3))
        found = [bb.ThompsonSampling(model().fit(log, "laplace")).probability_matrix(log)]
        for rows in (slice(1), slice(1, 3), slice(3, 300)):
            online.update_from(log.take(rows))
            found.append(online.probability_matrix(log))
        return found

    np.testing.assert_allclose(chances(log), chances(other), atol=1e-5)


def test_labels_are_matched_and_a_new_action_comes_from_the_population():
    reward = np.repeat([5.0, -5.0], 50) + np.random.default_rng(0).normal(0, 0.3, 100)
    log = bb.Log.from_arrays(action=["a"] * 50 + ["b"] * 50, reward=reward, propensity=0.5)
    found = Linear().fit(log, "laplace").predict([{}], ["b", "a", "c"]).isel(row=0)
    assert found["action"].values.tolist() == ["b", "a", "c"]
    np.testing.assert_allclose(found["mean"], [-5, 5, 0], atol=0.2)
    assert found.lower[2] < -5 < 5 < found.upper[2]


def test_a_new_action_borrows_from_those_with_its_features():
    rng = np.random.default_rng(0)
    length, action = np.linspace(-1, 1, 12), rng.integers(12, size=1_200)
    features = pd.DataFrame({"length": length})
    log = bb.Log.from_arrays(
        action=action,
        reward=rng.normal(3 * length[action]),
        propensity=1 / 12,
        action_features=features,
    )
    posterior = Linear().fit(log)
    described = posterior.predict([{}], ["new"], features={"new": {"length": 0.8}}).squeeze()
    unknown = posterior.predict([{}], ["new"]).squeeze()
    assert described["mean"] == pytest.approx(2.4, abs=0.2)
    assert described.parameter_sd < 0.4
    assert unknown.lower < -3 < 3 < unknown.upper
    odd = posterior.predict({}, [11, "odd"], features={11: {"length": 1}, "odd": {"length": 30}})
    np.testing.assert_allclose(odd["mean"][0, 0], posterior.predict({})["mean"][0, 11])


@pytest.fixture
def devices():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"device": rng.choice(["phone", "tablet"], 800), "age": rng.normal(40, 9, 800)}
    )
    reward = rng.normal(2.0 * (frame.device == "phone") + frame.age / 10)
    return bb.Log.from_arrays(
        context=frame, action=rng.integers(2, size=800), reward=reward, propensity=0.5
    )


def test_a_new_category_or_gap_is_uncertain_and_then_learned(devices):
    posterior = Linear().fit(devices)
    known = posterior.predict([{"device": "phone", "age": 30}]).isel(row=0)
    found = posterior.predict(
        pd.DataFrame({"age": [30, 30, None], "device": ["phone", "tv", "phone"]})
    )
    np.testing.assert_allclose(found.isel(row=0).to_dataarray(), known.to_dataarray())
    assert (found.parameter_sd[1:] > 4 * known.parameter_sd).all()

    policy = bb.ThompsonSampling(posterior)
    for turn in range(100):
        policy.update({"device": "tv", "age": 30}, turn % 2, 9.0)
    after = policy.posterior.predict(
        [{"device": name, "age": 30} for name in ("tv", "watch", "phone")]
    )
    np.testing.assert_allclose(after["mean"][[0, 2]], [[9, 9], known["mean"]], atol=0.3)
    assert (after.parameter_sd[1] > 4 * after.parameter_sd[0]).all()


def test_a_column_that_never_varied_is_uncertain_when_it_does():
    reward = np.random.default_rng(0).normal(size=1_000)
    log = bb.Log.from_arrays(
        context=np.zeros((1_000, 1)), action=[0] * 1_000, reward=reward, propensity=1
    )
    usual, holiday = Linear().fit(log).predict([[0], [1]]).parameter_sd
    assert holiday > 10 * usual


def test_named_columns_take_their_kind_from_their_first_value(devices):
    policy = bb.ThompsonSampling(Linear().prior([0, 1], ["device", "age"]))
    assert policy.decide({"device": "tv", "age": 3}).propensity == pytest.approx(0.5)
    policy.update({"device": "phone", "age": None}, 0, 6.0)
    policy.update_from(devices)
    assert policy.encoder.numeric == ("age",)
    batch = Linear().fit(devices).predict(devices)["mean"]
    np.testing.assert_allclose(policy.posterior.predict(devices)["mean"], batch, atol=0.1)


def test_ips_weighting_corrects_a_wrong_model_and_stays_honest():
    """The reward is curved in x and the logger follows x, so a straight line is misled."""
    errors, covered = {None: [], "ips": []}, []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-1, 1, 2_000)
        chance = 0.05 + 0.9 * expit(8 * (np.abs(x) - 0.7))
        action = rng.random(2_000) < chance
        reward = np.where(action, 3 * x**2, 1.2) + rng.normal(0, 0.3, 2_000)
        propensity = np.where(action, chance, 1 - chance)
        log = bb.Log.from_arrays(
            context=x[:, None], action=action * 1, reward=reward, propensity=propensity
        )
        for weighting, found in errors.items():
            at_zero = Linear().fit(log, weighting=weighting).predict([[0.0]], [1]).squeeze()
            found.append(
                abs(at_zero["mean"] - 1)
            )  # The best line under uniform actions is flat at 1.
        covered.append(at_zero.lower < 1 < at_zero.upper)
    assert np.mean(errors["ips"]) < 0.1 < 0.5 < np.mean(errors[None])
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize("model", [Logistic, Linear])
def test_ips_weighting_does_not_discount_rare_clicks(model):
    rng = np.random.default_rng(0)
    context, action = (
        {"country": rng.integers(20, size=3_000).astype(str)},
        rng.integers(6, size=3_000),
    )
    log = bb.Log.from_arrays(
        context=context, action=action, reward=rng.random(3_000) < 0.01, propensity=1 / 6
    )
    found = model().fit(log, weighting="ips").predict(log)
    assert found["mean"].mean() == pytest.approx(log.reward.mean(), rel=0.15)
    assert ((found.lower < 0.01) & (found.upper > 0.01)).mean() > 0.9


@pytest.mark.parametrize("mean", [-500, 500])
@pytest.mark.parametrize(("likelihood", "reward"), [(POISSON, 30), (GAMMA, 30)])
def test_a_reward_pins_a_score_that_an_outlier_put_far_away(likelihood, reward, mean):
    information, residual = site(likelihood.code, reward, mean, 1e5, 10.0)
    assert mean + residual == pytest.approx(np.log(reward), abs=0.1)
    assert information == pytest.approx(reward if likelihood is POISSON else 1, rel=0.1)


@families
def test_a_sentinel_in_an_idle_column_does_no_harm(model):
    log, expected = simulate(model, 3_000)
    idle = np.random.default_rng(1).normal(size=3_000)
    idle[1_500::50] = 9_999
    x = np.column_stack([log.context.numbers, idle])
    posterior = model().prior(range(4), 4)
    posterior.observe_log(
        bb.Log.from_arrays(context=x, action=log.action, reward=log.reward, propensity=0.25)
    )
    error = posterior.predict(x[:300])["mean"] - expected[:300]
    assert abs(error).mean() < 0.3 * expected.std()


def test_covariances_stay_positive_definite_without_refreshes():
    log, _ = simulate(Logistic, 1_000)
    gaussian, rng = Logistic().fit(log).parts[""], np.random.default_rng(0)
    gaussian.units[SQUARES, 0] = np.inf
    for x in rng.normal(size=(50_000, 1)) + 1e-7 * rng.normal(size=(50_000, 3)):
        gaussian.observe(x, 0, float(x[0] > 0.5))
    assert np.linalg.eigvalsh(gaussian.conditional()[2]).min() > 0
    assert np.linalg.eigvalsh(gaussian.shared[:-1]).min() > 0


@pytest.mark.parametrize(("model", "bad"), [(Logistic, 0.5), (Poisson, 1.5), (Hurdle, -1)])
def test_rewards_outside_the_likelihood_are_refused(model, bad):
    log = bb.Log.from_arrays(action=[0, 1], reward=[1, bad], propensity=0.5)
    policy = bb.ThompsonSampling(model().prior([0, 1]))
    with pytest.raises(bb.DataError, match=r"'reward'.*row 1"):
        model().fit(log)
    with pytest.raises(bb.DataError, match=r"'reward'.*row 1"):
        policy.update_from(log)
    with pytest.raises(bb.DataError, match=model.__name__):
        policy.update(None, 0, bad)
    assert policy.posterior.rows == 0


def test_a_model_too_large_for_memory_is_refused():
    with pytest.raises(bb.DataError, match="too many"):
        Linear().prior(range(5_000), 1_000)
