"""Whether a fit can be trusted."""

from typing import NamedTuple


class Check(NamedTuple):
    """One diagnostic: what was found, in plain words, and what to do if it failed."""

    name: str
    passed: bool
    finding: str
    remedy: str
