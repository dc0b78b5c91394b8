"""Reading, cutting and vectorising PyTensor graphs."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesbandit.errors import DataError

if TYPE_CHECKING:
    import pymc as pm

_MOMENTS: dict[str, Callable[..., tuple[Any, Any]]] = {
    "bernoulli": lambda p: (p, p * (1 - p)),
    "poisson": lambda rate: (rate, rate),
    "normal": lambda mu, sigma: (mu, sigma**2),
}


def reads(outputs: Sequence[Any], inputs: Collection[Any]) -> bool:
    from pytensor.graph.traversal import ancestors

    return not set(inputs).isdisjoint(ancestors(outputs))


def require_structure(model: "pm.Model", reward: Any, rows: Sequence[Any]) -> None:
    """Refuse a model that lacks the parts of a reward model, naming every fault."""
    faults = []
    if len(model.observed_RVs) != 1:
        faults.append(
            f"It has {len(model.observed_RVs)} observed variables. "
            "Give it exactly one, with `observed=data.reward`."
        )
    elif not _is(model.rvs_to_values[model.observed_RVs[0]], reward):
        faults.append(
            "Its observed variable does not observe the reward as it stands. Pass "
            "`observed=data.reward`, and put any transform in the distribution: pm.LogNormal, or "
            "for ratings from 1 a pm.CustomDist whose `dist` is `pm.OrderedLogistic.dist(...) + 1`."
        )
    if "mean" not in model.named_vars or model["mean"].ndim != 1:
        faults.append(
            'It does not name each row\'s expected reward. Add `pm.Deterministic("mean", ...)`, '
            "with one value for each row."
        )
    elif not reads([model["mean"]], model.free_RVs) or reads([model["mean"]], model.observed_RVs):
        faults.append('"mean" must be computed from the parameters, not from the observed reward.')
    for potential in model.potentials:
        faults.append(
            f"The Potential {potential.name!r} cannot be drawn from, as new actions need. "
            "Write it as a prior, or as the observed distribution (pm.CustomDist)."
        )
    for variable in model.free_RVs:
        if not variable.dtype.startswith("float"):
            faults.append(f"{variable.name!r} is discrete. Sum it out, as pm.Mixture does.")
        elif reads([variable], rows):
            faults.append(
                f"The prior of {variable.name!r} depends on the rows, so it means nothing for a "
                "new row. Size it with `dims`, and put each row's noise in the observed variable."
            )
    refuse(faults)


def lengthened(name: str, prior: Any, old: np.ndarray, fresh: np.ndarray) -> np.ndarray:
    """Draws that keep their `old` entries, and take those that they lack from `fresh` ones."""
    import pymc as pm

    op = prior.owner.op
    for axis in range(old.ndim - getattr(op, "ndim_supp", 0), old.ndim):
        if old.shape[axis] == fresh.shape[axis]:
            continue
        if not isinstance(op, pm.ZeroSumNormal.rv_type):
            fault = (
                f"The entries of {name!r} are drawn jointly, so a new action or level cannot be "
                "added to them. Make them independent given their hyperparameters (pm.Normal)."
            )
            refuse([fault])
        # These are independent normals less their mean, so new ones lose the old ones' mean too.
        strip = (*corner(old)[:axis], slice(None), *corner(old)[axis + 1 :])
        fresh[strip] += (old - fresh[corner(old)]).mean(axis, keepdims=True)
    fresh[corner(old)] = old
    return fresh


def corner(block: np.ndarray) -> tuple[slice, ...]:
    """Where a block lies in a later, larger version of itself."""
    return tuple(map(slice, block.shape))


def in_order(prior: Any, transform: Any) -> Any:
    """A prior whose draws respect an `ordered` transform, which PyMC applies only when fitting."""
    import pytensor.tensor as pt
    from pymc.distributions.transforms import Ordered

    for step in getattr(transform, "transform_list", [transform]):
        if isinstance(step, Ordered):
            rising = pt.sort(abs(prior) if step.positive else prior)
            return rising if step.ascending else rising[..., ::-1]
    return prior


def refuse(faults: Sequence[str]) -> None:
    if faults:
        raise DataError("\n- ".join(["The model breaks the contract of `Custom`:", *faults]))


def cut(outputs: Sequence[Any], parameters: Iterable[Any], rows: Iterable[Any]) -> list[Any]:
    """The last variables on the way to `outputs` that depend on parameters but not on rows."""
    from pytensor.graph.traversal import toposort
    from pytensor.tensor.elemwise import DimShuffle

    random, below = set(parameters), set(rows)
    found: dict[Any, None] = {}
    for node in toposort(outputs):
        if not random.isdisjoint(node.inputs):
            random.update(node.outputs)
        if not below.isdisjoint(node.inputs):
            below.update(node.outputs)

    def keep(variable: Any) -> None:
        if variable not in random or variable in below:
            return
        real = getattr(variable.type, "dtype", "") == "float64"
        op = variable.owner and variable.owner.op
        if real and not isinstance(op, DimShuffle) and not hasattr(op, "ndim_supp"):
            found[variable] = None
        else:  # A shape, a reshaped view or a mixture's component.
            for parent in variable.owner.inputs:
                keep(parent)

    for node in toposort(outputs):
        if node.outputs[0] in below:
            for variable in node.inputs:
                keep(variable)
    return list(found)


def lookups(outputs: Sequence[Any], own_indices: Collection[Any]) -> list[Any]:
    """The results of indexing by arrays other than `own_indices`, which are known to fit."""
    from pytensor.graph.traversal import toposort
    from pytensor.tensor.subtensor import AdvancedSubtensor

    return [
        node.outputs[0]
        for node in toposort(outputs)
        if isinstance(node.op, AdvancedSubtensor) and not set(node.inputs[1:]) <= set(own_indices)
    ]


def log_density(variable: Any, value: Any) -> Any:
    """A random variable's log density, which is minus infinity for invalid parameters."""
    import pymc as pm
    from pymc.logprob.utils import local_check_parameter_to_ninf_switch
    from pytensor.graph.fg import FunctionGraph
    from pytensor.graph.rewriting.basic import in2out

    density = pm.logp(variable, value.astype(variable.dtype))
    graph = FunctionGraph(outputs=[density], copy_inputs=False, copy_orphans=False)
    in2out(local_check_parameter_to_ninf_switch).rewrite(graph)
    return graph.outputs[0]


