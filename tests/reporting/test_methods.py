"""Each method gets the diagnostics that apply to it."""

import arviz as az
import pymc as pm
import pytest

import bayesbandit as bb
from bayesbandit import reporting

pytestmark = pytest.mark.slow


def build(data):
    rate = pm.Beta("rate", 1, 9, dims="action")
    mean = pm.Deterministic("mean", rate[data.action])
    pm.Bernoulli("reward", mean, observed=data.reward)


@pytest.fixture(scope="module")
def log():
    return bb.simulation.Bernoulli([0.1, 0.2, 0.4]).log(300)


def test_nuts(log, read):
    posterior = bb.rewards.Custom(build).fit(log, "nuts", draws=400, seed=0)
    page = read(bb.report(posterior, log))
    for words in ("R-hat.", "Effective sample size.", "Divergences.", "Bulk ESS", "LOO."):
        assert words in page.text
    assert "Draw" in page.drawn
    assert "Importance sampling" not in page.text
    rhat = az.rhat(posterior.idata)["rate"].values
    assert reporting.summary(posterior)["r_hat"]["rate[1]"] == pytest.approx(rhat[1])
    assert reporting.plot_trace(posterior).axes[0].get_title() == f"rate[{rhat.argmax()}]"


def test_advi(log, read):
    page = read(bb.report(bb.rewards.Custom(build).fit(log, "advi", seed=0)))
    assert "Convergence." in page.text
    assert "Importance sampling." in page.text
    assert {"Loss", "Draws"} <= set(page.drawn)
    assert "R-hat" not in page.text
