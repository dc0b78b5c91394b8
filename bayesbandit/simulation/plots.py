"""A figure for each experiment."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from bayesbandit.figures import panels
from bayesbandit.policies.policy import Policy
from bayesbandit.simulation.fatigue import Fatigue
from bayesbandit.simulation.seeds import band

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_regret(result: xr.Dataset) -> "Figure":
    """Each policy's mean regret from `run`, with its 95% band."""
    figure, [ax] = panels(1, 7.5, 3.6)
    # A few hundred points draw the same curve as a million.
    kept = np.unique(np.linspace(0, result.sizes["round"] - 1, 400).astype(int))
    _curves(ax, result.regret.isel(round=kept), "policy", "round")
    ax.set(ylabel="Expected reward lost so far", ylim=(0, None))
    return _with_legend(figure, result["policy"].values)


def plot_feedback(result: xr.Dataset) -> "Figure":
    """Concentration, sameness and utility over the generations of a `feedback_loop`."""
    titles = {
        "gini": "Concentration of exposure (Gini)",
        "similarity": "How alike users' histories are",
        "utility": "True reward per visit",
    }
    figure, axes = panels(3, 11, 3.2)
    for ax, (name, title) in zip(axes, titles.items(), strict=True):
        _curves(ax, result[name], "recommender", "generation")
        ax.set(title=title, ylim=None if name == "utility" else (0, 1))
    return _with_legend(figure, result["recommender"].values)


def plot_fatigue(world: Fatigue, policies: Mapping[str, Policy]) -> "Figure":
    """What each policy earns at each step of a visit, and how tired it leaves the user."""
    figure, axes = panels(2, 9, 3)
    tables = [world.by_step(policy) for policy in policies.values()]
    titles = {"reward": "Chance of a play", "fatigue": "Fatigue"}
    for ax, (name, title) in zip(axes, titles.items(), strict=True):
        for table in tables:
            ax.plot(table[name], marker="o")
        ax.set(title=title, xlabel="Step of the visit")
        ax.locator_params("x", integer=True)
    totals = zip(policies, tables, strict=True)
    return _with_legend(figure, [f"{name}: {t.reward.sum():.2f} plays" for name, t in totals])


def plot_study(study: xr.Dataset) -> "Figure":
    """From `study_estimators`: where each estimator lands, and what its error is made of."""
    names, places = study["estimator"].values, np.arange(study.sizes["estimator"])
    figure, (spread, error) = panels(2, 9, 1.3 + 0.3 * len(names))
    values = study.value.transpose("estimator", "seed")
    jitter = np.linspace(-0.25, 0.25, study.sizes["seed"])
    spread.scatter(values, places[:, None] + jitter, s=7, alpha=0.4, lw=0, color="C0")
    spread.errorbar(values.mean("seed"), places, xerr=2 * study.bias_se, fmt="k|", ms=10, mew=2)
    spread.axvline(float(study.truth), color="C2")
    spread.set(title="Estimates, mean ± 2 s.e., and truth (green)", xlabel="Value")
    error.barh(places, study.bias**2, color="C3", label="bias squared")
    error.barh(places, study["variance"], left=study.bias**2, color="C0", label="variance")
    error.set(title="Mean squared error", xlim=(0, 1.05 * float(study.mse.max())))
    error.ticklabel_format(axis="x", scilimits=(-3, 3))
    figure.legend(loc="outside lower right", ncols=2, frameon=False)
    spread.set_yticks(places, map(str, names), parse_math=False)
    error.set_yticks([])
    for ax in (spread, error):
        ax.set_ylim(len(names) - 0.5, -0.5)
    return figure


def _curves(ax: Any, values: xr.DataArray, who: str, when: str) -> None:
    curves = band(values.transpose(who, "seed", when).values)
    for mean, lower, upper in zip(*curves.values(), strict=True):
        [line] = ax.plot(values[when], mean)
        ax.fill_between(values[when], lower, upper, color=line.get_color(), alpha=0.18, lw=0)
    ax.set_xlabel(when.capitalize())
    ax.locator_params("x", integer=True)
    ax.margins(x=0)


def _with_legend(figure: "Figure", names: Any) -> "Figure":
    lines = figure.axes[0].lines
    legend = figure.legend(lines, [""] * len(lines), loc="outside right center", frameon=False)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=str(name), parse_math=False)
    return figure
