"""The text in a file's cells as numbers, labels and levels.

Each function works on a column's distinct texts, which are few for all but measurements.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesbandit.errors import refuse_rows, warn
from bayesbandit.logs.labels import text
from bayesbandit.logs.layout import Layout

# Missing only among numbers: as text, "NA" is Namibia.
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>", "\\N")
TRUTH = {"true": 1.0, "false": 0.0}
ANSWERS = TRUTH | {"yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0, "t": 1.0, "f": 0.0}
_GROUPS = {".": "[, '\u00a0\u202f]", ",": "[. '\u00a0\u202f]"}
_NUMBER = {
    mark: rf"[+-]?((([0-9]+|[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
    r"([eE][+-]?[0-9]+)?( ?%)?|(?i:inf|infinity))"
    for mark, group in _GROUPS.items()
}
_OTHER = {".": ",", ",": "."}


def measured(layout: Layout) -> list[str]:
    """The columns that may hold numbers, those that must hold them first."""
    names = layout.names
    numeric = [names[role] for role in ("propensity", "reward", "weight") if role in names]
    labels = {names.get("action"), names.get("user"), *layout.categorical}
    return numeric + [name for name in layout.context or () if name not in labels]


def decimal_mark(columns: Iterable[pd.Series]) -> str | None:
    """The mark of the first column that has a number which can be read in only one way."""
    for texts in columns:
        for mark in ".,":
            if _only_with(mark, texts.str.strip()).any():
                return mark
    return None


def typed(frame: pd.DataFrame, layout: Layout, decimal: str | None, mark: str | None) -> Any:
    """`frame` with each column of text read as its role requires.

    `decimal` is the decimal mark if the user stated it, and `mark` the one seen so far.
    """
    columns: dict[str, Any] = {}
    for name in frame.columns[frame.dtypes == "str"]:
        if name in measured(layout) and (counts := _counts(frame[name])) is not None:
            columns[name] = counts
        elif name == layout.names.get("user") and name not in (layout.context or ()):
            users = frame[name].str.strip()  # Too many to be worth listing the distinct ones.
            columns[name] = users.mask(users == "")
    texts = {
        x: _distinct(frame[x]) for x in frame.columns if x not in columns and _is_text(frame[x])
    }
    numeric = [name for name in measured(layout) if name in texts]
    mark = decimal or mark or decimal_mark(texts[name][1] for name in numeric) or "."
    for name, (codes, levels) in texts.items():
        values = None
        if name in numeric:
            values = _numbers(codes, levels, name, mark, bool(decimal), layout)
        elif name == layout.names.get("time"):
            values = _moments(codes, levels, mark)
        elif mark == "," and name in (layout.names.get("action"), *layout.categorical):
            levels = _with_points(levels)
        if name == layout.names.get("action") and layout.given.get("actions") is None:
            _warn_of_twins(levels, name)
        columns[name] = _categorical(codes, levels) if values is None else values
    return pd.DataFrame(
        {name: columns.get(name, frame[name]) for name in frame.columns}, copy=False
    )


def as_labels(column: pd.Series) -> pd.Series:
    """A column of texts as numbers, if they are all written just as Python writes numbers."""
    levels = pd.Series(column.cat.categories).str.removesuffix(".0")
    for pattern, kind in ((r"-?[0-9]{1,20}", int), (r"-?[0-9]{1,15}(\.[0-9]+)?", float)):
        if levels.str.fullmatch(pattern).all():
            labels = [kind(level) for level in levels]
            if list(map(text, labels)) == list(map(text, column.cat.categories)):
                return column.map(dict(zip(column.cat.categories, labels, strict=True)))
    return column


def _is_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype | pd.StringDtype)


def _counts(column: pd.Series) -> np.ndarray | None:
    """A shortcut for a column of plain integers, which may have many distinct ones."""
    texts = pa.array(column)
    try:
        numbers = np.asarray(texts.cast(pa.int64()).cast(pa.float64()))  # Refuses to round.
    except pa.ArrowInvalid:
        return None
    zeros = texts.filter(pc.starts_with(texts, "0"))
    return None if pc.any(pc.not_equal(zeros, "0")).as_py() else numbers


def _distinct(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Codes into the column's trimmed texts, the last of which is blank and has the code -1."""
    values = column.astype("category").array
    levels = pd.concat([pd.Series(values.categories, dtype="str"), pd.Series([""], dtype="str")])
    levels = levels.reset_index(drop=True).str.strip()
    return values.codes, levels if levels.str.isascii().all() else levels.str.normalize("NFC")


