"""What the figures share."""

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from bayesbandit.figures import WIDTH, blank

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

LABEL_LENGTH = 40


def listing(axes: "Axes | None", names: Iterable[Any]) -> Any:
    """Axes with a line for each name, the first at the top."""
    shown = [label(name) for name in names]
    drawn = blank(axes, 1.0 + 0.21 * max(len(shown), 3))
    drawn.set_yticks(range(len(shown)), shown)
    drawn.set_ylim(len(shown) - 0.4, -0.6)
    drawn.tick_params("y", length=0, pad=8)
    drawn.spines["left"].set_visible(False)
    return drawn


def legend(axes: "Axes") -> Any:
    """Put the legend above the axes, and return their figure."""
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, borderaxespad=0.2)
    return axes.figure


def label(name: Any, length: int = LABEL_LENGTH) -> str:
    """A user's label on one short line, which Matplotlib will not take for mathematics.

    >>> print(label("$5 or $10"), label("abcdefghij", 7))
    \\$5 or \\$10 abc…hij
    """
    text, half = " ".join(str(name).split()), (length - 1) // 2
    text = text if len(text) <= length else f"{text[:half]}…{text[-half:]}"
    return text.replace("$", r"\$")


def by_arviz(plot: str, groups: dict[str, Any], height: float, **options: Any) -> "Figure":
    """One of ArviZ's plots of these groups of arrays."""
    import arviz as az
    import matplotlib.pyplot as plt

    size = {"figsize": (WIDTH, height), "layout": "constrained", **options.pop("figure", {})}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of its own use of xarray, and of few draws to a chain.
        data = az.from_dict(groups, sample_dims=["chain", "draw"])
        drawn = getattr(az, plot)(data, backend="matplotlib", figure_kwargs=size, **options)
    figure = drawn.viz["figure"].item()
    plt.close(figure)
    for axes in figure.axes:
        blank(axes)
    return figure
