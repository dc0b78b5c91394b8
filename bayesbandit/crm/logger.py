"""The logging policy as softmax weights: given, imitated, or learned from the log."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from bayesbandit.crm.basis import fit_basis
from bayesbandit.crm.batches import EVERY_FOLD, FOLDS, Batch, Batches
from bayesbandit.crm.optimiser import Logits, minimise
from bayesbandit.errors import DataError
from bayesbandit.logs.context import numbered
from bayesbandit.logs.encoder import Encoder
from bayesbandit.logs.log import Log
from bayesbandit.logs.rows import Rows
from bayesbandit.policies.policy import Policy
from bayesbandit.policies.softmax import SoftmaxPolicy

STEPS = 20


def has_learned_from(logger: Policy, log: Rows, steady: bool) -> bool:
    """Whether the policy may know the log's rewards, which would leak into the certificate.

    One that learns online is cleared only if it is `steady`, as `stood_still` finds.
    """
    return bool(logger.seen.overlap(log)) or (logger.learns and not steady)


def stood_still(logger: Policy | None, log: Rows) -> bool:
    """Whether this policy, or without one the uniform policy, gives every logged propensity."""

    def changed(chunk: Log) -> int:
        if logger is not None:
            now = _chances(logger, chunk)(chunk)[np.arange(len(chunk)), chunk.action]
        else:
            now = 1 / (len(chunk.actions) if chunk.available is None else chunk.available.sum(1))
        return int(np.sum(~np.isclose(now, chunk.propensities("A prior"), 1e-3, 1e-4)))

    try:
        return not log.reduce_chunks(2**14, changed)
    except DataError:  # A fixed policy need not score these rows: its weights may be all we use.
        if logger is not None and logger.learns:
            raise
        return False


def exact_weights(
    logger: Policy | None, log: Rows, encoder: Encoder
) -> tuple[np.ndarray, np.ndarray] | None:
    """A softmax logger's weights and bias on the encoder's features, if it has such."""
    if not isinstance(logger, SoftmaxPolicy) or logger.floor:
        return None
    columns, names = logger.actions.positions(log.actions), logger.encoder.features
    unnamed = numbered(encoder.width) in (names, encoder.features)
    if unnamed and len(names) == encoder.width and set(names).isdisjoint(encoder.features):
        names = encoder.features
    places = {name: place for place, name in enumerate(encoder.features)}
    if (columns < 0).any() or not places.keys() >= set(names):
        return None
    slopes = np.zeros((encoder.width, len(columns)))
    slopes[[places[name] for name in names]] = logger.weights[:, columns]
    return slopes, logger.bias[columns]


def distribution(logger: Policy | None, log: Rows) -> Callable[[Log], np.ndarray] | None:
    """What gives the logger's probability of every action for a chunk, if anything does."""
    if logger is None:
        known = log.head(0).logging_probabilities is not None
        return (lambda chunk: np.asarray(chunk.logging_probabilities)) if known else None
    return _chances(logger, log)


def _chances(logger: Policy, log: Rows) -> Callable[[Log], np.ndarray]:
    columns = logger.actions.positions(log.actions)
    if (columns < 0).all():
        raise DataError("The logging policy has none of the log's actions. Give it their labels.")
    return lambda chunk: logger.probability_matrix(chunk)[:, columns] * (columns >= 0)


def learned_weights(
    batches: Batches, weight: float, folds: Collection[int] = EVERY_FOLD
) -> np.ndarray:
    """The softmax nearest to the logger's distribution or, failing that, to its propensities.

    A logged action's propensity says far more about the logger than the bare choice does.
    """
    count = len(batches.log.actions)
    logits, start = Logits(batches, np.empty((count, 0))), np.zeros((batches.basis.width, count))

    def misfit(batch: Batch, chance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gap = np.log(chance / batch.propensity)
        size = np.hypot(gap, 1)
        return size - 1, gap / size

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        def cross_entropy(batch: Batch) -> tuple[float, np.ndarray]:
            chances, target = batch.softmax(batch.scores(weights)), batch.target * batch.weight
            value = -np.sum(target * np.log(chances))
            return value, batch.pull_back(chances * target.sum(0) - target)

        known = batches.target is not None
        value, gradient = (
            batches.sum(cross_entropy, folds) if known else logits.total(misfit, weights, folds)
        )
        return value / weight, gradient / weight

    return minimise(loss, start, start, 0.1 / len(batches.log), STEPS).weights


def estimate_propensities(log: Log, *, seed: int = 0) -> Log:
    """The log with propensities from a softmax regression of the logged actions on the context.

    Each row's estimate comes from a fit to the other rows. Estimates are right only if the
    context holds all that the logger knew, so nothing that is built on them has a guarantee.

    >>> log = Log.from_arrays(action=[0, 1, 1, 1] * 100, reward=1, propensity=None)
    >>> estimate_propensities(log).propensity[:4].round(0).tolist()
    [0.0, 1.0, 1.0, 1.0]
    """
    log = log.in_memory("Estimating propensities", "log them, or estimate them on a sample")
    basis = fit_basis(log, Encoder.fit(log), 0, seed)
    logits = Logits(Batches(log, basis, seed), np.empty((len(log.actions), 0)))
    weight = len(log) if log.weight is None else log.weight.sum()
    zero = np.zeros(logits.shape)

    def likelihood(batch: Batch, chance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return -np.log(chance) / weight, np.full(len(chance), -1 / weight)

    def fitted(fold: int, start: np.ndarray, strength: float) -> np.ndarray:
        others = [other for other in EVERY_FOLD if other != fold]
        # The intercepts are all but free, however hard the slopes are shrunk.
        stretch = np.append(np.full(basis.width - 1, strength**-0.5), 1.0)[:, None]

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = logits.total(likelihood, weights * stretch, others)
            return value, gradient * stretch

        return minimise(loss, start / stretch, zero, 1 / len(log), 2 * STEPS).weights * stretch

    best, fits = np.inf, [zero] * FOLDS
    for strength in (1e4, 1e3, 100.0, 10.0, 1.0, 0.1):
        tried = [fitted(fold, fits[fold], strength) for fold in EVERY_FOLD]
        score = sum(logits.total(likelihood, tried[fold], [fold])[0] for fold in EVERY_FOLD)
        if score > best + 1 / len(log):
            break
        best, fits = score, tried

    def chances(batch: Batch) -> tuple[list[np.ndarray], list[np.ndarray]]:
        return [batch.lottery], [batch.softmax(batch.scores(fits[batch.fold]))[batch.logged]]

    tickets, found = map(np.concatenate, logits.batches.sum(chances))
    propensity = np.empty(len(log))
    propensity[np.argsort(log.lottery(seed + 1, by_user=False))] = found[np.argsort(tickets)]
    return replace(
        log, propensity=propensity, logging_probabilities=None, estimated_propensities=True
    )
