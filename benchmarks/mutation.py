"""How many small faults in the code of reported numbers the tests notice. Needs fork().

    python benchmarks/mutation.py [--sample N] [--seed N] [--only FILE,FILE] [--tests PATH ...]

The tests run once on a copy of the project, to learn which lines each one reaches. Each mutant then
gets a fork of that warm process, and the tests that reach its line, quickest first, until one
fails. A mutant that no test reaches survives, and so does one that changes nothing.
"""

import argparse
import functools
import gc
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from types import CodeType, FunctionType

import pytest
from _pytest.runner import runtestprotocol

from mutants import every_mutant, named_mutants
from timing import ROOT, print_heading, print_row

TESTS = [
    "tests/reported",
    "tests/stats",
    "tests/outcomes",
    "tests/study/test_unequal_follow_up.py",
    "tests/models/test_intervals.py",
    "tests/study/test_added_value.py",
    "tests/study/test_terms_against_r.py",
    "tests/accuracy",
    "tests/study/test_classes.py",
    "tests/study/test_sites.py",
    "tests/study/test_cutoffs_and_keys.py",
    "tests/study/test_onsets.py",
    "tests/study/test_outcome_figures.py",
    "tests/validation/test_class_metrics.py",
    "tests/validation/test_held_out.py",
    "tests/validation/test_metrics.py",
    "tests/models/test_forecast_method.py",
    "tests/models/test_forecast.py",
    "tests/trials",
]
# CPU seconds that a mutant gets beyond three times its tests' own, which allows for compiling.
GRACE = 40
CACHE = type(functools.cache(int))
CACHED_FIGURES = ("prodroma.stats", "prodroma.trials", "prodroma.validation.metrics")
PASSED, FAILED, RAISED = range(3)
VERDICTS = {
    PASSED: "survived",
    FAILED: "failed an assertion",
    RAISED: "raised an error",
    -signal.SIGPROF: "never ended",
}


