"""Accuracy and speed of the MRI pipeline on public scans.

python benchmarks/mri.py dice     crops, beside ANTs (ANTS_PYTHON names a Python with antspyx)
python benchmarks/mri.py heads    whole heads: held-out Dice, CPU time and memory
python benchmarks/mri.py manual   whole brains with manual labels: Dice, repeat scans, atrophy
python benchmarks/mri.py centiles people held out of IXI, and from other scanners; head size
python benchmarks/mri.py speed    CPU time beside another release (OTHER_SOURCE names its src)
python benchmarks/mri.py builds   the same with both open sets in full, which takes 15 minutes
python benchmarks/mri.py grades   simulated disease in real crops, and shuffled groups

A folder as the second argument keeps the work, and the IXI library for the next part.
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
from mri_manual import manual
from mri_sets import CROPS, IXI, QUIET, brains, dice, ixi_labels, ixi_library, voxels
from scipy import stats
from sklearn.metrics import roc_auc_score

import prodroma
from prodroma.mri.simulator import atrophied, darkened

import timing
from timing import SHARED, cpu_seconds, print_heading, print_row

SPLIT = pd.read_csv(CROPS / "split.csv")
ALONE = {"people": CROPS / "split.csv", "jobs": 1, "progress": False}


def cases(*roles):
    return list(SPLIT["case"][SPLIT["role"].isin(roles)])


def files(names, kind="images", folder=CROPS):
    return [folder / kind / f"{name}.nii.gz" for name in names]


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


def speed(work, libraries=("nine",)):
    """Each release runs in a process of its own, on the same scans."""
    script = Path(__file__).with_name("mri_timed.py")
    sources = {"This": Path(prodroma.__file__).parents[1], "Other": os.environ.get("OTHER_SOURCE")}
    print_heading("Release", "Library", "Building, CPU s", "A head in a batch, CPU s")
    for name, source in sources.items():
        for library in libraries if source else ():
            folder = work / f"timed-{name}-{library}"
            command = [sys.executable, script, SHARED / "data", library, folder]
            paths = os.pathsep.join([str(source), os.environ.get("PYTHONPATH", "")])
            printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": paths})
            print_row(name, library, *map(float, printed.split()))


def held_out(work):
    """A library of 30 people from IXI, and its table for the other 10."""
    scans, people = sorted((IXI / "t1").iterdir())[3::4], IXI / "participants.csv"
    library = ixi_library(work, without=scans)
    return library, prodroma.mri_grade(library, scans, work / "ixi", people=people, **QUIET).table


def centiles(work):
    library, table = held_out(work)
    # DLMUSE labels the fluid round the brain too, so its map fills the skull.
    masks = [8 * np.count_nonzero(voxels(ixi_labels(name))) for name in table["scan"]]
    print(
        "Intracranial volume over the mask's:", (table["icv"] / masks).agg(["mean", "std"]).values
    )
    tables = {"IXI, held out": table}
    stripped = SHARED / "data" / "stripped-t1"
    young, _, theirs = brains("train")
    listed = pd.read_csv(stripped / "participants.tsv", sep="\t")
    others = {
        "OASIS, aged 19 to 34": (young, theirs),
        "ds002748, aged 32 and 44": (
            sorted(stripped.glob("*.nii.gz")),
            pd.DataFrame({"id": listed["participant_id"], "sex": listed["gender"]}),
        ),
    }
    for name, (scans, people) in others.items():
        # They are younger than any control, and so are compared with the youngest.
        folder, people = work / name.split(",")[0], people.assign(age=52)
        tables[name] = prodroma.mri_grade(library, scans, folder, people=people, **QUIET).table
    print_heading("People", "Structure", "Mean z", "SD", "Centiles")
    for name, table in tables.items():
        for column in table.filter(regex="_centile$"):
            found = np.sort(table[column].dropna().to_numpy(float))
            z = stats.norm.ppf(found.clip(0.05, 99.95) / 100)
            print_row(name, column, z.mean(), z.std(ddof=1), str(found.round().tolist()))


def heads(work):
    library, table = held_out(work)
    print(table["scan_status"].value_counts().to_dict())
    rows = []
    for name in table["scan"]:
        truth = voxels(ixi_labels(name))
        labels, brain = (voxels(work / "ixi" / kind / name) for kind in ("labels", "brain"))
        by_value = [dice(labels == value, truth == value) for value in (48, 47, 117, 116)]
        rows.append([dice(brain > 0, truth > 0), np.mean(by_value[:2]), np.mean(by_value[2:])])
    print_heading("Held-out Dice", "Brain", "Hippocampus", "Entorhinal")
    print_row("Mean", *np.mean(rows, axis=0))
    print_row("Lowest", *np.min(rows, axis=0))

    with tarfile.open(SHARED / "data" / "dicom-head" / "dicoms.tar.xz") as archive:
        archive.extractall(work / "series", filter="data")
    scans = {
        "DICOM, 0.7 mm": work / "series",
        "Stripped, 0.9 mm": SHARED / "data" / "stripped-t1" / "sub-52_T1w.nii.gz",
    }
    print_heading("Whole command", "Status", "CPU s", "Peak MB")
    for number, (name, scan) in enumerate(scans.items()):
        output, before = work / f"one{number}", resource.getrusage(resource.RUSAGE_CHILDREN)
        command = timing.prodroma("mri", "grade", library, scan, "-o", output)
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
        parts = {"dice": crops, "heads": heads, "manual": manual, "speed": speed, "grades": grades}
        parts["centiles"] = centiles
        parts["builds"] = lambda work: speed(work, ("miccai2012", "ixi-2mm"))
        parts[sys.argv[1]](Path(sys.argv[2] if sys.argv[2:] else folder))
