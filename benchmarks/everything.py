"""Every command, its Python twin and every web route, at a usual size and at ten times it.

Times are CPU seconds on one core, but for the web's. A command is a fresh process, start-up
included, and so is its peer. A twin is called in a process that has already called it. Whatever
grows faster than its job is marked with an exclamation mark. All data is simulated.

python benchmarks/everything.py [commands] [twins] [peers] [trials] [downloads] [others] [first]
    [web] [mri]
"""

import compileall
import json
import os
import shlex
import sys
import tempfile
from contextlib import chdir, redirect_stderr
from functools import partial
from io import StringIO
from pathlib import Path
from subprocess import DEVNULL

import numpy as np
import pandas as pd
from routes import POWER, time_routes

import prodroma
from prodroma.trials.analyses.catalogue import ANALYSES

import timing
from timing import ROOT, cpu_seconds, measure, print_heading, print_row

SEED = 2027
# People, predictors and visits.
SIZES = {
    "usual": (700, 15, 6),
    "people": (7000, 15, 6),
    "predictors": (700, 150, 6),
    "visits": (700, 15, 60),
}
TRIAL = {"endpoint": "cdr_sb", "visits": [0, 1, 2]}
BY_SITE, TERMS = {"scheme": "leave_site_out"}, "spline(age) * sex"
ONSET, DEATH = "time_to(cdr_sb >= 7)", "fate == 'dead'"
# Time may grow by this much more than the job before a row is marked.
LEEWAY = 1.2
# The jobs that peers.py does with pandas and scikit-learn.
PEERS = {"inspect": "inspect", "fit, logistic": "fit", "predict": "predict", "validate": "validate"}


def cohort(people, predictors, visits):
    rng = np.random.default_rng(SEED)
    x = (rng.normal(size=(people, predictors)) + 0.5 * rng.normal(size=(people, 1))).round(3)
    base = pd.DataFrame(x).add_prefix("x").mask(rng.random(x.shape) < 0.03)
    slope = 0.5 + 0.25 * x[:, 0] + rng.normal(0, 0.3, people)
    facts = {
        "id": np.arange(people) + 1,
        "age": rng.uniform(60, 85, people).round(1),
        "sex": rng.choice(["F", "M"], people),
        "amyloid_status": 1 * (x[:, 0] - x[:, 1] + rng.logistic(size=people) > 0),
        "simulated": "yes",
        "site": np.array(list("ABCDE"))[np.arange(people) % 5],
        "pace": np.array(["slow", "usual", "fast"])[np.digitize(slope, [0.3, 0.7])],
    }
    table = pd.concat([pd.DataFrame(facts), base], axis=1).loc[np.arange(people).repeat(visits)]
    years = np.tile(np.linspace(0, 5, visits), people).round(3)
    score = rng.normal(4, 1, people).repeat(visits) + slope.repeat(visits) * years
    noisy = (score + rng.normal(0, 0.6, years.size)).clip(0, 18).round(1)
    table = table.assign(years=years, age=table["age"] + years, cdr_sb=noisy)
    stays = rng.exponential(12, people).repeat(visits)
    table["fate"] = np.where((stays < 5) & (table["id"] % 2 == 0), "dead", "alive")
    return table[years <= stays], list(base)


def write_cohort(shape):
    table, names = cohort(*shape)
    table.to_csv("cohort.csv", index=False)
    table.query("years == 0").to_csv("new.csv", index=False)
    return names


