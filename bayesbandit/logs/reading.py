"""Reading a log from a file or a folder."""

import os
from collections.abc import Collection, Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any

from bayesbandit.errors import DataError
from bayesbandit.logs.delimited import read_delimited
from bayesbandit.logs.files import COMPRESSED
from bayesbandit.logs.layout import Layout
from bayesbandit.logs.records import read_records
from bayesbandit.logs.validation import frame_log

FORMATS = {
    "csv": (".csv", ".txt"),
    "tsv": (".tsv", ".tab"),
    "parquet": (".parquet", ".pq"),
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "vw": (".vw", ".ldf"),
    "dsjson": (".dsjson",),
}


def read_log(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    action: str = "action",
    reward: str = "reward",
    propensity: str | float | None = "propensity",
    context: Sequence[str] | None = None,
    categorical: Collection[str] = (),
    actions: Iterable[Hashable] | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    **optional: Any,
) -> Any:
    """Read and validate a log.

    The arguments that name columns, and `optional`, are those of `Log.from_frame`. Headers match
    whatever their case and padding.

    Parameters
    ----------
    format
        "csv", "tsv", "parquet", "jsonl", "vw" or "dsjson". By default the extension says.
    encoding
        That of a text file. A byte-order mark is skipped.
    decimal
        "." or ",". Needed only where the file leaves it open whether 1,234 is a thousand.

    Returns
    -------
    A `Log`; a `PartitionedLog` for a folder of Parquet files; a `SlateLog` for slates text.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "plays.csv"
    >>> _ = path.write_text("Title;Played;P;Age\\nUp;yes;0,25;31\\nHeat;no;0,75;\\n")
    >>> read_log(path, action="title", reward="played", propensity="p", context=["age"])
    Log(2 rows, 2 actions, 1 context columns, mean reward 0.5)
    """
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"Expected a path, not a {type(path).__name__}. See `Log.from_frame`.")
    file = Path(path).expanduser()
    file.stat()
    if decimal not in (None, ".", ","):
        raise ValueError(f"`decimal` is '.' or ',', not {decimal!r}.")
    roles = {"action": action, "reward": reward, "propensity": propensity, "actions": actions}
    layout = Layout.of(context, categorical, **roles, **optional)
    match format or _format(file):
        case "csv" | "tsv":
            return frame_log(read_delimited(file, layout, encoding, decimal), layout)
        case "jsonl":
            return frame_log(read_records(file, layout, encoding, decimal), layout)
        case "parquet":
            from bayesbandit.logs.parquet import read_parquet

            return read_parquet(file, layout)
        case "vw":
            from bayesbandit.logs.vw import read_vw

            return read_vw(file, layout, encoding)
        case "dsjson":
            from bayesbandit.logs.dsjson import read_dsjson

            return read_dsjson(file, layout, encoding)
    raise DataError(f"The format {format!r} is unknown. Use one of {', '.join(FORMATS)}.")


def _format(path: Path) -> str:
    if path.is_dir():
        return "parquet"
    inner = Path(path.stem) if path.suffix.lower() in COMPRESSED else path
    for format, suffixes in FORMATS.items():
        if inner.suffix.lower() in suffixes:
            return format
    raise DataError(
        f"The name {path.name!r} does not show its format. Pass format= one of "
        f"{', '.join(FORMATS)}."
    )
