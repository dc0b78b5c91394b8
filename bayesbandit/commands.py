"""What each command does. One returns its result twice: as text to read, and as facts for JSON."""

import runpy
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

import bayesbandit as bb
from bayesbandit.demo import run_demo
from bayesbandit.errors import DataError, refusing
from bayesbandit.evaluation import Comparison, Evaluation
from bayesbandit.logs.encoder import Encoder
from bayesbandit.logs.rows import Rows
from bayesbandit.logs.seen import Seen

type Output = tuple[str, dict[str, Any]]

HOLDOUT = 0.3
MODELS = {
    "logistic": "Logistic",
    "linear": "Linear",
    "poisson": "Poisson",
    "hurdle": "Hurdle",
    "beta-bernoulli": "BetaBernoulli",
}


def demo(args: Namespace) -> Output:
    return run_demo(args.rows, args.seed)


def fit(args: Namespace) -> Output:
    output = args.output or Path("policy.bandit")
    if args.output is None and output.exists():
        raise DataError(f"{output} exists. Name it with --output to replace it, or name another.")
    _check_outputs([output, args.report], [args.log, args.test, args.action_features, args.model])
    if args.policy == "crm" and (args.model or args.method):
        raise DataError("--policy crm has no reward model, so it takes no --model or --method.")
    if not (0 <= args.floor <= 1 and 0 < args.level < 1):
        raise DataError("--floor and --level lie between 0 and 1.")
    train, test = _train_and_test(args)

    policy: Any
    if args.policy == "crm":
        policy = fitted = bb.BayesianCRM().fit(train, seed=args.seed)
        policy.floor = args.floor
        lines = [repr(policy), str(policy.certificate)]
        facts = {"certificate": vars(policy.certificate)}
    else:
        model = _model(args.model, train)
        fitted = model.fit(train, args.method or "auto", draws=args.draws, seed=args.seed)
        policy = bb.ThompsonSampling(fitted, floor=args.floor)
        lines, facts = [repr(fitted)], {"model": fitted.name, "method": fitted.method}
    lines += [f"Failed check: {c.finding} {c.remedy}" for c in fitted.checks if not c.passed]
    facts |= {"fit_rows": len(train), "fit_checks": [check._asdict() for check in fitted.checks]}

    text = f"It has not been judged: run `bayesbandit evaluate {output}` on another log."
    if test is not None:
        text, judged = _judge(args, policy, test, args.report)
        text, facts = f"On {len(test):,} rows that it was not fitted on:\n{text}", judged | facts
    policy.save(output)
    return "\n".join([*lines, "", text, "", f"Saved {output}."]), facts | {"output": str(output)}


def evaluate(args: Namespace) -> Output:
    return _judge(args, *_open(args), None)


def report(args: Namespace) -> Output:
    _check_outputs([args.output], [*args.saved, args.log, args.action_features, args.model])
    return _judge(args, *_open(args), args.output)


def _judge(args: Namespace, subject: Any, log: Any, page: Path | None) -> Output:
    judge: Any = bb.compare if isinstance(subject, dict) else bb.evaluate
    options = {"seed": args.seed, "level": args.level}
    if isinstance(subject, bb.Posterior):
        judge, options = bb.reporting.diagnose, {"seed": args.seed}
    if page is None:
        result = judge(subject, log, **options)
        return repr(result), _facts(result)
    written = bb.report(subject, log, **options)
    written.save(page)
    return f"{written.result!r}\n\nWrote {page}.", _facts(written.result) | {"report": str(page)}


def _facts(result: Any) -> dict[str, Any]:
    if isinstance(result, Comparison):
        policies = {name: _facts(each) for name, each in result.results.items()}
        overall = ("verdict", "best", "reasons", "level")
        return {name: getattr(result, name) for name in overall} | {"policies": policies}
    checks = [check._asdict() for check in result.checks]
    if not isinstance(result, Evaluation):
        return {"passed": result.passed, "rows": result.rows, "checks": checks}
    names = (
        *("verdict", "reasons", "value", "lower", "upper", "level", "probability_better"),
        *("expected_loss", "rows", "rows_needed", "estimated_propensities"),
    )
    return {name: getattr(result, name) for name in names} | {
        "lift": result.lift._asdict(),
        "logger": result.logger._asdict(),
        "effective_rows": result.overlap.effective_rows,
        "estimates": result.estimates.to_dict("index"),
        "checks": checks,
    }


