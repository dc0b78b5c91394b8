"""Opening a file, compressed or not, and finding columns by name in it."""

import io
import json
import lzma
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from bayesbandit.errors import DataError

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
COMPRESSED = (*CODECS, ".xz", ".zip")
MAX_LINE = 2**24


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The file's bytes, decompressed as its extension says."""
    suffix = path.suffix.lower()
    with path.open("rb") as raw:
        try:
            if suffix == ".zip":
                archive = zipfile.ZipFile(raw)
                names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
                if len(names) != 1:
                    raise DataError(f"{path.name} holds {len(names)} files, not one. Unpack it.")
                yield archive.open(names[0])
            elif suffix == ".xz":
                yield lzma.LZMAFile(raw)  # noqa: SIM115
            else:
                yield pa.input_stream(path, CODECS.get(suffix))
        except (OSError, EOFError, zipfile.BadZipFile, lzma.LZMAError, zlib.error) as error:
            raise DataError(f"{path.name} is cut short or damaged: {error}") from None


def lines(path: Path, encoding: str) -> Iterator[str]:
    """The file's lines, with their ends."""
    with opened(path) as stream:
        text = io.TextIOWrapper(stream, encoding, newline="")
        try:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
                if len(line) == MAX_LINE:
                    raise DataError(
                        f"Line {number:,} of {path.name} is past the limit of {MAX_LINE:,} "
                        "characters. Write one record a line."
                    )
                yield line.removeprefix("\ufeff")
        except UnicodeError:
            raise not_text(path, encoding) from None


def not_text(path: Path, encoding: str) -> DataError:
    return DataError(
        f"{path.name} is not {encoding} text. Save it as UTF-8, or name its encoding, such as "
        "encoding='cp1252' or encoding='utf-16'."
    )


def json_lines(path: Path, encoding: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each record with its line's number. A file that is one JSON array gives its items."""
    numbered = enumerate(lines(path, encoding), 1)
    for number, line in numbered:
        if line.lstrip().startswith("["):
            line += "".join(rest for _, rest in numbered)
        try:
            value = json.loads(line) if line.strip() else []
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            raise DataError(
                f"Line {number:,} of {path.name} is not JSON ({reason}): {line.strip()!r:.80}. "
                "Write one object a line."
            ) from None
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, dict):
                raise DataError(f"Line {number:,} of {path.name} holds no object: {record!r:.80}")
            yield number, record


def loosely(name: str) -> str:
    """What is left of a header without its case, its padding and its way of joining words."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFC", name)).strip().casefold()


def located(wanted: Iterable[str], header: Sequence[str]) -> dict[str, int]:
    """Where each wanted column stands: under that very name, or else under one loosely like it."""
    exact: dict[str, list[int]] = {}
    alike: dict[str, list[int]] = {}
    for place, name in enumerate(header):
        exact.setdefault(name.strip(), []).append(place)
        alike.setdefault(loosely(name), []).append(place)
    places = {}
    for name in wanted:
        found = exact.get(name.strip()) or alike.get(loosely(name))
        if not found:
            raise DataError(f"There is no column {name!r}. The columns: {list(header)!r:.300}")
        if len(found) > 1:
            raise DataError(f"Column {name!r} occurs {len(found)} times. Rename all but one.")
        places[name] = found[0]
    return places


def spare(header: Sequence[str], places: dict[str, int]) -> list[str]:
    """The columns that were not located."""
    used = set(places.values())
    return [name.strip() for place, name in enumerate(header) if place not in used]
