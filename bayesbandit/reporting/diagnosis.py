"""Holding a reward model's predictions against a log."""

import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesbandit.errors import DataError, refuse_rows
from bayesbandit.inference.checks import Check
from bayesbandit.inference.posterior import Posterior
from bayesbandit.logs.log import Log
from bayesbandit.logs.rows import Rows
from bayesbandit.logs.slates import SlateLog
from bayesbandit.reporting import markup, scores
from bayesbandit.reporting.scores import Score

ROWS, DRAWS, BINS = 20_000, 250, 10
CELLS = 200_000_000  # Rows times actions times the numbers in a belief.
HELD_OUT_DRAWS = 100  # A mean needs fewer than LOO's tail does.
UNCERTAIN_ROWS, KEPT_ROWS, KEPT_DRAWS = 200, 2_000, 20
# On enough rows every model is wrong: a gap must also be this large to fail a check.
MEAN_TOLERANCE, SHARE_TOLERANCE = 0.1, 0.05
LEAST_LOG_DENSITY = -700.0


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """How a posterior's predictions compare with a log.

    Attributes
    ----------
    checks
        Those of the fit, then those of the predictions.
    rows, seen
        How many rows were looked at, and about what share of them the model had learned from.
    calibration, by_action
        For each tenth of the rows by prediction, and for each logged action: `rows`, the
        `observed` and `predicted` mean reward, and the `lower` and `upper` ends of the range that
        holds 95% of the means in logs simulated from the model.
    uncertainty
        For each action, over the log's contexts: `mean`, `parameter_sd` and `intrinsic_sd`.
    score
        The log score: by LOO if the model has learned from these rows, and else held out.
    observed, simulated
        Some of the rewards, and simulations of them over (draw, row).
    """

    checks: tuple[Check, ...]
    rows: int
    seen: float
    calibration: pd.DataFrame
    by_action: pd.DataFrame
    uncertainty: pd.DataFrame
    score: Score
    observed: np.ndarray
    simulated: np.ndarray

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def __repr__(self) -> str:
        lines = (
            f"{'ok    ' if passed else 'FAILED'} {name}: {finding} {'' if passed else remedy}"
            for name, passed, finding, remedy in self.checks
        )
        filled = (textwrap.fill(line, 88, subsequent_indent=" " * 7) for line in lines)
        return "\n".join([f"Diagnosis on {self.rows:,} rows", *filled])

    def _repr_html_(self) -> str:
        return markup.inline(markup.checks(self.checks))


