"""Whole brains with manual labels, as they are and altered. `mri.py manual` runs it."""

import time
from itertools import combinations

import nibabel as nib
import numpy as np
import pandas as pd
from mri_sets import IXI, MICCAI, QUIET, brains, dice, ixi_library, voxels
from scipy import ndimage

import prodroma
from prodroma.mri.simulator import with_wide_horn
from prodroma.mri.step1_read.images import read_image
from prodroma.mri.step1_read.sources import find_images
from prodroma.mri.step2_align.head import prepare_head
from prodroma.mri.step2_align.registration import blurred
from prodroma.mri.step2_align.template import standard_template
from prodroma.mri.step3_segment.region import shape_target
from prodroma.mri.step4_measure.traits import folding, folding_agreement
from prodroma.mri.volumes import Volume, shift

from timing import print_heading, print_row


def hippocampal_dice(found, truth):
    return np.mean([dice(found == value, truth == value) for value in (47, 48)])


def shrunk(data, labels, margin):
    """Each hippocampus is drawn toward its centre, with `margin` mm round it; and its loss, %."""
    at, both = np.indices(data.shape, np.float32), np.isin(labels, (47, 48)).astype("f4")
    for value in (47, 48):
        inside = labels == value
        near = ndimage.binary_dilation(inside, iterations=margin)
        reach = ndimage.gaussian_filter(near * 1.0, max(margin / 3, 1))
        for axis, centre in enumerate(ndimage.center_of_mass(inside)):
            at[axis] += reach * (at[axis] - centre) * (0.95 ** (-1 / 3) - 1)
    loss = 100 - 100 * ndimage.map_coordinates(both, at, order=1).sum() / both.sum()
    return ndimage.map_coordinates(data, at, order=3).clip(0) * (data > 0), loss


def small_losses(work, libraries):
    scans, labels, _ = brains("test")
    print_heading("Share found of a loss of about 5%", *libraries)
    for margin, spacing in ((6, 1), (2, 1), (2, 2)):
        (folder := work / f"smaller-{margin}-{spacing}").mkdir(exist_ok=True)
        losses = []
        for scan, drawn in zip(scans[:3], map(voxels, labels), strict=False):
            image = nib.load(scan)
            smaller, loss = shrunk(data := image.get_fdata(dtype="f4"), drawn, margin)
            losses.append(loss)
            for name, each in {"a": data, "b": smaller}.items():
                volume = Volume(each, image.affine).shrunk(spacing)
                nib.save(nib.Nifti1Image(volume.data, volume.affine), folder / f"{name}{scan.name}")
        shares = []
        for name, library in libraries.items():
            table = prodroma.mri_grade(library, folder, f"{folder}-{name}", **QUIET).table
            before, after = table["hippocampus"].to_numpy(float).reshape(2, 3)
            shares.append(", ".join(map("{:.0%}".format, (100 - 100 * after / before) / losses)))
        print_row(f"With {margin} mm round it, in voxels of {spacing} mm", *shares)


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
    print_heading("35% lost, with a wide horn: library", "Dice", "Volume over the true one")
    for name, library in libraries.items():
        prodroma.mri_grade(library, folder, output := work / f"atrophic-{name}", **QUIET)
        found = {scan: np.isin(voxels(output / "labels" / scan), (47, 48)) for scan in left}
        pairs = [(dice(found[s], left[s]), found[s].sum() / left[s].sum()) for s in left]
        print_row(name, *(f"{mean:.3f}" for mean in np.mean(pairs, axis=0)))


def marked_changes(before, after):
    """In percent, with a star for a doubtful scan."""
    changes = 100 * (after["hippocampus"].to_numpy(float) / before.to_numpy(float) - 1)
    forms = after["scan_status"].map({"ok": "{:+.1f}", "doubtful": "{:+.1f}*", "failed": "failed"})
    return ", ".join(map(str.format, forms, changes))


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


def moved(data, distance, share):
    """A `share` of the planes of k-space are of the head shifted, with this SD in voxels."""
    rng, frequencies = np.random.default_rng(0), np.ix_(*map(np.fft.fftfreq, data.shape))
    planes = data.shape[1]
    shifts = rng.normal(0, distance, (planes, 3)) * (rng.random((planes, 1)) < share)
    shifts = np.repeat(shifts, 4, axis=0)[:planes]
    shifts[:3] = shifts[-3:] = 0
    phases = sum(each * shifts[:, axis, None] for axis, each in enumerate(frequencies))
    return np.abs(np.fft.ifftn(np.fft.fftn(data) * np.exp(2j * np.pi * phases)))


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
        "Movement of 1 mm": moved(data, 1, 0.3),
        "Movement of 1.5 mm": moved(data, 1.5, 0.5),
        "Movement of 2.5 mm": moved(data, 2.5, 0.6),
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


def foldings():
    """Of every two people, and of one person's two scans."""
    template, people = standard_template(), pd.read_csv(MICCAI / "people.csv")
    owners = {MICCAI / "t1" / row.scan: row.id for row in people.itertuples()}
    owners |= {scan: scan.name for scan in sorted((IXI / "t1").iterdir())}
    found = {
        scan: folding(prepare_head(read_image(find_images(scan)[0]), template).image, template)
        for scan in owners
    }
    pairs = pd.DataFrame(
        {"is_one": owners[a] == owners[b], "agreement": folding_agreement(found[a], found[b])}
        for a, b in combinations(owners, 2)
    )
    print(pairs.groupby("is_one")["agreement"].agg(["size", "min", "max"]))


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
    small_losses(work, libraries)
    beside_murky_horns(work, libraries)
    unlike_follow_ups(work, libraries)
    foldings()
