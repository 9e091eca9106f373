"""From the files and folders that the user names to images, and from images to their labels."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import SimpleITK as sitk

from prodroma.cohort.sources.timing import read_label
from prodroma.errors import ScanError, nearest
from prodroma.files import MANIFEST, Place
from prodroma.mri.step1_read.images import Source

Places: TypeAlias = Place | Sequence[Place]
Words: TypeAlias = tuple[str, ...]
MOST_SCANS = 20_000
SUFFIX = re.compile(r"(?i)\.(nii(\.gz)?|mgz|mgh)$")
# The files of a FreeSurfer subject's `mri` folder that are used, the best first.
FREESURFER = {
    "scans": ("orig.mgz", "T1.mgz"),
    "label maps": ("aparc+aseg.mgz", "aparc.DKTatlas+aseg.mgz", "aseg.mgz"),
    "brain masks": ("brainmask.mgz",),
}
# Words in a name that say what a file holds, not whose it is.
_ROLE = re.compile(
    r"t1w?|mprage|im(g|ages?)(tr)?|orig|mri|anat|raw|0000|dicoms?|dcm|[ad]?seg|aparc|dktatlas"
    r"|segmentations?|lab|labels?(tr)?|dlmuse|muse|(brain)?masks?|brain|desc|gt|manual"
    r"|ss|glm|stripped|skullstripped|bet|n4|norm|nu"
)
_SURE_VISIT = re.compile(r"(?i)bl|baseline|m0+|(ses(sion)?|visit|tp|timepoint|month|year)[ _-]?\d+")


def words(name: str) -> Words:
    """Those that say whose a file is. A spreadsheet drops the zeros of 007, so they go."""
    found = re.findall(r"[^\W_]+", SUFFIX.sub("", name).casefold())
    return tuple(re.sub(r"^0+(?=\d+$)", "", word) for word in found if not _ROLE.fullmatch(word))


def same_id(text: str) -> Words:
    """One form for sub-007, 007 and 7."""
    found = words(text) or (text,)
    return found[1:] if found[0] == "sub" and len(found) > 1 else found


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


def _in_folders_of_visits(sources: list[Source]) -> list[Source]:
    """Those laid out as p1/m12/T1.nii. M12 could be a person, so one visit must be a sure one."""
    places = [[SUFFIX.sub("", s) for s in each.place.parts[1:] if words(s)] for each in sources]
    visits = {place[-1] if len(place) > 1 else "" for place in places}
    is_sure = any(_SURE_VISIT.fullmatch(visit) for visit in visits)
    if not is_sure or not all(map(read_label, visits)):
        return sources
    named = []
    for source, (*_, person, visit) in zip(sources, places, strict=True):
        steps = [person, source.name] if words(source.name) else [person, visit, source.name]
        whose = person, visit.removeprefix("ses-")
        named.append(replace(source, name="_".join(steps), person_and_visit=whose))
    return named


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
    return _unique(_in_folders_of_visits(list(found.values())))


def telling_name(source: Source) -> str:
    """Its name or, if that is only a word such as T1, that of a folder just above."""
    folders = source.files[0].absolute().parts[-2:-4:-1]
    return next(filter(words, [source.name, *folders]), source.name)


def named_person(source: Source) -> tuple[str, str | None]:
    """The identifier and the visit, as far as its name and folders tell them."""
    if source.person_and_visit:
        return source.person_and_visit
    name = telling_name(source)
    subject, session = (re.search(rf"(?:^|_){k}-([^\W_]+)", name) for k in ("sub", "ses"))
    if subject:
        return f"sub-{subject[1]}", session[1] if session else None
    return re.sub(r"(?i)([_.-](t1w?|mprage|0000|mri|orig))+$", "", SUFFIX.sub("", name)), None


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
