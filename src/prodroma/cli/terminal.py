"""Plain text for a terminal. Whatever a user's file holds stays text."""

import re
import shutil
import textwrap
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

WIDTH = min(shutil.get_terminal_size((140, 24)).columns, 140)


def _inert(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def say(text: str) -> None:
    print(
        textwrap.fill(
            _inert(text),
            min(WIDTH, 100),
            subsequent_indent="  " * text.startswith("- "),
            break_long_words=False,
            break_on_hyphens=False,
        )
    )


def print_table(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in headings:
        table.add_column(Text(_inert(heading)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(_inert(cell)) for cell in row))
    print()
    Console(width=WIDTH, highlight=False).print(table)
