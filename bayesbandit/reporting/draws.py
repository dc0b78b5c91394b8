"""Figures and tables of a fit itself, from its `idata`."""

import warnings
from collections.abc import Callable
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from bayesbandit.errors import DataError
from bayesbandit.evaluation.plots import LOGGER, POLICY
from bayesbandit.figures import blank
from bayesbandit.inference.posterior import Posterior
from bayesbandit.reporting.canvas import by_arviz, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SHOWN, TRACED, SEARCHED = 12, 4, 500


class Entry(NamedTuple):
    """One number among a model's variables, with its draws over (chain, draw)."""

    score: float
    name: str
    draws: np.ndarray


def summary(posterior: Posterior) -> pd.DataFrame:
    """ArviZ's summary of the parameters in `plot_parameters`, with R-hat and ESS after NUTS."""
    import arviz as az

    entries, kind = _clearest(posterior), "all" if has_chains(posterior) else "stats"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A constant has no R-hat.
        draws = az.from_dict({"posterior": _numbered(entries)}, sample_dims=["chain", "draw"])
        found = az.summary(draws, kind=kind, ci_prob=0.95, ci_kind="eti", round_to="none")
    found = pd.DataFrame(found).rename(columns={"eti95_lb": "lower", "eti95_ub": "upper"})
    found.index = pd.Index([entry.name for entry in entries])
    return found.drop(columns=["mcse_mean", "mcse_sd"], errors="ignore")


def plot_parameters(posterior: Posterior) -> "Figure":
    """ArviZ's forest plot of each variable's entries that lie most clearly away from zero."""
    entries = _clearest(posterior)
    groups, height = {"posterior": _numbered(entries)}, 0.7 + 0.24 * len(entries)
    options: dict[str, Any] = {"combined": True, "ci_probs": (0.5, 0.95), "ci_kind": "eti"}
    longest = min(max(len(entry.name) for entry in entries), 52)
    widths = [longest + 2, 102 - longest]
    options |= {"labeller": _labeller(entries, 52), "figure": {"width_ratios": widths}}
    figure = by_arviz("plot_forest", groups, height, **options)
    names, values = figure.axes
    names.set_axis_off()
    values.axvline(0, color=LOGGER, linestyle="--", linewidth=1, zorder=0)
    low, high = values.get_ylim()
    margin = 0.4 * (high - low) / len(entries)
    values.set_ylim(low - margin, high + margin)
    values.set_xlabel("Value, with 50% and 95% intervals")
    return figure


