import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesbandit as bb
from bayesbandit.rewards import BetaBernoulli

FRAME = pd.DataFrame(
    {
        "slot": [1, 1, 1, 2, 2],
        "member": [True, True, True, False, False],
        "action": list("aabab"),
        "reward": [1, 1, 0, 0, 1],
        "propensity": 0.5,
    }
)
LOG = bb.Log.from_frame(FRAME, context=["slot", "member"])


def test_each_context_and_action_has_its_own_beta():
    streamed = bb.Greedy(BetaBernoulli(2, 3).prior(["a", "b"], ["slot", "member"]))
    for row in FRAME.to_dict("records"):
        streamed.update(row, row["action"], row["reward"])
    asked = pd.DataFrame({"slot": [1, 2, 1, 9], "member": [True, False, False, True]})
    exact = stats.beta([[4, 2], [2, 3], [2, 2], [2, 2]], [[3, 4], [4, 3], [3, 3], [3, 3]])
    for posterior in (BetaBernoulli(2, 3).fit(LOG), streamed.posterior):
        found = posterior.predict(asked)
        np.testing.assert_allclose(found["mean"], exact.mean())
        np.testing.assert_allclose(found.parameter_sd, exact.std())
        np.testing.assert_allclose(found.lower, exact.ppf(0.025))
        total = found.parameter_sd**2 + found.intrinsic_sd**2
        np.testing.assert_allclose(total, exact.mean() * (1 - exact.mean()))


def test_the_pymc_model_has_the_same_posterior():
    posterior = BetaBernoulli(2, 3).fit(LOG)
    density = posterior.model.compile_logp(jacobian=False, mode="FAST_COMPILE")
    exact = stats.beta([[4, 2], [2, 3]], [[3, 4], [4, 3]])
    rates = np.random.default_rng(0).random((3, 2, 2))
    gaps = [density({"rate_logodds__": np.log(x / (1 - x))}) - exact.logpdf(x).sum() for x in rates]
    assert np.ptp(gaps) < 1e-8
    np.testing.assert_allclose(
        posterior.idata["posterior"]["rate"].mean(["chain", "draw"]), exact.mean(), atol=0.03
    )


def test_a_new_action_gets_the_population_of_rates():
    rng = np.random.default_rng(0)
    rates, action = rng.beta(4, 396, 100), rng.integers(100, size=200_000)
    log = bb.Log.from_arrays(
        action=action, reward=rng.random(200_000) < rates[action], propensity=0.01
    )
    new = BetaBernoulli().fit(log).predict([{}], ["new"]).squeeze()
    np.testing.assert_allclose([new.lower, new.upper], stats.beta(4, 396).interval(0.95), rtol=0.25)


def test_weighted_rows_count_for_their_effective_number():
    log = bb.Log.from_arrays(action=[0, 0], reward=[1, 0], propensity=0.5, weight=[4, 1])
    effective = 25 / 17
    found = BetaBernoulli(1, 1).fit(log).predict([{}])["mean"].item()
    assert found == pytest.approx((1 + 0.8 * effective) / (2 + effective))


def test_a_continuous_column_is_refused():
    log = bb.Log.from_arrays(
        context=np.arange(2_000.0)[:, None], action=[0] * 2_000, reward=0, propensity=1
    )
    with pytest.raises(bb.DataError, match="'x0' has 2,000 levels"):
        BetaBernoulli().fit(log)
