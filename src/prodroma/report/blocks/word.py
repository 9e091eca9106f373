"""Blocks as a Word document, with tables ruled as journals print them.

python-docx looks up a style or a cell afresh at each call, which would take longer than a quick
run's fits. So styles are looked up once, and a table's rows are handed to it as XML.
"""

import io
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from html import escape
from typing import Any, assert_never

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Inches, Mm, Pt, RGBColor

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

PAGE = (Mm(210), Mm(297))
MARGIN = Mm(20)
TEXT_WIDTH = PAGE[0] - 2 * MARGIN
# Longer tables are for a spreadsheet, and are in tables/.
MOST_ROWS = 200
# A shorter table is not split between pages.
ROWS_KEPT_TOGETHER = 25
# In characters: what a line holds in the usual type of a table, and what a cell's margins take.
LINE, PADDING = 112, 3
SMALL_LINE, NAMES = 136, 26
CROWDED = 0.8
BOLD = 1.25
WIDEST_COLUMN = 45
_ROLES = {"caution": "Caution", "quote": "Normal", "small": "Note"}
_GROUPING = ("Analysis", "Marker")
_UNBROKEN = re.compile(r"[(\[][^)\]\n]{,24}[)\]]|\S+")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_RULE = 'w:val="single" w:sz="6" w:color="000000"'


def _legal(text: str) -> str:
    return _NOT_XML.sub(" ", text)


def _xml(text: str) -> str:
    return escape(_legal(text), quote=False)


def _widths(rows: Sequence[Sequence[str]]) -> tuple[list[int], bool]:
    """Each column's width in twentieths of a point, and whether the table needs smaller type.

    Every column holds its longest word or interval, and the rest goes to the longest cells.
    """
    least, most = [], []
    for heading, *cells in zip(*rows, strict=True):
        lengths = [BOLD * len(word) for word in heading.replace("-", "- ").split()]
        lengths += map(len, _UNBROKEN.findall("\n".join(cells)))
        least.append(min(max(lengths, default=1), WIDEST_COLUMN) + PADDING)
        most.append(max(min(max(map(len, cells)), LINE) + PADDING, least[-1]))
    is_crowded = sum(least) > CROWDED * LINE
    line = SMALL_LINE if is_crowded else LINE
    # The first column names the rows, and is hard to read a word to a line.
    least[0] = max(least[0], min(most[0], NAMES, line - sum(least[1:])))
    spare = min(max(line - sum(least), 0) / max(sum(most) - sum(least), 1), 1)
    sizes = [low + spare * (high - low) for low, high in zip(least, most, strict=True)]
    widths = [round(size / sum(sizes) * TEXT_WIDTH / Pt(1) * 20) for size in sizes]
    return widths, is_crowded


def _cell(text: str, layout: str, style: str, is_bold: bool, keeps_with_next: bool) -> str:
    keep = "<w:keepNext/>" if keeps_with_next else ""
    bold = "<w:rPr><w:b/></w:rPr>" if is_bold else ""
    return (
        f'<w:tc><w:tcPr>{layout}</w:tcPr><w:p><w:pPr><w:pStyle w:val="{style}"/>{keep}</w:pPr>'
        f'<w:r>{bold}<w:t xml:space="preserve">{_xml(text)}</w:t></w:r></w:p></w:tc>'
    )


def _table_xml(table: Table) -> str:
    """A first column that repeats an analysis's or a marker's name becomes rows of headings."""
    head, body = list(table.columns), table.printed[:MOST_ROWS]
    groups = [""] * len(body)
    if head[0] in _GROUPING and len(head) > 1 and len({row[0] for row in body}) < len(body):
        head, groups, body = head[1:], [row[0] for row in body], [row[1:] for row in body]
    widths, is_crowded = _widths([head, *body])
    style = "SmallCell" if is_crowded else "Cell"
    layouts = [f'<w:tcW w:w="{width}" w:type="dxa"/>' for width in widths]
    ruled = f'<w:tcBorders><w:bottom {_RULE}/></w:tcBorders><w:vAlign w:val="bottom"/>'
    headings = (
        _cell(t, at + ruled, style, True, True) for t, at in zip(head, layouts, strict=True)
    )
    lines = [f"<w:tr><w:trPr><w:cantSplit/><w:tblHeader/></w:trPr>{''.join(headings)}</w:tr>"]
    for index, (group, row) in enumerate(zip(groups, body, strict=True)):
        if group and (not index or group != groups[index - 1]):
            across = f'<w:gridSpan w:val="{len(head)}"/>'
            lines.append(f"<w:tr>{_cell(group, across, style, True, True)}</w:tr>")
        keeps = len(body) <= ROWS_KEPT_TOGETHER
        cells = (_cell(t, at, style, False, keeps) for t, at in zip(row, layouts, strict=True))
        lines.append(f"<w:tr><w:trPr><w:cantSplit/></w:trPr>{''.join(cells)}</w:tr>")
    grid = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
    return (
        f'<w:tbl {nsdecls("w")}><w:tblPr><w:tblW w:w="{sum(widths)}" w:type="dxa"/>'
        f"<w:tblBorders><w:top {_RULE}/><w:bottom {_RULE}/></w:tblBorders>"
        '<w:tblLayout w:type="fixed"/><w:tblCellMar><w:left w:w="50" w:type="dxa"/>'
        '<w:right w:w="50" w:type="dxa"/></w:tblCellMar></w:tblPr>'
        f"<w:tblGrid>{grid}</w:tblGrid>{''.join(lines)}</w:tbl>"
    )