def diagnose(posterior: Posterior, log: Rows | SlateLog, *, seed: int = 0) -> Diagnosis:
    """Check calibration, predictions and the log score, on at most 20,000 random rows of a log.

    >>> import bayesbandit as bb
    >>> train, test = bb.simulation.Bernoulli([0.1, 0.3]).log(2_000).split(0.5, seed=0)
    >>> found = diagnose(bb.rewards.BetaBernoulli().fit(train), test)
    >>> found.passed, found.score.kind
    (True, 'held out')
    """
    log = log.slots if isinstance(log, SlateLog) else log
    if not isinstance(posterior, Posterior) or not isinstance(log, Rows):
        raise DataError("Expected a posterior, such as `policy.posterior`, and then a log.")
    if not len(log):
        raise DataError("The log is empty.")
    posterior.encoder.conform(log.head(1))
    seen = posterior.seen.overlap(log)
    model = posterior.including(log.actions, log.action_features)
    size = np.clip(CELLS // (len(model.actions) * model.belief_draws), 1_000, ROWS)
    sample = _sample(log, int(size), seed)
    action, reward = model.actions.positions(log.actions)[sample.action], sample.reward
    weight = np.ones(len(sample)) if sample.weight is None else sample.weight
    weight = weight / weight.sum()

    density = model.log_likelihood(sample, DRAWS if seen else HELD_OUT_DRAWS, seed)
    _refuse_impossible(density, sample, len(sample) == len(log))
    density = np.fmax(density, LEAST_LOG_DENSITY)
    expected, doubt = _expected(model, sample, action)
    simulated = model.simulate(model.encoder.encode(sample), action, DRAWS, seed + 1)
    table = np.column_stack([expected, reward, simulated])
    edges = np.quantile(expected, np.arange(1, BINS) / BINS)
    # A fitted row's luck is in its own prediction, and so sorts it into a group that flatters it.
    # The covariance of the two is at most the prediction's variance, which bounds the gap it makes.
    luck = seen * (weight @ doubt**2) / (_sd(expected, weight) or 1)
    calibration, calibrated = _compare(np.digitize(expected, edges, True), table, weight, luck)
    by_action, matched = _compare(sample.action, table, weight)
    labels = pd.Index(log.actions.array()[by_action.index], name="action", tupleize_cols=False)

    score = (scores.loo if seen else scores.held_out)(density, weight)
    checks = (
        *posterior.checks,
        Check(
            "calibration",
            calibrated[0],
            f"With rows grouped by their prediction, {calibrated[1]}",
            "Do not take the predictions at face value. Fit on more recent rows, or write a "
            "`Custom` model that can bend where this one cannot.",
        ),
        Check(
            "posterior predictive, by action",
            matched[0],
            f"With rows grouped by their action, {matched[1]}",
            "The actions' rewards have changed, or the model lacks an effect for each. Fit on "
            "more recent rows, or let it forget with `half_life`.",
        ),
        *([] if is_binary(reward, simulated) else [_shape_check(table[:, 1:], weight)]),
        scores.loo_check(score, len(sample))
        if seen
        else scores.skill_check(score, reward, expected, weight),
    )
    # Resampled by weight, so that a plain plot or mean of these rows stands for the log.
    chances = None if sample.weight is None else weight
    count, rng = min(len(sample), KEPT_ROWS), np.random.default_rng(seed)
    kept = rng.choice(len(sample), count, chances is not None, chances)
    return Diagnosis(
        checks,
        len(sample),
        seen,
        calibration.reset_index(drop=True),
        by_action.set_axis(labels),
        _uncertainty(model, sample.take(kept[:UNCERTAIN_ROWS])),
        score,
        reward[kept],
        simulated[kept, :KEPT_DRAWS].T,
    )


def is_binary(*rewards: np.ndarray) -> bool:
    return all(((values == 0) | (values == 1)).all() for values in rewards)


def _sample(log: Rows, rows: int, seed: int) -> Log:
    share = rows / len(log)
    return log.filter(lambda chunk: chunk.lottery(seed, by_user=False) < share).head(rows)


def _refuse_impossible(density: np.ndarray, sample: Log, whole: bool) -> None:
    problem = "is impossible under the model" + ("" if whole else ", in a sample of the log,")
    remedy = "Use the reward that the model was fitted on, or fit a model that allows these."
    refuse_rows(~np.isfinite(density).any(1), "reward", problem, remedy, sample.reward)


def _expected(posterior: Posterior, log: Log, action: np.ndarray) -> np.ndarray:
    """The expected reward of each row's own action, and its sd, over (2, row)."""
    found = []
    for x in posterior.chunks(log, posterior.belief_draws):
        belief, rows = posterior.belief(x), np.arange(x.matrix.shape[0])
        these, action = action[: len(rows)], action[len(rows) :]
        found.append([belief.mean()[rows, these], belief.sd()[rows, these]])
    return np.concatenate(found, axis=1)


def _sd(values: np.ndarray, weight: np.ndarray) -> float:
    return float(np.sqrt(weight @ (values - weight @ values) ** 2))


def _compare(
    group: np.ndarray, table: np.ndarray, weight: np.ndarray, luck: float = 0.0
) -> tuple[pd.DataFrame, tuple[bool, str]]:
    """Group means of columns that hold the prediction, the reward and then its simulations."""
    sums = pd.DataFrame(table * weight[:, None]).groupby(group).sum()
    share, rows = (np.bincount(group, values)[sums.index] for values in (weight, None))
    means = sums.to_numpy() / share[:, None]
    lower, upper = np.quantile(means[:, 2:], [0.025, 0.975], axis=1)
    columns = {"observed": means[:, 1], "predicted": means[:, 0], "lower": lower, "upper": upper}
    gaps = np.sqrt(share @ (means[:, 1:] - means[:, :1]) ** 2)
    scale = min(weight @ np.abs(table[:, 0]), _sd(table[:, 1], weight))
    finding = (
        f"the mean reward is typically {markup.number(gaps[0])} from the predicted one. Chance "
        f"alone gives about {markup.number(gaps[1:].mean())}"
        + (f", and having learned from these rows up to {markup.number(luck)}." if luck else ".")
    )
    gaps[0] -= luck
    frame = pd.DataFrame({"rows": rows, **columns}, sums.index)
    return frame, (_within(gaps, MEAN_TOLERANCE * float(scale)), finding)


def _shape_check(rewards: np.ndarray, weight: np.ndarray) -> Check:
    """The largest gap between distribution functions, of the reward and then its simulations."""
    points = np.unique(np.quantile(rewards[:, 0], np.linspace(0.02, 0.98, 13)))
    shares = np.array([weight @ (rewards <= point) for point in points])
    gaps = np.abs(shares - shares[:, 1:].mean(1, keepdims=True)).max(0)
    return Check(
        "posterior predictive, shape",
        _within(gaps, SHARE_TOLERANCE),
        f"The distributions of logged and of simulated rewards differ by as much as {gaps[0]:.1%} "
        f"of the rows. Chance alone gives about {gaps[1:].mean():.1%}.",
        "The likelihood does not suit these rewards. Use `Logistic` for 0 or 1, `Hurdle` for "
        "amounts that are often 0, or a `Custom` model.",
    )


def _within(gaps: np.ndarray, tolerance: float) -> bool:
    """Whether the first gap is one that the others, or a small error on top of them, explain."""
    return bool(gaps[0] <= max(gaps[1:].max(), gaps[1:].mean() + tolerance))


def _uncertainty(posterior: Posterior, log: Log) -> pd.DataFrame:
    found = posterior.predict(log)
    columns = {"mean": found["mean"].values.mean(0)} | {
        name: np.sqrt(np.square(found[name].values).mean(0))
        for name in ("parameter_sd", "intrinsic_sd")
    }
    labels = pd.Index(posterior.actions.array(), name="action", tupleize_cols=False)
    return pd.DataFrame(columns, labels)
