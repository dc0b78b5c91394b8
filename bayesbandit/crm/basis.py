"""The features in which the prior is isotropic, so that the context's units do not matter."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from bayesbandit.crm.kernel import Kernel
from bayesbandit.errors import DataError
from bayesbandit.logs.encoder import Encoder
from bayesbandit.logs.log import Log
from bayesbandit.logs.rows import Rows

BLOCK_CELLS = 2**20  # Rows times columns worked on at once.
COVARIANCE_ROWS = 8_000
MAX_WHITENED = 4_000  # Wider contexts are only rescaled.
RIDGE = 0.5  # Directions with less variance than this stay small, and are not blown up to match.
INTERCEPT = 0.85  # About a whitened feature's size, so that a strong prior shrinks both alike.
SMALLEST_CLUSTER = 5  # Users, or rows where users are unknown: no saved centre is one person's.
BANDWIDTH = 1.5  # Two typical rows are then exp(-4.5) alike.
KERNEL_BOOST = 4.0  # Similarities are much alike, and what tells them apart must clear the ridge.


@dataclass(frozen=True, eq=False)
class Basis:
    """Features `(x - centre) / scale @ rotation`, then a constant. `x` includes the kernel's.

    Attributes
    ----------
    length
        The root mean square of a row's length in this basis.
    """

    encoder: Encoder
    centre: np.ndarray
    scale: np.ndarray
    length: float
    rotation: np.ndarray | None = None
    kernel: Kernel | None = None

    @property
    def width(self) -> int:
        return len(self.scale) + 1

    @property
    def names(self) -> tuple[str, ...]:
        centres = (f"centre {n}" for n in range(len(self.scale) - self.encoder.width))
        return (*self.encoder.features, *centres, "(intercept)")

    def scaled(self, context: Any) -> Any:
        """The features before their rotation. Sparse ones stay sparse."""
        x = self.encoder.encode(context).matrix
        x = x if self.kernel is None else self.kernel.extend(x)
        if sparse.issparse(x):
            return x @ sparse.diags_array(1 / self.scale)
        x = x - self.centre
        x /= self.scale
        return x

    def features(self, context: Any) -> Any:
        """Rows in this basis, dense ones in single precision to halve their memory."""
        x = self.scaled(context)
        if sparse.issparse(x):
            return sparse.hstack([x, np.full((x.shape[0], 1), INTERCEPT)], format="csr")
        z = np.full((len(x), self.width), INTERCEPT, np.float32)
        z[:, :-1] = x if self.rotation is None else x @ self.rotation
        return z

    def raw(self, weights: np.ndarray) -> np.ndarray:
        """Weights over (feature, ...) in this basis, as weights on `x` followed by a bias."""
        slopes = weights[:-1] if self.rotation is None else self.rotation @ weights[:-1]
        slopes = slopes / self.scale[:, None]
        return np.vstack([slopes, INTERCEPT * weights[-1] - self.centre @ slopes])

    def express(self, slopes: np.ndarray, bias: np.ndarray) -> np.ndarray:
        """The inverse of `raw`, for weights on the encoder's features alone."""
        slopes = np.pad(slopes, [(0, len(self.scale) - len(slopes)), (0, 0)])
        scaled = slopes * np.nan_to_num(self.scale, posinf=0)[:, None]
        rotated = scaled if self.rotation is None else np.linalg.solve(self.rotation, scaled)
        return np.vstack([rotated, (bias + self.centre @ slopes) / INTERCEPT])


def raw_basis(encoder: Encoder, kernel: Kernel | None = None) -> Basis:
    """The features as they stand."""
    width = encoder.width + (0 if kernel is None else len(kernel.centres))
    return Basis(encoder, np.zeros(width), np.ones(width), (width + 1) ** 0.5, kernel=kernel)


