"""What a `build` function is given."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.rewards.custom.layout import Batch, Layout

if TYPE_CHECKING:
    import pymc as pm

type Build = Callable[["ModelData"], Any]


class ModelData:
    """A log as `pm.Data` variables. Their values change later, so use them only symbolically.

    Attributes
    ----------
    action
        Over "row": an index into the dim "action".
    reward
        Over "row": what the observed variable observes.
    x
        Over ("row", "feature"): every context column that is not taken through `numeric` or
        `codes`. Numbers are standardised, and each level is an indicator.
    action_features
        Over ("action", "action_feature"), encoded in the same way.
    coords
        The labels of those dims and of one for each categorical column. The model has them.
    """

    def __init__(self, layout: Layout, rows: Batch) -> None:
        import pymc as pm

        self._layout, self._rows = layout, rows
        self._columns: dict[str, Any] = {}
        self.coords = layout.coords
        self.action = pm.Data("data_action", rows.action.astype(np.int32), dims="row")
        self.reward = pm.Data("data_reward", rows.reward, dims="row")
        self.x = pm.Data("data_x", layout.x(rows.matrix), dims=("row", "feature"))
        self.action_features = pm.Data(
            "data_action_features", layout.action_features, dims=("action", "action_feature")
        )

    def numeric(self, name: str) -> Any:
        """Over "row": a numeric column in its own units. A missing value is the column's mean."""
        return self._column(name, self._layout.encoder.numeric, "numeric")

    def codes(self, name: str) -> Any:
        """Over "row": an index into the dim `name`. Index 0 is for levels never seen."""
        return self._column(name, self._layout.encoder.categorical, "categorical")

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}: {len(labels):,}" for name, labels in self.coords.items())
        return f"ModelData({sizes})"

    def _column(self, name: str, names: Collection[str], kind: str) -> Any:
        import pymc as pm

        if name not in names:
            raise DataError(
                f"There is no {kind} context column {name!r}, only {list(names)!r:.300}. "
                "List it in `context`, and in `categorical` if it holds labels."
            )
        if name not in self._columns:
            values = self._layout.column(self._rows.matrix, name)
            self._columns[name] = pm.Data(f"data_{len(self._columns)}", values, dims="row")
        return self._columns[name]


def built(build: Build, layout: Layout, lean: float = 1.0) -> tuple["pm.Model", ModelData]:
    """Run `build` on made-up rows, so that a model is the same when fitted and when loaded."""
    import pymc as pm

    with pm.Model(coords=layout.coords, model=None) as model:
        data = ModelData(layout, layout.made_up(7, lean))
        returned = build(data)
    return (returned.root if isinstance(returned, pm.Model) else model), data


def on_rows(build: Build, layout: Layout, rows: Batch, weight: np.ndarray) -> "pm.Model":
    """The model of these rows, each one's likelihood raised to the power of its weight."""
    import pymc as pm

    model, data = built(build, layout)
    data.action.set_value(rows.action.astype(np.int32))
    data.reward.set_value(rows.reward)
    data.x.set_value(layout.x(rows.matrix))
    for name, column in data._columns.items():
        column.set_value(layout.column(rows.matrix, name))
    if (weight != 1).any():
        (observed,) = model.observed_RVs
        density = pm.logp(observed, model.rvs_to_values[observed], warn_rvs=False)
        with model:
            pm.Potential(
                "data_weighting", (pm.Data("data_weight", weight, dims="row") - 1) * density
            )
    return model
