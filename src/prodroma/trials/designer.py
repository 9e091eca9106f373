"""Designing the trial that a study's model would enrich."""

from typing import Any

import numpy as np

from prodroma.arrays import Floats
from prodroma.cohort.cohort import Cohort
from prodroma.cohort.describe import hidden_cells
from prodroma.cohort.grouping import SMALL_COUNT, groups_of
from prodroma.errors import StudyError
from prodroma.stats.estimate import share_interval
from prodroma.trials import sizing
from prodroma.trials.analyses.catalogue import analyses_for
from prodroma.trials.candidates import Candidates, Pilot
from prodroma.trials.course import Course, DesignError, ScoreCourse
from prodroma.trials.enrichment import Enrichment, fold_reduction, size_of
from prodroma.trials.funnel_search import FunnelSearch
from prodroma.trials.options import Protocol, Trial
from prodroma.trials.results import AnalysisSizes, Checked, Exclusion, Scenario, TrialResults
from prodroma.trials.screening import Screening
from prodroma.trials.simulation import TOO_LARGE, Simulator, is_small, needs_simulation
from prodroma.trials.stated import LONGEST_TRIAL, StatedCourse, figures_of, significant
from prodroma.trials.words import too_long
from prodroma.validation.out_of_fold import OutOfFold

SLOWINGS = np.arange(0.1, 0.51, 0.05).round(2).tolist()
EXCLUDED_BY = ("sex", "age", "race", "education")
_ECHOED = {"slowing", "power", "alpha", "dropout", "ratio", "analysis", "visits"}


