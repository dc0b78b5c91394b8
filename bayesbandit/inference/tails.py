"""Heavy-tailed priors inside a Gaussian posterior, by expectation propagation.

An effect is its scale times a Student's t of unit variance. A normal stands in for that t: the
one under which the effect's posterior has the same mean and variance.
"""

import math

import numpy as np

from bayesbandit.jit import jit

# With fewer, effects that are in fact normal are under-covered. With more, rare strong ones are.
FREEDOM = 8
_TRUSTED = 3.0  # On the link's scale, or in prior sds if those are larger.

# A t is a normal with an inverse-gamma variance. This is that variance, on a logarithmic grid.
_VARIANCES = np.exp(np.arange(-1.6, 6.5, 0.8))
_WEIGHTS = _VARIANCES ** (-FREEDOM / 2) * np.exp((1 - FREEDOM / 2) / _VARIANCES)
_VARIANCES /= np.average(_VARIANCES, weights=_WEIGHTS)


@jit
def match(moments: np.ndarray, sd: np.ndarray, stand_in: np.ndarray, exact: bool) -> np.ndarray:
    """New stand-ins for effects whose posterior has these `moments` under the present ones.

    Both arguments hold means and then variances, `stand_in` in units of the prior's `sd`. So do
    the first two layers of the result. The third is an effect's squared estimate in units of its
    prior, and the fourth the share of it that the data determine: the difference between those
    is the slope of the log evidence in log `sd`.

    Unless the evidence is `exact`, it is a parabola that holds only near where it was taken. One
    rare click then looks like a vague but huge effect. So an estimate beyond `_TRUSTED` is drawn
    in, by adding precision until it is within that or its standard error is down to 1.
    """
    found = np.empty((4, *sd.shape))
    for i, j in np.ndindex(sd.shape):
        # The data alone are a normal likelihood: its precision, and that times its estimate.
        mean, variance = moments[0, i, j] / sd[i, j], moments[1, i, j] / sd[i, j] ** 2
        precision = max(1 / variance - 1 / stand_in[1, i, j], 0.0)
        pull = mean / variance - stand_in[0, i, j] / stand_in[1, i, j]
        if not exact:
            precision = max(precision, min(abs(pull) * min(sd[i, j], 1) / _TRUSTED, sd[i, j] ** 2))
        widest = 1 / (1 + _VARIANCES[-1] * precision)
        total = left = after = excess = gap = square = 0.0
        for node, variance in enumerate(_VARIANCES):
            rest = 1 / (1 + variance * precision)
            short = (variance - _VARIANCES[-1]) * rest * widest  # Of the widest posterior variance.
            weight = _WEIGHTS[node] * math.sqrt(rest) * math.exp(pull**2 * short / 2)
            total += weight
            left += weight * rest
            after += weight * variance * rest
            excess += weight * variance * rest**2
            gap += weight * short
            square += weight * short**2
        left, after = left / total, after / total
        # `tight` gives the right mean. Doubt over the variance lowers it, but at most by half.
        tight, doubt = left / after, pull**2 * max(square / total - (gap / total) ** 2, 0.0)
        loose = max(tight - doubt / (after * (after + doubt)), tight / 2)
        # Half a step: effects that share their evidence would each take all of it, and cycle.
        found[1, i, j] = 2 / (loose + 1 / stand_in[1, i, j])
        lean = pull * after * (loose - tight) + stand_in[0, i, j] / stand_in[1, i, j]
        found[0, i, j] = lean / 2 * found[1, i, j]
        found[2, i, j], found[3, i, j] = pull**2 * excess / total, 1 - left
    return found
