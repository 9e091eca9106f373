"""The peer for mri.py: ANTs SyN from each atlas, then joint label fusion, on one thread.

It runs in any Python that has antspyx, and prints each case's Dice and CPU seconds.

python benchmarks/mri_ants.py FOLDER ATLAS,ATLAS CASE,CASE
"""

import os
import sys
import tempfile
import time

os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = "1"
scratch = tempfile.TemporaryDirectory()
tempfile.tempdir = scratch.name

import ants  # noqa: E402
import numpy as np  # noqa: E402

folder, atlases, cases = sys.argv[1], sys.argv[2].split(","), sys.argv[3].split(",")


def read(case):
    image, label = (ants.image_read(f"{folder}/{k}/{case}.nii.gz") for k in ("images", "labels"))
    # A few bright vessels would otherwise squeeze the tissues into a few bins.
    clipped = image.numpy().clip(*np.percentile(image.numpy(), [1, 99]))
    return ants.iMath(image.new_image_like(clipped), "Normalize"), ants.threshold_image(
        label, 0.5, 9
    )


library = [read(case) for case in atlases]
for case in cases:
    started = time.process_time()
    target, truth = read(case)
    images, labels = [], []
    for image, label in library:
        found = ants.registration(target, image, "SyN", random_seed=1)
        images.append(found["warpedmovout"])
        labels.append(ants.apply_transforms(target, label, found["fwdtransforms"], "genericLabel"))
    union = target.new_image_like(np.any([each.numpy() for each in labels], axis=0) * 1.0)
    fused = ants.joint_label_fusion(
        target,
        union,
        images,
        beta=2,
        rad=[2] * 3,
        label_list=labels,
        rho=0.1,
        usecor=True,
        r_search=2,
        max_lab_plus_one=True,
    )
    mine, theirs = fused["segmentation"].numpy() == 1, truth.numpy() > 0
    dice = 2 * (mine & theirs).sum() / (mine.sum() + theirs.sum())
    print(dice, time.process_time() - started, flush=True)
