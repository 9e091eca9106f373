"""Blocks as HTML: a page that stands alone, or a fragment for a notebook."""

from base64 import b64encode
from collections.abc import Callable, Iterable
from html import escape
from importlib.resources import files
from itertools import groupby
from typing import assert_never

from prodroma.notices import SIMULATED
from prodroma.report.blocks import (
    Block,
    Bullets,
    Document,
    Figure,
    Heading,
    KeyFigures,
    Paragraph,
    Table,
    with_content,
)
from prodroma.report.blocks.marks import SQUARE
from prodroma.report.numbers import number

SvgOf = Callable[[Figure], bytes]
LONG_CELL = 30
_HEAD = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">"""
_NOTEBOOK_STYLE = (
    ".prodroma { max-width: 60em }"
    ".prodroma :is(th, td) { text-align: left !important; padding-right: 1em }"
    ".prodroma .caution { font-weight: bold } .prodroma figure { margin: 1em 0 }"
    ".prodroma :is(.small, figcaption) { font-size: smaller }"
)


def _text(tag: str, text: str, role: str = "") -> str:
    opening = f'{tag} class="{role}"' if role else tag
    return f"<{opening}>{escape(text)}</{tag}>"


def _cell(text: str) -> str:
    """A short cell may break only between a figure and its interval."""
    if len(text) > LONG_CELL:
        return _text("td", text, "long")
    figure, bracket, rest = text.partition(" (")
    pieces = [figure, f"({rest}"] if bracket else [figure]
    return f"<td>{' '.join(_text('span', piece) for piece in pieces)}</td>"


def _table(table: Table) -> str:
    head = "".join(f'<th scope="col">{escape(heading)}</th>' for heading in table.columns)
    body = "\n".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in table.printed)
    grid = (
        f'<div class="scroll" tabindex="0"><table><thead><tr>{head}</tr></thead>\n'
        f"<tbody>{body}</tbody></table></div>"
    )
    if table.caption:
        grid += _text("p", table.caption, "small")
    if table.folded:
        return f"<details>{_text('summary', table.title)}{grid}</details>"
    return _text("h3", table.title) + grid


def _block(block: Block, svg_of: SvgOf) -> str:
    match block:
        case str():
            return _text("p", block)
        case Paragraph():
            return _text("p", block.text, block.role)
        case Heading():
            return _text("h3", block.text)
        case Bullets():
            return f"<ul>{''.join(_text('li', item) for item in block.items)}</ul>"
        case KeyFigures():
            tiles = (
                f"<div>{escape(label)}{_text('b', number(figure.estimate, style))}"
                f"<small>{number(figure.low, style)} to {number(figure.high, style)}</small></div>"
                for label, style, figure in block.figures
            )
            return f'<div class="tiles">{"".join(tiles)}</div>'
        case Table():
            return _table(block)
        case Figure():
            source = f"data:image/svg+xml;base64,{b64encode(svg_of(block)).decode()}"
            shape = "square" if block.size == SQUARE else "wide"
            image = f'<img src="{source}" alt="{escape(block.caption)}">'
            if shape == "wide":
                image = f'<div class="scroll" tabindex="0">{image}</div>'
            return f'<figure class="{shape}">{image}{_text("figcaption", block.caption)}</figure>'
    assert_never(block)


def _blocks(blocks: Iterable[Block], svg_of: SvgOf) -> str:
    """Figures that follow one another stand side by side."""
    parts = []
    for are_figures, group in groupby(with_content(blocks), lambda each: isinstance(each, Figure)):
        html = "\n".join(_block(block, svg_of) for block in group)
        parts.append(f'<div class="figures">{html}</div>' if are_figures else html)
    return "\n".join(parts)


def _contents(document: Document) -> str:
    links = "".join(
        f'<li><a href="#section-{number}">{escape(each.title)}</a></li>'
        for number, each in enumerate(document.sections, start=1)
    )
    return f'<nav id="contents" aria-label="Contents"><ol>{links}</ol></nav>'


def page(document: Document, svg_of: SvgOf) -> str:
    style = (files("prodroma.report") / "templates" / "report.css").read_text("utf-8")
    lines = [
        _HEAD,
        _text("title", document.title),
        f"<style>\n{style}</style>\n</head>\n<body>\n<main>",
        _text("h1", document.title),
        _blocks(document.preface, svg_of),
        '<section class="answer" aria-label="The answer"><h2>The answer</h2>',
        _blocks(document.answer, svg_of),
        "</section>",
        _contents(document),
        *(
            f'<span id="section-{number}"></span>{_text("h2", each.title)}'
            f"{_blocks(each.blocks, svg_of)}"
            '<p class="small back"><a href="#contents">Back to the contents</a></p>'
            for number, each in enumerate(document.sections, start=1)
        ),
        f"</main>\n<footer>{_blocks(document.footer, svg_of)}</footer>\n</body>\n</html>\n",
    ]
    return "\n".join(lines)


def fragment(blocks: Iterable[Block], simulated: bool = False) -> str:
    notice = [Paragraph(SIMULATED, "caution")] if simulated else []
    html = _blocks([*notice, *blocks], lambda figure: figure.render(simulated)[0])
    # Jupyter would typeset whatever lies between two dollar signs, but for these classes.
    return (
        f"<style>{_NOTEBOOK_STYLE}</style>"
        f'<div class="prodroma tex2jax_ignore mathjax_ignore">{html}</div>'
    )
