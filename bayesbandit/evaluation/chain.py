"""The posterior of the mean reward in each octave of weight.

Its log-odds follow a random walk from one octave to the next, with an unknown drift and step size
and with heavy tails, so that it can jump. On a grid that is a hidden Markov model, whose posterior
is drawn from exactly: there is no sampler to converge and no Gaussian approximation.
"""

import numpy as np
from scipy.special import expit, log_expit, logit, logsumexp

from bayesbandit.jit import jit

CELLS, REACH = 64, 12.0  # Each octave's grid, and how far it extends either way in log-odds.
FIRST_STEP = 1.0

# The walks that are averaged over: log-odds an octave, and each one's prior probability.
STEPS = {0.08: 0.4, 0.2: 0.4, 0.5: 0.2}
DRIFTS = {-0.25: 0.2, 0.0: 0.6, 0.25: 0.2}


def draw_means(
    octave: np.ndarray,
    mean: np.ndarray,
    trials: np.ndarray,
    usual: float,
    draws: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Mean rewards in (0, 1) over (octave, draw), from the means of `trials` coin flips each.

    The walk starts near `usual`. An octave with no trials is extrapolated to.
    """
    edges = _grid(mean, trials, usual)
    nodes = (edges[:, 1:] + edges[:, :-1]) / 2
    fit = trials[:, None] * (log_expit(nodes) - (1 - mean[:, None]) * nodes)
    likelihood = np.exp(fit - fit.max(1, keepdims=True))
    sources = np.vstack([np.full(CELLS, logit(usual)), nodes[:-1]])

    gaps = np.diff(octave).astype(float)
    walks, evidence = [], []
    for step, step_prior in STEPS.items():
        for drift, drift_prior in DRIFTS.items():
            shifts, scales = np.r_[0, drift * gaps], np.r_[FIRST_STEP, step * np.sqrt(gaps)]
            moves, log_evidence = _backward(sources + shifts[:, None], scales, edges, likelihood)
            walks.append(moves)
            evidence.append(log_evidence + np.log(step_prior * drift_prior))
    shares = np.cumsum(np.exp(evidence - logsumexp(evidence)))
    chosen = np.searchsorted(shares[:-1], rng.random(draws))
    return expit(_forward(np.stack(walks), chosen, edges, rng.random((len(octave), draws))))


def _grid(mean: np.ndarray, trials: np.ndarray, usual: float) -> np.ndarray:
    """Edges of cells in log-odds: finest where an octave's own rows put it, however many."""
    information = trials * mean * (1 - mean)
    borrowed = 1 / (usual * (1 - usual) * (1 + information) ** 2)
    centre = np.log(
        (trials * mean + borrowed * usual) / (trials * (1 - mean) + borrowed * (1 - usual))
    )
    width = 1 / np.sqrt(1 + information)[:, None]
    return centre[:, None] + width * np.sinh(
        np.arcsinh(REACH / width) * np.linspace(-1, 1, CELLS + 1)
    )


@jit
def _backward(
    sources: np.ndarray, scales: np.ndarray, edges: np.ndarray, likelihood: np.ndarray
) -> tuple[np.ndarray, float]:
    """Cumulative odds of each move given all the data, over (octave, from, to); the log evidence."""
    moves = np.empty((len(edges), CELLS, CELLS))
    ahead, below, log_evidence = np.ones(CELLS), np.empty(CELLS + 1), 0.0
    for octave in range(len(edges) - 1, -1, -1):
        worth = ahead * likelihood[octave]
        for source in range(CELLS):
            for edge in range(CELLS + 1):  # Student's t with two degrees of freedom.
                z = (edges[octave, edge] - sources[octave, source]) / scales[octave]
                below[edge] = z / np.sqrt(2 + z * z) / 2
            total = 0.0
            for cell in range(CELLS):
                total += (below[cell + 1] - below[cell]) * worth[cell]
                moves[octave, source, cell] = total
            ahead[source] = total
        log_evidence += np.log(ahead.max())
        ahead /= ahead.max()
    return moves, log_evidence


@jit
def _forward(
    walks: np.ndarray, chosen: np.ndarray, edges: np.ndarray, uniforms: np.ndarray
) -> np.ndarray:
    odds, cells = np.empty_like(uniforms), np.zeros(len(chosen), np.int64)
    for octave in range(len(edges)):
        for draw in range(len(chosen)):
            moves = walks[chosen[draw], octave, cells[draw]]
            wanted, cell, half = uniforms[octave, draw] * moves[-1], 0, CELLS // 2
            while half:
                cell += half * (moves[cell + half - 1] <= wanted)
                half //= 2
            before = moves[cell - 1] if cell else 0.0
            within = (wanted - before) / (moves[cell] - before)
            low, high = edges[octave, cell], edges[octave, cell + 1]
            odds[octave, draw], cells[draw] = low + within * (high - low), cell
    return odds
