"""Runs go on in a process of their own, so that pages stay quick and a run can be cancelled."""

import json
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from prodroma.errors import ProdromaError, concerning
from prodroma.web import runner
from prodroma.web.history import KeptRun
from prodroma.web.uploads import without_folder
from prodroma.web.workspace import Study


class Status(BaseModel):
    """`done` and `total` count fits. An interrupted run was going on when the server stopped."""

    state: Literal["new", "running", "finished", "failed", "cancelled", "interrupted"]
    done: int = 0
    total: int = 0
    message: str = ""
    run: int | None = None


@dataclass
class _Job:
    run: KeptRun
    data: list[Path]
    counts: tuple[int, int] = (0, 0)
    is_stopped: bool = False
    process: subprocess.Popen[bytes] = field(init=False)

    def __post_init__(self) -> None:
        arguments = ["-P", "-m", runner.__name__, self.run.folder, os.getpid(), *self.data]
        self.process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            # Workers that are killed leave behind the arrays that they were sent.
            env=os.environ | {"JOBLIB_TEMP_FOLDER": str(self._scratch)},
        )
        self.follower = threading.Thread(target=self._follow, daemon=True)
        self.follower.start()

    @property
    def _scratch(self) -> Path:
        return self.run.folder / ".scratch"

    def _follow(self) -> None:
        assert self.process.stdout
        problem = "The run stopped unexpectedly. The terminal that started Prodroma may say why."
        with self.process:
            for line in self.process.stdout:
                match json.loads(line):
                    case [done, total]:
                        self.counts = done, total
                    case str(message):
                        folder = self.run.folder
                        for each in (folder / ".." / "..", folder, folder.parents[1]):
                            message = without_folder(message, each)
                        problem = message
        shutil.rmtree(self._scratch, ignore_errors=True)
        if self.process.returncode and not self.is_stopped:
            self.run.save(ended="failed", message=problem)

    def stop(self) -> None:
        self.is_stopped = True
        runner.stop(self.process.pid)
        self.follower.join()


class Runs:
    """One at a time, since each uses every core."""

    def __init__(self) -> None:
        self._latest: _Job | None = None
        self._starting = threading.Lock()

    @property
    def _job(self) -> _Job | None:
        return self._latest if self._latest and self._latest.follower.is_alive() else None

    @property
    def current(self) -> KeptRun | None:
        """The last that was started."""
        return self._latest.run if self._latest else None

    def status(self, run: KeptRun | None) -> Status:
        if not run:
            return Status(state="new")
        latest = self._latest if self._latest and self._latest.run.folder == run.folder else None
        done, total = latest.counts if latest else (0, 0)
        if latest and latest.follower.is_alive():
            return Status(state="running", done=done, total=total, run=run.number)
        if run.is_finished:
            return Status(state="finished", done=done, total=total, run=run.number)
        record = KeptRun(run.folder, run.names).record
        return Status(state=record.ended or "interrupted", message=record.message, run=run.number)

    def start(self, study: Study, make: Callable[[], KeptRun]) -> KeptRun:
        """`make` is called only if nothing else is running."""
        with self._starting:
            if job := self._job:
                with concerning("running"):
                    raise ProdromaError(
                        f"“{job.run.record.title}” is still running. Wait, or cancel it."
                    )
            run = make()
            run.save(ended=None, message="")
            self._latest = _Job(run, study.data)
        return run

    def cancel(self, within: Path) -> None:
        """Any run in this folder, which is a run's or a study's."""
        if (job := self._job) and job.run.folder.is_relative_to(within):
            job.stop()
            job.run.save(ended="cancelled")

    def interrupt(self) -> None:
        if job := self._job:
            job.stop()
