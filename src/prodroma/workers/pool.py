"""Running tasks here, on this machine's cores, or on a Dask cluster, with the same results."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from threadpoolctl import ThreadpoolController

from prodroma.errors import ProdromaError
from prodroma.workers.journal import open_journal
from prodroma.workers.progress import busy, tracked

# Starting a worker takes about a second, so shorter jobs stay in this process.
WORTH_WORKERS = 4.0
TIMED_FOR = 0.3
# Whether to draw a bar; or a function to call instead, with the tasks done and their total.
Progress = bool | Callable[[int, int], None]


@dataclass(frozen=True, slots=True)
class Task:
    """`key` must change whenever anything that the result depends on does."""

    key: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


@cache
def _threads() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def _codec(function: Callable[..., Any]) -> TypeAdapter[Any]:
    return TypeAdapter(function.__annotations__["return"])


def perform(index: int, task: Task) -> tuple[int, Any]:
    # Threaded sums round differently from one machine's core count to another's.
    with _threads().limit(limits=1):
        return index, task.function(*task.arguments)


@cache
def _end_with(parent: int) -> None:
    """The workers of a killed run would otherwise stay, and hold its data in memory."""

    def watch() -> None:
        import psutil

        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
        os._exit(1)

    # A caller's own joblib settings may run the task here, or on another machine.
    if os.getppid() == parent:
        threading.Thread(target=watch, daemon=True).start()


def _perform_for(parent: int, index: int, task: Task) -> tuple[int, Any]:
    _end_with(parent)
    return perform(index, task)


def _in_processes(waiting: deque[tuple[int, Task]], jobs: int) -> Iterator[tuple[int, Any]]:
    import joblib

    parallel = joblib.Parallel(jobs, return_as="generator_unordered", max_nbytes=None)
    try:
        yield from parallel(joblib.delayed(_perform_for)(os.getpid(), *entry) for entry in waiting)
    except BrokenExecutor as error:
        raise ProdromaError(
            "A worker process died, as happens when memory runs out. Run the same "
            "command with fewer --jobs; what was finished is kept in the output folder."
        ) from error


@cache
def _cores() -> int:
    """Only long work needs joblib, which is slow to load."""
    import joblib

    return int(joblib.cpu_count())


def _locally(waiting: deque[tuple[int, Task]], jobs: int | None) -> Iterator[tuple[int, Any]]:
    # The first task also compiles the kernels that the workers will then load.
    if waiting:
        yield perform(*waiting.popleft())
    started, done = time.perf_counter(), 0
    while waiting:
        spent = time.perf_counter() - started
        is_long = spent > TIMED_FOR and spent / max(done, 1) * len(waiting) > WORTH_WORKERS
        if is_long and (count := jobs or _cores()) > 1:
            yield from _in_processes(waiting, count)
            return
        yield perform(*waiting.popleft())
        done += 1


@dataclass(frozen=True, slots=True)
class Workers:
    """`jobs` defaults to all cores. With a `journal`, finished tasks are never run twice."""

    jobs: int | None = None
    scheduler: str | None = None
    journal: Path | None = None
    progress: Progress = True
    doing: str = "Fitting"
    unit: str = "fit"

    def run(self, tasks: Sequence[Task]) -> list[Any]:
        """The results, in the order of the tasks."""
        results: dict[int, Any] = {}
        with open_journal(self.journal) as journal:
            for index, task in enumerate(tasks):
                if journal and task.key in journal.entries:
                    with suppress(ValidationError):
                        results[index] = _codec(task.function).validate_json(
                            journal.entries[task.key]
                        )
            if results and self.progress is True:
                print(
                    f"Resuming: {len(results)} of {len(tasks)} {self.unit}s are done.",
                    file=sys.stderr,
                )
            # A stride mixes cheap and dear tasks, so that the time left is a fair guess early on.
            order = sorted(
                set(range(len(tasks))) - set(results), key=lambda i: (i * 0.6180339887) % 1
            )
            results_due = self._dispatch(deque((index, tasks[index]) for index in order))
            with closing(self._bar(results_due, len(tasks), len(results))) as finished:
                tell = self.progress if callable(self.progress) else lambda done, total: None
                tell(len(results), len(tasks))
                for index, result in finished:
                    results[index] = result
                    tell(len(results), len(tasks))
                    if journal:
                        task = tasks[index]
                        journal.record(task.key, _codec(task.function).dump_json(result))
        return [results[index] for index in range(len(tasks))]

    def on_threads(
        self, doing: str, function: Callable[[Any], Any], over: Sequence[Any]
    ) -> list[Any]:
        """For work on large shared arrays that releases the interpreter. It is not journalled."""
        import joblib

        parallel = joblib.Parallel(self.jobs or -1, "threading", return_as="generator")
        due = parallel(map(joblib.delayed(function), over))
        with _threads().limit(limits=1):
            return list(replace(self, doing=doing)._bar(due, len(over)))

    def phase(self, doing: str, is_logged: bool = True) -> AbstractContextManager[None]:
        """Shows that work goes on before or after the tasks."""
        return busy(doing, is_logged) if self.progress is True else nullcontext()

    def _bar(self, results: Iterator[Any], total: int, done: int = 0) -> Generator[Any, None, None]:
        if self.progress and not callable(self.progress):
            results = tracked(results, self.doing, total, done)
        yield from results

    def _dispatch(self, waiting: deque[tuple[int, Task]]) -> Iterator[tuple[int, Any]]:
        if self.scheduler:
            from prodroma.workers.cluster import on_cluster

            return on_cluster(self.scheduler, perform, waiting)
        return _locally(waiting, self.jobs)
