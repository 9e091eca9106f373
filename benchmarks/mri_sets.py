"""The public scans that the MRI benchmarks share."""

import nibabel as nib
import numpy as np
import pandas as pd

import prodroma

from timing import SHARED, cpu_seconds

CROPS, IXI = SHARED / "data" / "hippocampus", SHARED / "data" / "ixi-2mm"
MICCAI = SHARED / "data" / "miccai2012"
QUIET = {"jobs": 1, "progress": False}


def voxels(path):
    return np.asarray(nib.load(path).dataobj)


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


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
