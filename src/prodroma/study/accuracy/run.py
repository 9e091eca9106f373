"""From a cohort to the accuracy of its markers."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from prodroma.arrays import Flags
from prodroma.cohort.cohort import Cohort
from prodroma.cohort.describe import Description, describe
from prodroma.cohort.grouping import SMALL_COUNT, groups_of, halves_at
from prodroma.cohort.secrets import gate_for
from prodroma.disclosure import without_masks
from prodroma.errors import StudyError
from prodroma.files import PRIVATE, FileNames
from prodroma.models.identity import identifiers
from prodroma.risks.blood import BloodTest
from prodroma.stats.zones import ZONES
from prodroma.study import population as who
from prodroma.study.accuracy.blood_test import blood_test_of, criteria_met, may_be_amyloid
from prodroma.study.accuracy.cutting import at_chosen, at_stated, minding_limits
from prodroma.study.accuracy.markers import Marker, read_marker
from prodroma.study.accuracy.measuring import Tested, compare
from prodroma.study.accuracy.options import AccuracyOptions, StatedCutoffs
from prodroma.study.accuracy.results import (
    AccuracyResults,
    AtPrevalence,
    MarkerAnalysis,
    MarkerSubgroup,
    Zones,
)
from prodroma.study.characteristics import labelled
from prodroma.study.outcome import outcome_of
from prodroma.study.outputs import Title, through_gate

DEFAULT_SUBGROUPS = ("egfr", "bmi", "age", "sex", "diagnosis", "site")
# Chronic kidney disease and obesity, as usually defined. Other measures are cut at the median.
CLINICAL_CUTS = {"egfr": 60.0, "bmi": 30.0}
MOST_DEFAULT_GROUPS = 12
DESCRIBED = ("age", "sex", "diagnosis", "apoe", "mmse", "egfr", "bmi", "site")


@dataclass(frozen=True)
class AccuracyOutputs:
    results: AccuracyResults
    unmasked: AccuracyResults
    # By their analyses' names.
    blood_tests: dict[str, BloodTest]
    # A row for each person and marker.
    calls: pd.DataFrame


class _Study:
    def __init__(self, cohort: Cohort, options: AccuracyOptions) -> None:
        self.cohort, self.options = cohort, options
        self.outcome = outcome = outcome_of(cohort, options.outcome)
        outcome.kind.require_yes_no(
            f"Diagnostic accuracy needs a yes/no reference standard, but {outcome.text} is "
            f'{outcome.kind.words}. Write a condition, such as "centiloids > 24".'
        )
        self.positive = self.outcome.values.data == 1
        conditions = (options.where,) if options.where else ()
        self.population = who.eligible(cohort, conditions, self.outcome)
        cohort.refuse_undefined(outcome.text, outcome.values, self.population.members)
        outcome.kind.refuse_misleading(cohort, outcome, self.population.members, options.insist_on)
        self.choosers = np.zeros_like(self.positive)
        if options.choose_in:
            holds = cohort.condition(options.choose_in)
            self.population = self.population.keep(
                holds.known, f"not known whether {options.choose_in}"
            )
            self.choosers = holds.data == 1

    def _refuse_thin(self, marker: Marker, people: Flags, role: str) -> None:
        if reason := who.too_thin(self.outcome, people):
            raise StudyError(f"Among those {role} who have {marker.label}: {reason}")
        if np.ptp(marker.values[people]) == 0:
            raise StudyError(f"{marker.label} has the same value in everyone {role}.")

    def test(self, text: str) -> Tested:
        options, positive = self.options, self.positive
        self.cohort.refuse_undefined(text, self.cohort.evaluate(text), self.population.members)
        marker = read_marker(self.cohort, text, self.outcome, options, self.population.members)
        measured = self.population.keep(marker.known, f"no value of {marker.label}")
        measured = measured.known(self.outcome)
        scored = measured.keep(~self.choosers, f"kept for choosing cut-offs ({options.choose_in})")
        self._refuse_thin(marker, scored.members, "to be scored")
        marker.refuse_mixed_units(self.cohort, positive, measured.members)
        marker.refuse_unordered(self.outcome, measured.members)
        marker.refuse_reversed(self.outcome, measured.members)
        stated, levels = options.cutoffs_of(text), np.unique(marker.values[measured.members])
        # A yes/no test has no cut-off to choose, unless the targets can be meant for nothing else.
        is_free = len(options.marker) > 1 or not options.asks_to_choose
        if not stated and levels.size == 2 and is_free:
            stated = StatedCutoffs((float(levels.mean()),), ())
        if stated:
            cut = at_stated(marker, stated, positive, scored.members)
        elif options.choose_in:
            choosers = measured.members & self.choosers
            self._refuse_thin(marker, choosers, "to choose the cut-offs in")
            cut = at_chosen(marker, options.targets, positive, choosers, "chosen_elsewhere")
        else:
            cut = at_chosen(marker, options.targets, positive, scored.members, "leave_one_out")
        cut = minding_limits(marker, cut, scored.members)
        return Tested(marker, cut, positive, scored.members, scored.flow)

    def _subgroups(self, tested: Tested) -> Iterator[MarkerSubgroup]:
        cohort, stated, people = self.cohort, self.options.by, tested.people
        # Whichever markers they have, so that all are divided at the same median.
        everyone = self.population.known(self.outcome).members & ~self.choosers
        for text in filter(cohort.store.has, DEFAULT_SUBGROUPS) if stated is None else stated:
            values, meaning = cohort.evaluate(text), cohort.meaning(text)
            if stated is None and len(values.levels) > MOST_DEFAULT_GROUPS:
                continue
            if meaning and meaning[1] in CLINICAL_CUTS:
                groups = halves_at(values, CLINICAL_CUTS[meaning[1]], people)
            else:
                divided = groups_of(cohort, text, everyone)
                groups = {name: members & people for name, members in divided.items()}
            groups = {name: members for name, members in groups.items() if members.any()}
            if stated and not groups:
                raise StudyError(f"Nobody who is scored has {text}, so it gives no subgroups.")
            if stated or len(groups) > 1:
                rows = [tested.subgroup(cohort.label(text), *each) for each in groups.items()]
                yield from MarkerSubgroup.with_masks(rows)

    def analysis(self, name: str, tested: Tested) -> MarkerAnalysis:
        marker, cut, people = tested.marker, tested.cut, tested.people
        zones = Zones(lower=cut.lower, upper=cut.upper, **cut.found, **tested.measures(people))
        table = tested.table(people)
        choosers = self.choosers & self.population.known(self.outcome).members & marker.known
        return MarkerAnalysis(
            name=name,
            marker=marker.text,
            label=marker.label,
            unit=marker.unit,
            assay=marker.assay,
            positive=marker.positive,
            n=people.sum(),
            events=self.positive[people].sum(),
            n_chosen_in=choosers.sum() if zones.basis == "chosen_elsewhere" else None,
            flow=tested.flow,
            performance=tested.performance(people),
            roc=tested.roc(),
            quartiles=tested.quartiles(),
            zones=zones,
            prevalences=[
                AtPrevalence.model_validate({"prevalence": share, **table.at_prevalence(share)})
                for share in self.options.prevalence
            ],
            subgroups=list(self._subgroups(tested)),
            criteria=list(criteria_met(zones)) if may_be_amyloid(self.outcome) else [],
            notes=[*marker.notes, *cut.notes, *tested.thin_zones()],
        )

    def descriptions(self, tests: Collection[Tested], masks: bool) -> list[Description]:
        """Of those who have any of the markers."""
        cohort, outcome = self.cohort, self.outcome
        scored = np.logical_or.reduce([each.people for each in tests])
        texts = [*filter(cohort.store.has, DESCRIBED), *self.options.marker]
        values = labelled(cohort, texts)
        classes = {name: own & scored for name, own in outcome.kind.classes(outcome).items()}
        found = [describe("Characteristics by outcome", values, scored, classes, masks=masks)]
        if self.options.choose_in:
            measured = np.logical_or.reduce([each.marker.known for each in tests])
            choosers = self.choosers & measured & self.population.known(outcome).members
            dividing = cohort.condition(self.options.choose_in).sources
            values = {label: each for label, each in values.items() if not each.sources & dividing}
            values = {f"Outcome: {outcome.text}": outcome.values} | values
            groups = {"Development": choosers, "Validation": scored}
            title = "Development beside validation"
            found.append(describe(title, values, choosers | scored, groups, masks=masks))
        return found

    def calls(self, name: str, tested: Tested) -> pd.DataFrame:
        people = tested.people
        table = identifiers(self.cohort).iloc[people, :1]
        return table.assign(
            marker=name,
            value=tested.marker.values[people],
            outcome=self.positive[people].astype(int),
            call=np.array(ZONES)[tested.cut.zone[people]],
        )


def _with_file(analysis: MarkerAnalysis, test: BloodTest | None, is_alone: bool) -> MarkerAnalysis:
    """The file holds exact counts, so it is private if one is small."""
    if test is None:
        note = (
            f"{analysis.label} gets no blood-test file: that needs negative and positive results, "
            "with the outcome commoner after a positive one."
        )
        return analysis.model_copy(update={"notes": [*analysis.notes, note]})
    path = "blood-test.toml" if is_alone else f"blood-tests/{analysis.name}.toml"
    least = min(min(row.with_amyloid, row.without_amyloid) for row in test.counts.values())
    place = f"{PRIVATE}/{path}" if least < SMALL_COUNT else path
    return analysis.model_copy(update={"blood_test": place})


def measure_accuracy(cohort: Cohort, options: AccuracyOptions) -> AccuracyOutputs:
    study = _Study(cohort, options)
    outcome = study.outcome
    if options.blood_test.model_fields_set and not may_be_amyloid(outcome):
        raise StudyError(
            f"A blood-test file is of amyloid, so {outcome.text} gets none. Remove blood_test."
        )
    names, gate = FileNames(), gate_for(cohort)
    tests = {names.take([gate.text(text)], "marker"): study.test(text) for text in options.marker}
    analyses, blood_tests = [], {}
    for name, tested in tests.items():
        analysis = study.analysis(name, tested)
        if may_be_amyloid(outcome):
            zones = without_masks(analysis.zones)
            if test := blood_test_of(cohort, options, tested.marker, zones, tested.people):
                blood_tests[name] = test
            analysis = _with_file(analysis, test, len(tests) == 1)
        analyses.append(analysis)
    notes = list(outcome.notes)
    if outcome.values.later:
        notes.append("People whose outcome is unknown are left out, with no weights for dropout.")
    comparisons = []
    for pair in combinations(tests, 2):
        comparisons += (rows := list(compare(tests[pair[0]], tests[pair[1]], pair)))
        if not rows:
            notes.append(f"Too few people have both {pair[0]} and {pair[1]} to compare them.")
    shared, unmasked, gate = through_gate(
        AccuracyResults,
        cohort,
        Title(options.title) if options.title else Title("Diagnostic accuracy for", outcome.text),
        notes,
        partial(study.descriptions, tests.values()),
        simulated=cohort.simulated,
        outcome=outcome.text,
        where=options.where,
        choose_in=options.choose_in,
        analyses=analyses,
        comparisons=comparisons,
    )
    files = {n: BloodTest(**gate.shareable(test.model_dump())) for n, test in blood_tests.items()}
    calls = pd.concat([study.calls(*each) for each in tests.items()], ignore_index=True)
    calls = calls.assign(simulated="yes") if cohort.simulated else calls
    return AccuracyOutputs(shared, unmasked, files, calls)
