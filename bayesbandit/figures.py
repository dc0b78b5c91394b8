"""Blank Matplotlib figures, in the one style that every plot has."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WIDTH = 7.6


def panels(count: int, width: float, height: float) -> tuple["Figure", list[Any]]:
    """A new figure, and its axes side by side."""
    import matplotlib.pyplot as plt

    figure = plt.figure(figsize=(width, height), layout="constrained")
    plt.close(figure)  # Made by pyplot so that notebooks show it; closed so that they do it once.
    return figure, [blank(axes) for axes in figure.subplots(1, count, squeeze=False)[0]]


def blank(axes: "Axes | None", height: float = 3.0, width: float = WIDTH) -> Any:
    """The axes given, or those of a new figure."""
    if axes is None:
        return panels(1, width, height)[1][0]
    axes.spines[["top", "right"]].set_visible(False)
    return axes
