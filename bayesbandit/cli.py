"""`bayesbandit demo | fit | evaluate | report`. The library is imported only to do the work."""

import argparse
import csv
import json
import math
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

EXAMPLE = """example:
  bayesbandit fit plays.csv --action title --reward played --propensity p --context country age
"""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see `{self.prog} --help`)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. Returns 0 whatever the verdict, 1 for bad input and 2 for bad usage."""
    try:
        args = parser().parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    from bayesbandit import commands

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            text, facts = getattr(commands, args.command)(args)
    except OSError as error:
        _say("error", f"{error.filename}: {error.strerror}." if error.filename else error)
    except (ValueError, ImportError) as error:
        _say("error", error)
    except KeyboardInterrupt:
        return 130
    else:
        # A console that lacks a label's letters must not cost the user the result.
        encoding = sys.stdout.encoding or "utf-8"
        shown = text.encode(encoding, "backslashreplace").decode(encoding)
        print(json.dumps(_plain(facts), indent=2) if args.json else shown)
        return 0
    return 1


def parser() -> argparse.ArgumentParser:
    top = Parser(
        prog="bayesbandit",
        description="From a recommender's log to a policy, a verdict and a report.",
        epilog=EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"%(prog)s {version('bayesbandit')}")
    commands = top.add_subparsers(dest="command", required=True, title="commands")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        found = commands.add_parser(name, help=purpose, description=f"{purpose.capitalize()}.")
        found.add_argument("--json", action="store_true", help="print the result as JSON")
        found.add_argument("--seed", type=int, default=0, help="for all randomness (default: 0)")
        return found

    demo = command("demo", "run the whole job on a simulated streaming service")
    demo.add_argument("--rows", type=int, default=60_000, help="the log's size (default: 60000)")

    fit = command("fit", "learn a policy from a log, judge it on held-out rows, and save it")
    _fit_options(fit)
    _log_options(fit)

    evaluate = command("evaluate", "say whether saved policies beat the one that made a log")
    report = command("report", "write that verdict and its diagnostics as one HTML file")
    for each in (evaluate, report):
        each.add_argument("saved", nargs="+", metavar="POLICY", type=_path, help="from `fit`")
        each.add_argument("--model", metavar="FILE.py", help="its custom model, if it has one")
        _log_options(each)
    report.add_argument(
        "-o", "--output", type=_path, default="report.html", metavar="FILE",
        help="where to write it (default: report.html)",
    )  # fmt: skip
    return top


def _fit_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("fitting").add_argument
    add("--policy", choices=("thompson", "crm"), default="thompson", help="(default: thompson)")
    add(
        "--model",
        help="for thompson: logistic, linear, poisson, hurdle, beta-bernoulli, or a FILE.py that "
        "defines `build` (default: by the rewards)",
    )
    add("--method", choices=("auto", "nuts", "advi", "laplace"), help="(default: auto)")
    add("--draws", type=int, default=1_000, help="of the reward model (default: 1000)")
    add("--floor", type=float, default=0.0, metavar="SHARE", help="of decisions to make at random")
    add("--test", type=_path, metavar="LOG", help="judge on this log, and hold no rows out")
    add("-o", "--output", type=_path, metavar="FILE", help="(default: policy.bandit)")
    add("--report", type=_path, metavar="FILE", help="also write an HTML report")


def _log_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("log", metavar="LOG", type=_path, help="a file, or a Parquet folder")
    add = command.add_argument_group("reading the log").add_argument
    for role in ("action", "reward"):
        add(f"--{role}", default=role, metavar="COLUMN", help=f"(default: {role})")
    add(
        "--propensity", default="propensity", metavar="COLUMN",
        help="or one number for every row, or `none` (default: propensity)",
    )  # fmt: skip
    for name, purpose in {
        "context": "what was known before each decision (default: what a saved policy reads)",
        "categorical": "context columns whose numbers are labels",
    }.items():
        add(f"--{name}", nargs="*", action=_Columns, metavar="COLUMN", help=purpose)
    for name, purpose in {
        "user": "who each row is about",
        "time": "when each decision was made",
        "weight": "how many rows each one stands for",
        "available": "the actions that were on offer",
    }.items():
        add(f"--{name}", metavar="COLUMN", help=purpose)
    add("--action-features", type=_path, metavar="CSV", help="the action column, and features")
    add("--reward-range", nargs=2, type=float, metavar=("LOW", "HIGH"), help="if it has one")
    add("--estimate-propensities", action="store_true", help="where none were logged")
    add("--format", help="csv, tsv, parquet, jsonl, vw or dsjson (default: by the extension)")
    add("--encoding", type=_encoding, default="utf-8", help="of a text file (default: utf-8)")
    add("--decimal", choices=(".", ","), metavar="MARK", help="a point or a comma")

    add = command.add_argument_group("judging").add_argument
    add("--holdout", type=float, metavar="SHARE", help="of rows to judge on (default: 0.3)")
    add("--split-by", choices=("row", "user", "time"), help="(default: user if named, else row)")
    add("--level", type=float, default=0.95, help="of the intervals (default: 0.95)")


class _Columns(argparse.Action):
    """Names apart by spaces or commas. One that holds a comma is quoted as in a CSV file."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        names = [name.strip() for row in csv.reader(values) for name in row if name.strip()]
        setattr(namespace, self.dest, [*(getattr(namespace, self.dest) or ()), *names])


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError as error:
        raise argparse.ArgumentTypeError(error) from None
    return name


def _say(kind: str, message: Any) -> None:
    print(f"bayesbandit: {kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)


def _plain(value: Any) -> Any:
    """JSON has no NumPy scalars, and no NaN or infinity: those become null."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
