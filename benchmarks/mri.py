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
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import ndimage, stats
from sklearn.metrics import roc_auc_score

import prodroma
from prodroma.mri.simulator import atrophied, darkened, with_wide_horn
from prodroma.mri.step2_align.registration import blurred
from prodroma.mri.step3_segment.region import shape_target
from prodroma.mri.volumes import Volume, shift

import timing
from timing import SHARED, cpu_seconds, print_heading, print_row

CROPS, IXI = SHARED / "data" / "hippocampus", SHARED / "data" / "ixi-2mm"
MICCAI = SHARED / "data" / "miccai2012"
QUIET = {"jobs": 1, "progress": False}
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


def ixi_labels(name):
    return IXI / "dlmuse" / name.replace(".nii", "_DLMUSE.nii")


def ixi_library(work, without=()):
    scans = [scan for scan in sorted((IXI / "t1").iterdir()) if scan not in without]
    if not (folder := work / f"ixi-library-{len(scans)}").exists():
        people = pd.read_csv(IXI / "participants.csv").assign(group="CN")
        labels = [ixi_labels(scan.name) for scan in scans]
        seconds, _ = cpu_seconds(
            lambda: prodroma.mri_library(scans, labels, folder, people=people, **QUIET)
        )
        print(f"The IXI library took {seconds:.0f} CPU s.")
    return folder


def brains(split):
    people = pd.read_csv(MICCAI / "people.csv").query("split == @split").drop(columns="cdr")
    labels = [MICCAI / "labels" / name.replace("SS", "glm") for name in people["scan"]]
    return [MICCAI / "t1" / name for name in people["scan"]], labels, people


def hippocampal_dice(found, truth):
    return np.mean([dice(found == value, truth == value) for value in (47, 48)])


def shrunk(data, labels, loss):
    """Each hippocampus is drawn toward its centre, and with it all that lies within 4 mm."""
    at = np.indices(data.shape, np.float32)
    for value in (47, 48):
        inside = labels == value
        reach = ndimage.gaussian_filter(ndimage.binary_dilation(inside, iterations=6) * 1.0, 2)
        for axis, centre in enumerate(ndimage.center_of_mass(inside)):
            at[axis] += reach * (at[axis] - centre) * ((1 - loss) ** (-1 / 3) - 1)
    return ndimage.map_coordinates(data, at, order=3).clip(0) * (data > 0)


def simulated_atrophy(work, libraries):
    """In the scans of three people who are in no library."""
    scans, labels, _ = brains("test")
    folder, left = work / "atrophic", {}
    folder.mkdir(exist_ok=True)
    for scan, drawn in zip(scans[:3], map(voxels, labels), strict=False):
        image = nib.load(scan)
        data = image.get_fdata(dtype="f4")
        fluid = np.percentile(data[np.isin(drawn, (51, 52))], 25)
        changed, left[scan.name] = with_wide_horn(data, np.isin(drawn, (47, 48)), 0.35, fluid)
        nib.save(nib.Nifti1Image(changed.astype("f4"), image.affine), folder / scan.name)
        smaller = nib.Nifti1Image(shrunk(data, drawn, 0.05), image.affine)
        nib.save(smaller, work / f"smaller-{scan.name}")
    print_heading("35% lost, with a wide horn: library", "Dice", "Volume over the true one")
    for name, library in libraries.items():
        prodroma.mri_grade(library, folder, output := work / f"atrophic-{name}", **QUIET)
        found = {scan: np.isin(voxels(output / "labels" / scan), (47, 48)) for scan in left}
        pairs = [(dice(found[s], left[s]), found[s].sum() / left[s].sum()) for s in left]
        print_row(name, *(f"{mean:.3f}" for mean in np.mean(pairs, axis=0)))
    for name in ("manual", "IXI"):
        before = pd.read_csv(work / name / "grades.csv")["hippocampus"][:3]
        smaller = sorted(work.glob("smaller-1*"))
        after = prodroma.mri_grade(libraries[name], smaller, work / f"smaller-{name}", **QUIET)
        losses = 100 - 100 * after.table["hippocampus"] / before
        print(f"Of a 5% loss, {name} finds:", ", ".join(f"{loss:.1f}" for loss in losses))


def marked_changes(before, after):
    """In percent, with a star for a doubtful scan."""
    changes = 100 * (after["hippocampus"].to_numpy(float) / before.to_numpy(float) - 1)
    stars = np.where(after["scan_status"] == "ok", "", "*")
    return ", ".join(f"{change:+.1f}{star}" for change, star in zip(changes, stars, strict=True))


def beside_murky_horns(work, libraries):
    """The horn is widened into the white matter, and the hippocampus is left as it is."""
    scans, labels, _ = brains("test")
    print_heading("Volume change, %, beside a horn of", *libraries)
    for murkiness in (0, 0.25, 0.5, 0.6, 0.8):
        (folder := work / f"horn-{murkiness}").mkdir(exist_ok=True)
        for scan, drawn in zip(scans[:3], map(voxels, labels), strict=False):
            image, inside = nib.load(scan), np.isin(drawn, (47, 48))
            data = image.get_fdata(dtype="f4")
            clear = np.median(data[ndimage.binary_erosion(np.isin(drawn, (51, 52)))])
            grey = np.median(data[inside])
            horn = ndimage.binary_dilation(np.isin(drawn, (49, 50)), iterations=5)
            horn &= ndimage.binary_dilation(inside, iterations=6) & ~inside & (drawn > 0)
            share = ndimage.gaussian_filter(horn.astype("f4"), 0.5)
            level = clear + murkiness * (grey - clear)
            fluid = np.random.default_rng(0).normal(level, 0.05 * grey, data.shape).clip(1)
            painted = (data + share * (fluid - data)).astype("f4")
            nib.save(nib.Nifti1Image(painted, image.affine), folder / scan.name)
        changes = []
        for name, library in libraries.items():
            before = pd.read_csv(work / name / "grades.csv")["hippocampus"][:3]
            after = prodroma.mri_grade(library, folder, f"{folder}-{name}", **QUIET).table
            changes.append(marked_changes(before, after))
        print_row(f"{murkiness:.0%} of the way to grey matter", *changes)


