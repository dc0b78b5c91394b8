"""Pieces of HTML. Whatever is not `Html` already is escaped on its way in."""

import base64
import html
import io
import math
import re
from collections.abc import Iterable, Sequence
from importlib import resources
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from bayesbandit.inference.checks import Check

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_TABLE_ROWS, MAX_CELL = 2_000, 200
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Html(str):
    """Text that is markup."""


def join(*parts: Any) -> Html:
    """Text, markup and lists of either, one after another. None is left out."""
    pieces = (
        join(*part) if isinstance(part, list) else part if isinstance(part, Html) else _escape(part)
        for part in parts
        if part is not None
    )
    return Html("".join(pieces))


def tag(name: str, *children: Any, **attributes: str) -> Html:
    """An element. A trailing underscore is dropped from an attribute, as in `class_`.

    >>> tag("p", "1 < 2 ", tag("b", "surely"), class_="note")
    '<p class="note">1 &lt; 2 <b>surely</b></p>'
    """
    given = "".join(f' {key.rstrip("_")}="{_escape(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{given}>" + ("" if name == "img" else f"{join(*children)}</{name}>"))


def section(title: str, *children: Any) -> Html:
    return tag("section", tag("h2", title), *children)


def details(title: str, *children: Any) -> Html:
    return tag("details", tag("summary", title), *children)


def number(value: float, sign: str = "", margin: float = 0) -> str:
    """Three significant digits, or up to six to show a `margin`. Everyday sizes get no exponent.

    >>> number(0.1), number(-0.000012345), number(12345.6, "+")
    ('0.100', '\u22120.0000123', '+12,346')
    >>> number(4.31234, margin=0.005)
    '4.3123'
    """
    if not value or not math.isfinite(value):
        return "0" if not value else "n/a"
    power = math.floor(math.log10(abs(value)))
    fine = min(1 - math.floor(math.log10(margin)), 5 - power) if 0 < margin < math.inf else 0
    text = (
        f"{value:{sign},.{max(2 - power, fine, 0)}f}" if -7 < power < 12 else f"{value:{sign}.2e}"
    )
    return text.replace("-", "\N{MINUS SIGN}")


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Html:
    """A table whose first column holds labels, and whose others hold figures."""

    def cell(value: Any) -> Html:
        if isinstance(value, Real):
            value = f"{value:,}" if isinstance(value, Integral) else number(float(value))
        return tag("td", value)

    listed = list(rows)
    lines = [
        tag("tr", tag("th", _short(str(name)), scope="row"), [cell(value) for value in values])
        for name, *values in listed[:MAX_TABLE_ROWS]
    ]
    head = tag("thead", tag("tr", [tag("th", name, scope="col") for name in header]))
    rest = len(listed) - len(lines)
    return join(
        tag("div", tag("table", head, tag("tbody", lines)), class_="bb-table", tabindex="0"),
        tag("p", f"And {rest:,} more.", class_="bb-note") if rest else None,
    )


def checks(found: Iterable[Check]) -> Html:
    """The checks, failures first and with what to do about them."""
    items = [
        tag(
            "li",
            tag("span", "Passed" if passed else "Failed", class_="bb-mark"),
            tag(
                "div",
                tag("b", f"{name[:1].upper()}{name[1:]}. "),
                prose(finding),
                None if passed else tag("p", tag("b", "What to do: "), prose(remedy)),
            ),
            class_="bb-passed" if passed else "bb-failed",
        )
        for name, passed, finding, remedy in sorted(found, key=lambda check: check.passed)
    ]
    return tag("ul", items, class_="bb-checks")


def prose(text: str) -> Html:
    """One of the library's sentences, with what it has between backticks as code."""
    parts = re.split(r"`([\w.()=' ]+)`", text)
    return join([tag("code", part) if place % 2 else part for place, part in enumerate(parts)])


def figure(drawn: "Figure", alt: str, caption: str) -> Html:
    """A figure as an SVG image, whose text the browser sets and so has every script's letters."""
    text = io.StringIO()
    drawn.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = re.sub(r"<!DOCTYPE.*?>", "", _legal(text.getvalue()), count=1, flags=re.DOTALL)
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
    return tag("figure", tag("img", src=source, alt=alt), tag("figcaption", prose(caption)))


def inline(body: Html) -> Html:
    """`body` with the styles, which reach nothing outside it, and with MathJax kept out."""
    style = resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    classes = "bb-report tex2jax_ignore mathjax_ignore"
    return tag("div", tag("style", Html(style)), body, class_=classes)


def document(title: str, body: Html) -> str:
    """A whole page, which the browser is told to let run and fetch nothing."""
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,">{tag("title", title)}</head>\n'
        f'<body style="margin: 0; background: #fff"><main>{inline(body)}</main></body></html>\n'
    )


def _short(text: str) -> str:
    return text if len(text) <= MAX_CELL else f"{text[:MAX_CELL]}…"


def _legal(text: str) -> str:
    return _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", text)


def _escape(value: Any) -> str:
    return html.escape(_legal(str(value)))
