"""A custom model's draws: filtered, lengthened for new actions and levels, and saved."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.inference.posterior import CHUNK_CELLS
from bayesbandit.inference.sampling import Trace
from bayesbandit.rewards.custom import filtering
from bayesbandit.rewards.custom.contract import UNSIZED, same
from bayesbandit.rewards.custom.data import Build
from bayesbandit.rewards.custom.graphs import corner
from bayesbandit.rewards.custom.layout import Batch, Layout
from bayesbandit.rewards.custom.program import Coefficients, Parameters, Program, program_for
from bayesbandit.storage import State, checked

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False)
class Fit:
    """Draws and what they index. No array is changed in place, so copies may share them.

    Attributes
    ----------
    coefs
        What the rows read. The filter moves these, and leaves `trace` as it was fitted.
    link, obstacle
        The filter's link, or None and why there is no filter.
    prior
        Coefficients drawn from the prior, once forgetting has needed them.
    """

    program: Program
    layout: Layout
    trace: Trace
    coefs: Coefficients
    method: str
    reason: str
    link: str | None
    obstacle: str
    prior: Coefficients | None = None

    @property
    def draws(self) -> int:
        return len(self.coefs[0])

    @property
    def parameters(self) -> Parameters:
        return flat(self.trace.values)

    @cached_property
    def idata(self) -> "xr.DataTree":
        derived = self._chained(self.program.derived(self.layout, self.parameters))
        model = self.program.model
        dims = {name: x for name, x in model.named_vars_to_dims.items() if None not in x}
        coords = {name: list(x) for name, x in model.coords.items() if x is not None}
        trace = replace(self.trace, values=self.trace.values | derived)
        return trace.to_idata(dims, coords | self.layout.coords)

    def some(self, draws: int, seed: int | None) -> Coefficients:
        """All the draws in order if that many are asked for, and otherwise a choice of them."""
        if draws == self.draws:
            return self.coefs
        chosen = np.resize(np.random.default_rng(seed).permutation(self.draws), draws)
        return [block[chosen] for block in self.coefs]

    def log_likelihood(self, coefs: Coefficients, rows: Batch) -> np.ndarray:
        """Over (draw, row)."""
        width = len(self.layout.coords["feature"]) + 16
        step, parts = CHUNK_CELLS // (len(coefs[0]) * width) + 1, [np.empty((len(coefs[0]), 0))]
        for start in range(0, len(rows.action), step):
            parts.append(
                self.program.scored(self.layout, coefs, rows.take(slice(start, start + step)))[1]
            )
        return np.hstack(parts)

    def filtered(self, rows: Batch, weight: np.ndarray) -> Self:
        """After these rows if there is a filter, which is given up once it has too few draws."""
        if self.link is None:
            return self
        coefs, count = self.coefs, filtering.size(self.program, self.coefs)
        if 2 * count > self.draws:
            obstacle = f"{count:,} coefficients are too many to filter with {self.draws:,} draws"
            return replace(self, link=None, obstacle=obstacle)
        for at, power in enumerate(weight):
            row = rows.take(slice(at, at + 1))
            coefs = filtering.update(self.program, self.layout, self.link, coefs, row, power)
        return replace(self, coefs=coefs)

    def faded(self, kept: float) -> Self:
        if self.link is None:
            return self
        prior = self.prior or self.program.coefficients(
            self.layout, self.program.draw(self.layout, self.draws, 0)
        )
        return replace(
            self, coefs=filtering.faded(self.program, self.coefs, prior, kept), prior=prior
        )

    def grown(self, layout: Layout, seed: int) -> Self:
        """With each new index drawn from the population, given each draw's hyperparameters."""
        if layout is self.layout:
            return self
        program = self.program
        seed += sum(map(len, layout.coords.values()))
        try:
            parameters = program.draw(layout, self.draws, seed, self.parameters)
            coefs = program.coefficients(layout, parameters)
            program.run(program.mean, layout, [x[:1] for x in coefs], layout.made_up(2))
        except IndexError as error:
            raise DataError(f"The model is full. {UNSIZED}") from error
        if self.link is not None:
            for new, filtered in zip(coefs, self.coefs, strict=True):
                new[corner(filtered)] = filtered
        trace = replace(self.trace, values=self._chained(parameters))
        return replace(self, layout=layout, trace=trace, coefs=coefs, prior=None)

    def to_state(self) -> State:
        return {
            **{name: getattr(self, name) for name in ("method", "reason", "link", "obstacle")},
            "layout": self.layout.to_state(),
            "trace": self.trace.to_state(),
            "filtered": list(self.coefs) if self.link else None,
            "signature": self.program.signature(self.layout, self.parameters),
        }

    @classmethod
    def from_state(cls, state: State, build: Build) -> Self:
        saved, trace = Layout.from_state(state["layout"]), Trace.from_state(state["trace"])
        program, layout = program_for(build, saved)
        parameters = {name: checked(x, x.shape) for name, x in flat(trace.values).items()}
        shapes = [
            {n: x.shape[1:] for n, x in p.items()} for p in (parameters, program.draw(layout, 1, 0))
        ]
        if (
            shapes[0] != shapes[1]
            or layout.in_x != saved.in_x
            or not same(program.signature(layout, parameters), state["signature"])
        ):
            raise DataError(
                "`model` is not the model that was saved: its variables, priors, mean or "
                "likelihood differ. Pass the same function, or fit again with this one."
            )
        coefs, link = program.coefficients(layout, parameters), state["link"]
        if link not in (None, *filtering.LINKS):
            raise DataError("its link is unknown")
        if link is not None:
            coefs = [checked(x, y.shape) for x, y in zip(state["filtered"], coefs, strict=True)]
        method, reason, obstacle = (str(state[x]) for x in ("method", "reason", "obstacle"))
        return cls(program, layout, trace, coefs, method, reason, link, obstacle)

    def _chained(self, values: Parameters) -> dict[str, np.ndarray]:
        chains = next(iter(self.trace.values.values())).shape[:2]
        return {name: x.reshape(*chains, *x.shape[1:]) for name, x in values.items()}


def flat(values: dict[str, np.ndarray]) -> Parameters:
    return {name: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]) for name, x in values.items()}