def follow_ups(image, drawn):
    """What a later scan of an unchanged brain may be like; and one of a changed brain."""
    data, grid = image.get_fdata(dtype="f4"), Volume(image.get_fdata(dtype="f4"), image.affine)
    grey = np.median(data[data > 0])
    fluid = np.percentile(data[np.isin(drawn, (51, 52))], 25)
    changed = {
        "Noise, 8%": data + np.random.default_rng(0).normal(0, 0.08 * grey, data.shape),
        "Another contrast (gamma 1.4)": data.clip(0) ** 1.4,
        "Blur of SD 0.5 mm": ndimage.gaussian_filter(data, 0.5),
        "Blur of SD 1 mm": ndimage.gaussian_filter(data, 1),
        "A ghost of 20%": 0.8 * data + 0.2 * np.roll(data, 4, axis=1),
        "35% truly lost": with_wide_horn(data, np.isin(drawn, (47, 48)), 0.35, fluid)[0],
    }
    volumes = {name: grid.holding(each.clip(1) * (data > 0)) for name, each in changed.items()}
    return volumes | {"Voxels of 2 mm": grid.shrunk(2)}


def unlike_follow_ups(work, libraries):
    scans, labels, _ = brains("test")
    (folder := work / "follow-ups").mkdir(exist_ok=True)
    rows = []
    for person, (scan, drawn) in enumerate(zip(scans[:3], map(voxels, labels), strict=False)):
        rows += [(scan, person, "First"), (scans[6 + person], person, "Another person")]
        for number, (kind, volume) in enumerate(follow_ups(nib.load(scan), drawn).items()):
            file = folder / f"later-{person}-{number}.nii"
            nib.save(nib.Nifti1Image(volume.data.astype("f4"), volume.affine), file)
            rows.append((file, person, kind))
    plan = pd.DataFrame(rows, columns=["scan", "id", "kind"])
    people = plan[["scan", "id"]].astype(str).assign(years=plan.groupby("id").cumcount())
    tables = [
        prodroma.mri_grade(
            library, list(plan["scan"]), f"{folder}-{name}", people=people, **QUIET
        ).table.groupby(plan["kind"])
        for name, library in libraries.items()
    ]
    print_heading("Volume change, %, in a later scan (* doubtful)", *libraries)
    for kind in plan["kind"].unique()[1:]:
        pairs = ((t.get_group("First")["hippocampus"], t.get_group(kind)) for t in tables)
        print_row(kind, *(marked_changes(*pair) for pair in pairs))


def tracings_agreement():
    """Dice of the manual labels of one person's two scans, aligned by those labels."""
    _, labels, people = brains("test")
    for pair in people.reset_index().groupby("id").indices.values():
        if len(pair) == 2:
            images, dices = [nib.load(labels[i]) for i in pair], []
            for value in (47, 48):
                first, second = (
                    Volume((np.asarray(each.dataobj) == value).astype("f4"), each.affine).trimmed(8)
                    for each in images
                )
                start = shift(first.points().mean(axis=0) - second.points().mean(axis=0))
                fit = shape_target(first).rigid(blurred(second, 1), [start], 3000, 0.5)
                dices.append(dice(first.data > 0, second.moved(fit.matrix).on(first.grid) > 0.5))
            yield np.mean(dices)


def manual(work):
    scans, labels, _ = brains("train")
    libraries = {"manual": work / "manual-library", "IXI": ixi_library(work)}
    if not libraries["manual"].exists():
        prodroma.mri_library(scans, labels, libraries["manual"], **QUIET)
    one = prodroma.mri_library(scans[0], labels[0], work / "one-library", **QUIET)
    scans, labels, people = brains("test")
    # The repeat scans were days apart. Called a year apart, their rate is their difference.
    people["years"] = people["visit"] - 1
    print_heading("Library", "Not ok", "Dice", "Lowest", "Bias, %", "Repeat rates", "Their SE")
    for name, library in libraries.items():
        started = time.process_time()
        table = prodroma.mri_grade(library, scans, work / name, people=people, **QUIET).table
        print(f"CPU s a scan: {(time.process_time() - started) / len(scans):.2f}")
        found = [voxels(work / name / "labels" / scan.name) for scan in scans]
        truths = list(map(voxels, labels))
        dices = list(map(hippocampal_dice, found, truths))
        ratio = table["hippocampus"] / [np.isin(truth, (47, 48)).sum() for truth in truths]
        print_row(
            name,
            str((table["scan_status"] != "ok").sum()),
            *(f"{value:.4f}" for value in (np.mean(dices), min(dices))),
            f"{100 * (ratio.mean() - 1):+.1f}",
            str(table["hippocampal_atrophy"].dropna().values),
            str(table["hippocampal_atrophy_se"].max()),
        )
        print("Entorhinal repeat rates:", table["entorhinal_atrophy"].dropna().values)
        print("Dice of each:", np.round(dices, 3))
        print(table.filter(regex="^age$|_centile$").dropna())
    print("Dice between two manual tracings:", np.round(list(tracings_agreement()), 3))
    simulated_atrophy(work, libraries | {"one": one})
    beside_murky_horns(work, libraries)
    unlike_follow_ups(work, libraries)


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
