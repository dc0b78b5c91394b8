"""Figures of policies and predictions. Each returns a Matplotlib `Figure`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayesbandit.crm.certificate import Certificate
from bayesbandit.errors import DataError
from bayesbandit.evaluation import Evaluation
from bayesbandit.evaluation.plots import LOGGER, LOSS, POLICY
from bayesbandit.figures import blank
from bayesbandit.reporting.canvas import by_arviz, legend, listing
from bayesbandit.reporting.diagnosis import Diagnosis
from bayesbandit.reporting.scores import HIGH_K

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SHOWN_ACTIONS = 16
RANGE = "#bcd5ea"


def plot_exposure(result: Evaluation, axes: "Axes | None" = None) -> "Figure":
    """How often the logger and the policy show each action, for those that change most."""
    logger, target = result.exposure["logger"].to_numpy(), result.exposure["target"].to_numpy()
    shown = _top(np.abs(target - logger))
    shown = shown[np.argsort((logger - target)[shown], kind="stable")]
    drawn, places = listing(axes, result.exposure.index[shown]), np.arange(len(shown))
    before, after = 100 * logger[shown], 100 * target[shown]
    drawn.hlines(places, before, after, color=RANGE, linewidth=2.5)
    drawn.plot(before, places, "o", color=LOGGER, markerfacecolor="white", label="Logger")
    drawn.plot(after, places, "o", color=POLICY, label="New policy", clip_on=False)
    drawn.set(xlabel="Share of decisions (%)", xlim=(0, None))
    return legend(drawn)


def plot_certificate(certificate: Certificate, axes: "Axes | None" = None) -> "Figure":
    """What each bound guarantees, against what the logger earned."""
    if certificate.vacuous:
        raise DataError(str(certificate))
    bounds = dict(sorted(certificate.bounds.items(), key=lambda item: -item[1]))
    bounds = bounds or {certificate.bound: certificate.lower}
    drawn, lowest = listing(axes, bounds), certificate.lowest
    lengths = np.maximum(np.array(list(bounds.values())) - lowest, 0)
    colours = [POLICY] + [RANGE] * (len(bounds) - 1)
    bars = drawn.barh(range(len(bounds)), lengths, 0.6, lowest, color=colours)
    drawn.bar_label(bars, ["" if length else "no guarantee" for length in lengths], color=LOGGER)
    drawn.axvline(certificate.logger_value, color=LOGGER, linestyle="--", label="Logger")
    drawn.set(xlabel="Guaranteed reward per decision")
    return legend(drawn)


def plot_calibration(diagnosis: Diagnosis, axes: "Axes | None" = None) -> "Figure":
    """Logged against predicted reward, for rows grouped by their prediction."""
    drawn, bins = blank(axes), diagnosis.calibration
    predicted = bins["predicted"]
    drawn.vlines(predicted, bins["lower"], bins["upper"], RANGE, lw=6, label="Model's 95% range")
    drawn.plot(predicted, predicted, color=LOGGER, linestyle="--", linewidth=1, label="Perfect")
    drawn.plot(predicted, bins["observed"], "o", color="black", markersize=4, label="Logged")
    drawn.set(xlabel="Predicted reward", ylabel="Mean reward")
    return legend(drawn)


def plot_predictive(diagnosis: Diagnosis, axes: "Axes | None" = None) -> "Figure":
    """The most logged actions' mean rewards, against the range that the model simulates."""
    found = diagnosis.by_action.iloc[_top(diagnosis.by_action["rows"].to_numpy())]
    found = found.sort_values("predicted", ascending=False)
    drawn, places = listing(axes, found.index), np.arange(len(found))
    drawn.hlines(places, found["lower"], found["upper"], RANGE, lw=6, label="Model's 95% range")
    drawn.plot(found["observed"], places, "o", color="black", markersize=4, label="Logged")
    drawn.set(xlabel="Mean reward")
    return legend(drawn)


def plot_rewards(diagnosis: Diagnosis) -> "Figure":
    """ArviZ's posterior predictive plot: the logged rewards' distribution among simulated ones."""
    observed, simulated = diagnosis.observed, diagnosis.simulated
    ends = np.quantile([observed, simulated[0]], [0.002, 0.998], axis=1)
    low, high = ends.min(), ends.max()
    margin = 0.02 * (high - low) or 1
    # ArviZ spreads its grid over the whole range, so outliers are put just outside the view.
    reach = low - 2 * margin, high + 2 * margin
    groups = {
        "posterior_predictive": {"reward": simulated[None].clip(*reach)},
        "observed_data": {"reward": observed.clip(*reach)},
    }
    options: dict[str, Any] = {"kind": "ecdf", "num_samples": len(simulated)}
    visuals = {"title": False, "remove_axis": False, "predictive_dist": {"color": POLICY}}
    [drawn] = by_arviz("plot_ppc_dist", groups, 2.8, visuals=visuals, **options).axes
    drawn.set(xlabel="Reward", ylabel="Share of rows up to it", xlim=(low - margin, high + margin))
    drawn.plot([], color="black", label="Logged")
    drawn.plot([], color=POLICY, alpha=0.5, label="Simulated from the model")
    return legend(drawn)


def plot_loo(diagnosis: Diagnosis, axes: "Axes | None" = None) -> "Figure":
    """The Pareto k of the rows that sway the fit most. Above the line, LOO is unreliable."""
    if diagnosis.score.kind != "LOO":
        raise DataError("LOO needs the rows that the model was fitted on. Diagnose it on those.")
    drawn, shapes = blank(axes, 2.4), np.minimum(diagnosis.score.pareto_k, 3)
    colours = np.where(shapes > HIGH_K, LOSS, POLICY)
    drawn.scatter(np.arange(1, len(shapes) + 1), shapes, 9, colours, linewidths=0)
    drawn.axhline(HIGH_K, color=LOGGER, linestyle="--")
    drawn.set(xlabel="Rows, the most influential first", ylabel="Pareto k")
    return drawn.figure


def plot_uncertainty(diagnosis: Diagnosis, axes: "Axes | None" = None) -> "Figure":
    """Parameter against intrinsic uncertainty, for the actions that the model knows least."""
    found = diagnosis.uncertainty.iloc[_top(diagnosis.uncertainty["parameter_sd"].to_numpy())]
    drawn, places = listing(axes, found.index), np.arange(len(found))
    drawn.barh(places, found["intrinsic_sd"], 0.75, color="#d9dce1", label="Intrinsic (stays)")
    drawn.barh(places, found["parameter_sd"], 0.4, color=POLICY, label="Parameter (shrinks)")
    drawn.set(xlabel="Standard deviation of the reward")
    return legend(drawn)


def chosen_actions(count: int, rule: str) -> str:
    """Words for the actions that a figure shows, out of `count`."""
    return f"the {SHOWN_ACTIONS} actions {rule}" if count > SHOWN_ACTIONS else "each action"


def _top(values: np.ndarray) -> np.ndarray:
    return np.argsort(-values, kind="stable")[:SHOWN_ACTIONS]
