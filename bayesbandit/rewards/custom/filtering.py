"""A Gaussian filter on the coefficients, in square-root form: the draws hold the covariance.

It applies where a link makes the expected reward linear in the coefficients. A row then tells
about one direction only, and a quadrature along that direction gives its new mean and width.
"""

from collections.abc import Callable
from itertools import compress

import numpy as np
from scipy import special

from bayesbandit.errors import DataError
from bayesbandit.rewards.custom.layout import Batch, Layout
from bayesbandit.rewards.custom.program import Coefficients, Program

type Lines = list[tuple[np.ndarray, np.ndarray]]

MIN_ROWS = 50
LINKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": lambda mean: mean,
    "logit": lambda mean: special.logit(mean.clip(1e-300, 1 - 1e-16)),
    "probit": lambda mean: special.ndtri(mean.clip(1e-300, 1 - 1e-16)),
    "log": lambda mean: np.log(mean.clip(1e-300)),
}
_GRID = np.linspace(-1, 1, 48)
# Set by simulation: the growth in the variance of the effects' size for a unit of skewness, and the
# skewness that is worth the work.
_LOOSENING, _SKEWED = 0.4, 0.01


def size(program: Program, coefs: Coefficients) -> int:
    """How many coefficients the filter would follow."""
    return sum(block[0].size for block, read in zip(coefs, program.in_mean, strict=True) if read)


def knows_noise(program: Program, coefs: Coefficients) -> bool:
    """Whether what the mean does not read, and the filter cannot learn, is known to 10%."""
    noise = (block for block, read in zip(coefs, program.in_mean, strict=True) if not read)
    return not any((block.std(0) > 0.1 * np.abs(block.mean(0))).any() for block in noise)


def choose_link(
    program: Program, layout: Layout, coefs: Coefficients, rows: Batch
) -> tuple[str | None, str]:
    """The link under which a filter is faithful to these draws, or None and why there is none."""
    draws = len(coefs[0])
    if len(rows.action) < MIN_ROWS:
        return None, f"it has fewer than {MIN_ROWS} rows"
    rows = rows._replace(action=np.arange(len(rows.action)) % len(layout.actions))
    line = [
        np.stack([x[0], -x[1] / 2, x[0] / 2 - x[1] / 4]) if read else x[[0, 0, 0]]
        for x, read in zip(coefs, program.in_mean, strict=True)
    ]
    with np.errstate(all="ignore"):
        both = program.run([program.mean, program.density], layout, line, rows)
    means, density = both.swapaxes(0, 1)
    linear = [name for name, link in LINKS.items() if _straight(link(means))]
    if not linear or (np.isfinite(density[0]) & ~np.isfinite(density[1])).any():
        return None, "its expected reward is not linear in free coefficients under any usual link"
    if 4 * size(program, coefs) > draws:
        return None, f"{draws:,} draws are too few for {size(program, coefs):,} coefficients"
    if not knows_noise(program, coefs):
        return None, "the size of its noise is still uncertain"

    scores = np.sort(LINKS[linear[0]](program.run(program.mean, layout, coefs, rows)), axis=0)
    scores = scores[:, scores[-1] > scores[0]]
    gaussian = special.ndtr((scores - scores.mean(0)) / scores.std(0))
    distance = np.abs(gaussian - (np.arange(draws)[:, None] + 0.5) / draws).max(0)
    if not distance.size or distance.mean() > 0.02 + draws**-0.5:  # Kolmogorov's, less its noise.
        return None, "a Gaussian does not reproduce the draws' predictions"
    return linear[0], ""


def update(
    program: Program, layout: Layout, link: str, coefs: Coefficients, row: Batch, weight: float
) -> Coefficients:
    """The draws after one row: given its posterior mean and covariance, then `_loosened`."""
    score = LINKS[link](program.scored(layout, coefs, row)[0][:, 0])
    if not np.ptp(score):
        return coefs
    score = (score - score.mean()) / score.std()
    lines = _lines(program, coefs, score)

    def log_density(points: np.ndarray) -> np.ndarray:
        along = [centre + np.multiply.outer(points, slope) for centre, slope in lines]
        return weight * program.scored(layout, along, row)[1][:, 0] - points**2 / 2

    centre, width, skewness = _moments(log_density)
    coefs = _shifted(coefs, lines, centre + (width - 1) * score)
    if link in ("logit", "probit") and abs(skewness) > _SKEWED:
        return _loosened(program, layout, coefs, row, _LOOSENING * abs(skewness))
    return coefs


