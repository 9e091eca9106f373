"""The sections of a study of diagnostic accuracy, put in order."""

from collections.abc import Iterator

from prodroma.report.blocks import Block, Document
from prodroma.report.document import assembled, preface
from prodroma.report.sections import accuracy, stard
from prodroma.study.accuracy.results import AccuracyResults

SECTIONS = {
    "Notes": accuracy.notes,
    "Participants": stard.participants,
    "Accuracy": accuracy.performance,
    "Markers compared": accuracy.comparisons,
    "Subgroups": accuracy.subgroups,
    "Methods": stard.methods,
}


def document(results: AccuracyResults) -> Document:
    sections = {title: make(results) for title, make in SECTIONS.items()}
    return assembled(results, None, accuracy.answer(results), sections)


def summary(results: AccuracyResults) -> Iterator[Block]:
    yield results.title
    yield from preface(results)
    yield from accuracy.answer(results)
    yield accuracy.zone_table(results)
    yield from accuracy.notes(results)
