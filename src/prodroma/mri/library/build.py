"""From the user's scans, labels and people to a library, going on past the scans that fail."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from prodroma.errors import ScanError
from prodroma.mri.library.member_cache import Intake, Kept, take_in
from prodroma.mri.library.offers import Offer
from prodroma.mri.library.regions import RegionBuilder
from prodroma.mri.library.stored import FORMAT, Index, Library, Member, preset_of
from prodroma.mri.step1_read.images import read_image
from prodroma.mri.step2_align.template import Template, standard_template
from prodroma.mri.step3_segment.brain import Heads
from prodroma.mri.step3_segment.presets import Name
from prodroma.mri.step3_segment.region import Placed, Region
from prodroma.mri.structures import Side, Stated, Structure, choose_structures, paired_sides
from prodroma.mri.volumes import Grid
from prodroma.workers.pool import Task, Workers

MOST_MEMBERS = 2000
JOURNAL = "journal"


def task_key(*inputs: object) -> str:
    return hashlib.sha256(repr((version("prodroma"), inputs)).encode()).hexdigest()[:32]


def _clear(work: Path) -> None:
    """The journal goes first, so that a kill never leaves it naming files that are gone."""
    (work / JOURNAL).unlink(missing_ok=True)
    shutil.rmtree(work, ignore_errors=True)


@contextmanager
def work_folder(work: Path) -> Iterator[Path]:
    """It stays only if the build is interrupted, so that the build can resume."""
    try:
        yield work
    except ScanError:
        _clear(work)
        raise
    _clear(work)


@dataclass
class LibraryBuilder:
    """`work` is a folder for what a resumed build can reuse."""

    preset: Name
    stated: Stated | None
    workers: Workers
    work: Path
    # Why each scan that was left out was.
    failures: dict[str, str] = field(default_factory=dict)
    correlations: dict[str, float] = field(default_factory=dict)

    def _refuse(self, what: str) -> ScanError:
        causes = [f"{name}: {reason}." for name, reason in list(self.failures.items())[:5]]
        return ScanError("\n".join([what, *causes]))

    def _template(self, offers: list[Offer]) -> Template | None:
        """The first labelled scan that can be read says whether the library is of crops."""
        for offer in offers:
            with suppress(ScanError):
                if offer.labels:
                    return None if read_image(offer.scan).is_crop else standard_template()
        return None

    def _take_in(
        self, offers: list[Offer], template: Template | None
    ) -> list[tuple[Member, Kept, Intake]]:
        tasks = []
        for offer in offers:
            sources = offer.scan, offer.labels, offer.mask
            key = task_key(FORMAT, template is None, *(s and (s.name, s.stamp()) for s in sources))
            tasks.append(Task(key, take_in, (*sources, template, self.work / f"{key}.npz")))
        taken = []
        for offer, intake in zip(offers, self.workers.run(tasks), strict=True):
            if intake.reason:
                self.failures[offer.scan.name] = intake.reason
                continue
            member = Member(
                scan=offer.scan.name,
                person=offer.person,
                fingerprint=intake.fingerprint,
                spacing=intake.spacing,
                labelled=offer.labels is not None,
                icv=intake.icv,
            )
            taken.append((member, Kept(self.work / intake.file), intake))
        return taken

    def _structures(
        self, labelled: list[tuple[Member, Kept]], sides: list[Side]
    ) -> list[Structure]:
        """Labelled scans that lack one of them are counted as failures."""
        if not labelled:
            raise self._refuse("None of the labelled scans can be used.")
        guesses = [
            choose_structures({side: kept.labels(side) for side in sides}, self.stated)
            for _, kept in labelled[:5]
        ]
        structures = max(guesses, key=lambda guess: (bool(guess), guesses.count(guess)))
        if not structures:
            raise ScanError(
                f"It is not clear which labels of {labelled[0][0].scan} are which structure. Name "
                "them, as in --structure left_hippocampus=17 --structure right_hippocampus=53."
            )
        for member, kept in labelled:
            if fault := next(
                filter(None, (s.fault(kept.labels(s.side)) for s in structures)), None
            ):
                self.failures[member.scan] = fault
        return structures

    def _sound(self, taken: list[tuple[Member, Kept, Intake]]) -> list[tuple[Member, Kept, Intake]]:
        left = [each for each in taken if each[0].scan not in self.failures]
        if not any(member.labelled for member, _, _ in left):
            raise self._refuse("None of the labelled scans can be used.")
        return left

    def build(self, offers: list[Offer]) -> Library:
        if len(offers) > MOST_MEMBERS:
            raise ScanError(f"A library holds at most {MOST_MEMBERS:,} scans. Choose fewer.")
        template = self._template(offers)
        taken = self._sound(self._take_in(offers, template))
        structures = self._structures(
            [(member, kept) for member, kept, _ in taken if member.labelled],
            ["left", "right"] if template else ["crop"],
        )
        taken = self._sound(taken)

        def builder(sides: list[Side]) -> RegionBuilder:
            members, kept = [each[0] for each in taken], [each[1] for each in taken]
            preset = preset_of(self.preset, members)
            return RegionBuilder(sides, structures, members, kept, preset, self.workers)

        grids: list[Grid] = []
        placed: dict[tuple[Side, str], Placed] = {}
        regions: dict[Side, Region] = {}
        with threadpool_limits(1):
            for sides in paired_sides(structures):
                grid, found = builder(sides).place_all()
                grids.append(grid)
                for (side, (member, _, _)), each in zip(product(sides, taken), found, strict=True):
                    if isinstance(each, str):
                        self.failures[member.scan] = each
                    else:
                        placed[side, member.scan] = each
                        fit = min(each.correlation, self.correlations.get(member.scan, 1))
                        self.correlations[member.scan] = fit
                taken = self._sound(taken)
            for sides, grid in zip(paired_sides(structures), grids, strict=True):
                rows = [placed.pop((side, each[0].scan)) for side, each in product(sides, taken)]
                regions |= builder(sides).build(grid, rows)
        simulated = any(intake.simulated for _, _, intake in taken)
        index = Index(format=FORMAT, preset=self.preset, structures=structures, simulated=simulated)
        return Library(index, [each[0] for each in taken], regions, template, _heads(taken))


def _heads(taken: list[tuple[Member, Kept, Intake]]) -> Heads | None:
    owners = [i for i, (_, _, intake) in enumerate(taken) if intake.has_mask]
    stacks: list[Any] = [np.array([taken[i][1].array(n) for i in owners]) for n in ("head", "mask")]
    return Heads(stacks[0], stacks[1], np.array(owners)) if owners else None