def plot_trace(posterior: Posterior) -> "Figure":
    """ArviZ's traces of the parameters on which the chains agree least. Ticks are divergences."""
    if not has_chains(posterior):
        raise DataError(f"Only NUTS leaves traces, and this is method={posterior.method!r}.")
    from arviz_stats.base import array_stats

    def disagreement(draws: np.ndarray) -> np.ndarray:
        step, rhat = -(-len(draws) // SEARCHED), np.zeros(len(draws))
        rhat[::step] = array_stats.rhat(draws[::step])
        return rhat

    ranked = [entry for entries in _ranked(posterior, disagreement, TRACED) for entry in entries]
    worst = sorted(ranked, key=lambda entry: -entry.score)[:TRACED]
    groups = {
        "posterior": _numbered(worst),
        "sample_stats": {"diverging": _recorded(posterior, "sample_stats", "diverging")},
    }
    visuals = {"trace": {"width": 0.6, "alpha": 0.8}, "title": {"size": 9}}
    options = {"col_wrap": 2, "visuals": visuals, "labeller": _labeller(worst, 46)}
    return by_arviz("plot_trace", groups, 1.8 * -(-len(worst) // 2), **options)


def plot_loss(fitted: Any, axes: "Axes | None" = None) -> "Figure":
    """The optimiser's loss at each step, for a variational posterior or a Bayesian CRM policy."""
    loss = losses(fitted)
    if not len(loss):
        raise DataError("This fit kept no losses. ADVI and `BayesianCRM` do.")
    drawn = blank(axes, 2.4)
    drawn.plot(np.arange(1, len(loss) + 1), loss, color=POLICY)
    drawn.set(xlabel="Step", ylabel="Loss")
    drawn.locator_params("x", integer=True)
    # The first steps can be so much worse that they would hide whether the last ones settled.
    low, high = np.nanmin(loss), np.nanquantile(loss, 0.9)
    if np.nanmax(loss) > low + 10 * (high - low) > low:
        drawn.set_ylim(low - 0.1 * (high - low), low + 3 * (high - low))
    return drawn.figure


def plot_importance(posterior: Posterior, axes: "Axes | None" = None) -> "Figure":
    """How far each draw of an approximation is from the exact posterior. Narrow is good."""
    weights = log_weights(posterior)
    if not len(weights):
        raise DataError("This fit kept no importance weights. ADVI does.")
    drawn, centred = blank(axes, 2.4), weights - np.median(weights)
    reach = max(np.quantile(np.abs(centred), 0.99), 1)
    drawn.hist(centred, 50, range=(-reach, max(reach, centred.max())), color=POLICY)
    drawn.set(xlabel="Log importance weight, about its median", ylabel="Draws")
    return drawn.figure


def has_chains(posterior: Posterior) -> bool:
    return bool(len(_recorded(posterior, "sample_stats", "diverging")))


def losses(fitted: Any) -> np.ndarray:
    return _recorded(fitted, "fit", "loss")


def log_weights(posterior: Posterior) -> np.ndarray:
    weights = _recorded(posterior, "sample_stats", "log_weight")
    return weights[np.isfinite(weights)]


def _recorded(fitted: Any, group: str, name: str) -> np.ndarray:
    """An array of `idata`, which is empty if the method keeps none such."""
    return np.asarray(fitted.idata.get(group, {}).get(name, []))


def _clearest(posterior: Posterior) -> list[Entry]:
    """The entries most clearly away from zero. Variables take turns, so that none is hidden."""
    variables = _ranked(posterior, lambda x: np.abs(x.mean((1, 2))) / x.std((1, 2)), SHOWN)
    # A non-centred model repeats each effect in a raw form that means nothing to a reader.
    plain = [found for found in variables if not found[0].name.partition("[")[0].endswith("_raw")]
    turns = [entry for turn in zip_longest(*(plain or variables)) for entry in turn if entry]
    chosen = {entry.name for entry in turns[:SHOWN]}
    return [entry for found in variables for entry in found if entry.name in chosen]


def _ranked(
    posterior: Posterior, score: Callable[[np.ndarray], np.ndarray], count: int
) -> list[list[Entry]]:
    """For each variable, the entries that score highest."""
    variables = []
    for name, values in posterior.idata["posterior"].data_vars.items():
        if not values.size:
            continue
        draws = np.moveaxis(values.values.reshape(*values.shape[:2], -1), 2, 0).astype(float)
        with np.errstate(all="ignore"):
            scores = np.nan_to_num(score(draws), posinf=0)
        entries = []
        for entry in np.argsort(-scores, kind="stable")[:count]:
            places = zip(values.dims[2:], np.unravel_index(entry, values.shape[2:]), strict=True)
            index = ", ".join(str(values[dim].values[place]) for dim, place in places)
            shown = f"{name}[{index}]" if index else str(name)
            entries.append(Entry(scores[entry], shown, draws[entry]))
        variables.append(entries)
    return variables


def _numbered(entries: list[Entry]) -> dict[str, np.ndarray]:
    """Variables for ArviZ. They cannot go by their names, since xarray forbids a slash in one."""
    return {f"v{place}": entry.draws for place, entry in enumerate(entries)}


def _labeller(entries: list[Entry], length: int) -> Any:
    from arviz_base.labels import MapLabeller

    names = (label(entry.name, length) for entry in entries)
    return MapLabeller(var_name_map=dict(zip(_numbered(entries), names, strict=True)))
