"""`compare`: which of several policies is best, allowing for there being several?"""

import html
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesbandit.errors import DataError
from bayesbandit.evaluation import headline, plots
from bayesbandit.evaluation.actions import study_actions
from bayesbandit.evaluation.conclusion import Settings
from bayesbandit.evaluation.intervals import Estimate, quantiles
from bayesbandit.evaluation.result import ESTIMATED, Evaluation, Verdict
from bayesbandit.evaluation.slates import FOR_SLATES, study_slates
from bayesbandit.evaluation.terms import SAME
from bayesbandit.logs.rows import Rows
from bayesbandit.logs.slates import SlateLog

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_POLICIES = 100


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Policies in order of merit. Intervals of one kind hold for all of them together.

    Attributes
    ----------
    results
        Each policy's evaluation, best first, without the table of classical estimators.
    differences
        Each policy's paired difference from the best.
    """

    results: dict[Hashable, Evaluation]
    differences: dict[Hashable, Estimate]
    level: float

    @property
    def best(self) -> Hashable:
        """The policy of highest value among those that can be shipped, or else among all."""
        return next(iter(self.results))

    @property
    def verdict(self) -> Verdict:
        """Whether to ship the best policy, or to keep the logger over all of them."""
        verdicts = {result.verdict for result in self.results.values()}
        return "ship" if "ship" in verdicts else "keep" if verdicts == {"keep"} else "undecided"

    @property
    def reasons(self) -> tuple[str, ...]:
        """Why the verdict is what it is, in plain words."""
        rivals = [
            repr(name)
            for name, gap in self.differences.items()
            if name != self.best and gap.upper >= 0
        ]
        lead = f"is not clearly better than {', '.join(rivals)}" if rivals else "beats the others"
        return (f"{self.best!r} ranks first, and {lead}.", *self.results[self.best].reasons)

    def to_frame(self) -> pd.DataFrame:
        """A row for each policy: its value, lift and difference from the best, and its verdict."""
        rows = [
            (r.value, r.lower, r.upper, *r.lift, *self.differences[name], r.verdict)
            for name, r in self.results.items()
        ]
        paired = [
            f"{kind}{end}" for kind in ("lift", "difference") for end in ("", "_lower", "_upper")
        ]
        index = pd.Index(list(self.results), name="policy", tupleize_cols=False)
        frame = pd.DataFrame(rows, index, [*Estimate._fields, *paired, "verdict"])
        estimated = self.results[self.best].estimated_propensities
        return frame.assign(note=ESTIMATED) if estimated else frame

    def plot(self) -> "Figure":
        """Each policy's lift with its interval."""
        return plots.ranking(self)

    def __repr__(self) -> str:
        reasons = (f"- {reason}" for reason in self.reasons)
        return "\n".join([self._title, self._shown.to_string(), *reasons])

    def _repr_html_(self) -> str:
        reasons = "".join(f"<li>{html.escape(reason)}</li>" for reason in self.reasons)
        table = self._shown.to_html(border=0)
        return f"<div><p><strong>{self._title}</strong></p>{table}<ul>{reasons}</ul></div>"

    @property
    def _title(self) -> str:
        return f"Verdict: {self.verdict} ({100 * self.level:.4g}% intervals that hold together)"

    @property
    def _shown(self) -> pd.DataFrame:
        rows = [
            (
                f"{Estimate(r.value, r.lower, r.upper):.3g}",
                f"{r.lift:+.2g}",
                f"{self.differences[name]:+.2g}",
                r.verdict,
            )
            for name, r in self.results.items()
        ]
        return pd.DataFrame(
            rows, list(map(str, self.results)), ["value", "lift", "from the best", "verdict"]
        )


def compare(
    targets: Mapping[Hashable, Any] | Sequence[Any],
    log: Rows | SlateLog,
    *,
    level: float = 0.95,
    estimator: str | None = None,
    seed: int | None = 0,
) -> Comparison:
    """Rank policies on one log, with intervals widened so that picking the best is safe.

    `targets` maps names to anything that `evaluate` takes. A list is named by position.

    >>> from bayesbandit import Log
    >>> log = Log.from_arrays(action=["a", "b"] * 100, reward=[1, 0] * 100, propensity=0.5)
    >>> ranking = compare({"always b": ["b"] * 200, "always a": ["a"] * 200}, log)
    >>> ranking.best, ranking.verdict
    ('always a', 'ship')
    """
    if not isinstance(targets, Mapping | list | tuple) or not 0 < len(targets) <= MAX_POLICIES:
        raise DataError(f"Give a dict or a list of 1 to {MAX_POLICIES} policies.")
    named: dict[Any, Any] = dict(targets if isinstance(targets, Mapping) else enumerate(targets))
    names, each = list(named), Settings.of(level, seed, len(named))
    called = {f"The policy {name!r}": named[name] for name in names}
    if isinstance(log, SlateLog):
        study = next(iter(study_slates(called, log, estimator, each).values()))
    elif estimator is None:
        study = study_actions(called, log, None, each)
    else:
        raise ValueError(FOR_SLATES)
    results = study.headlines()
    order = sorted(
        range(len(names)), key=lambda i: (results[i].verdict != "ship", -results[i].value)
    )

    # Any policy might have come first, so every pair counts as a claim.
    best, pairs = order[0], Settings.of(level, each.seed, max(math.comb(len(names), 2), 1))
    changes = study.over(
        lambda chunk: tuple(t.difference(chunk.terms[best].w) for t in chunk.terms)
    )
    baseline, differences = study.baseline, {}
    outside = [study.unknown(target) for target in study.targets]
    for i in order:
        moved = study.targets[i].distances[best] / baseline.total
        known = None if math.isnan(moved) else moved * (moved > SAME)
        sampling = pairs.draws, pairs.seed, (outside[i] * (i != best), outside[best]), known
        differences[names[i]] = quantiles(
            headline.draw(changes[i], baseline, 0, *sampling), pairs.level
        )
    return Comparison({names[i]: results[i] for i in order}, differences, level)