class Designer:
    """Made before the models are fitted, so that an impossible trial is refused at once."""

    def __init__(self, options: Trial, cohort: Cohort, pilot: Pilot, seed: int) -> None:
        self.options, self.cohort = options, cohort
        self.pilot, self.seed = pilot, seed
        self.candidates = Candidates(options, cohort, pilot, seed)
        self.trial, self.notes = self.candidates.design, self.candidates.notes
        for analysis in (self.trial.analysis, options.simulation.analysis):
            sizing.refuse_unsuited(self.candidates.kind, self.trial, analysis)
        is_checked = options.simulation.trials and options.simulation.analysis in (
            None,
            self.trial.analysis,
        )
        if needs_simulation(self.trial) and not is_checked:
            raise StudyError("This [trial] can only be sized by simulating its own analysis.")
        self.published = self._published() if options.mean_change or options.sd else None
        self.screening = options.funnel and Screening(
            options.funnel, cohort, pilot.approached, pilot.conditions
        )

    def _published(self) -> int | None:
        options, design = self.options, self.trial.but(analysis="ancova")
        if not (options.mean_change and options.sd):
            raise StudyError("[trial] mean_change and sd go together.")
        course = StatedCourse(mean_change=options.mean_change, sd=options.sd).course(design)
        if self.candidates.kind is not type(course):
            raise StudyError("[trial] mean_change and sd are for a score, not an event.")
        ageing = np.sign(options.mean_change[-1]) * (self.candidates.ageing.estimate or 0)
        assert isinstance(course, ScoreCourse)
        return self._size(course.beyond(max(ageing, 0)), analysis="ancova")

    def _size(self, course: Course, inflation: float = 1, **changes: Any) -> int | None:
        design = self.trial.but(**changes)
        return sizing.whole(
            inflation * float(sizing.controls_for(sizing.effect_of(course, design), design))
        )

    def design(self, held: OutOfFold, in_full: bool) -> TrialResults:
        """`held` has every eligible person, dropouts included. `in_full` adds the funnel."""
        try:
            found = self._found(held, in_full)
        except DesignError as error:
            found = {"reason": str(error)}
        return TrialResults(
            **self.trial.model_dump(include=_ECHOED),
            endpoint=self.cohort.label(self.options.endpoint),
            adjusted=self.options.adjust,
            ageing_slope=None if self.options.ageing is None else self.candidates.ageing,
            published_per_arm=self.published,
            **found,
        )

    def _check(
        self, name: str, enrichment: Enrichment, course: Course, weights: Floats
    ) -> Checked | None:
        options, rng = self.options.simulation, np.random.default_rng(self.seed)
        controls = float(sizing.controls_for(sizing.effect_of(course, self.trial), self.trial))
        if not (options.trials and np.isfinite(controls)):
            return None
        scores = enrichment.scores[0] if self.options.adjust else None
        pool = (
            enrichment.sample.pool(weights, scores, rng) if options.source == "resample" else None
        )
        design = self.trial.but(analysis=options.analysis or self.trial.analysis)
        check = Simulator(course, design, rng, pool, options.source).check(
            name,
            controls,
            options.trials,
            design.analysis == self.trial.analysis,
            name == "enriched",
        )
        if check is None and needs_simulation(design):
            raise DesignError("It can only be sized by simulation, and is too large for that.")
        if check is None and TOO_LARGE not in self.notes:
            self.notes.append(TOO_LARGE)
        return check

    def _figures(self, course: Course, sign: int) -> dict[str, Any]:
        """What `power` needs to give the same size."""
        ageing = max(sign * (self.candidates.ageing.estimate or 0), 0)
        stated = {"ageing_slope": significant(sign * ageing)} if ageing else {}
        usual = Protocol()
        keys = [name for name in Protocol.model_fields if name not in ("hazard_ratio", "assurance")]
        differing = [name for name in keys if getattr(self.trial, name) != getattr(usual, name)]
        design = self.trial.model_dump(
            include={"visits", "slowing", "analysis", *differing}, mode="json"
        )
        return design | figures_of(course, sign) | stated

    def _found(self, held: OutOfFold, in_full: bool) -> dict[str, Any]:
        enrichment, share, trial = (
            self.candidates.enrichment(held),
            self.options.selected,
            self.trial,
        )
        selected = held.called() if share == "positive" else enrichment.ranks >= 1 - share
        groups = {"Everyone": np.ones(held.y.size), "Selected": selected.mean(axis=0)}
        enrichment.refuse_too_few(groups["Everyone"], "everyone")
        enrichment.refuse_too_few(groups["Selected"])
        courses = enrichment.courses(groups["Selected"])
        names = (
            ("adjusted", "enriched_adjusted") if self.options.adjust else ("everyone", "enriched")
        )
        plain, enriched = ((name, "proportional") for name in names)
        if not any(sizing.effect_of(courses[key], trial) > 0 for key in (plain, enriched)):
            beyond = "" if self.options.ageing is None else " beyond normal ageing"
            raise DesignError(
                f"There is no decline to slow: {self.cohort.label(self.options.endpoint)} does not "
                f"worsen over the trial's duration{beyond}."
            )
        figures = self._figures(courses[enriched], enrichment.sample.sign)
        stated = StatedCourse(
            **{k: v for k, v in figures.items() if k in StatedCourse.model_fields}
        )
        if stated.sign == enrichment.sample.sign:
            # The size is that of the figures as they are printed.
            courses[enriched] = stated.course(trial)
        checks = [
            self._check("everyone", enrichment, courses[plain], groups["Everyone"]),
            self._check("enriched", enrichment, courses[enriched], groups["Selected"]),
        ]
        inflations = [check.inflation if check else 1.0 for check in checks]
        effects, draws = {}, {}
        for key, moved in zip(courses, enrichment.deviations(selected, self.seed), strict=True):
            scale = inflations[key[0].startswith("enriched")] ** -0.5
            effects[key] = scale * float(sizing.effect_of(courses[key], trial))
            draws[key] = effects[key] + scale * moved

        def scenario(key: tuple[str, str], against: tuple[str, str]) -> Scenario:
            return Scenario(
                design=key[0],
                effect=key[1],
                per_arm=size_of(trial, effects[key], draws[key]),
                fold_reduction=fold_reduction(
                    effects[key], effects[against], draws[key], draws[against]
                ),
            )

        headline = scenario(enriched, plain)
        found = {
            "unenriched_per_arm": scenario(plain, plain).per_arm,
            "enriched_per_arm": headline.per_arm,
            "fold_reduction": headline.fold_reduction,
            "scenarios": [scenario(key, ("everyone", "proportional")) for key in courses],
            "selected_share": float(selected.mean()),
            "declines": [enrichment.sample.record(*each) for each in groups.items()],
            "exclusions": self._exclusions(held, 1 - groups["Selected"]),
            "unenriched_simulation": checks[0],
            "simulation": checks[1],
        }
        found |= self._alternatives(
            list(zip((courses[plain], courses[enriched]), inflations, strict=True))
        )
        if controls := headline.per_arm.estimate:
            if inflations[1] != 1 or needs_simulation(trial) or is_small(trial, controls):
                figures["inflation"] = inflations[1]
            found["figures"] = figures
            plausible = effects[enriched] + draws[enriched] - draws[enriched].mean()
            found |= sizing.properties_of(
                courses[enriched], trial, effects[enriched], controls, plausible
            )
        return found | (self._funnel(enrichment, held, inflations[0]) if in_full else {})

    def _alternatives(self, groups: list[tuple[Course, float]]) -> dict[str, Any]:
        """The sizes for other slowings and analyses, each scaled as its group's check found."""

        def sizes(**changes: Any) -> list[Any]:
            return [self._size(*group, **changes) for group in groups]

        by_analysis = {
            name: sizes(analysis=name)
            for name in analyses_for(self.candidates.kind, len(self.trial.visits))
        }
        return {
            "by_slowing": [(slowing, *sizes(slowing=slowing)) for slowing in SLOWINGS],
            "by_analysis": [
                AnalysisSizes(analysis=name, unenriched_per_arm=plain, enriched_per_arm=enriched)
                for name, (plain, enriched) in by_analysis.items()
            ],
        }

    def _funnel(self, enrichment: Enrichment, held: OutOfFold, inflation: float) -> dict[str, Any]:
        if not (screening := self.screening):
            return {}
        positive, negatives = np.ones(held.y.size), None
        if amyloid := screening.amyloid:
            status = amyloid.data[held.people]
            positive = 1.0 * (status == 1) if (status == 0).any() else positive
            others = (amyloid.data == 0) & (screening.meets_others == 1)
            negatives = self.candidates.others(others, enrichment.sample.sign)
        try:
            funnel, check = FunnelSearch(
                self.options,
                screening,
                enrichment,
                held.people,
                positive,
                negatives,
                inflation,
                self.seed,
            ).search()
        except DesignError as error:
            self.notes.append(f"There is no screening funnel. {error}")
            return {}
        if funnel.best.years > LONGEST_TRIAL:
            self.notes.append(too_long(funnel.best))
        return {"funnel": funnel, "funnel_simulation": check}

    def _exclusions(self, held: OutOfFold, excluded: Floats) -> list[Exclusion]:
        rows = []
        for text in filter(self.cohort.store.has, EXCLUDED_BY):
            groups = {
                name: m[held.people]
                for name, m in groups_of(self.cohort, text, self.pilot.members).items()
            }
            sizes = np.array([members.sum() for members in groups.values()], dtype=int)
            for (name, members), n, is_hidden in zip(
                groups.items(), sizes.tolist(), hidden_cells(sizes[None])[0], strict=True
            ):
                share = (
                    share_interval(excluded[members].mean(), n) if n >= 2 * SMALL_COUNT else None
                )
                rows.append(
                    Exclusion(
                        variable=self.cohort.label(text),
                        group=name,
                        n=n,
                        excluded=share,
                    ).masking(n=is_hidden)
                )
        return rows
