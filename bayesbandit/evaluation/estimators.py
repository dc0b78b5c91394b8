"""The classical estimators. Each gives a term for each row, and its estimate is their mean.

To add one, write such a function and list it in `MODEL_FREE` or `MODEL_BASED`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesbandit.evaluation.baseline import Baseline
from bayesbandit.evaluation.octaves import Side
from bayesbandit.evaluation.terms import Terms


class Tuning(NamedTuple):
    """What a first pass over the log settles for the estimators."""

    mean_weight: float
    snips: float
    cap: float
    switch: float
    shrinkage: float
    smoothing: float
    low: float


THRESHOLDS = ("cap", "switch", "shrinkage", "smoothing")

type Estimator = Callable[[Terms, Tuning], np.ndarray]


def ips(t: Terms, k: Tuning) -> np.ndarray:
    """w r (Horvitz and Thompson 1952)."""
    return t.w * t.r


def capped_ips(t: Terms, k: Tuning) -> np.ndarray:
    """min(w, M) r (Ionides 2008)."""
    return _capped(t.w, k.cap) * t.r


def snips(t: Terms, k: Tuning) -> np.ndarray:
    """sum(w r) / sum(w) (Swaminathan and Joachims 2015), linearised to give its variance too."""
    return k.snips + t.w * (t.r - k.snips) / k.mean_weight


def log_smoothing(t: Terms, k: Tuning) -> np.ndarray:
    """ln(1 + L w r) / L (Sakhi et al. 2024), with r counted from the lowest reward."""
    return k.low + np.log1p(k.smoothing * t.w * (t.r - k.low)) / k.smoothing


def direct(t: Terms, k: Tuning) -> np.ndarray:
    """The model's reward under the target."""
    return np.asarray(t.direct)


def dr(t: Terms, k: Tuning) -> np.ndarray:
    """Doubly robust: direct + w (r - q) (Dudik, Langford and Li 2011)."""
    return t.direct + t.w * (t.r - t.q)


def sndr(t: Terms, k: Tuning) -> np.ndarray:
    """Doubly robust with the weights scaled to mean 1."""
    return t.direct + t.w * (t.r - t.q) / k.mean_weight


def switch_dr(t: Terms, k: Tuning) -> np.ndarray:
    """Doubly robust, trusting the model where w > M (Wang, Agarwal and Dudik 2017)."""
    return t.direct + _switched(t.w, k.switch) * (t.r - t.q)


def shrinkage_dr(t: Terms, k: Tuning) -> np.ndarray:
    """Doubly robust with weights L w / (w**2 + L) (Su et al. 2020)."""
    return t.direct + _shrunk(t.w, k.shrinkage) * (t.r - t.q)


MODEL_FREE: tuple[Estimator, ...] = (ips, capped_ips, snips, log_smoothing)
MODEL_BASED: tuple[Estimator, ...] = (direct, dr, sndr, switch_dr, shrinkage_dr)

# Estimators whose intervals are stretched to hold that of one whose weights are whole.
BIASED = dict.fromkeys(("ips", "capped_ips", "log_smoothing"), "snips") | dict.fromkeys(
    ("switch_dr", "shrinkage_dr"), "dr"
)


def tune(side: Side, baseline: Baseline) -> Tuning:
    """Choose each threshold for the least squared error, taking the weight it removes as bias."""
    total, mass = baseline.total, side.u.sum()
    mean = side.ur.sum() / mass if mass else np.nan
    size = abs(mean) if mass else 0.0
    noise = np.sqrt(baseline.variance)
    w, limits = side.u / side.v, 2.0 ** np.arange(side.octave.max(initial=0) + 8, -1, -1)[:, None]

    def best(kept: np.ndarray, bias: float, spread: float) -> int:
        removed = (w - kept) @ side.v / total
        variance = (kept / w) ** 2 @ side.uu / total**2
        risk = (bias * removed) ** 2 + spread**2 * variance
        return int(np.argmax(risk <= risk.min() * (1 + 1e-9)))

    return Tuning(
        mean_weight=mass / total or np.nan,
        snips=mean,
        cap=limits[best(_capped(w, limits), size, np.hypot(size, noise)), 0],
        switch=limits[best(_switched(w, limits), min(size, noise), noise), 0],
        shrinkage=limits[best(_shrunk(w, limits**2), min(size, noise), noise), 0] ** 2,
        smoothing=1 / (baseline.span * np.sqrt(baseline.effective_rows)),
        low=baseline.range[0],
    )


def _capped(w: np.ndarray, limit: np.ndarray | float) -> np.ndarray:
    return np.minimum(w, limit)


def _switched(w: np.ndarray, limit: np.ndarray | float) -> np.ndarray:
    return w * (w <= limit)


def _shrunk(w: np.ndarray, limit: np.ndarray | float) -> np.ndarray:
    return limit * w / (w * w + limit)