def faded(program: Program, coefs: Coefficients, prior: Coefficients, kept: float) -> Coefficients:
    """The draws with only this share of their precision left, the rest being the prior's."""
    draws = _joined(program, coefs)
    centre, unit = draws.mean(0), np.where(np.ptp(draws, axis=0) > 0, draws.std(0), 1)
    now, before = (draws - centre) / unit, (_joined(program, prior) - centre) / unit
    variances, axes = np.linalg.eigh(now.T @ now / len(now))
    real = variances > 1e-12 * variances[-1]
    whiten = axes[:, real] / np.sqrt(variances[real])
    # In these coordinates the draws have unit covariance, and the prior a diagonal one.
    wide, turn = np.linalg.eigh(np.atleast_2d(np.cov((before @ whiten).T)))
    scores, home = now @ (whiten @ turn), before.mean(0) @ whiten @ turn
    pull = (1 - kept) / np.maximum(wide, 1)
    shift = scores * ((kept + pull) ** -0.5 - 1) + home * pull / (kept + pull)
    moves = shift @ ((axes[:, real] * np.sqrt(variances[real])) @ turn).T * unit
    return _split(program, coefs, draws + moves)


def _loosened(
    program: Program, layout: Layout, coefs: Coefficients, row: Batch, growth: float
) -> Coefficients:
    """The draws with more doubt over the overall size of the coefficients that the row reads.

    While a score is vague, a logistic curve is nearly a step: a row tells which way the
    coefficients point, and not how large they are. The posterior is a cone, and a Gaussian fitted
    to it row after row grows sure of a size that no row has told. The row's skewness, which the
    Gaussian has just dropped, measures how much of that doubt to give back.
    """
    draws = _joined(program, coefs)
    units = _split(program, coefs, np.eye(draws.shape[1] + 1, draws.shape[1], -1))
    means = program.scored(layout, units, row)[0][:, 0]
    draws = draws[:, means[1:] != means[0]]
    draws = draws[:, np.ptp(draws, axis=0) > 0]
    draws = draws / draws.std(0)
    centre = draws.mean(0)
    draws -= centre
    pull = np.linalg.lstsq(draws.T @ draws / len(draws), centre, rcond=1e-10)[0]
    # The precision of the size, as a share of itself. A normal prior alone gives it the `least`.
    precision, least = pull @ centre, 2 * len(centre)
    if precision <= least:
        return coefs
    score, width = draws @ pull / np.sqrt(precision), np.sqrt(1 + growth * (1 - least / precision))
    return _shifted(coefs, _lines(program, coefs, score), (width - 1) * score)


def _lines(program: Program, coefs: Coefficients, score: np.ndarray) -> Lines:
    """Each block's mean, and its slope on a standardised score. The noise has no slope."""
    lines = []
    for block, read in zip(coefs, program.in_mean, strict=True):
        centre, slope = np.tensordot([np.ones_like(score), score], block, 1) / len(score)
        lines.append((centre, slope * read))
    return lines


def _shifted(coefs: Coefficients, lines: Lines, shift: np.ndarray) -> Coefficients:
    moves = zip(coefs, lines, strict=True)
    return [block + np.multiply.outer(shift, slope) for block, (_, slope) in moves]


def _joined(program: Program, coefs: Coefficients) -> np.ndarray:
    """What the filter follows, over (draw, coefficient)."""
    return np.hstack([block.reshape(len(block), -1) for block in compress(coefs, program.in_mean)])


def _split(program: Program, coefs: Coefficients, joined: np.ndarray) -> Coefficients:
    """The inverse of `_joined`, with the noise of the first draws of `coefs`."""
    result, start = [block[: len(joined)] for block in coefs], 0
    for at in np.flatnonzero(program.in_mean):
        end = start + result[at][0].size
        result[at], start = joined[:, start:end].reshape(result[at].shape).copy(), end
    return result


def _straight(points: np.ndarray) -> bool:
    """Whether the third of three rows lies halfway between the others, and they differ."""
    bend = np.abs(points[0] + points[1] - 2 * points[2]).max()
    return bool(bend < 1e-7 * np.abs(points[0] - points[1]).max())


def _moments(log_density: Callable[[np.ndarray], np.ndarray]) -> tuple[float, float, float]:
    """Mean, sd and skewness of a density near the standard normal, on a grid that closes in."""
    centre, reach = 0.0, 7.0
    for _ in range(40):
        points = centre + reach * _GRID
        heights = np.nan_to_num(log_density(points), nan=-np.inf, neginf=-np.inf)
        if not np.isfinite(heights.max()):
            break
        masses = np.exp(heights - heights.max())
        masses /= masses.sum()
        centre, step = masses @ points, points[1] - points[0]
        width = np.sqrt(masses @ (points - centre) ** 2)
        if max(masses[0], masses[-1]) > 1e-6:
            reach *= 3
        elif width < step:
            reach = 8 * max(width, step / 2)
        else:
            return centre, width, masses @ ((points - centre) / width) ** 3
    raise DataError("The row is too extreme to learn from. Check the units of its values.")