def fit_basis(log: Rows, encoder: Encoder, centres: int, seed: int) -> Basis:
    """Centre, rescale and partly decorrelate a log's features, with `centres` kernel features."""
    if centres and encoder.width > MAX_WHITENED:
        raise DataError(
            f"The context has {encoder.width:,} features, and `centres` takes at most "
            f"{MAX_WHITENED:,}. Leave `centres` out, or reduce the context first."
        )
    basis = _standardised(log, raw_basis(encoder))
    stays_sparse = sparse.issparse(basis.scaled(log.head(0)))
    sample = log.filter(_sampler(COVARIANCE_ROWS / len(log), seed))
    if centres and encoder.width:
        kernel = _clustered(log, basis, centres, seed + 1)
        basis, stays_sparse = _standardised(sample, raw_basis(encoder, kernel)), False
        boost = np.where(np.arange(basis.width - 1) < encoder.width, 1, KERNEL_BOOST)
        basis = replace(basis, scale=basis.scale / boost)
    if stays_sparse or basis.width > MAX_WHITENED:
        return basis

    def products(chunk: Log) -> np.ndarray:
        x = basis.scaled(chunk)
        return x.T @ x

    variances, axes = np.linalg.eigh(blockwise(sample, basis, products) / len(sample))
    length = np.sqrt(np.sum(variances / (variances + RIDGE)) + INTERCEPT**2)
    rotation = axes / np.sqrt(variances + RIDGE) @ axes.T
    return replace(basis, rotation=rotation, length=float(length))


def block_rows(log: Log, basis: Basis, columns: int = 0) -> int:
    """How many rows to work on at once, with `columns` more numbers for each."""
    stays_sparse = log.context.sparse and not basis.encoder.indicators and basis.kernel is None
    return max(BLOCK_CELLS // ((64 if stays_sparse else basis.width) + columns), 256)


def blockwise[T](log: Rows, basis: Basis, summarise: Callable[[Log], T]) -> T:
    """Add up summaries of blocks whose features are small enough to hold."""
    return log.reduce_chunks(block_rows(log.head(0), basis), summarise)


def _sampler(share: float, seed: int) -> Callable[[Log], np.ndarray]:
    return lambda chunk: chunk.lottery(seed, by_user=False) < share


def _standardised(log: Rows, raw: Basis) -> Basis:
    """Scale by variance over mean deviation, which unlike the sd does not inflate rare levels."""
    centred = raw
    if not sparse.issparse(raw.scaled(log.head(0))):
        totals = blockwise(log, raw, lambda chunk: raw.scaled(chunk).sum(0))
        centred = replace(raw, centre=totals / len(log))

    def moments(chunk: Log) -> tuple[np.ndarray, np.ndarray]:
        x = abs(centred.scaled(chunk))
        return x.sum(0), (x * x).sum(0)

    sizes, squares = blockwise(log, raw, moments)
    varies = sizes > 1e-12 * len(log) * abs(centred.centre)
    # A constant column says nothing: an infinite scale keeps its weight at nothing too.
    scale = np.divide(squares, sizes, out=np.full(len(sizes), np.inf), where=varies)
    length = np.sqrt(np.sum(squares / scale**2) / len(log) + INTERCEPT**2)
    return replace(centred, scale=scale, length=float(length))


def _clustered(log: Rows, basis: Basis, count: int, seed: int) -> Kernel:
    """Centres from one step of k-means, started at random rows."""
    gain = BANDWIDTH / (basis.scale * basis.length)
    kernel = Kernel(basis.centre, gain, np.empty((0, len(gain))))
    starts = log.filter(_sampler(min(count / len(log), 0.5 / SMALLEST_CLUSTER), seed)).reduce(
        lambda chunk: kernel.place(basis.encoder.encode(chunk).matrix),
        lambda *parts: np.vstack(parts),
    )
    kernel = replace(kernel, centres=np.unique(starts, axis=0))
    if not len(starts):
        return kernel

    def members(chunk: Log) -> tuple[np.ndarray, np.ndarray]:
        points = kernel.place(basis.encoder.encode(chunk).matrix)
        nearest = kernel.distances(points).round(9).argmin(1)
        shape, rows = (len(kernel.centres), len(points)), np.arange(len(points))
        belongs = sparse.csr_array((np.ones(len(points)), (nearest, rows)), shape)
        tickets = np.zeros((len(kernel.centres), 256))  # A user always draws the same one.
        np.add.at(tickets, (nearest, (256 * chunk.lottery(seed + 1)).astype(int)), 1)
        return belongs @ points, tickets

    sums, tickets = blockwise(log, raw_basis(basis.encoder, kernel), members)
    kept = np.count_nonzero(tickets, axis=1) >= SMALLEST_CLUSTER
    return replace(kernel, centres=sums[kept] / tickets[kept].sum(1, keepdims=True))
