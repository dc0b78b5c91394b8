"""`report`: one self-contained page, with the verdict first."""

import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from bayesbandit import storage
from bayesbandit.crm.policy import MixedLogitPolicy
from bayesbandit.errors import DataError
from bayesbandit.evaluation import Comparison, Evaluation, compare, evaluate
from bayesbandit.evaluation.targets import posterior_of
from bayesbandit.figures import blank
from bayesbandit.inference.posterior import Posterior
from bayesbandit.logs.rows import Rows
from bayesbandit.logs.slates import SlateLog
from bayesbandit.reporting import markup, model, verdict
from bayesbandit.reporting.diagnosis import Diagnosis, diagnose
from bayesbandit.reporting.markup import Html, join, tag

DETAILED = 3  # How many policies of a comparison get their model or certificate shown.
STYLE = {
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.edgecolor": "#9aa1ab",
    "axes.formatter.limits": (-7, 9),
    "axes.formatter.useoffset": False,
    "xtick.color": "#9aa1ab",
    "ytick.color": "#9aa1ab",
    "xtick.labelcolor": "#1d232b",
    "ytick.labelcolor": "#1d232b",
    "svg.fonttype": "none",
    "svg.hashsalt": "bayesbandit",
}


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """A page to save, or to show as the last expression of a notebook's cell.

    Attributes
    ----------
    title
        The verdict, as a sentence.
    result
        The `Evaluation`, `Comparison` or `Diagnosis` behind it. None for a posterior with no log.
    """

    title: str
    result: Evaluation | Comparison | Diagnosis | None
    _body: Html

    @property
    def html(self) -> str:
        """The whole document."""
        return markup.document(self.title, self._body)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page, replacing any older file only once the new one is whole."""
        with storage.replacing(path) as file:
            file.write(self.html.encode())

    def __repr__(self) -> str:
        return f"Report({self.title!r}, {self._body.count('<figure>')} figures)"

    def _repr_html_(self) -> str:
        return str(markup.inline(self._body))


def report(subject: Any, log: Rows | SlateLog | None = None, **options: Any) -> Report:
    """Explain a policy, a choice among policies or a reward model on one page.

    Parameters
    ----------
    subject
        A policy or anything else that `evaluate` takes; a mapping from names to those; a
        posterior; or an `Evaluation` or `Comparison` that is at hand.
    log
        For policies, rows that they were not fitted on. A posterior takes held-out rows, its
        training rows (for LOO), or none.
    options
        Passed on to `evaluate`, `compare` or `diagnose`, such as `level` and `seed`.

    >>> from bayesbandit import Log
    >>> log = Log.from_arrays(action=["a", "b"] * 100, reward=[1, 0] * 100, propensity=0.5)
    >>> report(["a"] * 200, log).title
    'Ship the new policy'
    """
    finished = isinstance(subject, Evaluation | Comparison)
    if options and (finished or log is None):
        raise TypeError(f"`{next(iter(options))}` has no effect: no log is being evaluated.")
    if isinstance(subject, Posterior):
        found = None if log is None else diagnose(subject, log, **options)
        with _drawing():
            body = join(model.opening(subject, found), model.sections(subject, found), _footer())
        return Report(model.headline(subject, found), found, body)
    if finished:
        return _on_policies(subject, {}, log, 0)
    if log is None:
        raise DataError(
            "A report on a policy needs rows that it was not fitted on: `report(policy, test)`."
        )
    seed = options.get("seed") or 0
    if isinstance(subject, Mapping):
        result = compare(subject, log, **options)
        named = {f" of “{name}”": subject[name] for name in list(result.results)[:DETAILED]}
        return _on_policies(result, named, log, seed)
    return _on_policies(evaluate(subject, log, **options), {"": subject}, log, seed)


def _on_policies(
    result: Evaluation | Comparison, policies: dict[str, Any], log: Any, seed: int
) -> Report:
    """`policies` are keyed by the words that name them in a heading."""
    models = {
        owner: (posterior, diagnose(posterior, log, seed=seed))
        for owner, posterior in _distinct_posteriors(policies, log).items()
    }
    told = " ".join(result.reasons)
    caveats = [
        f"The reward model{owner} failed a check (see below). The verdict rests on logged rewards "
        "and stands, but a better model may give a better policy."
        for owner, (_, found) in models.items()
        if any(not check.passed and check.finding not in told for check in found.checks)
    ]
    with _drawing():
        body = join(
            verdict.opening(result, caveats),
            verdict.ranking(result) if isinstance(result, Comparison) else None,
            verdict.evidence(result),
            [
                verdict.certificate(policy, owner)
                for owner, policy in policies.items()
                if isinstance(policy, MixedLogitPolicy)
            ],
            [model.sections(*pair, owner) for owner, pair in models.items()],
            _footer(),
        )
    return Report(verdict.headline(result), result, body)


def _distinct_posteriors(policies: dict[str, Any], log: Any) -> dict[str, Posterior]:
    """Each policy has its own copy of a posterior, so copies are known by what they predict."""
    found: dict[tuple[Any, ...], tuple[str, Posterior]] = {}
    log = getattr(log, "slots", log)
    for owner, policy in policies.items():
        if posterior := posterior_of(policy, log):
            x = posterior.encoder.encode(log.head(3))
            key = posterior.method, posterior.checks, posterior.belief(x).mean().tobytes()
            found.setdefault(key, (owner, posterior))
    return dict(found.values())


@contextmanager
def _drawing() -> Iterator[None]:
    """The page's own look, whatever Matplotlib's settings are."""
    import matplotlib.pyplot as plt

    # A notebook's first figure switches on inline plots, which leaving the context would undo.
    blank(None)
    look = plt.style.context(["default", STYLE])
    with look, plt.rc_context({"interactive": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser sets the text.
        yield


def _footer() -> Html:
    return tag("footer", "Made with bayesbandit.")