def codes_in(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def kernels():
    """Every kernel's stand-in."""
    modules = [module for name, module in sys.modules.items() if name.startswith("prodroma.")]
    values = (value for module in modules for value in vars(module).values())
    return {value for value in values if type(value).__name__ == "_Deferred"}


def callers_of(function):
    """The kernel itself, if it is one, and all kernels that it is compiled into."""
    compiled = {each.function for each in kernels()}
    found, size = {function} & compiled, 0
    while size < len(found):
        size, names = len(found), {each.__name__ for each in found}
        found |= {
            each
            for each in compiled
            if any(names.intersection(code.co_names) for code in codes_in(each.__code__))
        }
    return found


def recompile(functions):
    import numba

    changed = [each for each in kernels() if each.function in functions]
    for each, old in [(each, each.for_numba()) for each in changed]:
        # Without the cache on disk, which knows nothing of a change made in memory.
        if options := getattr(old, "targetoptions", None):
            each.wrap = numba.njit(**{k: v for k, v in options.items() if k != "nopython"})
        each.wrapped, each.is_ready = None, False


class Mutation:
    """A pytest plugin that takes over the loop that runs the tests."""

    def __init__(self, package, named, sample):
        self.package, self.named, self.sample = package, named, sample
        # By test or shared fixture: its lines and the global names that they use; its CPU seconds.
        self.reached, self.seconds, self.running = defaultdict(set), Counter(), None

    def trace(self, frame, event, _):
        if not frame.f_code.co_filename.startswith(str(self.package)):
            return None
        if event == "call":
            self.reached[self.running].update(frame.f_code.co_names)
        self.reached[self.running].add((frame.f_code.co_filename, frame.f_lineno))
        return self.trace

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef):
        outer, started = self.running, time.process_time()
        self.running = outer if fixturedef.scope == "function" else fixturedef.argname
        try:
            return (yield)
        finally:
            if self.running != outer:
                self.seconds[self.running] = time.process_time() - started
                self.seconds[outer] -= self.seconds[self.running]
            self.running = outer

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call):
        report = yield
        expected = (AssertionError, pytest.fail.Exception)
        report.asserted = bool(call.excinfo and call.excinfo.errisinstance(expected))
        return report

    def run(self, items, traced=False):
        for item, following in zip(items, [*items[1:], None], strict=True):
            self.running, started = item.nodeid, time.process_time()
            self.seconds[item.nodeid] = 0
            sys.settrace(self.trace if traced else None)
            reports = runtestprotocol(item, log=False, nextitem=following)
            sys.settrace(None)
            self.seconds[item.nodeid] += time.process_time() - started
            if failed := next((report for report in reports if report.failed), None):
                return failed
        return None

    def cost(self, item):
        return sum(self.seconds[key] for key in (item.nodeid, *item.fixturenames))

    def in_fork(self, items, plant):
        sys.stdout.flush()
        if child := os.fork():
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        verdict = RAISED
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            signal.setitimer(signal.ITIMER_PROF, GRACE + 3 * sum(map(self.cost, items)))
            plant()
            failed = self.run(items)
            verdict = PASSED if not failed else FAILED if failed.asserted else RAISED
        finally:
            os._exit(verdict)

    def judge(self, mutant, items):
        path = self.package / mutant.file
        # The mutant may be written on fewer lines, so its functions are found by their order.
        before, after = (
            [code for code in codes_in(compile(text, path, "exec")) if "<" not in code.co_qualname]
            for text in (path.read_bytes(), mutant.applied_to(path.read_bytes()))
        )
        place = max(
            index for index, code in enumerate(before) if code.co_firstlineno <= mutant.lines[0]
        )
        functions = self.functions[str(path), before[place].co_qualname]
        compiled = set().union(*map(callers_of, functions))
        marks = {(str(path), line) for line in mutant.lines} | {f.__name__ for f in compiled}
        reaching = [
            item
            for item in items
            if any(marks & self.reached[key] for key in (item.nodeid, *item.fixturenames))
        ]
        if not reaching:
            return "survived, unreached"

        def plant():
            for function in functions:
                function.__code__ = after[place]
            recompile(compiled)
            # A remembered answer would hide the fault.
            for each in self.caches:
                each.cache_clear()

        return VERDICTS.get(self.in_fork(sorted(reaching, key=self.cost), plant), "crashed")

    def pytest_runtestloop(self, session):
        items = session.items
        if session.testsfailed:
            raise SystemExit("Some of the tests could not be collected.")
        if failed := self.run(items, traced=True):
            raise SystemExit(f"{failed.nodeid} fails without any mutant.")
        if self.in_fork(sorted(items, key=self.cost), lambda: None) != PASSED:
            raise SystemExit("The tests fail in a fork without any mutant.")
        self.functions, self.caches = defaultdict(list), []
        for each in gc.get_objects():
            if isinstance(each, FunctionType):
                self.functions[each.__code__.co_filename, each.__code__.co_qualname].append(each)
            elif isinstance(each, CACHE) and each.__module__.startswith(CACHED_FIGURES):
                self.caches.append(each)
        gc.freeze()
        print(f"{len(items)} tests, {sum(self.seconds.values()):.0f} CPU seconds", flush=True)
        verdicts = {}
        for mutant in (*self.named, *self.sample):
            verdicts[mutant] = self.judge(mutant, items)
            print(f"{len(verdicts)}. {verdicts[mutant]}: {mutant.title}", flush=True)
        print_summary(verdicts, self.named)
        return True


def print_summary(verdicts, named):
    groups = defaultdict(list)
    for mutant, verdict in verdicts.items():
        group = "named faults" if mutant in named else mutant.file.split("/")[0]
        groups[group].append(not verdict.startswith("survived"))
    groups["all"] = [each for killed in groups.values() for each in killed]
    print_heading("mutants", "planted", "killed", "share")
    for group, killed in groups.items():
        print_row(group, len(killed), sum(killed), f"{sum(killed) / len(killed):.1%}")
    print("\n" + "; ".join(f"{n} {words}" for words, n in Counter(verdicts.values()).most_common()))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sample", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="beginnings of paths, such as stats/roc,trials/")
    parser.add_argument("--tests", nargs="+", default=TESTS, help="fewer give a quick lower bound")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch).resolve() / "project"
        for name in ("src", "tests", "benchmarks"):
            shutil.copytree(ROOT / name, copy / name)
        shutil.copy(ROOT / "pyproject.toml", copy)
        package = copy / "src/prodroma"
        wanted = tuple(options.only.split(","))
        pool = [mutant for mutant in every_mutant(package) if mutant.file.startswith(wanted)]
        sample = random.Random(options.seed).sample(pool, min(options.sample, len(pool)))
        print(f"{len(sample)} of {len(pool):,} mutants, seed {options.seed}", flush=True)
        named = [] if options.only else list(named_mutants(package))
        sys.path.insert(0, str(copy / "src"))
        os.chdir(copy)
        quiet = ["-n0", "-s", "--tb=no", "--assert=plain", "-p", "no:cacheprovider", "-qq"]
        return pytest.main([*quiet, *options.tests], [Mutation(package, named, sample)])


if __name__ == "__main__":
    sys.exit(main())
