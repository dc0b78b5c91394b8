"""A progress bar that appears only once a fit has turned out to be long."""

import sys
from collections.abc import Iterable

QUIET_SECONDS = 3


def watched() -> bool:
    """Whether output goes to a terminal or a notebook, and not to a file."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def progress[T](steps: Iterable[T], description: str) -> Iterable[T]:
    """Yield `steps`, with a bar if they take long and someone is watching."""
    from tqdm import tqdm

    return tqdm(steps, description, delay=QUIET_SECONDS, leave=False, disable=not watched())
