"""Building a library of labelled scans, and grading scans against it."""

import json
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from prodroma.cohort.tables.discovery import Data
from prodroma.errors import OutputError, ScanError
from prodroma.files import MANIFEST, PRIVATE, Folder, write_file
from prodroma.mri import summary
from prodroma.mri.assembling import Assembler, Offer, task_key
from prodroma.mri.finding import SUFFIX, find_images, pair
from prodroma.mri.grading import Measures, View, grade_image
from prodroma.mri.images import SIMULATED, Image, Source, read_image
from prodroma.mri.library import INDEX, Library, open_library, read_index
from prodroma.mri.patches import FULL
from prodroma.mri.people import Person, identify
from prodroma.mri.presets import preset_name
from prodroma.mri.structures import Stated
from prodroma.mri.summary import Scan
from prodroma.mri.template import standard_brain
from prodroma.report.scans import picture, quality_page
from prodroma.report.table import to_csv
from prodroma.workers.pool import Task, Workers

Place: TypeAlias = str | os.PathLike[str]
Places: TypeAlias = Place | Sequence[Place]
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


def _paths(places: Places) -> list[Path]:
    return [Path(p) for p in ([places] if isinstance(places, str | os.PathLike) else places)]


def _scan(name: str, person: Person, measures: Measures, image: bytes, library: Library) -> Scan:
    doubts = summary.doubts(measures, library)
    return Scan(name, person, "doubtful" if doubts else "ok", doubts, measures, image)


def _unlisted(names: list[str]) -> list[str]:
    return [f"{len(names)} scans are not in the table of people, such as {n}." for n in names[:1]]


def _atlas(labels: Path, work: Path) -> Offer:
    """The template stands in as the scan that the atlas labels."""
    brain, scan = standard_brain(), Source("MNI152.nii", (work / "MNI152.nii",))
    if not scan.files[0].exists():
        whole = [((slice(None),) * 3, brain.data)]
        write_file(scan.files[0], Image(brain, brain.affine, True).encode(scan.name, whole))
    return Offer(scan, Person(id="MNI152"), find_images([labels], "label maps")[0], None)


def _member(i: int, library: Library, correlation: float) -> Scan:
    member, views = library.members[i], {}
    for side, region in library.regions.items():
        here = (each for each in library.index.structures if each.side == side)
        shares = {each.kind: region.labels[each.name][i].sum(axis=-1) / FULL for each in here}
        views[str(side)] = View(region.images[i].astype(np.float32), dict(shares.items()))
    measures = Measures(
        volumes=member.volumes,
        correlation=correlation,
        spacing=member.spacing,
        simulated=library.index.simulated,
    )
    return _scan(member.scan, member.person, measures, picture(views), library)


def mri_library(
    images: Places,
    labels: Places | None,
    output: Place,
    *,
    people: Data | None = None,
    masks: Places | None = None,
    atlas: Place | None = None,
    structures: Stated | None = None,
    preset: str = "default",
    jobs: int | None = None,
    progress: bool = True,
) -> Batch:
    """Build a library in the folder `output` from whole heads or ready-cropped images.

    Scans without a label map get labels spread from those with one, or from `atlas`, a label map
    in MNI152 space. `people` gives groups, ages and sexes; without groups the library segments but
    does not grade. `structures` maps names such as left_hippocampus to label values.
    """
    if not (labels or atlas):
        raise ScanError("A library needs labels: give --labels for some of the scans, or --atlas.")
    chosen = preset_name(preset)
    drawn, masked = (
        find_images(_paths(places), role) if places else []
        for places, role in ((labels, "label maps"), (masks, "brain masks"))
    )
    maps = {each.files[0].absolute() for each in drawn + masked}
    scans = [s for s in find_images(_paths(images)) if s.files[0].absolute() not in maps]
    if not scans:
        raise ScanError(
            "The scans and the label maps are the same files. Give each its own folder."
        )
    label_of = pair(scans, drawn, "label maps") if drawn else {}
    mask_of = pair(scans, masked, "brain masks") if masked else {}
    who, unlisted, tables = identify(scans, people, groups=True)
    offers = [
        Offer(scan, person, label_of.get(scan.name), mask_of.get(scan.name))
        for scan, person in zip(scans, who, strict=True)
    ]
    folder = Folder(Path(output), [*tables, *(s.files[0] for s in scans + drawn + masked)])
    with folder.locked():
        _refuse_other_work(folder, INDEX)
        work = folder.path / PRIVATE / ".prepared"
        workers = Workers(jobs, None, work / "journal", progress, "Preparing", "scan")
        assembler = Assembler(chosen, structures, workers, work)
        try:
            library = assembler.assemble(offers + ([_atlas(Path(atlas), work)] if atlas else []))
        except ScanError:
            shutil.rmtree(work, ignore_errors=True)
            raise
        shown = [
            _member(i, library, assembler.correlations[member.scan])
            for i, member in enumerate(library.members)
        ] + [
            Scan(offer.scan.name, offer.person, "failed", [assembler.failures[offer.scan.name]])
            for offer in offers
            if offer.scan.name in assembler.failures
        ]
        notes = summary.library_notes(library) + _unlisted(unlisted)
        page = f"{PRIVATE}/{QUALITY}"
        folder.replace_contents(library.files() | {page: quality_page("MRI library", shown, notes)})
        shutil.rmtree(work, ignore_errors=True)
    table = summary.batch_table(shown, library).drop(columns="in_mri_library")
    return Batch(table, folder.path, folder.path / page, notes)


