"""The posterior of the mean reward in each octave of weight.

From one octave to the next, its log-odds either take a small step or start afresh. On a grid that
is a hidden Markov model, whose posterior is drawn from exactly: there is no sampler to converge
and no Gaussian approximation. The constants trade width against coverage where the log is thin:
after changing one, run `python -m benchmarks.coverage`.
"""

import numpy as np
from scipy.special import betainc, expit, log_expit, logit, softmax

from bayesbandit.jit import jit

CELLS, REACH = 64, 12.0  # Each octave's grid, and how far it extends either way in log-odds.
FIRST_STEP, STEP = 1.3, 0.17  # Scales in log-odds: from the usual reward, then for each octave.
JUMP = 0.22  # The chance of a fresh start, for each octave.
ANCHOR = 0.22  # How many usual rewards a fresh start is taken to have seen.

# Walks to average over: how far each follows the trend, its rise an octave, and its prior.
WALKS = ((0.0, 0.0, 0.42), (1.0, 0.0, 0.42), (0.0, 0.4, 0.16))


def draw_odds(
    mean: np.ndarray,
    trials: np.ndarray,
    usual: float,
    gaps: np.ndarray,
    trend: np.ndarray,
    draws: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Log-odds of the mean reward over (octave, draw), from the means of `trials` coin flips each.

    Parameters
    ----------
    gaps
        How many octaves each lies beyond the one before. One with no trials is extrapolated to.
    trend
        How far from `usual` other evidence puts each, in log-odds.
    """
    edges = _grid(mean, trials, usual)
    nodes = (edges[:, 1:] + edges[:, :-1]) / 2
    fit = trials[:, None] * (log_expit(nodes) - (1 - mean[:, None]) * nodes)
    likelihood = np.exp(fit - fit.max(1, keepdims=True))
    sources = np.vstack([np.full(CELLS, logit(usual)), nodes[:-1]])
    scales = np.sqrt(STEP**2 * gaps + FIRST_STEP**2 * (np.arange(len(gaps)) == 0))
    # A target may well pick the exceptions to the trend, so the trend only ever widens a jump.
    anchors = np.where(abs(logit(usual) + trend) < abs(logit(usual)), trend, 0) + logit(usual)
    jumps, fresh = 1 - (1 - JUMP) ** gaps, _fresh(expit(anchors)[:, None], edges)

    walks, evidence = np.empty((len(WALKS), len(mean), CELLS, CELLS)), []
    slopes = np.diff(trend, prepend=0)
    for moves, (follow, rise, prior) in zip(walks, WALKS, strict=True):
        shifted = sources + (follow * slopes + rise * np.minimum(gaps, 2))[:, None]
        log_evidence = _backward(moves, shifted, scales, jumps, fresh, edges, likelihood)
        evidence.append(log_evidence + np.log(prior))
    chosen = np.searchsorted(np.cumsum(softmax(evidence))[:-1], rng.random(draws))
    return _forward(walks, chosen, edges, rng.random((len(mean), draws)))


def _fresh(usual: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The distribution function of a fresh start.

    It is a Beta that lets a rare reward rise tenfold, and a common one go to either extreme.
    Being tied to the usual reward and not to the last octave's, jumps do not compound.
    """
    rare = (1 - 2 * usual) ** 4 / 2
    return betainc(rare + ANCHOR / (1 - usual), rare + ANCHOR / usual, expit(edges))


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
    moves: np.ndarray,
    sources: np.ndarray,
    scales: np.ndarray,
    jumps: np.ndarray,
    fresh: np.ndarray,
    edges: np.ndarray,
    likelihood: np.ndarray,
) -> float:
    """The log evidence. Fills `moves` with cumulative posterior odds, over (octave, from, to)."""
    ahead, below, log_evidence = np.ones(CELLS), np.empty(CELLS + 1), 0.0
    for octave in range(len(edges) - 1, -1, -1):
        worth, jump = ahead * likelihood[octave], jumps[octave]
        for source in range(CELLS):
            for edge in range(CELLS + 1):
                z = (edges[octave, edge] - sources[octave, source]) / scales[octave]
                step = z * (z * z + 6) / (2 * (z * z + 4) * np.sqrt(z * z + 4))  # Student's t, 4.
                below[edge] = (1 - jump) * step + jump * fresh[octave, edge]
            total = 0.0
            for cell in range(CELLS):
                total += max(below[cell + 1] - below[cell], 1e-14) * worth[cell]
                moves[octave, source, cell] = total
            ahead[source] = total
        log_evidence += np.log(ahead.max())
        ahead /= ahead.max()
    return log_evidence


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
