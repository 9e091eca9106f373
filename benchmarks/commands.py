"""Wall time and peak memory of each command, start-up included, at a usual size and ten times it.

python benchmarks/commands.py
"""

import os
import tempfile
from pathlib import Path

import prodroma as library

from timing import measure, print_heading, print_row, prodroma

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fresh = os.environ | {"NUMBA_CACHE_DIR": str(folder / "kernels")}

        def show(title, *arguments, **options):
            seconds, megabytes = measure(prodroma(*arguments), cwd=folder, **options)
            print_row(title, seconds, round(megabytes))

        print_heading("command", "seconds", "peak MB")
        show("--help", "--help")
        show("demo, compiling", "demo", env=fresh)
        show("demo", "demo", env=fresh)
        for n in (500, 5000):
            show(f"simulate, {n}", "simulate", "-n", n, "--seed", 7, "-o", f"{n}.csv")
            show(f"inspect, {n}", "inspect", f"{n}.csv")
            show(f"fit with every default, {n}", "fit", f"{n}.csv", "--outcome", "amyloid", "-o", n)
            show(f"validate, {n}", "validate", "500", f"{n}.csv", "-o", f"validated-{n}")
        people = (
            library.simulate(1000)
            .table.query("years == 0")[["age", "apoe_genotype"]]
            .assign(impairment="no")
        )
        for n in (1, 1_000_000):
            people.sample(n, replace=True, random_state=0).to_csv(
                folder / "people.csv", index_label="row"
            )
            show(f"predict, {n}", "predict", "prodroma-demo", "people.csv", "-o", "risks.csv")
