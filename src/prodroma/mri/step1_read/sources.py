"""From the files and folders that the user names to images, and from images to their labels."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import SimpleITK as sitk

from prodroma.errors import ScanError, nearest
from prodroma.files import MANIFEST, Place
from prodroma.mri.step1_read.images import Source
from prodroma.mri.step1_read.names import SUFFIX, Words, telling_name, with_visits, words

Places: TypeAlias = Place | Sequence[Place]
MOST_SCANS = 20_000
# The files of a FreeSurfer subject's `mri` folder that are used, the best first.
FREESURFER = {
    "scans": ("orig.mgz", "T1.mgz"),
    "label maps": ("aparc+aseg.mgz", "aparc.DKTatlas+aseg.mgz", "aseg.mgz"),
    "brain masks": ("brainmask.mgz",),
}


def _is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() in (".dcm", ".ima") or file.read(132)[128:] == b"DICM"


def _series(folder: Path) -> Iterator[Source]:
    reader = sitk.ImageSeriesReader
    series = reader.GetGDCMSeriesIDs(str(folder))
    for number, uid in enumerate(sorted(series), 1):
        files = tuple(map(Path, reader.GetGDCMSeriesFileNames(str(folder), uid)))
        name = folder.resolve().name + (f"_series{number}" if len(series) > 1 else "")
        yield Source(f"{name}.nii.gz", files, is_dicom=True)


def _without_freesurfers_copies(folders: list[str]) -> list[str]:
    """Its average, and what its longitudinal stream makes of scans that are here too."""
    streams = [name.split(".long.") for name in folders if ".long." in name]
    copies = {".long.".join(stream) for stream in streams if stream[0] in folders}
    copies |= {stream[1] for stream in streams}
    return [name for name in folders if name not in copies and not name.startswith("fsaverage")]


def _in_folder(top: Path, role: str) -> Iterator[Source]:
    is_bids = role == "scans" and any(
        next(top.glob(f"{within}sub-*_T1w.nii*"), None)
        for within in ("", "anat/", "*/anat/", "*/*/anat/")
    )
    # Without this file, scans that are named otherwise may lie among them.
    is_all_bids = is_bids and (top / "dataset_description.json").is_file()
    for parent, children, names in os.walk(top):
        folder = Path(parent)
        names = sorted(n for n in names if not n.startswith("."))
        skipped = ("derivatives", "sourcedata") if is_bids else ()
        children[:] = sorted(c for c in children if not c.startswith(".") and c not in skipped)
        children[:] = _without_freesurfers_copies(children)
        images = [name for name in names if SUFFIX.search(name)]
        if is_all_bids:
            images = [name for name in images if "_T1w." in name]
        elif folder.name == "mri" and {"orig.mgz", "aseg.mgz"} <= set(images):
            images, children[:] = [name for name in FREESURFER[role] if name in images][:1], []
        # What an earlier batch wrote is not a scan.
        elif role == "scans" and MANIFEST in names and folder != top:
            images, children[:] = [], []
        elif not images and any(_is_dicom(folder / name) for name in names[:20]):
            yield from _series(folder)
        elif is_bids:
            images = [name for name in images if "_T1w." in name or not name.startswith("sub-")]
        yield from (Source(name, (folder / name,)) for name in images)


def _at(path: Path, role: str) -> list[Source]:
    if not path.exists():
        beside = (other.name for other in path.parent.glob("*"))
        raise ScanError(f"{path} does not exist.{nearest(path.name, beside)}")
    if path.is_file():
        is_slice = not SUFFIX.search(path.name) and _is_dicom(path)
        held = [s for s in (_series(path.parent) if is_slice else ()) if path in s.files]
        return held or [Source(path.name, (path,))]
    if not (found := list(_in_folder(path, role))):
        raise ScanError(f"{path} holds no {role}. Prodroma reads NIfTI, MGZ and DICOM series.")
    return found


def _unique(sources: list[Source]) -> list[Source]:
    """A name that several share takes those of the folders above."""
    above = [list(source.files[0].absolute().parts[1 : -1 - source.is_dicom]) for source in sources]
    names = [source.name for source in sources]
    while True:
        counts = Counter(name.casefold() for name in names)
        shared = [i for i, name in enumerate(names) if counts[name.casefold()] > 1]
        if not shared:
            return [replace(s, name=name) for s, name in zip(sources, names, strict=True)]
        for i in shared:
            names[i] = f"{above[i].pop() if above[i] else i}_{names[i]}"


def find_images(places: Places, role: str = "scans") -> list[Source]:
    """`role` is a key of `FREESURFER`."""
    found: dict[Path, Source] = {}
    slices: set[Path] = set()
    for path in map(Path, [places] if isinstance(places, str | os.PathLike) else places):
        # A shell hands over every slice of a series, which is then read once.
        for source in [] if path in slices else _at(path, role):
            found[source.files[0].absolute()] = source
            slices.update(source.files)
        if len(found) > MOST_SCANS:
            raise ScanError(f"There are more than {MOST_SCANS:,} {role}, which is the limit.")
    if not found:
        raise ScanError(f"No {role} were given.")
    return _unique(with_visits(list(found.values())))


def pair(scans: Sequence[Source], maps: Sequence[Source], role: str) -> dict[str, Source]:
    """Each map's scan, by name. One name may add words to the end of the other."""
    if len(scans) == len(maps) == 1:
        return {scans[0].name: maps[0]}
    by_words: dict[Words, list[Source]] = {}
    for scan in scans:
        by_words.setdefault(words(telling_name(scan)), []).append(scan)
    paired: dict[str, Source] = {}
    for each in maps:
        own = words(telling_name(each))
        alike = (key for key in by_words if key and own and key[: len(own)] == own[: len(key)])
        owners = by_words.get(own) or [scan for key in alike for scan in by_words[key]]
        if len(owners) > 1 or (owners and owners[0].name in paired):
            other = owners[1] if len(owners) > 1 else paired[owners[0].name]
            raise ScanError(
                f"{each.name}, {owners[0].name} and {other.name} have names too alike to pair. "
                f"Give each scan one of the {role}, named as the scan is."
            )
        paired |= {owner.name: each for owner in owners}
    if not paired:
        raise ScanError(
            f"None of the {role} (such as {maps[0].name}) is named after a scan (such as "
            f"{scans[0].name}). Name each as its scan is."
        )
    return paired
