"""Checking, by running it, that a user's model can do what a policy will ask of it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesbandit.errors import DataError, refuse_rows
from bayesbandit.logs.labels import Labels
from bayesbandit.logs.rows import Rows
from bayesbandit.rewards.custom.data import Build
from bayesbandit.rewards.custom.graphs import corner, refuse
from bayesbandit.rewards.custom.layout import Batch, Layout
from bayesbandit.rewards.custom.program import Coefficients, Parameters, Program, program_for

UNSIZED = (
    "It cannot take a new action or level. Size each variable with `dims`, such as "
    '`dims=("action", "feature")`, and not with a number.'
)
_SEEN_ROWS = 100_000


def check_model(build: Build, log: Rows) -> None:
    """Raise a `DataError` that explains each way in which `build` breaks `Custom`'s contract.

    `Custom.fit` does this first. Nothing is fitted, so it takes about a second.
    """
    head = log.head(_SEEN_ROWS)
    layout = Layout.of(head.context, head.reward, log.actions, log.action_features)
    program, layout = checked_program(build, layout)
    require_possible(program, layout, layout.batch(head, head.action, head.reward))


def checked_program(build: Build, layout: Layout) -> tuple[Program, Layout]:
    program, layout = program_for(build, layout)
    try:
        with np.errstate(all="ignore"):
            faults = list(_faults(program, layout))
    except DataError:
        raise
    except NotImplementedError as error:
        raise DataError(
            f"A variable of the model cannot be drawn from or scored ({error}). Use proper priors, "
            "and give a pm.CustomDist `dist`, or both `logp` and `random`."
        ) from error
    except (ValueError, IndexError, TypeError, AssertionError) as error:
        reason = str(error).partition("\n")[0]
        raise DataError(f"The model fails on made-up rows ({reason}). {UNSIZED}") from error
    refuse(faults)
    return program, layout


def require_possible(program: Program, layout: Layout, rows: Batch) -> None:
    """Refuse rewards that the observed distribution cannot produce."""
    coefs = _typical(program, layout)
    program.require_in_range(layout, coefs, rows)
    with np.errstate(all="ignore"):
        density = program.run(program.density, layout, coefs, rows)
    refuse_rewards(program, rows.reward, density)


def refuse_rewards(program: Program, reward: np.ndarray, density: np.ndarray) -> None:
    """The same, given log densities over (draw, row)."""
    bad = ~np.isfinite(density).any(0)
    if not program.outcome.dtype.startswith("float"):
        bad |= reward != reward.round()
    remedy = "Correct the rewards, or observe them with a distribution that allows them."
    refuse_rows(bad, "reward", "is impossible under the model", remedy, reward)


def require_mean(program: Program, layout: Layout, coefs: Coefficients) -> None:
    """Check "mean" again once fitted: a median, say, can pass for it at the prior's centre."""
    refuse(list(_mean_faults(program, layout, [x[:1] for x in coefs], layout.made_up(23))))


def same(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape == second.shape and np.allclose(first, second, 1e-7, 1e-12, True)


def _faults(program: Program, layout: Layout) -> Iterator[str]:
    parameters, rows = program.draw(layout, 3, 0), layout.made_up(23)
    coefs, both = program.coefficients(layout, parameters), [program.mean, program.density]
    whole = program.run(both, layout, coefs, rows)
    if np.isnan(whole[:, 0]).all(0).any():
        yield '"mean" is NaN for some rows. Check its logarithms, roots and divisions.'
        return
    some = np.array([20, 3, 3, 1, 9])
    if not same(whole[..., some], program.run(both, layout, coefs, rows.take(some))):
        yield (
            "Its rows depend on each other, but a policy scores one at a time. Do not centre, "
            "sum, sort or normalise across rows (axis 0); `data.x` is standardised already."
        )
        return

    blind = [program.mean, program.outcome]
    shifted = rows._replace(reward=rows.reward + 1)
    if not same(*(program.run(blind, layout, coefs, batch) for batch in (rows, shifted))):
        yield "It predicts from the reward, which a decision lacks. Use it only in `observed=`."
    else:
        tame = _typical(program, layout) if program.exact_mean is None else coefs
        yield from _mean_faults(program, layout, tame, rows)

    other = Program(program.build, layout, lean=3)
    if not same(program.signature(layout, parameters), other.signature(layout, parameters)):
        yield (
            "It takes numbers from the rows while it is built (`.eval()`, `.get_value()`), but "
            "those rows are made up. Use `data` symbolically, and write constants out."
        )
    yield from _growth_faults(program, layout, parameters, coefs, rows)


def _growth_faults(
    program: Program, layout: Layout, parameters: Parameters, old: Coefficients, rows: Batch
) -> Iterator[str]:
    encoder, both = layout.encoder, [program.mean, program.density]
    levels = tuple((name, "\0new") for name in encoder.categorical)
    wider = replace(layout, encoder=replace(encoder, indicators=encoder.indicators + levels))
    wider = wider.with_actions(Labels(["\0new"]), None)
    coefs = program.coefficients(wider, program.draw(wider, 3, 0, parameters))
    program.run(both, wider, coefs, wider.made_up(2))
    after = program.run(both, wider, coefs, rows)
    kept = (same(new[corner(block)], block) for new, block in zip(coefs, old, strict=True))
    if not (same(program.run(both, layout, old, rows), after) and all(kept)):
        yield (
            "Adding an action or level changes or moves the others' values. "
            "Do not centre, normalise, join or flatten along those dims."
        )


def _mean_faults(
    program: Program, layout: Layout, coefs: Coefficients, rows: Batch
) -> Iterator[str]:
    """Judged by a closed form, or else by rewards simulated from the first draw."""
    if program.exact_mean is not None:
        gap = program.run(program.exact_mean - program.mean, layout, coefs, rows)
        slack = 1e-6 * np.abs(program.run(program.mean, layout, coefs, rows)) + 1e-12
    else:
        many, graph = (
            rows.take(np.arange(20_000) % len(rows.action)),
            [program.outcome, program.mean],
        )
        ((rewards, means),) = program.run(graph, layout, [x[:1] for x in coefs], many)
        gaps = rewards - means
        # The largest gap allows for heavy tails, whose sample sd is too small.
        noise = 6 * gaps.std() / np.sqrt(len(gaps)) + 50 * np.abs(gaps).max() / len(gaps)
        gap, slack = gaps.mean(), noise + 0.02 * np.abs(means).mean() + 1e-3
    if (np.abs(gap) > slack).any():
        yield (
            '"mean" is not the mean of the observed distribution. Give the expected reward '
            "itself: a probability and not a logit, a rate and not its logarithm, and with what "
            "skew, truncation or extra zeros do to it."
        )


def _typical(program: Program, layout: Layout) -> Coefficients:
    """One draw at the centre of the prior, where nothing overflows."""
    from pymc.initial_point import make_initial_point_fn

    point = make_initial_point_fn(model=program.model, return_transformed=False)(0)
    return program.coefficients(layout, {name: value[None] for name, value in point.items()})
