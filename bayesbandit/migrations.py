"""How the fields of an object in an older file become those of the next format version."""

from collections.abc import Callable
from typing import Any

import numpy as np


def _regression_1(fields: dict[str, Any]) -> None:
    """Standard normal stand-ins, and ranges that start at the means, change no prediction."""
    shape = 2, sum(fields["traits"]["values"].shape) + 1, fields["encoder"].width + 1
    for part in fields["parts"]:
        part["units"] = part["units"][[0, 1, 2, 3, 2, 2]]
        part["stand_in"] = np.broadcast_to([[[0.0]], [[1.0]]], shape)
        part["anchor"] = np.zeros(part["gram"].shape[:2])


# By the kind of object and the version that is left behind. Each changes the fields in place.
MIGRATIONS: dict[tuple[str, int], Callable[[dict[str, Any]], None]] = {
    ("regression", 1): _regression_1,
}
