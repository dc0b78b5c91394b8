"""A user's PyMC model as functions of parameter draws and rows.

The graph is cut where parameters first meet the rows. What lies above the cut, the coefficients,
is worked out once for each draw; what lies below is compiled once, vectorised over draws.
"""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.inference.density import interpreted
from bayesbandit.rewards.custom import graphs
from bayesbandit.rewards.custom.data import Build, built
from bayesbandit.rewards.custom.layout import Batch, Layout

type Parameters = Mapping[str, np.ndarray]  # The free variables, each over (draw, ...).
type Coefficients = Sequence[np.ndarray]  # What the rows read, each over (draw, ...).


class Program:
    """Holds no state: sizes and action features are arguments, so copies of a posterior share it.

    Attributes
    ----------
    mean, density, outcome
        Graphs over rows: the expected reward, the reward's log density, and a random reward.
    exact_mean, variance
        The observed distribution's mean, or None, and its variance, or one squared error.
    in_mean
        For each coefficient, whether the expected reward reads it.
    """

    def __init__(self, build: Build, layout: Layout, lean: float = 1.0) -> None:
        from pytensor.graph.replace import clone_replace

        self.build, self._layout, self._lock = build, layout, threading.RLock()
        self.model, data = built(build, layout, lean)
        model, self._named = self.model, tuple(data._columns)
        rows = [data.action, data.reward, data.x, *data._columns.values()]
        graphs.require_structure(model, data.reward, rows)

        self._dims = [name for name in layout.coords if name in model.dim_lengths]
        sizes = [data.action_features, *(model.dim_lengths[name] for name in self._dims)]
        plain = {old: old.type(old.name) for old in (*rows, *sizes, *model.free_RVs)}
        self._rows, self._sizes = [plain[old] for old in rows], [plain[old] for old in sizes]
        self._parameters = {rv.name: plain[rv] for rv in model.free_RVs}
        self._priors = {
            rv.name: clone_replace(rv, {old: new for old, new in plain.items() if old is not rv})
            for rv in model.free_RVs
        }
        self._derived = {
            variable.name: clone_replace(variable, plain)
            for variable in model.deterministics
            if not graphs.reads([variable], rows)
        }

        whole = clone_replace([model["mean"], model.observed_RVs[0]], plain)
        self._above = graphs.cut(whole, self._parameters.values(), self._rows)
        self._below = [variable.type() for variable in self._above]
        self.mean, self.outcome = clone_replace(
            whole, dict(zip(self._above, self._below, strict=True))
        )
        self.density = graphs.log_density(self.outcome, self._rows[1])
        simulated: tuple[Any, Any] = None, (self.outcome - self.mean) ** 2
        self.exact_mean, self.variance = graphs.moments(self.outcome) or simulated
        self.in_mean = [graphs.reads([self.mean], [variable]) for variable in self._below]
        reads_x = graphs.reads(whole, self._rows[2:3])
        self.in_x = [name for name in layout.encoder.columns if reads_x and name not in self._named]

    def expected(self, layout: Layout, coefs: Coefficients, matrix: np.ndarray) -> np.ndarray:
        """The expected reward over (row, action, draw)."""
        shape = len(coefs[0]), len(layout.actions), len(matrix)
        if not len(matrix):
            return np.empty(shape).T
        if self._lookups:
            self.require_in_range(layout, coefs, Batch.pairs(matrix, shape[1]))
        every = np.arange(shape[1])[:, None].repeat(len(matrix), 1)
        arguments = self._arguments(layout, Batch(matrix, every, np.zeros(len(matrix))))
        with self._lock:
            values = self._expected(*arguments, *(block[:, None] for block in coefs))
        return np.broadcast_to(values, shape).T

    def scored(self, layout: Layout, coefs: Coefficients, rows: Batch) -> list[np.ndarray]:
        """For each row's own action, the expected reward and log density over (draw, row)."""
        self.require_in_range(layout, coefs, rows)
        with self._lock:
            return self._scored(*self._arguments(layout, rows), *coefs)

    def require_in_range(self, layout: Layout, coefs: Coefficients, rows: Batch) -> None:
        """Try the model's own indices on NumPy, since compiled code checks no bounds."""
        try:
            if self._lookups:
                with self._lock:
                    self._lookups(*self._arguments(layout, rows), *(block[0] for block in coefs))
        except IndexError as error:
            raise DataError(
                f"A context takes the model past the end of a table ({str(error).splitlines()[0]})."
                " Clip the index, or make the column categorical and use `data.codes`."
            ) from None

    def run(
        self, graph: Any, layout: Layout, coefs: Coefficients, rows: Batch, seed: int = 0
    ) -> np.ndarray:
        """Any graph over rows, a draw at a time with nothing to compile: over (draw, ..., row)."""
        inputs = [*self._rows, *self._sizes, *self._below]
        with self._lock:
            function, arguments = interpreted(inputs, graph, seed), self._arguments(layout, rows)
            return np.array([function(*arguments, *draw) for draw in zip(*coefs, strict=True)])

    def coefficients(self, layout: Layout, parameters: Parameters) -> list[np.ndarray]:
        return self._from(self._above, layout, parameters)

    def derived(self, layout: Layout, parameters: Parameters) -> dict[str, np.ndarray]:
        """The Deterministics that do not depend on the rows."""
        values = self._from(list(self._derived.values()), layout, parameters)
        return dict(zip(self._derived, values, strict=True))

    def draw(
        self, layout: Layout, count: int, seed: int, known: Parameters | None = None
    ) -> dict[str, np.ndarray]:
        """Draws from the prior. Given `known` draws, only entries that those lack are drawn."""
        drawn: dict[str, np.ndarray] = {}
        sizes, seeds = self._size_arguments(layout), np.random.default_rng(seed)
        with self._lock:
            for name, prior in self._priors.items():
                inputs = [*self._sizes, *(self._parameters[parent] for parent in drawn)]
                graph = graphs.in_order(prior, self.model.rvs_to_transforms[self.model[name]])
                function = interpreted(inputs, graph, int(seeds.integers(2**31)))
                calls = (function(*sizes, *(x[at] for x in drawn.values())) for at in range(count))
                first, old = next(calls), None if known is None else known[name]
                if old is not None and old.shape[1:] == first.shape:
                    drawn[name] = old
                    continue
                values = np.array([first, *calls])
                drawn[name] = values if old is None else graphs.lengthened(name, prior, old, values)
        return drawn

    def signature(self, layout: Layout, parameters: Parameters) -> np.ndarray:
        """Numbers that change if the expected reward, the likelihood or a prior does."""
        few = {name: values[:3] for name, values in parameters.items()}
        names = sorted(self._priors)
        priors = [graphs.log_density(self._priors[x], self._parameters[x]).sum() for x in names]
        rows, coefs = layout.made_up(64), self.coefficients(layout, few)
        parts = [self.run([self.mean, self.density], layout, coefs, rows)]
        parts += self._from(priors, layout, few)
        return np.nan_to_num(np.concatenate([part.ravel() for part in parts]), True, 0, 1e99, -1e99)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.build, self._layout)

    @cached_property
    def _expected(self) -> Callable[..., np.ndarray]:
        return graphs.over_actions(self.mean, [*self._rows, *self._sizes], self._below)

    @cached_property
    def _scored(self) -> Callable[..., list[np.ndarray]]:
        outputs = [self.mean, self.density]
        return graphs.over_draws(outputs, [*self._rows, *self._sizes], self._below)

    @cached_property
    def _lookups(self) -> Callable[..., Any] | None:
        found = graphs.lookups([self.mean, self.density], self._rows)
        return interpreted([*self._rows, *self._sizes, *self._below], found) if found else None

    def _from(self, outputs: list[Any], layout: Layout, parameters: Parameters) -> list[np.ndarray]:
        function = interpreted([*self._sizes, *self._parameters.values()], outputs)
        sizes = self._size_arguments(layout)
        draws = zip(*(parameters[name] for name in self._parameters), strict=True)
        values = zip(*(function(*sizes, *draw) for draw in draws), strict=True)
        return [np.array(value) for value in values]

    def _arguments(self, layout: Layout, rows: Batch) -> Iterable[np.ndarray]:
        named = (layout.column(rows.matrix, name) for name in self._named)
        given = rows.action.astype(np.int32), rows.reward, layout.x(rows.matrix)
        return *given, *named, *self._size_arguments(layout)

    def _size_arguments(self, layout: Layout) -> list[np.ndarray]:
        return [layout.action_features, *(np.array(len(layout.coords[x])) for x in self._dims)]


def program_for(build: Build, layout: Layout) -> tuple[Program, Layout]:
    """Build once to see which columns are taken by name, and again with the others in `x`."""
    try:
        layout = layout.with_x(Program(build, layout).in_x)
        return Program(build, layout), layout
    except DataError:
        raise
    except Exception as error:
        message = f"`build` failed with {type(error).__name__}: {error}"
        if named := [name for name in layout.encoder.numeric if repr(name) in str(error)]:
            message += f"\nColumn {named[0]!r} is numeric. For a dim, list it in `categorical`."
        raise DataError(message) from error