class _Outcome(BaseModel):
    """One scan's result, as the journal keeps it."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    reason: str | None = None
    measures: Measures | None = None
    picture: bytes = b""
    files: dict[str, bytes] = {}


def _map_name(scan: Source) -> str:
    return scan.name if SUFFIX.search(scan.name) else f"{scan.name}.nii.gz"


def _grade(scan: Source, person: str, library: Path, checksum: str) -> _Outcome:
    opened = open_library(library, checksum)
    try:
        image = read_image(scan)
        graded = grade_image(image, person, opened)
    except ScanError as error:
        return _Outcome(reason=str(error))
    name, about = _map_name(scan), SIMULATED * graded.measures.simulated
    files = {f"{k}/{name}": image.encode(name, pieces, about) for k, pieces in graded.maps.items()}
    return _Outcome(measures=graded.measures, picture=picture(graded.views), files=files)


def _written(folder: Folder) -> list[str]:
    with suppress(OSError, ValueError):
        return [str(name) for name in json.loads((folder.path / MANIFEST).read_bytes())]
    return []


def _refuse_other_work(folder: Folder, mark: str) -> None:
    if (written := _written(folder)) and mark not in written:
        raise OutputError(f"{folder.path} holds results of another kind. Choose another folder.")


def mri_grade(
    library: Place | Batch,
    scans: Places,
    output: Place,
    *,
    people: Data | None = None,
    jobs: int | None = None,
    progress: bool = True,
) -> Batch:
    """Segment and grade files, DICOM series or folders of them, into the folder `output`.

    `people`, or else a BIDS folder's participants, gives each scan's identifier, age and sex.
    A scan that fails gets its reason and no grade. Scans already graded there are not done again.
    """
    home = library.folder if isinstance(library, Batch) else Path(library)
    Folder(home).settle()
    checksum = read_index(home).checksum
    opened, sources = open_library(home.absolute(), checksum), find_images(_paths(scans))
    who, unlisted, tables = identify(sources, people)
    folder = Folder(Path(output), [*tables, *(source.files[0] for source in sources)])
    names = {f"labels/{_map_name(source)}" for source in sources}
    with folder.locked():
        _refuse_other_work(folder, GRADES)
        if lost := [n for n in _written(folder) if n.startswith("labels/") and n not in names]:
            raise OutputError(
                f"{folder.path} holds the results of {len(lost)} scans that are not in this batch, "
                f"such as {Path(lost[0]).name}. Give those too, which takes no time, or choose "
                "another folder."
            )
        folder.refuse_strangers([GRADES, QUALITY, *names])
        tasks = [
            Task(
                task_key(checksum, s.name, s.stamp(), p.id),
                _grade,
                (s, p.id, home.absolute(), checksum),
            )
            for s, p in zip(sources, who, strict=True)
        ]
        journal = folder.path / PRIVATE / ".graded-scans"
        outcomes = Workers(jobs, None, journal, progress, "Grading", "scan").run(tasks)
        shown = [
            _scan(source.name, person, outcome.measures, outcome.picture, opened)
            if outcome.measures
            else Scan(source.name, person, "failed", [outcome.reason])
            for source, person, outcome in zip(sources, who, outcomes, strict=True)
        ]
        table = summary.batch_table(shown, opened)
        notes = summary.batch_notes(table, opened) + _unlisted(unlisted)
        contents = {name: content for each in outcomes for name, content in each.files.items()}
        page = quality_page("MRI grades: quality", shown, notes)
        folder.replace_contents(contents | {QUALITY: page, GRADES: to_csv(table)})
    return Batch(table, folder.path, folder.path / QUALITY, notes)
