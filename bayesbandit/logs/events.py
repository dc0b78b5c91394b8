"""From Vowpal Wabbit's events, each with its own features and list of actions, to a log."""

import math
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from bayesbandit.errors import DataError, warn
from bayesbandit.logs.context import Context, as_context
from bayesbandit.logs.frames import frame_context
from bayesbandit.logs.labels import Labels, text
from bayesbandit.logs.layout import Layout
from bayesbandit.logs.log import Log
from bayesbandit.logs.records import column_of

MAX_FEATURES = 10_000
MAX_ACTIONS = 10_000
MAX_CELLS = 2**29  # Of any dense table: rows times actions, or rows times features.

type Features = Mapping[str, Any]


class Offer(NamedTuple):
    """An action as one event lists it."""

    tag: Hashable = None
    features: tuple[tuple[str, Any], ...] = ()


class Event(NamedTuple):
    """One decision. `chosen` and `probabilities` go by place among `offers`."""

    line: int
    context: Features
    offers: tuple[Offer, ...]
    chosen: int
    cost: float
    propensity: float
    probabilities: Sequence[float] | None = None
    weight: float = 1.0
    time: str | None = None


def at_line(line: int, problem: str) -> DataError:
    return DataError(f"Line {line:,} {problem}")


def event_log(stream: Iterable[Event], layout: Layout, sparse: bool, **given: Any) -> Log:
    """The log of some events. In `sparse` ones an absent feature is 0, and otherwise missing."""
    lists: dict[tuple[Offer, ...], int] = {}
    events, listed = [], []
    for event in stream:
        listed.append(lists.setdefault(_checked(event).offers, len(lists)))
        events.append(event._replace(offers=()))
    if not events:
        raise DataError("The file has no labelled decisions: the log is empty.")
    given |= layout.given
    labels = _identified(list(lists), len(events))
    actions = given["actions"] = Labels(given["actions"] or dict.fromkeys(chain(*labels)))
    _check_cells(len(events), len(actions), "actions", "Read the log in parts.")
    places = [actions.positions(row) for row in labels]
    if "available" not in given and any(len(row) < len(actions) for row in labels):
        masks = np.array([np.isin(np.arange(len(actions)), row) for row in places])
        given["available"] = masks[listed]
    if all(_is_complete(event) for event in events):
        chances = given["logging_probabilities"] = np.zeros((len(events), len(actions)))
        for row, event, number in zip(chances, events, listed, strict=True):
            row[places[number]] = event.probabilities
    if any(event.weight != 1 for event in events):
        given.setdefault("weight", [event.weight for event in events])
    if all(event.time for event in events):
        given.setdefault("time", [event.time for event in events])
    for role in {"user", "time", "weight"} & layout.names.keys():
        given[role] = [event.context.get(layout.names[role]) for event in events]
    if "action_features" not in given:
        given["action_features"] = _action_features(lists, labels, actions, sparse)

    rows = [event.context for event in events]
    given |= {
        "context": _table(rows, _selected(rows, layout), layout.categorical, sparse),
        "action": [labels[at][event.chosen] for event, at in zip(events, listed, strict=True)],
        "reward": [0.0 - event.cost for event in events],
        "propensity": [event.propensity for event in events],
    }
    return Log.from_arrays(**given)


def _checked(event: Event) -> Event:
    if not 0 <= event.chosen < len(event.offers):
        raise at_line(event.line, f"chooses an action outside the {len(event.offers)} it lists.")
    if not math.isfinite(event.cost):
        raise at_line(event.line, f"has the cost {event.cost}. Give each decision a finite cost.")
    if not 0 < event.propensity <= 1:
        raise at_line(event.line, f"has the propensity {event.propensity}, outside (0, 1].")
    return event


def _is_complete(event: Event) -> bool:
    """Whether it gives the logger's whole distribution, and not a top few or a rough rounding."""
    chances = event.probabilities
    return (
        chances is not None
        and abs(sum(chances) - 1) < 1e-5
        and math.isclose(chances[event.chosen], event.propensity, rel_tol=1e-3)
    )


