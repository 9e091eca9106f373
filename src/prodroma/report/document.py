"""A run's sections put in order: as a page with its files, and as a summary for the terminal."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import pandas as pd

from prodroma.files import PRIVATE
from prodroma.notices import NOT_A_DEVICE, SIMULATED
from prodroma.report.blocks import (
    Block,
    Bullets,
    Document,
    Figure,
    Paragraph,
    Section,
    Table,
    html,
    with_content,
)
from prodroma.report.sections import (
    answer,
    forecast,
    methods,
    participants,
    performance,
    sites,
    specification,
    trial,
)
from prodroma.report.sections.base import Shown, metric
from prodroma.report.sections.kinds import by_kind
from prodroma.report.spreadsheets import to_csv
from prodroma.study.results import Analysis, BaseResults, Results

SECTIONS: dict[str, Callable[[Shown[Analysis]], Iterable[Block]]] = {
    "Notes": lambda shown: [Bullets(answer.all_notes(shown.results))],
    "Participants": participants.blocks,
    "Model performance": performance.blocks,
    "Sites": sites.blocks,
    "Trial design": trial.blocks,
    "Cut-offs and clinical utility": performance.decisions,
    "Subgroups": performance.subgroups,
    "Model specification": specification.blocks,
    "Forecasts": forecast.blocks,
    "Methods": methods.blocks,
}
FOOTER = (
    "Brackets hold 95% confidence intervals (CI). Each figure is also in figures/ as SVG and PNG, "
    f"and each table in tables/ as CSV, and without masks in {PRIVATE}/tables/."
)


def preface(results: BaseResults, about: str | None = None) -> list[Block]:
    return [about or "", Paragraph(SIMULATED, "caution") if results.simulated else ""]


def _figures_together(blocks: list[Block]) -> list[Block]:
    """After the words that open a section and before its first table, to stand side by side."""
    first = next((at for at, block in enumerate(blocks) if isinstance(block, Table)), len(blocks))
    return blocks[:first] + sorted(blocks[first:], key=lambda block: not isinstance(block, Figure))


def assembled(
    results: BaseResults,
    about: str | None,
    answer: Iterable[Block],
    sections: Mapping[str, Iterable[Block]],
) -> Document:
    contents = {title: with_content(blocks) for title, blocks in sections.items()}
    return Document(
        title=results.title,
        simulated=results.simulated,
        preface=[*preface(results, about), Paragraph(NOT_A_DEVICE, "small")],
        answer=list(answer),
        sections=[Section(title, _figures_together(own)) for title, own in contents.items() if own],
        footer=[FOOTER, *(f"{each.name}: SHA-256 {each.sha256}" for each in results.inputs)],
    )


def document(results: Results) -> Document:
    shown: Shown[Analysis] = Shown(results, results.done)
    sections = {title: make(shown) for title, make in SECTIONS.items()}
    return assembled(results, results.about, answer.blocks(results), sections)


def figure_files(blocks: Iterable[Block], simulated: bool) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for figure in blocks:
        if isinstance(figure, Figure):
            svg, png = figure.render(simulated)
            files |= {f"figures/{figure.name}.svg": svg, f"figures/{figure.name}.png": png}
    return files


def _tables(report: Document) -> dict[str, Table]:
    return {f"tables/{each.name}.csv": each for each in report.blocks if isinstance(each, Table)}


def _csv(table: Table, simulated: bool) -> bytes:
    return to_csv(pd.DataFrame(table.unrounded | ({"Data": "simulated"} if simulated else {})))


def report_files(report: Document, unmasked: Document) -> dict[str, bytes]:
    """The page, the Word file, and each figure and table, by their names in the run's folder."""
    from prodroma.report.blocks.word import word_file

    masked, simulated = _tables(report), report.simulated
    files = figure_files(report.blocks, simulated)
    files |= {name: _csv(table, simulated) for name, table in masked.items()}
    for name, table in _tables(unmasked).items():
        is_same = table == masked.get(name)
        files[f"{PRIVATE}/{name}"] = files[name] if is_same else _csv(table, simulated)
    page = html.page(report, lambda figure: files[f"figures/{figure.name}.svg"])
    word = word_file(report, lambda figure: files[f"figures/{figure.name}.png"])
    return files | {"report.html": page.encode(), "report.docx": word}


def private_files(results: Results, predictions: pd.DataFrame) -> dict[str, bytes]:
    """The figures that show individual people."""
    kinds = by_kind(Shown(results, results.done))
    figures = (each for section, own in kinds for each in section.private(own, predictions))
    files = figure_files(figures, results.simulated)
    return {f"{PRIVATE}/{name}": content for name, content in files.items()}


def summary(results: Results) -> Iterator[Block]:
    """The report's opening, with a line for each analysis by the name that commands take."""
    yield results.title
    yield from preface(results, results.about)
    yield from answer.blocks(results)
    if results.kind == "study" and (len(results.done) > 1 or results.main.as_published):
        rows = []
        for a in results.done:
            headline = a.kind.headline
            shortcut = a.as_published[headline.key].estimate if a.as_published else None
            rows.append(
                [a.name, a.n, a.learner, f"{headline.label} {metric(a, headline.key)}", shortcut]
            )
        columns = {"Analysis": "", "People": ",d", "Learner": "", "Cross-validated": ""}
        columns["With the paper's shortcut"] = ".2f"
        yield Table("analyses", "Analyses", columns, rows).without_empty_columns()
    yield Bullets(answer.all_notes(results))
