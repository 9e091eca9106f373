"""The shan-2021 recipe on 720 simulated people: its time and memory, and what racing costs.

python benchmarks/shan.py        the default run
python benchmarks/shan.py grid   racing against the full grid, on fewer splits (about 15 minutes)
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import prodroma

from timing import measure, print_heading, print_row
from timing import prodroma as command

PEOPLE = 720


def run(folder, seed, **keys):
    table = prodroma.simulate(1100, seed=seed).table
    scanned = table[
        (table.years == 0) & table.av45_suvr.notna() | (table.years == 0) & table.csf_ab42.notna()
    ]
    chosen = scanned[scanned.stage.isin(["smc", "emci", "lmci"])].id[:PEOPLE]
    table[table.id.isin(chosen)].to_csv(folder / "cohort.csv", index=False)
    study = prodroma.init(
        "shan-2021", folder / "cohort.csv", folder / "study.toml", force=True, **keys
    )
    seconds, megabytes = measure(command("run", study, "-o", folder / "out"))
    analyses = json.loads((folder / "out" / "results.json").read_text("utf-8"))["analyses"]
    pooled = [each for each in analyses if each["stratum"] == "pooled"]
    assert [each["n"] for each in pooled] == [PEOPLE, PEOPLE]
    return (
        seconds,
        megabytes,
        [np.mean([a["performance"][m]["estimate"] for a in pooled]) for m in ("auc", "accuracy")],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        if "grid" in sys.argv:
            print_heading("cohort", "search", "seconds", "AUC", "accuracy")
            for seed in (1, 2):
                for search in ("race", "grid"):
                    seconds, _, figures = run(
                        Path(name), seed, model={"search": search}, validation={"repeats": 5}
                    )
                    print_row(seed, search, seconds, *figures)
        else:
            seconds, megabytes, figures = run(Path(name), 0)
            print_heading(
                "seconds", "peak MB of a process", "AUC", "accuracy", "hours for 1,000 splits"
            )
            print_row(seconds, round(megabytes), *figures, seconds * 1001 / 26 / 3600)
