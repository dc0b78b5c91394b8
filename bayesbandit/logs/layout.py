"""Which column of a table plays which role, as the user says or as an exported table records."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Self

import pandas as pd

from bayesbandit import storage
from bayesbandit.errors import DataError, refusing, warn
from bayesbandit.logs.labels import Labels, ordered

NOTE = "bayesbandit"  # The key, in `DataFrame.attrs` and so in Parquet metadata, of the record.
MAIN = ("action", "reward", "propensity")
OPTIONAL = ("weight", "available", "logging_probabilities", "user", "time")
FACTS = ("actions", "action_features", "reward_range")


@dataclass(frozen=True)
class Layout:
    """How to make a log of a table.

    Attributes
    ----------
    names
        The column of each role.
    given
        What was passed as a value and not as a column's name, such as the list of actions.
    hashes
        The columns of an exported log that hold its hashes of users and origins.
    """

    names: Mapping[str, str]
    given: Mapping[str, Any]
    context: tuple[str, ...] | None
    categorical: tuple[str, ...]
    hashes: Mapping[str, str] = field(default_factory=dict)
    recorded_actions: Labels | None = None
    estimated_propensities: bool = False

    @classmethod
    def of(cls, context: Any, categorical: Any, **roles: Any) -> Self:
        """The layout that the arguments of `Log.from_frame` describe."""
        if unknown := sorted(roles.keys() - {*MAIN, *OPTIONAL, *FACTS}):
            raise TypeError(f"Unknown argument {unknown[0]!r}. Use {', '.join(OPTIONAL + FACTS)}.")
        if roles.get("actions") is not None:
            roles["actions"] = Labels(roles["actions"])
        roles |= {role: str(roles[role]) for role in MAIN[:2] if isinstance(roles[role], Integral)}
        names = {role: name for role, name in roles.items() if isinstance(name, str)}
        given = {role: value for role, value in roles.items() if role not in names}
        columns = None if context is None else _listed(context)
        for role in MAIN:
            if names.get(role) in (*(columns or ()), *_listed(categorical)):
                raise DataError(f"Column {names[role]!r} is the {role}, so it cannot be context.")
        return cls(names, given, columns, _listed(categorical))

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that is read, once."""
        context = self.categorical if self.context is None else self.context
        return tuple(dict.fromkeys([*self.names.values(), *context, *self.hashes.values()]))

    def recorded(self, attrs: Iterable[Mapping[Any, Any]], columns: Iterable[Any]) -> Self:
        """This layout, with what it leaves open taken from the `attrs` of exported tables."""
        with refusing("The table's record of its columns is damaged"):
            texts = dict.fromkeys(found[NOTE] for found in attrs if NOTE in found)
            notes = [storage.from_json(json.loads(text), [].pop) for text in texts]
            return self._filled(_agreed(notes), list(map(str, columns))) if notes else self

    def actions(self, found: Collection[Any]) -> Labels:
        """The actions as given; else as recorded, unless relabelled since; else `found`, sorted."""
        if self.given.get("actions") is not None:
            return self.given["actions"]
        if self.recorded_actions and (self.recorded_actions.positions(found) >= 0).all():
            return self.recorded_actions
        return ordered(found)

    def unused(self, columns: Iterable[Any]) -> None:
        """Warn of columns that are left out only because no `context` was named."""
        spare = [name for name in map(str, columns) if name and name not in self.columns]
        if self.context is None and spare:
            warn(
                f"No `context` was named, so the log leaves out the columns {spare!r:.300}. List "
                "those that were known before each decision, or pass context=[]."
            )

    def _filled(self, note: Mapping[str, Any], present: Collection[str]) -> Self:
        def still_there(columns: Mapping[str, str]) -> dict[str, str]:
            return {
                role: name
                for role, name in columns.items()
                if name in present and role not in self.given and self.names.get(role, role) == role
            }

        taken = still_there(note["names"])
        names, given = {**self.names, **taken}, dict(self.given)
        if "action" in taken and note["action_features"] is not None:
            table = pd.DataFrame(note["action_features"], index=Labels(note["actions"]).array())
            given.setdefault("action_features", table)
        if "reward" in taken:
            given.setdefault("reward_range", note["reward_range"])
        if "propensity" not in note["names"] and names.get("propensity") == "propensity":
            given["propensity"] = None
            del names["propensity"]
        hashes = still_there(note["hashes"])
        context = self.context
        if context is None:
            context = tuple(name for name in note["context"] if name in present)
            known = {*note["names"].values(), *note["hashes"].values(), *names.values(), *MAIN}
            replace(self, categorical=context).unused(x for x in present if x not in known)
            context += tuple(name for name in self.categorical if name not in context)
        categorical = {*self.categorical, *note["categorical"]}
        return replace(
            self,
            names={role: name for role, name in names.items() if role not in hashes},
            given=given,
            context=context,
            categorical=(*self.categorical, *(name for name in context if name in categorical)),
            hashes=hashes,
            recorded_actions=Labels(note["actions"]) if "action" in taken else None,
            estimated_propensities="propensity" in taken and bool(note["estimated_propensities"]),
        )


def _agreed(notes: list[dict[str, Any]]) -> dict[str, Any]:
    """One record for several logs, such as a file for each day, whose actions may differ."""
    note = dict(notes[0])
    if differing := {key for other in notes for key in note if other[key] != note[key]}:
        if differing - {"actions"} or "logging_probabilities" in note["names"]:
            raise DataError(f"The files were written from logs that differ in {sorted(differing)}.")
        note["actions"] = ordered({label for other in notes for label in other["actions"]})
    return note


def _listed(names: Any) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, () if names is None else names))
