"""The blood-test tutorial beside the same statistics in R, and the coverage of chosen cut-offs.

python benchmarks/blood_paper.py timing [--scheme kfold]
python benchmarks/blood_paper.py coverage [--studies 2000]
"""

import argparse
import json
import re
import resource
import subprocess
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import tomli_w
from scipy import stats

import prodroma
from prodroma.stats.zones import ZoneTable, zone_counts
from prodroma.study.accuracy.cutting import at_chosen
from prodroma.study.accuracy.markers import Marker

import timing
from timing import ROOT, cpu_seconds, print_heading, print_row

MARKERS = ["plasma_ptau217", "plasma_ab42_40"]
CHOOSERS = "site == 'A'"
# The marker with the outcome and without it; and the prevalence.
TRUTHS = {
    "log-normal, AUC 0.95": (stats.lognorm(0.5, scale=3.2), stats.lognorm(0.5), 0.5),
    "heavy tails, prevalence 25%": (stats.t(3, 2.2, 1.4), stats.t(3), 0.25),
    "noise": (stats.norm(), stats.norm(), 0.5),
}


def command_seconds(command):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    said = subprocess.run(command, check=True, capture_output=True).stdout
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, said


def time_paper(folder, scheme):
    page = (ROOT / "docs/tutorial-blood-test.md").read_text("utf-8")
    study = tomllib.loads(re.search(r"```toml\n(.*?)```", page, re.S)[1])
    study["validation"]["scheme"] = scheme
    file, data = folder / "paper.toml", folder / study["data"]
    file.write_text(tomli_w.dumps(study), "utf-8")
    prodroma.simulate(1200, data, layout="sites")
    models, run = cpu_seconds(lambda: prodroma.run(file, jobs=1, progress=False), 2)
    markers, found = cpu_seconds(
        lambda: prodroma.accuracy(data, MARKERS, "amyloid", choose_in=CHOOSERS), 2
    )
    options = ["--marker", ",".join(MARKERS), "--outcome", "amyloid", "--choose-in", CHOOSERS]
    commands = [
        timing.prodroma("run", file, "--jobs", 1, "-o", folder / "models"),
        timing.prodroma("accuracy", data, *options, "-o", folder / "markers"),
    ]
    whole = sum(command_seconds(each)[0] for each in commands)
    whole_r, said = command_seconds(["Rscript", ROOT / "benchmarks/blood_paper.R", data, scheme])
    r = json.loads(said)
    print_heading(f"CPU seconds, {scheme}", "Prodroma", "R", "R over Prodroma")
    for name, ours, theirs in [
        ("Three models", models, r["seconds"]["models"]),
        ("Two markers", markers, r["seconds"]["markers"]),
        ("The analysis", models + markers, sum(r["seconds"].values())),
        ("From a cold start; only Prodroma draws and writes reports", whole, whole_r),
    ]:
        print_row(name, ours, float(theirs), theirs / ours)
    print_heading("Figure", "Prodroma", "R")
    for each in run.results.done:
        print_row(f"{each.name}, AUC", each.performance["auc"].estimate, r["models"][each.name])
    for each in found.results.analyses:
        ours = [each.performance["auc"].estimate, each.zones.lower, each.zones.upper]
        theirs = r["markers"][each.name]
        ours, theirs = [*ours, each.zones.ppv.estimate], np.hstack(list(theirs.values()))
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)
        print_row(f"{each.name}: AUC, cut-offs, PPV", np.round(ours, 4), theirs.round(4))


def covered(truth, n, target, rng):
    """Whether each interval holds what this study's own cut-offs would do in new people."""
    sick, well, prevalence = truth
    positive = rng.random(n) < prevalence
    values = np.where(positive, sick.rvs(n, random_state=rng), well.rvs(n, random_state=rng))
    marker = Marker("x", "x", None, None, "above", values, np.zeros(n), ())
    targets = {"sensitivity": target, "specificity": target}
    cut = at_chosen(marker, targets, positive, np.ones(n, dtype=bool), "leave_one_out")
    table = ZoneTable(zone_counts(positive, cut.zone), is_exact=True)
    edges = [-np.inf, cut.lower, cut.upper, np.inf]
    rates = np.column_stack([np.diff(each.cdf(edges)) for each in (sick, well)])
    expected = ZoneTable((rates * [prevalence, 1 - prevalence] * 1e12).astype(int), False)
    found, true = table.measures(), expected.measures()
    pairs = {key: (found[key], true[key].estimate) for key in list(found)[:5]}
    pairs["LR+"] = table.likelihood_ratio(2), rates[2, 0] / rates[2, 1]
    pairs["LR−"] = table.likelihood_ratio(0), rates[0, 0] / rates[0, 1]
    pairs["lower cut-off"] = cut.found["lower_interval"], sick.ppf(1 - target)
    pairs["upper cut-off"] = cut.found["upper_interval"], well.ppf(target)
    held = {
        key: (each.low is None or each.low <= value) and (each.high is None or value <= each.high)
        for key, (each, value) in pairs.items()
    }
    if cut.lower == cut.upper:
        held |= {"lower cut-off": np.nan, "upper cut-off": np.nan}
    return held


def coverage(studies):
    rng, rows = np.random.default_rng(0), []
    for name, truth in TRUTHS.items():
        for n, target in ((100, 0.9), (300, 0.95), (1000, 0.95)):
            held = [covered(truth, n, target, rng) for _ in range(studies)]
            shares = np.nanmean([list(each.values()) for each in held], axis=0)
            rows.append([name, n, target, *(f"{share:.1%}" for share in shares)])
    print_heading("Marker", "People", "Targets", *held[0])
    for row in rows:
        print_row(*row)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["timing", "coverage"])
    parser.add_argument("--scheme", choices=["leave_site_out", "kfold"], default="leave_site_out")
    parser.add_argument("--studies", type=int, default=2000)
    asked = parser.parse_args()
    if asked.part == "coverage":
        coverage(asked.studies)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            time_paper(Path(scratch), asked.scheme)
