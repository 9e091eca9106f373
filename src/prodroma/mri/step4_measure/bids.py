"""A batch's maps again, laid out as BIDS derivatives."""

import gzip
import json
import re
from collections import Counter
from importlib.metadata import version

import nibabel as nib

from prodroma.errors import ScanError
from prodroma.mri.library.stored import Library
from prodroma.mri.step1_read.series import Person

# By the folder that holds each kind of map under the scan's own name.
ENDINGS = {"labels": "desc-mtl_dseg", "brain": "desc-brain_mask", "grades": "desc-grade_mimap"}
_RAW = re.compile(r"(sub-[a-zA-Z0-9]+(?:_[a-z]+-[a-zA-Z0-9]+)*)_T1w\.nii(?:\.gz)?")
_IGNORED = ["grades.csv", "quality.html", "private/", "*_mimap.nii.gz"]


def is_bids_name(name: str) -> bool:
    return bool(_RAW.fullmatch(name))


def _label(text: str) -> str:
    return re.sub(r"^(sub|ses)-|[^a-zA-Z0-9]", "", text) or text.encode().hex()


def stems(names: list[str], who: list[Person]) -> list[str]:
    """Each scan's path, up to the ending. Scans that would share one are numbered as runs."""
    found: list[str] = []
    owners: dict[str, str] = {}
    for name, person in zip(names, who, strict=True):
        if raw := _RAW.fullmatch(name):
            found.append(re.sub(r"_desc-[a-zA-Z0-9]+", "", raw[1]))
            continue
        subject = f"sub-{_label(person.id)}"
        if (owner := owners.setdefault(subject.casefold(), person.id)) != person.id:
            raise ScanError(f"{owner} and {person.id} would both be {subject} in BIDS. Rename one.")
        session = person.visit or person.date
        found.append(f"{subject}_ses-{_label(session)}" if session else subject)
    totals, seen = Counter(found), Counter[str]()
    paths = []
    for stem in found:
        seen[stem] += 1
        folders = "/".join(re.findall(r"(?:sub|ses)-[a-zA-Z0-9]+", stem))
        paths.append(f"{folders}/anat/{stem}" + (f"_run-{seen[stem]}" if totals[stem] > 1 else ""))
    return paths


def _as_packed_nifti(name: str, content: bytes) -> bytes:
    if name.lower().endswith(".nii.gz"):
        return content
    if not name.lower().endswith(".nii"):
        plain = gzip.decompress(content) if name.lower().endswith(".mgz") else content
        image = nib.MGHImage.from_bytes(plain)
        content = nib.Nifti1Image(image.dataobj, image.affine).to_bytes()
    return gzip.compress(content, 3, mtime=0)


def scan_files(stem: str, maps: dict[str, bytes]) -> dict[str, bytes]:
    return {
        f"{stem}_{ENDINGS[name.partition('/')[0]]}.nii.gz": _as_packed_nifti(name, content)
        for name, content in maps.items()
    }


def dataset_files(library: Library) -> dict[str, bytes]:
    made_with = f"Library {library.index.name}: {library.index.protocol}"
    about = {
        "Name": "Hippocampus and entorhinal cortex",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [
            {"Name": "prodroma", "Version": version("prodroma"), "Description": made_with}
        ],
    }
    names: dict[int, str] = {}
    for structure in library.index.structures:
        for value in structure.values:
            # One value may stand for both sides.
            names[value] = structure.kind if value in names else structure.name
    rows = "".join(f"{value}\t{name}\n" for value, name in sorted(names.items()))
    ignored = [*_IGNORED, *(f"/{folder}/" for folder in ENDINGS)]
    return {
        "dataset_description.json": json.dumps(about, indent=2).encode(),
        f"{ENDINGS['labels']}.tsv": f"index\tname\n{rows}".encode(),
        ".bidsignore": "\n".join(ignored).encode(),
    }