class _Writer:
    def __init__(self, png_of: Callable[[Figure], bytes]) -> None:
        self.file, self.png_of = docx.Document(), png_of
        self.tables = self.figures = 0
        page = self.file.sections[0]
        page.page_width, page.page_height = PAGE
        page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = MARGIN
        self._style("Normal", 10, after=6).font.name = "Arial"
        self._style("Title", 20, after=10)
        self._style("Heading 1", 14, before=18, after=4)
        self._style("Heading 2", 11.5, before=10, after=3)
        self._style("Caption", 9.5, before=10, after=4).font.bold = False
        self._style("Caution", 10, after=6).font.bold = True
        self._style("Note", 8.5, before=3, after=8)
        self._style("Cell", 8.5, before=1.5, after=1.5)
        self._style("SmallCell", 7, before=1.5, after=1.5)

    def _style(self, name: str, size: float, before: float = 0, after: float = 0) -> Any:
        styles = self.file.styles
        if name not in styles:
            styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = styles["Normal"]
        style = styles[name]
        style.font.size, style.font.color.rgb = Pt(size), RGBColor(0, 0, 0)
        spacing = style.paragraph_format
        spacing.space_before, spacing.space_after, spacing.line_spacing = Pt(before), Pt(after), 1
        return style

    def say(self, text: str = "", style: str = "Normal") -> Any:
        paragraph = self.file.add_paragraph()
        paragraph.paragraph_format.element.style = style.replace(" ", "")
        if text:
            paragraph.add_run().element.add_t(_legal(text))
        return paragraph

    def _caption(self, label: str, text: str) -> Any:
        paragraph = self.say(style="Caption")
        paragraph.add_run(f"{label}. ").bold = True
        paragraph.add_run().element.add_t(_legal(text))
        return paragraph

    def _table(self, table: Table) -> None:
        self.tables += 1
        layout = self._caption(f"Table {self.tables}", table.title).paragraph_format
        layout.keep_with_next = True
        layout.element.addnext(parse_xml(_table_xml(table)))
        rest = f" The first {MOST_ROWS} rows; tables/{table.name}.csv has all."
        self.say(table.caption + (rest if len(table.rows) > MOST_ROWS else ""), "Note")

    def _figure(self, figure: Figure) -> None:
        self.figures += 1
        width, height = figure.size
        scale = min(TEXT_WIDTH / Inches(width), (PAGE[1] - 4 * MARGIN) / Inches(height), 0.85)
        paragraph = self.say()
        paragraph.paragraph_format.keep_with_next = True
        paragraph.add_run().add_picture(io.BytesIO(self.png_of(figure)), Inches(scale * width))
        self._caption(f"Figure {self.figures}", figure.caption)

    def write(self, blocks: Sequence[Block]) -> None:
        for block in with_content(blocks):
            match block:
                case str():
                    self.say(block)
                case Paragraph():
                    self.say(block.text, _ROLES[block.role])
                case Heading():
                    self.say(block.text, "Heading 2")
                case Bullets():
                    for item in block.items:
                        self.say(item, "List Bullet")
                case Table():
                    self._table(block)
                case Figure():
                    self._figure(block)
                case KeyFigures():
                    pass
                case _:
                    assert_never(block)


def word_file(document: Document, png_of: Callable[[Figure], bytes]) -> bytes:
    writer = _Writer(png_of)
    writer.say(document.title, "Title")
    writer.write([*document.preface, *document.answer])
    for section in document.sections:
        writer.say(section.title, "Heading 1")
        writer.write(section.blocks)
    writer.write([Paragraph(line, "small") for line in document.footer])
    about = writer.file.core_properties
    about.title, about.author, about.comments = _legal(document.title)[:255], "Prodroma", ""
    about.created = about.modified = datetime.now(UTC)
    writer.file.save(sink := io.BytesIO())
    return sink.getvalue()