def jobs(names):
    """Each title, with its command and its twin."""
    listed = "--jobs 1 --predictors " + ",".join(names)
    quiet = {"predictors": names, "progress": False, "jobs": 1}
    data, with_terms = "cohort.csv", quiet | {"predictors": [*names, TERMS]}
    trial = "--set trial.endpoint=cdr_sb --set trial.visits=[0,1,2]"
    return {
        "inspect": (f"inspect {data}", lambda: prodroma.inspect(data)),
        "init": (
            f"init palmqvist-2019 {data} --force --set 'predictors={json.dumps(names)}'",
            lambda: prodroma.init("palmqvist-2019", data, predictors=names, force=True),
        ),
        "run": (
            "run study.toml -o paper --jobs 1",
            lambda: prodroma.run("study.toml", "paper", progress=False, jobs=1),
        ),
        "fit, logistic": (
            f"fit {data} --outcome amyloid {listed} --learners glm -o glm",
            lambda: prodroma.fit(data, "amyloid", learners=["glm"], output="glm", **quiet),
        ),
        "fit, default learners": (
            f"fit {data} --outcome amyloid {listed} -o default",
            lambda: prodroma.fit(data, "amyloid", output="default", **quiet),
        ),
        "fit, change and a trial": (
            f"fit {data} --outcome 'change(cdr_sb, 2)' {listed} {trial} -o change",
            lambda: prodroma.fit(data, "change(cdr_sb, 2)", trial=TRIAL, output="change", **quiet),
        ),
        "fit, an onset between visits": (
            f"fit {data} --outcome '{ONSET}' {listed} -o event",
            lambda: prodroma.fit(data, ONSET, output="event", **quiet),
        ),
        "fit, the same with death competing": (
            f"fit {data} --outcome '{ONSET}' {listed} --set \"death={DEATH}\" -o death",
            lambda: prodroma.fit(data, ONSET, death=DEATH, output="death", **quiet),
        ),
        "fit, three classes": (
            f"fit {data} --outcome 'classes(pace)' {listed} -o classes",
            lambda: prodroma.fit(data, "classes(pace)", output="classes", **quiet),
        ),
        "fit, leaving out sites": (
            f"fit {data} --outcome amyloid {listed} -o sites "
            "--set validation.scheme=leave_site_out",
            lambda: prodroma.fit(data, "amyloid", validation=BY_SITE, output="sites", **quiet),
        ),
        "fit, a spline and an interaction": (
            f"fit {data} --outcome amyloid {listed},'{TERMS}' --learners glm -o terms",
            lambda: prodroma.fit(data, "amyloid", learners=["glm"], output="terms", **with_terms),
        ),
        "accuracy": (
            f"accuracy {data} --marker x0 --outcome amyloid -o marker",
            lambda: prodroma.accuracy(data, "x0", "amyloid", output="marker"),
        ),
        "validate": (
            f"validate glm {data} -o check",
            lambda: prodroma.validate("glm", data, "check"),
        ),
        "forecast": (
            f"forecast change {data} -o f.csv",
            lambda: prodroma.forecast("change", data, "f.csv"),
        ),
        "predict": (
            "predict glm new.csv -o p.csv",
            lambda: prodroma.predict("glm", "new.csv", "p.csv"),
        ),
        "plan, from a run": ("plan change", lambda: prodroma.plan("change")),
    }


def quietly(twin):
    with redirect_stderr(StringIO()):
        return cpu_seconds(twin)[0]


def cells(command, twin=None, peer=None):
    seconds, megabytes = measure(timing.prodroma(*shlex.split(command)), True, stderr=DEVNULL)
    found = [f"{seconds:.2f}", round(megabytes), f"{quietly(twin):.3g}" if twin else "", ""]
    if peer:
        script = ROOT / "benchmarks" / "peers.py"
        found[3] = f"{measure([sys.executable, script, peer], True)[0]:.2f}"
    return found


def heading(first):
    print_heading(first, "Command, s", "Peak MB", "Python, s", "Peer, s")


def print_growth(title, usual, *tenfold):
    marks = (" !" if seconds > 10 * LEEWAY * usual else "" for seconds in tenfold)
    print_row(title, usual, *(f"{s:.3g}{mark}" for s, mark in zip(tenfold, marks, strict=True)))


def commands():
    """Run `twins` first where the kernels may not be compiled."""
    heading("The usual cohort")
    for title, (command, _) in jobs(write_cohort(SIZES["usual"])).items():
        print_row(title, *cells(command, None, PEERS.get(title)))


def twins():
    work = {}
    for size, shape in SIZES.items():
        Path(size).mkdir()
        with chdir(size):
            work[size] = jobs(write_cohort(shape))
    print_heading("Python, s", "Usual", *(f"Ten times the {size}" for size in list(SIZES)[1:]))
    for title in work["usual"]:
        seconds = []
        for size in ["usual", *SIZES]:
            with chdir(size):
                seconds.append(quietly(work[size][title][1]))
        print_growth(title, *seconds[1:])


def peers():
    """The commands that have a peer, on the usual cohort. The first round may compile."""
    work = jobs(write_cohort(SIZES["usual"]))
    heading("Beside peers.py, best of three")
    for title, peer in PEERS.items():
        tries = [cells(work[title][0], None, peer) for _ in range(3)]
        seconds, megabytes, _, theirs = zip(*tries, strict=True)
        print_row(title, min(seconds, key=float), min(megabytes), "", min(theirs, key=float))


