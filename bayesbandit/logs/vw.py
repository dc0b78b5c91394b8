"""Vowpal Wabbit's text formats: `--cb`, `--cb_adf` and `--slates`."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayesbandit.errors import DataError
from bayesbandit.logs import files
from bayesbandit.logs.events import MAX_ACTIONS, Event, Offer, at_line, event_log
from bayesbandit.logs.layout import Layout
from bayesbandit.logs.log import Log
from bayesbandit.logs.slates import SlateLog

SAMPLE_LINES = 20_000  # Enough to hold one whole event, which shows the format.
_LABEL = re.compile(r"shared|[0-9]+(:[^:]*){2}|[0-9]+:[0-9.]+(,[0-9]+:[0-9.]+)*")


class Line(NamedTuple):
    number: int
    label: list[str]
    tag: str | None
    text: str  # Its features, from the first bar on.

    @property
    def features(self) -> tuple[tuple[str, float], ...]:
        try:
            return _features(self.text)
        except ValueError as error:
            raise at_line(self.number, f"has a feature that is no name:number ({error}).") from None

    @property
    def is_labelled(self) -> bool:
        return any(":" in word for word in self.label)

    def refuse(self, expected: str) -> DataError:
        return at_line(self.number, f"has the label {' '.join(self.label)!r:.60}. {expected}")


def read_vw(path: Path, layout: Layout, encoding: str) -> Log | SlateLog:
    """Read whichever of the formats the first lines are in. Unlabelled events are skipped."""
    lines = (_line(number, text) for number, text in enumerate(files.lines(path, encoding), 1))
    top = list(islice(lines, SAMPLE_LINES))
    sample, every = list(_blocks(top)), chain(top, lines)
    if sample and sample[0][0].label[:1] == ["slates"]:
        return _slate_log(_blocks(every), layout)
    if any(_lists_actions(block) for block in sample):
        return event_log(chain.from_iterable(map(_listed, _blocks(every))), layout, sparse=True)
    return _numbered_log([line for line in every if line and line.is_labelled], layout)


def _line(number: int, text: str) -> Line | None:
    if not text.strip():
        return None
    head, bar, rest = text.partition("|")
    words, tag = head.split(), None
    if not bar and not (words[0] == "slates" or _LABEL.fullmatch(words[0])):
        raise at_line(number, f"has no '|' before its features: {text.strip()!r:.60}")
    # A tag starts with a quote or touches the bar. So may a label, whose writer left no space.
    touches = bar and head[-1:].strip() and words[0] != "slates"
    if words and (words[-1][0] == "'" or (touches and not _LABEL.fullmatch(words[-1]))):
        tag = words.pop().removeprefix("'")
    return Line(number, words, tag, bar + rest.rstrip())


@lru_cache(maxsize=4096)
def _features(text: str) -> tuple[tuple[str, float], ...]:
    """Named as VW names them, "namespace^feature". Repeats add up, and the nameless are counted."""
    found: dict[str, float] = {}
    for part in text.split("|")[1:]:
        words, prefix, scale, nameless = part.split(), "", 1.0, 0
        if part[:1].strip():
            space, colon, factor = words.pop(0).partition(":")
            prefix, scale = f"{space}^", float(factor) if colon else 1.0
        for word in words:
            name, colon, value = word.partition(":")
            if not name:
                name, nameless = str(nameless), nameless + 1
            name = prefix + name
            found[name] = found.get(name, 0.0) + (float(value) * scale if colon else scale)
    if not math.isfinite(sum(found.values())):
        raise ValueError("a value is not finite")
    return tuple(found.items())


def _blocks(lines: Iterable[Line | None]) -> Iterator[list[Line]]:
    """The runs of lines between blank ones."""
    return (list(filter(None, run)) for filled, run in groupby(lines, bool) if filled)


def _lists_actions(block: list[Line]) -> bool:
    labelled = sum(line.is_labelled for line in block)
    return block[0].label == ["shared"] or (labelled == 1 and len(block) > 1)


def _outcome(line: Line) -> tuple[str, float, float]:
    try:
        ((action, cost, propensity),) = (word.split(":") for word in line.label if ":" in word)
        return action, float(cost), float(propensity)
    except ValueError:
        raise line.refuse("Expected one action:cost:probability.") from None


def _count(line: Line, word: str, first: int) -> int:
    if not (re.fullmatch("[0-9]{1,9}", word) and first <= int(word) < first + MAX_ACTIONS):
        raise line.refuse(f"Expected a number from {first} to {first + MAX_ACTIONS - 1:,}.")
    return int(word)


def _numbered_log(lines: list[Line], layout: Layout) -> Log:
    """`--cb`: a line for each event. Bare numbers in a label are the other available actions."""
    named = [[_count(line, word.partition(":")[0], 1) for word in line.label] for line in lines]
    actions = layout.given["actions"] or range(1, max(chain(*named), default=0) + 1)
    offers = {label: Offer(label) for label in actions}
    everything, places = tuple(offers.values()), {label: at for at, label in enumerate(offers)}

    def event(line: Line, numbers: list[int]) -> Event:
        action, cost, propensity = _outcome(line)
        if not offers.keys() >= set(numbers):
            raise line.refuse("It holds an unknown action. Add it to `actions`.")
        listed, chosen = everything, places[int(action)]
        if len(numbers) > 1:
            listed = tuple(offers[number] for number in sorted(set(numbers)))
            chosen = listed.index(offers[int(action)])
        return Event(line.number, dict(line.features), listed, chosen, cost, propensity)

    layout = replace(layout, given={**layout.given, "actions": actions})
    return event_log(map(event, lines, named), layout, sparse=True)


def _listed(block: list[Line]) -> Iterator[Event]:
    """`--cb_adf`: a line for each action, the chosen one being labelled."""
    context = dict(block.pop(0).features) if block[0].label == ["shared"] else {}
    chosen = [place for place, line in enumerate(block) if line.is_labelled]
    for line in [block[at] for at in chosen[1:]] + [x for x in block if "shared" in x.label]:
        raise line.refuse("An event has one label and one shared line, and ends in a blank line.")
    for place in chosen:
        line = block[place]
        yield Event(line.number, context, _offers(block), place, *_outcome(line)[1:])


def _offers(lines: Iterable[Line]) -> tuple[Offer, ...]:
    return tuple(Offer(line.tag, line.features) for line in lines)


def _slots(block: list[Line]) -> list[Event]:
    """`--slates`: an event for each slot, whose actions are those that carry its number."""
    shared, slots = block[0], []
    actions: dict[int, list[Line]] = {}
    if shared.label[:2] != ["slates", "shared"] or len(shared.label) > 3:
        raise shared.refuse("A slate starts with 'slates shared' and its cost.")
    for line in block[1:]:
        match line.label:
            case ["slates", "action", slot]:
                actions.setdefault(_count(line, slot, 0), []).append(line)
            case ["slates", "slot", *_]:
                slots.append(line)
            case _:
                raise line.refuse("Expected 'slates action' and a slot, or 'slates slot'.")
    if len(shared.label) == 2 and not any(line.is_labelled for line in slots):
        return []
    if sorted(actions) != list(range(len(slots))) or not slots:
        raise at_line(shared.number, "starts a slate whose slots and actions do not match.")
    return [_slot(shared, line, actions[place]) for place, line in enumerate(slots)]


def _slot(shared: Line, line: Line, actions: list[Line]) -> Event:
    try:
        pairs = (pair.split(":") for pair in "".join(line.label[2:]).split(","))
        chances = {int(action): float(chance) for action, chance in pairs}
        cost = float(shared.label[2])
    except (ValueError, IndexError):
        raise line.refuse(
            "Give each slot action:probability, and the shared line a cost."
        ) from None
    chosen, propensity = next(iter(chances.items()))
    context = dict(shared.features + line.features)
    every = [chances.get(place, 0.0) for place in range(len(actions))]
    return Event(line.number, context, _offers(actions), chosen, cost, propensity, every)


def _slate_log(blocks: Iterable[list[Line]], layout: Layout) -> SlateLog:
    slates = [events for events in map(_slots, blocks) if events]
    log: Any = event_log(chain(*slates), layout, sparse=True)
    sizes = list(map(len, slates))
    slot = np.concatenate([np.arange(size) for size in sizes])
    whole = np.multiply.reduceat(log.propensity, np.flatnonzero(slot == 0))
    if log.user is None:
        log = replace(log, user=np.repeat(np.arange(len(sizes), dtype=np.uint64), sizes))
    return SlateLog(log, slot, log.propensity, whole, slot_rewards=False, repeats=True)
