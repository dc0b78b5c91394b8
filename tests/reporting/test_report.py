import copy
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest

import bayesbandit as bb
from bayesbandit import reporting
from bayesbandit.inference.checks import Check
from bayesbandit.reporting.markup import number

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

COIN = bb.Log.from_arrays(action=["a", "b"] * 100, reward=[1, 0] * 100, propensity=0.5)


@pytest.fixture(scope="module")
def thompson(posterior, split):
    return bb.report(bb.ThompsonSampling(posterior), split[1])


def test_the_verdict_comes_first_with_the_evaluations_figures(thompson, posterior, split, read):
    result, page = bb.evaluate(bb.ThompsonSampling(posterior), split[1]), read(thompson)
    assert thompson.result.lift == result.lift
    order = [
        "Ship the new policy",
        result.reasons[0],
        f"{number(result.lower)} to {number(result.upper)}",
        f"{number(result.lift.lower, '+')} to {number(result.lift.upper, '+')}",
        f"{result.overlap.effective_rows:,.0f} decisions of a live test",
        "What would change?",
        *(check.finding for check in posterior.checks),
        "Calibration.",
        "Intrinsic uncertainty",
    ]
    rest = page.text
    for words in order:
        _, found, rest = rest.partition(words)
        assert found, words
    assert order[0] in page.text[:60]
    assert "R-hat" not in page.text
    assert all(len(image["alt"]) > 15 for image in page.images)
    assert repr(thompson) == f"Report('Ship the new policy', {len(page.images)} figures)"


@pytest.mark.parametrize(
    ("target", "title"),
    [
        (["b"] * 200, "Keep the current policy"),
        (["a", "a", "b", "b"] * 50, "Undecided"),
        (np.full((200, 2), 0.5), "Keep the current policy"),
        (["b", "a"] * 100, "Undecided"),
    ],
    ids=["worse", "level", "the logger", "no overlap"],
)
def test_other_verdicts(target, title, read):
    result = bb.evaluate(target, COIN)
    text = read(bb.report(result)).text
    assert title in text[:100]
    assert "Ship" not in text
    assert all(check.remedy in text for check in result.checks if not check.passed)


def test_a_failed_fit_is_flagged_and_kept_out_of_the_verdict(thompson, posterior, split, read):
    broken = copy.copy(posterior)
    broken._checks = (Check("convergence", False, "It never settled.", "Try harder."),)
    report = bb.report(bb.ThompsonSampling(broken), split[1])
    opening, _, rest = read(report).text.partition("How large")
    assert report.result.lift == thompson.result.lift
    assert report.result.estimates.loc["direct", ["lower", "upper"]].tolist() == [0, 1]
    assert "It never settled." in opening
    assert "What to do: Try harder." in rest


def test_a_model_that_predicts_badly_is_flagged_under_the_verdict(read):
    stale = bb.rewards.BetaBernoulli().fit(replace(COIN, reward=1 - COIN.reward))
    text = read(bb.report({"stale": bb.EpsilonGreedy(stale)}, COIN)).text
    assert "The reward model of “stale” failed a check" in text.partition("How the policies")[0]


def test_training_rows_are_refused_for_a_policy_and_give_loo_for_a_model(posterior, split, read):
    with pytest.raises(bb.DataError, match="fitted on"):
        bb.report(bb.ThompsonSampling(posterior), split[0])
    report = bb.report(posterior, split[0])
    assert report.title == "The model passed its checks"
    assert "Leaving each row out" in read(report).text
    assert "Pareto k" in read(report).drawn


def test_a_comparison_has_each_certificate_and_each_model_once(posterior, split, read, tmp_path):
    bb.BayesianCRM().fit(split[0], seed=0).save(tmp_path / "crm.bandit")
    crm = bb.load(tmp_path / "crm.bandit")
    policies = {"crm": crm, "greedy": bb.Greedy(posterior), "ts": bb.ThompsonSampling(posterior)}
    report = bb.report(policies, split[1])
    text = read(report).text
    assert report.title == f"Ship “{report.result.best}”"
    assert str(crm.certificate) in text
    assert text.count("sound?") == 1


def test_a_thousand_actions_stay_readable(crowded, read):
    page = read(crowded)
    assert len(crowded.html) < 1_000_000
    assert "item 993" in page.text
    assert len(page.drawn) < 300


def test_labels_stay_text(crowded, read, awkward):
    page = read(crowded)
    assert not page.tags & {"script", "i", "a", "iframe"}
    assert all(image.keys() == {"src", "alt"} for image in page.images)
    for label in awkward[:4]:
        assert label in page.text
        assert label in page.drawn
    assert max(len(text or "") for text in page.drawn) < 60


def test_a_prior_needs_no_log(read):
    report = bb.report(bb.rewards.BetaBernoulli().prior(["a", "b"]))
    assert report.title == "The model has not seen any data"
    assert "rate[all, b]" in read(report).drawn


def test_rewards_that_are_amounts_get_their_distribution(read):
    train, test = bb.simulation.Streaming(reward="minutes").log(3_000).split(0.5, seed=0)
    page = read(bb.report(bb.rewards.Linear().fit(train, seed=0), test))
    assert "Share of rows up to it" in page.drawn
    assert "Hurdle" in page.text.partition("Rows learned from")[0]


def test_estimated_propensities_are_owned_up_to(read):
    page = read(bb.report(["a"] * 200, replace(COIN, estimated_propensities=True)))
    assert "no guarantee" in page.text.partition("How large")[0]


def test_slates(read):
    world = bb.simulation.Slates(bb.simulation.Bernoulli([0.05, 0.1, 0.2, 0.4, 0.6]))
    train, test = world.log(1_200).split(0.5, seed=0)
    policy = bb.ThompsonSampling(bb.rewards.BetaBernoulli().fit(train.slots, seed=0))
    report = bb.report(policy, test)
    assert report.result.value == bb.evaluate(policy, test).value
    assert "slate_ips" in read(report).text


def test_the_users_matplotlib_settings_neither_matter_nor_change():
    plain = bb.report(["a"] * 200, COIN).html
    with plt.style.context("dark_background"):
        before = dict(plt.rcParams)
        assert bb.report(["a"] * 200, COIN).html == plain
        assert dict(plt.rcParams) == before
    assert not plt.get_fignums()


def test_figures_show_the_numbers(thompson):
    exposure = thompson.result.exposure
    [axes] = reporting.plot_exposure(thompson.result).axes
    names = [label.get_text() for label in axes.get_yticklabels()]
    assert names[0] == (exposure["target"] - exposure["logger"]).idxmax()
    for line, column in zip(axes.lines, ("logger", "target"), strict=True):
        np.testing.assert_allclose(line.get_xdata(), 100 * exposure[column][names])


def test_saving(thompson, tmp_path):
    thompson.save(path := tmp_path / "report.html")
    assert path.read_text(encoding="utf-8") == thompson.html
    assert list(tmp_path.iterdir()) == [path]


def test_misuse_is_explained(posterior):
    with pytest.raises(bb.DataError, match="needs rows"):
        bb.report(bb.ThompsonSampling(posterior))
    with pytest.raises(TypeError, match="level"):
        bb.report(bb.evaluate(["a"] * 200, COIN), level=0.9)
    for plot in (reporting.plot_trace, reporting.plot_loss, reporting.plot_importance):
        with pytest.raises(bb.DataError, match=r"NUTS|ADVI"):
            plot(posterior)