def trials():
    """Each analysis's power with two interim looks, checked by simulation."""

    def seconds(analysis, count, per_arm):
        course = POWER | {"intercept_variance": 1.0}
        figures = {"event_risk": 0.4, "slowing": 0.25} if analysis == "logrank" else course
        figures |= {"visits": [0, 0.5, 1, 1.5, 2], "looks": [0.5, 0.75], "per_arm": per_arm}
        return quietly(lambda: prodroma.power(analysis=analysis, trials=count, **figures))

    print_heading("power, s", "200 trials of 300 people", "2,000 trials", "3,000 people")
    for analysis in ANALYSES:
        sizes = [(200, 150), (200, 150), (2000, 150), (200, 1500)]
        print_growth(analysis, *[seconds(analysis, *size) for size in sizes][1:])


def downloads():
    print_heading("inspect, s", "700 people", "7,000 people")
    for layout in ("adni", "a4", "nacc", "adnimerge"):
        paths = {
            n: f"{layout}-{n}{'' if layout in ('adni', 'a4') else '.csv'}" for n in (700, 7000)
        }
        for n, path in paths.items():
            prodroma.simulate(n, path, layout=layout, seed=SEED)
        reads = (partial(prodroma.inspect, paths[n]) for n in (700, 700, 7000))
        print_growth(layout, *list(map(quietly, reads))[1:])


def others():
    heading("Other sizes")
    names = write_cohort(SIZES["usual"])
    cells(jobs(names)["fit, logistic"][0], None, "fit")
    people = pd.read_csv("new.csv")[names].dropna()
    for n in (1, 1_000_000):
        many = people.sample(n, replace=True, random_state=SEED)
        many.set_axis(range(n)).to_csv("new.csv", index_label="id")
        # The first touch of a gigabyte of memory is slow on a virtual machine.
        tries = [cells(*jobs([])["predict"], "predict") for _ in range(3)]
        least = (min(column, key=float) for column in zip(*tries, strict=True))
        print_row(f"predict, {n:,}, best of three", *least)
    for n in (700, 7000):
        command = f"simulate -n {n} --seed {SEED} -o s.csv"
        print_row(f"simulate, {n:,}", *cells(command, lambda n=n: prodroma.simulate(n, "s.csv")))
    for visits in ([0, 1, 2], [k / 4 for k in range(30)]):
        options = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in POWER.items())
        command = f"power {options} --visits {','.join(map(str, visits))}"
        print_row(
            f"power, {len(visits)} visits",
            *cells(command, lambda v=visits: prodroma.power(visits=v, **POWER)),
        )
    print_row("plan", *cells("plan", prodroma.plan))
    print_row("risk", *cells("risk --age 72 --stage mci", lambda: prodroma.risk(72, "mci")))
    print_row("demo", *cells("demo", prodroma.demo))
    print_row("--help", *cells("--help"))


def first():
    print_heading("With no kernel compiled", "Command, s", "Peak MB")
    for name in ("amyloid", "trial"):
        fresh = os.environ | {"NUMBA_CACHE_DIR": str(Path(f"kernels-{name}").absolute())}
        seconds, megabytes = measure(timing.prodroma("demo", name), True, env=fresh, stderr=DEVNULL)
        print_row(f"demo {name}", seconds, round(megabytes))


def mri():
    from prodroma.files import write_file
    from prodroma.mri.simulator import simulate_people, simulated_files

    heading("Simulated crops")
    for n in (12, 120):
        people = simulate_people(["CN", "AD"] * (n // 2), SEED)
        for each in people.itertuples():
            name, scan, labels = simulated_files(each.id, each.severity, 1.0, crop=True)
            write_file(Path(f"{n}/images", name), scan)
            write_file(Path(f"{n}/labels", name), labels)
        with chdir(str(n)):
            people.to_csv("people.csv", index=False)
            command = "mri library --images images --labels labels --people people.csv -o library"
            print_row(
                f"mri library, {n}",
                *cells(
                    command,
                    lambda: prodroma.mri_library("images", "labels", "twin", people="people.csv"),
                ),
            )
            command = "mri grade library images -o graded"
            print_row(
                f"mri grade, {n}",
                *cells(command, lambda: prodroma.mri_grade("library", "images", "graded-twin")),
            )


def web():
    time_routes({size: cohort(*shape) for size, shape in SIZES.items()})


if __name__ == "__main__":
    # An installed package has its bytecode.
    compileall.compile_dir(Path(prodroma.__file__).parent, quiet=1)
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    every = (twins, commands, peers, trials, downloads, others, first, web, mri)
    parts = {each.__name__: each for each in every}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            parts[name]()
