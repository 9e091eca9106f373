"""CPU seconds to build a library and to grade a head, in any release. `mri.py speed` runs it."""

import shutil
import sys
import time
from pathlib import Path

import pandas as pd

import prodroma

data, name, work = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
QUIET = {"jobs": 1, "progress": False}
if name.startswith("ixi"):
    count = 10 if name == "ixi-ten" else 40
    scans, labels = (sorted((data / "ixi-2mm" / kind).iterdir()) for kind in ("t1", "dlmuse"))
    scans, labels, new = scans[:count], labels[:count], scans[-4:]
else:
    count, name = 9 if name == "nine" else 15, "miccai2012"
    people = pd.read_csv(data / name / "people.csv").groupby("split")["scan"].agg(list)
    scans, new = ([data / name / "t1" / scan for scan in people[s]] for s in ("train", "test"))
    scans = scans[:count]
    # Release 0.1.0 pairs only maps that are named as their scans are.
    (labels := work / "labels").mkdir(parents=True)
    for scan in scans:
        shutil.copy(data / name / "labels" / scan.name.replace("SS", "glm"), labels / scan.name)

started = time.process_time()
library = prodroma.mri_library(scans, labels, work / "library", **QUIET)
building = time.process_time() - started
prodroma.mri_grade(library, new[0], work / "first", **QUIET)
started = time.process_time()
prodroma.mri_grade(library, new[1:4], work / "batch", **QUIET)
print(building, (time.process_time() - started) / 3)
