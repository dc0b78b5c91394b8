"""Figures of evaluations. Each returns a Matplotlib `Figure`, or draws on the axes given."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesbandit.evaluation.intervals import Estimate
from bayesbandit.figures import blank, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from bayesbandit.evaluation.comparison import Comparison
    from bayesbandit.evaluation.result import Evaluation

POLICY, LOGGER, LOSS = "#1f6fb2", "#767676", "#c8553d"


def overview(result: "Evaluation") -> "Figure":
    """`lift`, `estimates` and `weights` side by side, under the verdict."""
    figure, three = panels(3, 12, 3.8)
    for draw, axes in zip((lift, estimates, weights), three, strict=True):
        draw(result, axes)
    figure.suptitle(_title(result.verdict, result))
    return figure


def lift(result: "Evaluation", axes: "Axes | None" = None) -> "Figure":
    """The posterior of the lift, with its interval beneath."""
    axes = blank(axes)
    low, high = np.quantile(result.lift_draws, [0.001, 0.998])
    shares, edges = np.histogram(result.lift_draws, 50, (low, high))
    heights, colours = shares / shares.max(), np.where(edges[1:] + edges[:-1] > 0, POLICY, LOSS)
    axes.bar(edges[:-1], heights, np.diff(edges), align="edge", color=colours, alpha=0.75)
    axes.plot(result.lift[1:], [-0.06, -0.06], color="black")
    axes.plot(result.lift.value, -0.06, "o", color="black")
    axes.axvline(0, color=LOGGER, linestyle="--")
    axes.set(xlabel="Lift over the logger", yticks=[])
    axes.locator_params(axis="x", nbins=5)
    axes.spines["left"].set_visible(False)
    return _owner(axes)


def estimates(result: "Evaluation", axes: "Axes | None" = None) -> "Figure":
    """The headline and each estimator, against the logger's value."""
    others = result.estimates.drop(index="on_policy", errors="ignore")
    rows = {"headline": Estimate(result.value, result.lower, result.upper)}
    rows |= {name: Estimate(*row) for name, *row in others.itertuples()}
    return _forest(blank(axes), rows, result.logger.value, "Expected reward (dashed: the logger)")


def weights(result: "Evaluation", axes: "Axes | None" = None) -> "Figure":
    """For each size of weight, its share of the log's rows and of the policy's probability."""
    axes, found = blank(axes), result.overlap.histogram
    ends = np.log2(found["upper"].to_numpy())
    bars: dict[str, Any] = {"width": -1, "align": "edge", "alpha": 0.6}
    axes.bar(ends, found["share"], color=LOGGER, label="Logged rows", **bars)
    axes.bar(ends, found["target_share"], color=POLICY, label="Policy's probability", **bars)
    axes.xaxis.set_major_formatter(lambda x, _: f"1/{2**-x:g}" if x < 0 else f"{2**x:g}")
    axes.locator_params(axis="x", integer=True, nbins=6)
    pooled = " (the first bar holds all smaller)" if (found["lower"] == 0).any() else ""
    axes.set(xlabel=f"Weight{pooled}", ylabel="Share")
    axes.margins(y=0.25)
    axes.legend(frameon=False, loc="upper center", ncols=2, fontsize="small")
    return _owner(axes)


def ranking(comparison: "Comparison", axes: "Axes | None" = None) -> "Figure":
    """Each policy's lift, best first."""
    results = comparison.results
    axes = blank(axes, 1.4 + 0.35 * len(results))
    axes.set_title(_title(comparison.verdict, results[comparison.best]))
    return _forest(axes, {name: r.lift for name, r in results.items()}, 0, "Lift over the logger")


def _forest(axes: "Axes", rows: Mapping[Any, Estimate], reference: float, label: str) -> "Figure":
    value, lower, upper = np.array(list(rows.values())).T
    places, colours = np.arange(len(rows)), [POLICY] + ["black"] * (len(rows) - 1)
    axes.hlines(places, lower, upper, colors=colours)
    axes.scatter(value, places, color=colours, zorder=3)
    axes.axvline(reference, color=LOGGER, linestyle="--")
    axes.set_yticks(places, [f"{name!s:.40}" for name in rows], parse_math=False)
    axes.set(xlabel=label, ylim=(len(rows) - 0.5, -0.5))
    axes.locator_params(axis="x", nbins=5)
    return _owner(axes)


def _title(verdict: str, result: "Evaluation") -> str:
    caveat = " (estimated propensities: no guarantee)" if result.estimated_propensities else ""
    return f"Verdict: {verdict}{caveat}"


def _owner(axes: "Axes") -> Any:
    return axes.figure
