"""A NACC-sized simulated file (200,000 x 1,000): ready for a study, against pandas.read_csv.

    python benchmarks/wide_file.py

Each side is a fresh process, start-up included. Ready means that every recognised variable has
been checked and laid over people and visits, and that an outcome over time has been computed.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from timing import measure, print_heading, print_row

MAKE = """
import sys, numpy as np, pandas as pd, prodroma, pyarrow as pa, pyarrow.csv
table = prodroma.simulate(35_000, layout="nacc").table.head(200_000).reset_index(drop=True)
rng = np.random.default_rng(0)
codes = np.array([-4, -4, 0, 0, 0, 1, 2, 8, 9, 88], np.int8)
extra = {f"ITEM{k}": codes[rng.integers(0, 10, len(table))] for k in range(1000 - table.shape[1])}
table = pd.concat([table, pd.DataFrame(extra)], axis=1)
assert table.shape == (200_000, 1000)
options = pa.csv.WriteOptions(quoting_style="none")
pa.csv.write_csv(pa.Table.from_pandas(table), sys.argv[1], options)
"""
OURS = """
import sys
from prodroma.cohort.cohort import Cohort
from prodroma.cohort.dictionary import variables
from prodroma.cohort.reading import read_store
from prodroma.cohort.tables.discovery import discover
inputs = discover(sys.argv[1])
cohort = Cohort(inputs, read_store(inputs, {}))
for name in [*filter(cohort.store.has, variables()), "change(cdr_sb, 2)"]:
    assert cohort.evaluate(name).known.any()
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "nacc.csv")
        subprocess.run([sys.executable, "-c", MAKE, path], check=True)
        commands = {
            "pandas.read_csv": [
                "-W",
                "ignore",
                "-c",
                "import sys, pandas; pandas.read_csv(sys.argv[1])",
            ],
            "ready for a study": ["-c", OURS],
            "prodroma inspect": ["-m", "prodroma", "inspect"],
        }
        found = {
            name: min(measure([sys.executable, *c, path], of_cpu=True) for _ in range(3))
            for name, c in commands.items()
        }
        print_heading(
            f"{path.stat().st_size >> 20} MB",
            "CPU seconds",
            "peak MB",
            "share of time",
            "share of memory",
        )
        peer = found["pandas.read_csv"]
        for name, (seconds, megabytes) in found.items():
            print_row(name, seconds, round(megabytes), seconds / peer[0], megabytes / peer[1])
