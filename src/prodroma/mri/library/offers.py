"""The scans offered for a library, each with its person, label map and brain mask."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from prodroma.cohort.tables.discovery import Data
from prodroma.errors import ScanError
from prodroma.files import write_file
from prodroma.mri.step1_read.images import Image, Source
from prodroma.mri.step1_read.people import identify
from prodroma.mri.step1_read.series import Person
from prodroma.mri.step1_read.sources import Places, find_images, pair
from prodroma.mri.step2_align.template import standard_brain

ATLAS_SCAN = "MNI152.nii"


@dataclass(frozen=True, slots=True)
class Offer:
    scan: Source
    person: Person
    labels: Source | None
    mask: Source | None


class Offers(NamedTuple):
    scans: list[Offer]
    # The scans that the table of people leaves out; and all the files that are read.
    unlisted: list[str]
    inputs: list[Path]


def find_offers(
    images: Places, labels: Places | None, masks: Places | None, people: Data | None
) -> Offers:
    drawn = find_images(labels, "label maps") if labels else []
    masked = find_images(masks, "brain masks") if masks else []
    maps = {each.files[0].absolute() for each in drawn + masked}
    scans = [s for s in find_images(images) if s.files[0].absolute() not in maps]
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
    return Offers(offers, unlisted, [*tables, *(s.files[0] for s in scans + drawn + masked)])


def atlas_offer(labels: Path, work: Path) -> Offer:
    """The template stands in as the scan that the atlas labels."""
    brain, scan = standard_brain(), Source(ATLAS_SCAN, (work / ATLAS_SCAN,))
    if not scan.files[0].exists():
        whole = [((slice(None),) * 3, brain.data)]
        write_file(scan.files[0], Image(brain, brain.affine, True).encode(scan.name, whole))
    return Offer(scan, Person(id="MNI152"), find_images([labels], "label maps")[0], None)
