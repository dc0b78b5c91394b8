"""Each figure shows its experiment's numbers, and names stay text."""

import io

import numpy as np

import bayesbandit as bb
from bayesbandit import simulation as sim

WORLD = sim.Logistic(n_actions=3, n_features=2)
NAMES = ["_first", r"from $\nosuch to $5"]


def legend(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_regret():
    result = sim.run(WORLD, dict.fromkeys(NAMES, WORLD.logger), 50, seeds=1)
    figure = sim.plot_regret(result)
    assert legend(figure) == NAMES
    np.testing.assert_allclose(figure.axes[0].lines[1].get_ydata(), result.regret_mean[1])


def test_feedback():
    recommenders = dict.fromkeys(NAMES, sim.most_played)
    result = sim.feedback_loop(WORLD, recommenders, users=20, generations=2, seeds=2)
    figure = sim.plot_feedback(result)
    assert legend(figure) == NAMES
    np.testing.assert_allclose(figure.axes[2].lines[0].get_ydata(), result.utility[0].mean("seed"))


def test_fatigue():
    world = sim.Fatigue()
    figure = sim.plot_fatigue(world, {"myopic": world.myopic})
    assert legend(figure) == [f"myopic: {world.value(world.myopic):.2f} plays"]


def test_study():
    study = sim.study_estimators(WORLD, bb.Uniform([0, 1]), 200, seeds=3)
    figure = sim.plot_study(study)
    assert legend(figure) == ["bias squared", "variance"]
    widths = np.reshape([bar.get_width() for bar in figure.axes[1].patches], (2, -1))
    np.testing.assert_allclose(widths.sum(0), study.mse)