def _identified(lists: Sequence[Sequence[Offer]], events: int) -> list[list[Any]]:
    """A label for each offer: its tag; else its features, if they recur; else its place."""
    tags = [[offer.tag for offer in offers] for offers in lists]
    if all(None not in row and len(set(row)) == len(row) for row in tags):
        return tags
    described = [[_described(offer) for offer in offers] for offers in lists]
    count = len(set(chain(*described)))
    recur = len(lists) < events or count < sum(map(len, lists))
    if recur and count <= MAX_ACTIONS and all(len(set(row)) == len(row) for row in described):
        return described
    return [list(range(len(offers))) for offers in lists]


def _described(offer: Offer) -> str:
    return " ".join(name if x == 1 else f"{name}={text(x)}" for name, x in offer.features)


def _action_features(
    lists: Iterable[Sequence[Offer]], labels: list[list[Any]], actions: Labels, sparse: bool
) -> Context | None:
    """The features that each action has in every event that lists it."""
    first: dict[int, dict[str, Any]] = {}
    varying: set[str] = set()
    for offer, label in zip(chain(*lists), chain(*labels), strict=True):
        known = first.setdefault(actions.position(label), dict(offer.features))
        varying |= {name for name, _ in known.items() ^ set(offer.features)}
    if varying:
        warn(
            f"The action features {sorted(varying)!r:.200} change from event to event, and are "
            "left out. An action is known by its tag, or else by its place in the list."
        )
    rows = [first.get(place, {}) for place in range(len(actions))]
    names = [name for name in dict.fromkeys(chain(*rows)) if name not in varying]
    return _table(rows, names, (), sparse) if names else None


def _selected(rows: Sequence[Features], layout: Layout) -> list[str]:
    """The features that `context` names, singly or by namespace. By default, all."""
    found = [name for name in dict.fromkeys(chain(*rows)) if name not in layout.names.values()]
    if layout.context is None:
        return found
    selected = []
    for wanted in layout.context:
        names = [x for x in found if x == wanted or x.startswith((f"{wanted}^", f"{wanted}."))]
        if not names and not (wanted.partition("^")[2] and any("^" in name for name in found)):
            raise DataError(f"There is no feature {wanted!r}. The features: {found!r:.300}")
        selected += names or [wanted]
    return list(dict.fromkeys(selected))


def _table(
    rows: Sequence[Features], names: list[str], categorical: Collection[str], sparse: bool
) -> Context:
    remedy = "Name the features or namespaces to keep in `context`, leaving out ids."
    if len(names) > MAX_FEATURES:
        raise DataError(
            f"There are {len(names):,} features; the limit is {MAX_FEATURES:,}. {remedy}"
        )
    if not names:
        return Context((), np.empty((len(rows), 0)))
    if not sparse:
        _check_cells(len(rows), len(names), "features", remedy)
        columns = {name: column_of([row.get(name) for row in rows]) for name in names}
        return frame_context(pa.table(columns), names, categorical)
    places = {name: place for place, name in enumerate(names)}
    indices = [places[name] for row in rows for name in row if name in places]
    values = [value for row in rows for name, value in row.items() if name in places]
    ends = np.cumsum([0, *(len(row.keys() & places.keys()) for row in rows)])
    matrix = csr_array((values, indices, ends), (len(rows), len(names)), dtype=np.float64)
    matrix.sort_indices()
    is_small = len(rows) * len(names) <= max(2**24, 4 * len(values))
    return as_context(matrix.toarray() if is_small or categorical else matrix, names, categorical)


def _check_cells(rows: int, columns: int, what: str, remedy: str) -> None:
    if rows * columns > MAX_CELLS:
        raise DataError(
            f"{rows:,} events by {columns:,} {what} is past the limit of {MAX_CELLS:,}. {remedy}"
        )