def _train_and_test(args: Namespace) -> tuple[Any, Any]:
    if args.test and args.holdout:
        raise DataError("Give --test or --holdout, not both.")
    if args.report and args.holdout == 0 and not args.test:
        raise DataError("--report needs rows to judge on: hold some out, or give --test.")
    log = _read(args, args.log)
    if not isinstance(log, Rows):
        raise DataError(f"{args.log} holds slates. Fit on their `slots` from Python.")
    if args.holdout == 0 and not args.test:
        return log, None
    head = log.head(0)
    if head.propensity is None:
        raise DataError(
            "Judging a policy needs propensities. Give --propensity or --estimate-propensities, "
            "or --holdout 0 to fit without judging."
        )
    if not args.test:
        return _split(args, log)
    test = _read(args, args.test, [Encoder.blank(head.context.names, head.context.categories)])
    if Seen.of(log).overlap(test):
        raise DataError(f"{args.test} shares rows with {args.log}. Leave --test out to split it.")
    return log, test


def _open(args: Namespace) -> tuple[Any, Any]:
    """What was saved, and the rows of the log that it may be judged on."""
    build = args.model and _build(args.model)
    saved = {str(path): bb.load(path, model=build) for path in args.saved}
    log = _read(args, args.log, [item.encoder for item in saved.values()])
    policies = [item for item in saved.values() if isinstance(item, bb.Policy)]
    if len(saved) > 1 and len(policies) < len(saved):
        raise DataError("Only policies can be compared. Give a posterior by itself.")

    def seen(rows: Any) -> bool:
        return any(policy.seen.overlap(getattr(rows, "slots", rows)) for policy in policies)

    if args.holdout or seen(log):
        if args.holdout == 0 or seen(log := _split(args, log)[1]):
            raise DataError(
                f"The policy was fitted on rows of {args.log}, where it would look better than it "
                "is. Give another log, or the --holdout, --split-by, --user, --time and --seed "
                "that `fit` was given."
            )
        print(f"Using only the {len(log):,} held-out rows of {args.log}.", file=sys.stderr)
    return (saved if len(saved) > 1 else saved.popitem()[1]), log


def _read(args: Namespace, path: Path, encoders: Iterable[Encoder] = ()) -> Any:
    named = ("action", "reward", "user", "time", "weight", "available", "reward_range")
    options = {name: getattr(args, name) for name in (*named, "format", "encoding", "decimal")}
    context, categorical = args.context, list(args.categorical or ())
    for encoder in encoders:
        if args.context is None:
            context = list(dict.fromkeys([*(context or ()), *encoder.columns]))
        categorical += [name for name in encoder.categorical if name in context]
    if args.action_features:
        options["action_features"] = _action_features(args)
    log = bb.read_log(
        path,
        propensity=None if args.estimate_propensities else _propensity(args.propensity),
        context=context,
        categorical=list(dict.fromkeys(categorical)),
        **{name: value for name, value in options.items() if value is not None},
    )
    return bb.estimate_propensities(log, seed=args.seed) if args.estimate_propensities else log


def _propensity(text: str) -> str | float | None:
    try:
        return float(text)
    except ValueError:
        return None if text == "none" else text


def _action_features(args: Namespace) -> pd.DataFrame:
    with args.action_features.open("rb") as file, refusing(f"{file.name} is not a CSV table"):
        table = pd.read_csv(file, encoding=args.encoding, converters={args.action: str})
    if args.action not in table:
        raise DataError(f"{file.name} needs a column {args.action!r} that names each action.")
    return table.loc[:, ~table.columns.str.startswith("Unnamed: ")].set_index(args.action)


def _split(args: Namespace, log: Any) -> tuple[Any, Any]:
    return log.split(args.holdout or HOLDOUT, by=args.split_by, seed=args.seed)


def _model(name: str | None, log: Rows) -> Any:
    if name is None:
        low, zeros, ones = log.reduce(
            lambda chunk: ((chunk.reward < 0).sum(), *((chunk.reward == x).sum() for x in (0, 1)))
        )
        often_zero = not low and zeros > 0.05 * len(log)
        name = "logistic" if zeros + ones == len(log) else "hurdle" if often_zero else "linear"
    if name.lower() in MODELS:
        return getattr(bb.rewards, MODELS[name.lower()])()
    if not name.endswith(".py"):
        raise DataError(f"--model is one of {', '.join(MODELS)} or a .py file, not {name!r}.")
    return bb.rewards.Custom(_build(name))


def _build(name: str) -> Any:
    path = Path(name).expanduser()
    path.stat()
    with refusing(f"{name} does not run"):
        defined = runpy.run_path(str(path))
    if "build" not in defined:
        raise DataError(f"{name} must define a function `build(data)`.")
    return defined["build"]


def _check_outputs(outputs: list[Path | None], inputs: list[Any]) -> None:
    """Refuse before the work, and not after it, a file that cannot or must not be written."""
    taken = {Path(path).expanduser().resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise DataError(f"{path} is in use by this command already. Write to another file.")
        if path.is_dir() or not path.parent.is_dir():
            raise DataError(f"{path} cannot be written. Name a file in a folder that exists.")
        taken.add(path.resolve())
