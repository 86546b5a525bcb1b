"""Renders a report as one self-contained HTML page without scripts. All text is escaped."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1f2328; background: #fff; max-width: 54rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #d0d7de }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: .3rem .9rem; border-bottom: 1px solid #d0d7de; text-align: right }
th:first-child { text-align: left }
tbody th { font-weight: normal }
figure { margin: 1rem 0 }
figcaption { color: #57606a; font-size: .9rem }
img { width: 100% }
"""


@dataclass(frozen=True)
class Heading:
    text: str

    def render_html(self) -> str:
        return _render_element("h2", self.text)


@dataclass(frozen=True)
class Paragraph:
    text: str

    def render_html(self) -> str:
        return _render_element("p", self.text)


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]  # the first cell names the row

    def render_html(self) -> str:
        head = "".join(_render_element("th", heading) for heading in self.headings)
        rows = (
            _render_element("th", name) + "".join(_render_element("td", cell) for cell in cells)
            for name, *cells in self.rows
        )
        body = "".join(f"<tr>{row}</tr>\n" for row in rows)
        return f"<table>\n<thead><tr>{head}</tr></thead>\n<tbody>\n{body}</tbody>\n</table>"


@dataclass(frozen=True)
class Plot:
    svg: bytes
    alt_text: str  # for screen readers
    caption: str

    def render_html(self) -> str:
        image = f'<img alt="{escape(self.alt_text)}" src="data:image/svg+xml;base64,{b64encode(self.svg).decode()}">'
        return f"<figure>{image}\n{_render_element('figcaption', self.caption)}</figure>"


Block = Heading | Paragraph | Table | Plot


def render_page(title: str, blocks: Iterable[Block], generator: str = "") -> bytes:
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        *([_render_generator_tag(generator)] if generator else []),
        _render_element("title", title),
        f"<style>{_STYLE}</style>\n</head>\n<body>",
        _render_element("h1", title),
        *(block.render_html() for block in blocks),
        "</body>\n</html>\n",
    ]
    return "\n".join(lines).encode(errors="replace")  # a file name may contain surrogates


def _render_generator_tag(generator: str) -> str:
    return f'<meta name="generator" content="{escape(generator)}">'


def _render_element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text)}</{tag}>"