def moments(variable: Any) -> tuple[Any, Any] | None:
    op = variable.owner.op
    formula = _MOMENTS.get(getattr(op, "name", ""))
    return formula(*op.dist_params(variable.owner)) if formula else None


def over_draws(outputs: list[Any], inputs: list[Any], coefs: list[Any]) -> Callable[..., Any]:
    """Compile `outputs` for coefficients that have a leading axis of draws."""
    import pytensor.tensor as pt
    from pytensor.graph.replace import vectorize_graph

    stacked = {old: pt.tensor(shape=(None, *old.type.shape)) for old in coefs}
    return _compiled([*inputs, *stacked.values()], vectorize_graph(outputs, stacked))


def over_actions(output: Any, inputs: list[Any], coefs: list[Any]) -> Callable[..., Any]:
    """Compile `output` over (draw, action, row), for every action in order.

    The first input becomes (action, row) and the coefficients (draw, 1, ...). Whatever does not
    depend on the action is worked out once, and `table[action]` becomes a view of the table.
    """
    import pytensor.tensor as pt
    from pytensor.graph.replace import vectorize_graph
    from pytensor.graph.traversal import ancestors
    from pytensor.tensor.subtensor import AdvancedSubtensor

    action, every = inputs[0], pt.imatrix()
    stacked = {old: pt.tensor(shape=(None, 1, *old.type.shape)) for old in coefs}
    views = {}
    for variable in ancestors([output]):
        node = variable.owner
        if node and isinstance(node.op, AdvancedSubtensor) and node.op.idx_list == (0,):
            table, index = node.inputs
            if index is action and table in stacked:
                view = stacked[table][:, 0, : every.shape[0], None]
                draws, _, _, *rest = view.shape
                views[variable] = pt.broadcast_to(view, (draws, *every.shape, *rest))
    vectorised = vectorize_graph(output, {**stacked, **views, action: every})
    return _compiled([every, *inputs[1:], *stacked.values()], vectorised)


def _compiled(inputs: list[Any], outputs: Any) -> Callable[..., Any]:
    import pytensor

    return pytensor.function(inputs, outputs, on_unused_input="ignore", trust_input=True)


def _is(value: Any, data: Any) -> bool:
    """Whether `value` is `data`, or a cast of it."""
    from pytensor.scalar import Cast

    cast = value.owner and isinstance(getattr(value.owner.op, "scalar_op", None), Cast)
    return (value.owner.inputs[0] if cast else value) is data