def _categorical(codes: np.ndarray, levels: pd.Series) -> pd.Categorical:
    merged, found = pd.factorize(levels.mask(levels == ""))
    if len(found) < len(levels) - 1:
        codes = merged.astype(codes.dtype)[codes]
    return pd.Categorical.from_codes(codes, found, validate=False)


def _with_points(levels: pd.Series) -> pd.Series:
    """Labels that are all numbers with a decimal comma, spelled as they are at serving time."""
    is_numbers = levels.str.fullmatch("(-?[0-9]+(,[0-9]+)?)?").all()
    return levels.str.replace(",", ".") if is_numbers else levels


def _warn_of_twins(levels: pd.Series, name: str) -> None:
    """Labels stay distinct, since ids can differ in case alone, but a typing slip is likelier."""
    labels = levels.drop_duplicates()
    twins = labels[labels.str.normalize("NFKC").str.lower().str.rstrip(".").duplicated(keep=False)]
    if len(twins):
        warn(
            f"Column {name!r} has labels that differ only in case, width or a full stop, and "
            f"each is its own action: {twins.tolist()!r:.200}. If that is meant, pass `actions`."
        )


def _only_with(mark: str, texts: pd.Series) -> pd.Series:
    return texts.str.fullmatch(_NUMBER[mark]) & ~texts.str.fullmatch(_NUMBER[_OTHER[mark]])


def _parsed(levels: pd.Series, mark: str) -> np.ndarray:
    """Each text as a number, or NaN."""
    digits = levels.where(levels.str.fullmatch(_NUMBER[mark]))
    digits = digits.str.replace(f"{_GROUPS[mark]}|%", "", regex=True).str.replace(mark, ".")
    numbers = digits.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)
    return np.where(levels.str.endswith("%"), numbers / 100, numbers)


def _numbers(
    codes: np.ndarray, levels: pd.Series, name: str, mark: str, stated: bool, layout: Layout
) -> np.ndarray | None:
    """The column as numbers, or None if it is context and is better taken as categories."""

    def refuse(bad: Any, problem: str, remedy: str) -> None:
        if bad.any():
            refuse_rows(np.asarray(bad)[codes], name, problem, remedy, levels.to_numpy()[codes])

    if (counts := _counts(levels[:-1])) is not None:
        return np.append(counts, np.nan)[codes]
    is_context = name in (layout.context or ())
    words = levels.str.lower().map(TRUTH if is_context else ANSWERS).to_numpy(np.float64)
    numbers = np.where(np.isnan(words), _parsed(levels, mark), words)
    read, missing = ~np.isnan(numbers), levels.isin(MISSING).to_numpy()
    either = levels.str.fullmatch(_NUMBER[_OTHER[mark]]).to_numpy()
    remedy = "Correct those values."
    if is_context:
        counts = np.bincount(codes.astype(np.int64) % len(levels), minlength=len(levels))
        like_numbers, others = counts[read | either].sum(), counts[~(read | either | missing)].sum()
        if like_numbers <= others and counts[levels != ""].any():
            return None
        too_long = levels.str.fullmatch("-?[0-9]+") & (np.abs(numbers) >= 2**53)
        if too_long.any() or levels.str.fullmatch("0[0-9]+").any():
            return None  # As numbers, these ids would lose digits or their leading zeros.
        remedy = "Correct those values, or list the column in `categorical`."
    refuse(either & ~read, f"does not use the file's decimal mark {mark!r}", remedy)
    refuse(~read & ~missing, "is not a number", remedy)
    grouped = levels.str.contains(_OTHER[mark], regex=False)
    if not stated and grouped.any() and not _only_with(mark, levels).any():
        refuse(grouped, "could be thousands or decimals", "Pass decimal='.' or decimal=','.")
    return numbers[codes]


def _moments(codes: np.ndarray, levels: pd.Series, mark: str) -> np.ndarray | None:
    """The column as numbers, or None if it holds anything else, such as dates."""
    present = levels[:-1]
    if codes.min(initial=0) >= 0 and present.str.fullmatch(r"-?[0-8]?[0-9]{1,18}").all():
        return present.astype("int64[pyarrow]").to_numpy(np.int64)[codes]
    numbers = _parsed(levels, mark)
    return numbers[codes] if np.isfinite(numbers[levels != ""]).all() else None
