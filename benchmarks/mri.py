"""Accuracy and speed of the MRI pipeline on public scans.

python benchmarks/mri.py dice     crops, beside ANTs (ANTS_PYTHON names a Python with antspyx)
python benchmarks/mri.py heads    whole heads: leave-one-out Dice, CPU time and memory
python benchmarks/mri.py grades   simulated disease in real crops, and shuffled groups
"""

import os
import resource
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import prodroma
from prodroma.mri.simulator import atrophied, darkened

import timing
from timing import SHARED, cpu_seconds, print_heading, print_row

CROPS, IXI = SHARED / "data" / "hippocampus", SHARED / "data" / "ixi-2mm"
COLIN = Path("/usr/share/mricron/templates/ch2.nii.gz")
SPLIT = pd.read_csv(CROPS / "split.csv")
ALONE = {"people": CROPS / "split.csv", "jobs": 1, "progress": False}


def cases(*roles):
    return list(SPLIT["case"][SPLIT["role"].isin(roles)])


def files(names, kind="images", folder=CROPS):
    return [folder / kind / f"{name}.nii.gz" for name in names]


def voxels(path):
    return np.asarray(nib.load(path).dataobj)


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def segment(library, names, output):
    """Mean Dice, and CPU seconds a case from the file to the written labels and page."""
    seconds, _ = cpu_seconds(lambda: prodroma.mri_grade(library, files(names), output, **ALONE))
    pairs = zip(files(names, "labels", output), files(names, "labels"), strict=True)
    return np.mean([dice(voxels(a) > 0, voxels(b) > 0) for a, b in pairs]), seconds / len(names)


def crops(work):
    print_heading(
        "Method", "Atlases", "Test Dice", "Other sides' Dice", "CPU s a case", "Library, CPU s"
    )
    times = []
    for preset, roles in (
        ("default", ["atlas"]),
        ("default", ["atlas", "spare"]),
        ("snipe", ["atlas"]),
    ):
        names, folder = cases(*roles), work / f"{preset}{len(roles)}"
        building, _ = cpu_seconds(
            lambda names=names, folder=folder, preset=preset: prodroma.mri_library(
                files(names), files(names, "labels"), folder / "library", preset=preset, **ALONE
            )
        )
        test, seconds = segment(folder / "library", cases("test"), folder / "test")
        others, _ = segment(folder / "library", cases("sibling_of_test"), folder / "others")
        print_row(preset, len(names), f"{test:.4f}", f"{others:.4f}", seconds, building)
        times.append(seconds)
    if python := os.environ.get("ANTS_PYTHON"):
        lists = (",".join(cases(role)) for role in ("atlas", "test"))
        command = [python, Path(__file__).with_name("mri_ants.py"), CROPS, *lists]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        theirs, seconds = np.loadtxt(lines.splitlines()).mean(axis=0)
        print_row("ANTs SyN and joint label fusion", 30, f"{theirs:.4f}", "", seconds, "")
        print("\nTimes as fast as ANTs:", ", ".join(f"{seconds / each:.0f}" for each in times))


def heads(work):
    prodroma.mri_library(IXI / "t1", IXI / "dlmuse", work / "library", progress=False)
    batch = prodroma.mri_grade(work / "library", IXI / "t1", work / "ixi", progress=False)
    print(batch.table["scan_status"].value_counts().to_dict())
    rows = []
    for name in batch.table["scan"]:
        truth = voxels(IXI / "dlmuse" / name.replace(".nii", "_DLMUSE.nii"))
        labels, brain = (voxels(work / "ixi" / kind / name) for kind in ("labels", "brain"))
        by_value = [dice(labels == value, truth == value) for value in (48, 47, 117, 116)]
        rows.append([dice(brain > 0, truth > 0), np.mean(by_value[:2]), np.mean(by_value[2:])])
    print_heading("Leave-one-out Dice", "Brain", "Hippocampus", "Entorhinal")
    print_row("Mean", *np.mean(rows, axis=0))
    print_row("Lowest", *np.min(rows, axis=0))

    with tarfile.open(SHARED / "data" / "dicom-head" / "dicoms.tar.xz") as archive:
        archive.extractall(work / "series", filter="data")
    scans = {
        "DICOM, 0.7 mm": work / "series",
        "Colin27, 1 mm": COLIN,
        "Stripped, 0.9 mm": SHARED / "data" / "stripped-t1" / "sub-52_T1w.nii.gz",
    }
    print_heading("Whole command", "Status", "CPU s", "Peak MB")
    for number, (name, scan) in enumerate(scans.items()):
        output, before = work / f"one{number}", resource.getrusage(resource.RUSAGE_CHILDREN)
        command = timing.prodroma("mri", "grade", work / "library", scan, "-o", output)
        _, megabytes = timing.measure(command)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
        print_row(
            name, pd.read_csv(output / "grades.csv")["scan_status"][0], seconds, round(megabytes)
        )


CHANGES = {
    "Atrophy, 15% of the volume": lambda data, inside: atrophied(data, inside, 0.15),
    "Tissue, 8% darker": lambda data, inside: (darkened(data, inside, 0.08), inside),
}


def grades(work):
    """One crop a person, half of them changed: 40 make the library and 50 are graded."""
    rng = np.random.default_rng(0)
    people = SPLIT[SPLIT["role"].isin(["atlas", "spare"])].drop_duplicates("person").head(90)
    names, is_ill = rng.permutation(people["case"]), np.arange(90) % 2 == 1
    print_heading(
        "Simulated change",
        "AUC of the grade",
        "Of the volume",
        "Shuffled groups (8), mean and range",
    )
    for number, (title, change) in enumerate(CHANGES.items()):
        folder = work / str(number)
        for name, ill in zip(names, is_ill, strict=True):
            image = nib.load(files([name])[0])
            data, inside = image.get_fdata(), voxels(files([name], "labels")[0]) > 0
            for kind, array in zip(
                ("images", "labels"), change(data, inside) if ill else (data, inside), strict=True
            ):
                (folder / kind).mkdir(parents=True, exist_ok=True)
                nib.save(
                    nib.Nifti1Image(array.astype("f4"), image.affine),
                    files([name], kind, folder)[0],
                )
        found = []
        for turn in range(9):
            # A shuffle gives each group half of the changed crops: a chance excess is a real
            # signal.
            shuffled = np.column_stack([rng.permutation(is_ill[:20]) for _ in range(2)]).ravel()
            groups = np.where(shuffled if turn else is_ill[:40], "AD", "CN")
            # Labels for five, spread to the rest.
            library = prodroma.mri_library(
                files(names[:40], "images", folder),
                files(names[:5], "labels", folder),
                folder / "library",
                people=pd.DataFrame({"scan": names[:40], "group": groups}),
                progress=False,
            )
            scans = files(names[40:], "images", folder)
            found.append(prodroma.mri_grade(library, scans, folder / "new", progress=False).table)
        true, *chance = (roc_auc_score(is_ill[40:], -t["hippocampal_grade"]) for t in found)
        volume = roc_auc_score(is_ill[40:], -found[0]["hippocampus_volume"])
        print_row(
            title,
            true,
            volume,
            f"{np.mean(chance):.2f} ({min(chance):.2f} to {max(chance):.2f})",
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        {"dice": crops, "heads": heads, "grades": grades}[sys.argv[1]](Path(folder))
