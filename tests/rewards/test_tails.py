"""The regressions' heavy-tailed prior, and what it does for effects that stand out."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit

import bayesbandit as bb
from bayesbandit.inference import tails


def posterior(estimate, error, stand_in, sd):
    mean, variance = stand_in[0] * sd, stand_in[1] * sd**2
    after = 1 / (1 / variance + 1 / error**2)
    return np.array([after * (mean / variance + estimate / error**2), after])


@pytest.mark.parametrize("error", [0.001, 0.3, 1.0, 3.0])
@pytest.mark.parametrize("estimate", [0.0, 0.5, -1.5, 2.5])
def test_a_stand_in_gives_the_moments_and_slope_that_the_t_does(estimate, error):
    def integrated(sd):
        prior = stats.t(tails.FREEDOM, scale=sd * np.sqrt(1 - 2 / tails.FREEDOM))
        x = estimate + error * np.linspace(-9, 9, 4001)
        weights = prior.pdf(x) * stats.norm.pdf(x, estimate, error)
        return (
            np.log(weights.sum()),
            np.average(x, weights=weights),
            np.cov(x, aweights=weights, ddof=0),
        )

    sd, before = np.full((1, 1), 0.7), np.array([[[0.2]], [[1.5]]])
    for _ in range(20):
        found = tails.match(posterior(estimate, error, before, sd), sd, before, True)
        before = found[:2]
    mean, variance = posterior(estimate, error, found[:2], sd).ravel()
    _, exact_mean, exact_variance = integrated(0.7)
    assert mean == pytest.approx(exact_mean, abs=0.02 * np.sqrt(exact_variance))
    assert variance == pytest.approx(exact_variance, rel=0.12)  # Its widening is capped.
    slope = (integrated(0.7 * np.exp(0.01))[0] - integrated(0.7 * np.exp(-0.01))[0]) / 0.02
    assert (found[2] - found[3]).item() == pytest.approx(slope, abs=0.15)


@pytest.mark.parametrize("streamed", [False, True], ids=["fitted", "streamed"])
def test_a_few_strong_effects_among_many_actions_are_not_pooled_away(streamed):
    """Under a normal prior, about 89% of these actions' rates are covered."""
    covered = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        weights = 0.03 * rng.normal(size=(8, 20))
        weights[rng.integers(8, size=4), range(4)] = 1
        x, action = rng.normal(size=(10_000, 8)), rng.integers(20, size=10_000)
        truth = expit(x @ weights - 1)
        reward = rng.random(len(x)) < truth[range(len(x)), action]
        log = bb.Log.from_arrays(context=x, action=action, reward=reward, propensity=1 / 20)
        posterior = bb.rewards.Logistic().fit(log.head(600) if streamed else log)
        if streamed:
            posterior.observe_log(log.take(slice(600, None)))
        found = posterior.predict(x[:100], range(4))
        covered.append(((found.lower < truth[:100, :4]) & (truth[:100, :4] < found.upper)).mean())
    assert np.mean(covered) > 0.91


def test_normal_effects_of_many_seldom_shown_actions_are_covered():
    """With five degrees of freedom, about 93% are."""
    covered = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        levels, weights = rng.normal(-2.7, 0.3, 1_500), rng.normal(0, 0.3, (20, 1_500))
        x, action = rng.normal(size=(30_000, 20)), rng.integers(1_500, size=30_000)
        reward = rng.logistic(size=len(x)) < levels[action] + (x * weights.T[action]).sum(1)
        log = bb.Log.from_arrays(context=x, action=action, reward=reward, propensity=1 / 1_500)
        found = bb.rewards.Logistic().fit(log).predict(x[:50], range(1_500))
        truth = expit(levels + x[:50] @ weights)
        covered.append(((found.lower < truth) & (truth < found.upper)).mean())
    assert 0.94 < np.mean(covered) < 0.98


@pytest.mark.parametrize("streamed", [False, True], ids=["fitted", "streamed"])
def test_a_rare_flag_is_not_far_vaguer_as_a_number_than_as_a_category(streamed):
    """Its sd is 0.07, so an ordinary effect for each sd would be 14 times too large."""
    rng = np.random.default_rng(0)
    context = {"age": rng.normal(size=1_000), "vip": 1 * (np.arange(1_000) % 200 == 70)}
    rows = {"action": rng.integers(5, size=1_000), "reward": rng.random(1_000) < 0.2}
    widths = []
    for categorical in ([], ["vip"]):
        log = bb.Log.from_arrays(context=context, categorical=categorical, propensity=0.2, **rows)
        posterior = bb.rewards.Logistic().fit(log.head(20) if streamed else log, "laplace")
        if streamed:
            posterior.observe_log(log.take(slice(20, None)))
        found = posterior.predict({"age": 0, "vip": 1})
        widths.append(float((logit(found.upper) - logit(found.lower)).mean()))
    assert 1 < widths[0] / widths[1] < 4


@pytest.mark.parametrize("model", [bb.rewards.Logistic, bb.rewards.Poisson])
def test_a_rare_success_in_a_rare_level_is_not_taken_for_a_huge_effect(model):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        levels = np.minimum(rng.zipf(1.3, 2_000), 60)
        context = {"x": rng.normal(size=2_000), "country": levels.astype(str)}
        rows = {"action": rng.integers(4, size=2_000), "reward": rng.random(2_000) < 0.02}
        log = bb.Log.from_arrays(context=context, propensity=0.25, **rows)
        posterior = model().prior(range(4), ["x", "country"])
        posterior.observe_log(log)
        assert posterior.predict(log).lower.max() < 0.1


@pytest.mark.parametrize("model", [bb.rewards.Linear, bb.rewards.Logistic])
def test_fits_settle_when_a_strong_effect_could_belong_to_either_of_two_columns(model):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x, action = rng.normal(size=(5_000, 3)), rng.integers(20, size=5_000)
        reward = rng.logistic(size=5_000) < 2 * x[:, 0] * (action == 0)
        context = np.column_stack([x, 100 * x[:, 0]])
        log = bb.Log.from_arrays(context=context, action=action, reward=reward, propensity=0.05)
        assert model().fit(log).checks[0].passed


def test_one_typo_in_a_stream_does_not_erase_its_columns_effect():
    errors = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        x, action = rng.normal(size=(1_500, 4)), rng.integers(4, size=1_500)
        slopes = np.array([0, -0.4, 0.2, 0.4])
        reward = rng.normal(x[:, 0] * slopes[action])
        x[1_000, 0], action[1_000] = 999, 0
        posterior = bb.rewards.Linear().prior(range(4), 4)
        posterior.observe_log(
            bb.Log.from_arrays(context=x, action=action, reward=reward, propensity=0.25)
        )
        low, high = posterior.predict([[-1, 0, 0, 0], [1, 0, 0, 0]])["mean"].values
        errors.append(np.abs((high - low) / 2 - slopes).mean())
    assert np.mean(errors) < 0.08
