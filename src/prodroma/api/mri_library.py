"""Building a library of labelled scans."""

import shutil
from pathlib import Path

import numpy as np

from prodroma.api.batches import (
    QUALITY,
    Batch,
    Places,
    as_paths,
    measured_scan,
    refuse_other_work,
    unlisted_note,
)
from prodroma.cohort.tables.discovery import Data
from prodroma.errors import ScanError
from prodroma.files import PRIVATE, Folder, Place, write_file
from prodroma.mri import summary
from prodroma.mri.assembling import Assembler, Offer
from prodroma.mri.finding import find_images, pair
from prodroma.mri.grading import Measures, View
from prodroma.mri.images import Image, Source
from prodroma.mri.library import INDEX, Library, open_library
from prodroma.mri.patches import FULL
from prodroma.mri.people import Person, identify
from prodroma.mri.presets import preset_name
from prodroma.mri.structures import Stated
from prodroma.mri.summary import Scan
from prodroma.mri.template import standard_brain
from prodroma.report.scans import picture, quality_page
from prodroma.workers.pool import Workers

JOURNAL = "journal"


def _clear(work: Path) -> None:
    """The journal goes first, so that a kill never leaves it naming files that are gone."""
    (work / JOURNAL).unlink(missing_ok=True)
    shutil.rmtree(work, ignore_errors=True)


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
    return measured_scan(member.scan, member.person, measures, picture(views), library)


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
        find_images(as_paths(places), role) if places else []
        for places, role in ((labels, "label maps"), (masks, "brain masks"))
    )
    maps = {each.files[0].absolute() for each in drawn + masked}
    scans = [s for s in find_images(as_paths(images)) if s.files[0].absolute() not in maps]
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
        refuse_other_work(folder, INDEX)
        work = folder.path / PRIVATE / ".prepared"
        workers = Workers(jobs, None, work / JOURNAL, progress, "Preparing", "scan")
        assembler = Assembler(chosen, structures, workers, work)
        try:
            library = assembler.assemble(offers + ([_atlas(Path(atlas), work)] if atlas else []))
        except ScanError:
            _clear(work)
            raise
        shown = [
            _member(i, library, assembler.correlations[member.scan])
            for i, member in enumerate(library.members)
        ] + [
            Scan(offer.scan.name, offer.person, "failed", [assembler.failures[offer.scan.name]])
            for offer in offers
            if offer.scan.name in assembler.failures
        ]
        notes = summary.library_notes(library) + unlisted_note(unlisted)
        page = f"{PRIVATE}/{QUALITY}"
        # Windows will not replace a file that is mapped into memory.
        open_library.cache_clear()
        folder.replace_contents(library.files() | {page: quality_page("MRI library", shown, notes)})
        _clear(work)
    table = summary.batch_table(shown, library).drop(columns="in_mri_library")
    return Batch(table, folder.path, folder.path / page, notes)
