"""DSJSON, the format in which Vowpal Wabbit's decision services log."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bayesbandit.errors import refusing
from bayesbandit.logs import files
from bayesbandit.logs.events import Event, Offer, at_line, event_log
from bayesbandit.logs.layout import Layout
from bayesbandit.logs.log import Log


def read_dsjson(path: Path, layout: Layout, encoding: str) -> Log:
    """Read the decisions. Checkpoints, lone rewards and `_skipLearn` events are not decisions."""
    events = (
        _event(line, record)
        for line, record in files.json_lines(path, encoding)
        if record.keys() & {"c", "_label_cost"} and not record.get("_skipLearn")
    )
    return event_log(events, layout, sparse=False)


def _event(line: int, record: dict[str, Any]) -> Event:
    if "_outcomes" in record:
        raise at_line(line, "has slots. DSJSON is read only for single decisions.")
    if record.get("_label_cost") is None:
        raise at_line(line, "has no '_label_cost'. Join the rewards to their decisions first.")
    with refusing(f"Line {line:,} is not a DSJSON decision"):
        shared, ranked, chances = record.get("c", {}), record.get("a", []), record.get("p", [])
        listed = shared.get("_multi") or [{}] * len(ranked)
        offers = tuple(Offer(_tag(action), tuple(_leaves(action, ""))) for action in listed)
        chosen = record["_labelIndex"] if "_labelIndex" in record else ranked[0] - 1
        if type(chosen) is not int:
            raise at_line(line, f"has the '_labelIndex' {chosen!r:.40}, which is no whole number.")
        probabilities = None
        if len(chances) == len(ranked) and sorted(ranked) == list(range(1, len(offers) + 1)):
            probabilities = [float(p) for _, p in sorted(zip(ranked, chances, strict=True))]
        dropped = float(record.get("pdrop") or 0)
        if not 0 <= dropped < 1:
            raise at_line(line, f"has the 'pdrop' {dropped}. A logged row's lies in [0, 1).")
        propensity = record["_label_probability"] if "_label_probability" in record else chances[0]
        outcome = chosen, float(record["_label_cost"]), float(propensity), probabilities
        time = _text(record.get("Timestamp") or "")
        return Event(line, dict(_leaves(shared, "")), offers, *outcome, 1 / (1 - dropped), time)


def _tag(action: dict[str, Any]) -> str | None:
    return None if action.get("_tag") is None else _text(action["_tag"])


def _text(value: Any) -> str:
    """JSON can hold half of a surrogate pair, which Arrow cannot."""
    return str(value).encode(errors="replace").decode()


def _leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Features named by their path, such as "user.age". Keys that start with _ are not features."""
    if isinstance(value, dict):
        for key, item in value.items():
            if key == "_text" or not key.startswith("_"):
                yield from _leaves(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for place, item in enumerate(value):
            yield from _leaves(item, name if isinstance(item, dict) else f"{name}.{place}")
    elif value is not None:
        yield _text(name), _text(value) if isinstance(value, str) else value
