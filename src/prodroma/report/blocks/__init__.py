"""What a report is made of. A plain string is a paragraph. Each renderer is a file here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from prodroma.report.blocks.marks import SQUARE, Canvas
from prodroma.report.blocks.table import Table as Table
from prodroma.stats.estimate import Estimate


@dataclass(frozen=True)
class Paragraph:
    """A quote is text for the reader to paste elsewhere."""

    text: str
    role: Literal["caution", "quote", "small"]


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class KeyFigures:
    """Each is a label, a format and a figure. They only stress what the text beside them says."""

    figures: Sequence[tuple[str, str, Estimate]]


@dataclass(frozen=True)
class Figure:
    """Nothing is drawn, and matplotlib is not loaded, until it is shown."""

    name: str
    caption: str
    draw: Callable[[Canvas], object]
    size: tuple[float, float] = SQUARE
    # Its caption already says which analyses it shows.
    overlays: bool = False

    def render(self, simulated: bool) -> tuple[bytes, bytes]:
        """As SVG, and as PNG at 300 dots an inch."""
        from prodroma.report.blocks.pictures import render

        return render(self.draw, self.size, simulated)


Block = str | Paragraph | Heading | Bullets | KeyFigures | Table | Figure


def with_content(blocks: Iterable[Block]) -> list[Block]:
    """So that a section need not test whether each table or paragraph has anything to say."""

    def has_content(block: Block) -> bool:
        match block:
            case Table(rows=content) | Bullets(items=content) | KeyFigures(figures=content):
                return bool(content)
        return block != ""

    return list(filter(has_content, blocks))


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True, kw_only=True)
class Document:
    title: str
    simulated: bool = False
    preface: Sequence[Block]
    answer: Sequence[Block]
    sections: Sequence[Section]
    footer: Sequence[str]

    @property
    def blocks(self) -> list[Block]:
        return [*self.answer, *(block for section in self.sections for block in section.blocks)]
