"""A batch of scans, each measured or failed with its reason."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from pydantic import BaseModel, ConfigDict

from prodroma.errors import OutputError, ScanError
from prodroma.files import PRIVATE, Folder
from prodroma.mri.library.build import LibraryBuilder, task_key
from prodroma.mri.library.offers import ATLAS_SCAN, Offer
from prodroma.mri.library.stored import Library, open_library
from prodroma.mri.step1_read.images import SIMULATED, Source, read_image
from prodroma.mri.step1_read.names import SUFFIX
from prodroma.mri.step1_read.series import Person, scans_by_person
from prodroma.mri.step3_segment.patches import FULL
from prodroma.mri.step4_measure import bids
from prodroma.mri.step4_measure.doubts import Scan, doubts, with_series_compared
from prodroma.mri.step4_measure.scan import Measures, View, grade_image
from prodroma.workers.pool import Task, Workers

# Raised whenever results change, so that a resumed batch does not mix two methods.
METHOD = 4
Draw = Callable[[dict[str, View]], bytes]
GRADES, QUALITY = "grades.csv", "quality.html"


@dataclass(repr=False)
class Batch:
    """What became of some scans. `table` has a row for each."""

    table: pd.DataFrame
    folder: Path
    quality_page: Path
    notes: list[str]

    @property
    def failures(self) -> dict[str, str]:
        """Why each scan that failed did."""
        failed = self.table[self.table["scan_status"] == "failed"]
        return dict(zip(failed["scan"], failed["scan_notes"], strict=True))

    def __repr__(self) -> str:
        return f"<{len(self.table)} scans in {self.folder}, {len(self.failures)} failed>"

    def _repr_html_(self) -> str:
        return str(self.table._repr_html_())


def measured_scan(
    name: str, person: Person, measures: Measures, image: bytes, library: Library
) -> Scan:
    found = doubts(measures, library)
    return Scan(name, person, "doubtful" if found else "ok", found, measures, image)


def unlisted_note(names: list[str]) -> list[str]:
    return [f"Scans not in the table of people: {len(names):,}, such as {n}." for n in names[:1]]


def refuse_other_work(folder: Folder, mark: str) -> None:
    if (written := folder.written()) and mark not in written:
        raise OutputError(f"{folder.path} holds results of another kind. Choose another folder.")


class _Outcome(BaseModel):
    """One scan's result, as the journal keeps it."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    reason: str | None = None
    measures: Measures | None = None
    picture: bytes = b""
    files: dict[str, bytes] = {}


def _map_name(scan: Source) -> str:
    return scan.name if SUFFIX.search(scan.name) else f"{scan.name}.nii.gz"


def _grade(scan: Source, person: str, library: Path, checksum: str, draw: Draw) -> _Outcome:
    opened = open_library(library, checksum)
    try:
        image = read_image(scan)
        graded = grade_image(image, person, opened)
    except ScanError as error:
        return _Outcome(reason=str(error))
    name, about = _map_name(scan), SIMULATED * graded.measures.simulated
    files = {f"{k}/{name}": image.encode(name, pieces, about) for k, pieces in graded.maps.items()}
    return _Outcome(measures=graded.measures, picture=draw(graded.views), files=files)


def _unrecognised(who: list[Person], outcomes: list[_Outcome], library: Library) -> dict[int, str]:
    """The other scans of people whom the library knew by one image, each with its id for them."""
    ids: dict[int, str] = {}
    for own in scans_by_person(who):
        left_out = {i: found.left_out for i in own if (found := outcomes[i].measures)}
        if members := next(filter(None, left_out.values()), None):
            ids |= {i: library.members[members[0]].person.id for i in left_out if not left_out[i]}
    return ids


def grade_scans(
    sources: list[Source],
    who: list[Person],
    home: Path,
    opened: Library,
    folder: Folder,
    workers: Workers,
    draw: Draw,
    as_bids: bool,
) -> tuple[list[Scan], dict[str, bytes]]:
    """Each scan's line, and its maps by their places in `folder`. `home` holds the library."""
    names, checksum = {f"labels/{_map_name(source)}" for source in sources}, opened.index.checksum
    refuse_other_work(folder, GRADES)
    if lost := [n for n in folder.written() if n.startswith("labels/") and n not in names]:
        raise OutputError(
            f"{folder.path} holds the results of {len(lost)} scans that are not in this batch, "
            f"such as {Path(lost[0]).name}. Give those too, which takes no time, or choose "
            "another folder."
        )
    folder.refuse_strangers([GRADES, QUALITY, *names])
    scan_names, stems = [source.name for source in sources], []
    if as_bids or all(map(bids.is_bids_name, scan_names)):
        stems = bids.stems(scan_names, who)
        folder.refuse_strangers(bids.dataset_files(opened))
    workers = replace(workers, journal=folder.path / PRIVATE / ".graded-scans")

    def task(source: Source, person: str) -> Task:
        key = task_key(METHOD, checksum, source.name, source.stamp(), person)
        return Task(key, _grade, (source, person, home.absolute(), checksum, draw))

    outcomes = workers.run([task(s, person.id) for s, person in zip(sources, who, strict=True)])
    if ids := _unrecognised(who, outcomes, opened):
        again = workers.run([task(sources[i], person) for i, person in ids.items()])
        for i, outcome in zip(ids, again, strict=True):
            outcomes[i] = outcome
    shown = [
        measured_scan(source.name, person, outcome.measures, outcome.picture, opened)
        if outcome.measures
        else Scan(source.name, person, "failed", [str(outcome.reason)])
        for source, person, outcome in zip(sources, who, outcomes, strict=True)
    ]
    files = {name: content for each in outcomes for name, content in each.files.items()}
    if stems:
        files |= bids.dataset_files(opened)
        for stem, outcome in zip(stems, outcomes, strict=True):
            files |= bids.scan_files(stem, outcome.files)
    return with_series_compared(shown), files


def _member(i: int, library: Library, correlation: float, draw: Draw) -> Scan:
    member, views = library.members[i], {}
    for side, region in library.regions.items():
        here = (each for each in library.index.structures if each.side == side)
        labels = {str(each.kind): region.labels[each.name][region.own][i] for each in here}
        shares = {kind: parts.sum(axis=-1) / FULL for kind, parts in labels.items()}
        views[str(side)] = View.of(region, region.images[region.own][i], shares)
    measures = Measures(
        volumes=member.volumes,
        icv=member.icv,
        is_scaled=bool(library.template and not member.icv and member.scan != ATLAS_SCAN),
        correlation=correlation,
        spacing=member.spacing,
        simulated=library.index.simulated,
    )
    return measured_scan(member.scan, member.person, measures, draw(views), library)


def library_scans(
    library: Library, builder: LibraryBuilder, offers: list[Offer], draw: Draw
) -> list[Scan]:
    """A line for each member, then for each scan that was left out."""
    return [
        _member(i, library, builder.correlations[member.scan], draw)
        for i, member in enumerate(library.members)
    ] + [
        Scan(offer.scan.name, offer.person, "failed", [builder.failures[offer.scan.name]])
        for offer in offers
        if offer.scan.name in builder.failures
    ]
