"""Numba compilation, cached on disk wherever a folder can be written."""

from collections.abc import Callable
from typing import Any

import numba

# Every fast-math licence except those that assume away NaN and infinity.
_OPTIONS = {"fastmath": {"reassoc", "contract", "arcp", "nsz"}, "error_model": "numpy"}


def jit[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on its first call. It checks no array bounds: its callers must."""
    try:
        return numba.njit(function, cache=True, **_OPTIONS)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
        return numba.njit(function, **_OPTIONS)
