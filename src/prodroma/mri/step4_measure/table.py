"""A batch's table, and the notes beside it."""

from typing import Any

import numpy as np
import pandas as pd

from prodroma.cohort.tables.scan_sessions import is_follow_up
from prodroma.mri.library.open_sets import are_of_an_open_set
from prodroma.mri.library.stored import LEAST_IN_GROUP, WORTH, Library, Member, group_sizes
from prodroma.mri.step1_read.series import Person, scans_by_person, since_baseline, times_of
from prodroma.mri.step4_measure.atrophy import atrophy_rate
from prodroma.mri.step4_measure.doubts import Scan
from prodroma.mri.step4_measure.norms import LEAST_CONTROLS, Observed, standing
from prodroma.mri.step4_measure.scan import Measures
from prodroma.mri.structures import Kind, totals
from prodroma.phrases import counted

ADJECTIVES: dict[Kind, str] = {"hippocampus": "hippocampal", "entorhinal": "entorhinal"}
_WHOLE_NUMBERS = "_volume$|_adjusted$|^in_mri|^(hippocampus|entorhinal|icv)$"
# In mm³: the head size that volumes are adjusted to.
USUAL_ICV = 1_500_000
# In years. A z-score is a predictor, and a cohort's oldest should not lose theirs.
Z_LEEWAY = 10
UNCHECKED = "Grading has not been checked on patients."


def _scores(grades: dict[str, float]) -> dict[str, float]:
    scores = {}
    for kind, adjective in ADJECTIVES.items():
        sides = {f"{name}_grade": grade for name, grade in grades.items() if name.endswith(kind)}
        if sides:
            scores[f"{adjective}_grade"] = float(np.mean(list(sides.values())))
            scores |= sides if kind not in grades else {}
    return scores


def _grade_columns(person: Person, measures: Measures, controls: list[Member]) -> dict[str, float]:
    scored = [(member.person, _scores(member.grades)) for member in controls]
    columns = {}
    for column, grade in _scores(measures.grades).items():
        norms = [Observed(who, scores[column]) for who, scores in scored if column in scores]
        columns[column] = round(grade, 4)
        if found := standing(Observed(person, grade), norms, Z_LEEWAY):
            columns[f"{column}_z"] = round(found.z, 3)
    return columns


def _volume_columns(person: Person, measures: Measures, controls: list[Member]) -> dict[str, float]:
    both_sides, icv = totals(measures.volumes), measures.icv
    columns: dict[str, float] = {kind: round(total) for kind, total in both_sides.items()}
    if icv:
        columns["icv"] = round(icv)
        columns |= {
            f"{kind}_adjusted": round(v * USUAL_ICV / icv) for kind, v in both_sides.items()
        }
    # Unlike the hippocampus, the entorhinal cortex measures 2 SDs less in some other scanners.
    if are_of_an_open_set({member.scan for member in controls}):
        both_sides.pop("entorhinal", None)
    for kind, total in both_sides.items():
        norms = [
            Observed(m.person, totals(m.measured)[kind], m.icv) for m in controls if m.measured
        ]
        if found := standing(Observed(person, total, icv), norms):
            low, high = found.centile_limits
            figures = {"centile": found.centile, "centile_low": low, "centile_high": high}
            columns |= {f"{kind}_{name}": round(value, 1) for name, value in figures.items()}
    columns |= {f"{name}_volume": round(volume) for name, volume in measures.volumes.items()}
    if measures.brain_volume:
        columns["brain_volume"] = round(measures.brain_volume)
    return columns


def _figures(person: Person, measures: Measures, library: Library) -> dict[str, Any]:
    controls = [
        member
        for i, member in enumerate(library.members)
        if member.person.group == "cn" and i not in measures.left_out
    ]
    return {
        **_grade_columns(person, measures, controls),
        **({} if measures.is_scaled else _volume_columns(person, measures, controls)),
        "library_correlation": round(measures.correlation, 3),
        "in_mri_library": int(bool(measures.left_out)),
    }


def _add_times(people: list[Person], rows: list[dict[str, Any]], by_date: bool) -> None:
    """To one person's rows."""
    for person, years, row in zip(people, since_baseline(people), rows, strict=True):
        if person.date and by_date:
            row["date"] = person.date
        elif years is not None:
            row["years"] = round(years, 6)


def _add_rates(scans: list[Scan], rows: list[dict[str, Any]]) -> None:
    """To one person's rows. A rate uses no later scan, so it can predict what follows."""
    people = [scan.person for scan in scans]
    years = pd.Series(times_of(people), dtype=float)
    is_by_age = sum(person.years is not None for person in people) < 2
    is_rounded = is_by_age and bool((years % 1 == 0).all())
    for kind, adjective in ADJECTIVES.items():
        sound = [i for i in years.index if scans[i].status == "ok" and kind in rows[i]]
        for i in sound:
            used = [j for j in sound if years[j] <= years[i]]
            volumes = np.array([rows[j][kind] for j in used], float)
            if rate := atrophy_rate(years[used].to_numpy(), volumes, kind, is_rounded):
                rows[i][f"{adjective}_atrophy"] = round(rate.estimate, 2)
                rows[i][f"{adjective}_atrophy_se"] = round(rate.standard_error, 2)


def batch_table(scans: list[Scan], library: Library) -> pd.DataFrame:
    """A row for each scan. A column that would be empty is left out."""
    by_person = scans_by_person([scan.person for scan in scans])
    # A table with no times joins a cohort at baseline, whatever the cohort's own clock is.
    has_visits = len(by_person) < len(scans) or any(is_follow_up(s.person.visit) for s in scans)
    is_timed = has_visits or any(scan.person.years for scan in scans)
    rows = [
        {
            "id": scan.person.id,
            "scan": scan.name,
            "visit": scan.person.visit if has_visits else None,
            "date": None,
            "years": None,
            "age": scan.person.age,
            "sex": scan.person.sex,
            **(_figures(scan.person, scan.measures, library) if scan.measures else {}),
        }
        for scan in scans
    ]
    if is_timed:
        # A cohort table has one clock, so dates become years if some people have only those.
        by_date = all(scan.person.date or scan.person.years is None for scan in scans)
        for own in by_person:
            own_rows = [rows[i] for i in own]
            _add_times([scans[i].person for i in own], own_rows, by_date)
            _add_rates([scans[i] for i in own], own_rows)
    table = pd.DataFrame(rows).dropna(axis="columns", how="all")
    table = table.astype(dict.fromkeys(table.filter(regex=_WHOLE_NUMBERS), "Int64"))
    table["scan_status"] = [scan.status for scan in scans]
    table["scan_notes"] = ["; ".join(scan.notes) for scan in scans]
    table["mri_library"] = library.index.name
    table["mri_protocol"] = library.index.protocol
    if any(scan.measures and scan.measures.simulated for scan in scans):
        table["simulated"] = "yes"
    return table


def library_notes(library: Library) -> list[str]:
    members = library.members
    controls, patients = group_sizes(members)
    values = (
        f"{each.name.replace('_', ' ')} = {' + '.join(map(str, each.values))}"
        for each in library.index.structures
    )
    labelled = sum(member.labelled for member in members)
    notes = [
        f"Labels: {', '.join(values)}. Given for {labelled} of {counted(len(members), 'scan')}"
        + ("." if labelled == len(members) else ", and spread to the rest.")
    ]
    groups = f"{counted(controls, 'control')} and {patients} with Alzheimer's dementia"
    if library.templates.can_grade:
        notes.append(f"It grades against {groups}. {UNCHECKED}")
    else:
        others = sorted({m.person.group for m in members if m.person.group} - WORTH.keys())
        notes.append(
            f"It segments and measures volume, but cannot grade: it has {groups}, and needs "
            f"{LEAST_IN_GROUP} of each."
        )
        if others:
            notes.append(f"Write groups as CN and AD; {', '.join(others[:5])} take no part.")
    if library.heads:
        notes.append(
            f"It extracts brains by the masks of {counted(library.heads.owners.size, 'scan')}."
        )
    return notes


def _lacking(table: pd.DataFrame, figure: str, ending: str) -> int:
    """The scans that have a figure, but not the column that compares it with controls."""
    has_figure = table.filter(regex=figure).notna().any(axis="columns")
    return int((has_figure & table.filter(regex=ending).isna().all(axis="columns")).sum())


def _without_a_rate(table: pd.DataFrame) -> list[str]:
    rated = table["id"][table.filter(["hippocampal_atrophy"]).notna().any(axis="columns")]
    return list(table["id"][table["id"].duplicated() & ~table["id"].isin(rated)].unique())


def _sharing_an_image(table: pd.DataFrame) -> list[str]:
    """Scans of different people with the very same figures."""
    if "icv" not in table:
        return []
    figures = list(table.filter(regex="_volume$|^icv$").dropna(axis="columns", how="all"))
    people = table.dropna(subset="icv").drop_duplicates(["id", *figures])
    return list(people[people.duplicated(figures, keep=False)].sort_values(figures)["scan"])


def batch_notes(table: pd.DataFrame, library: Library) -> list[str]:
    index, (controls, patients) = library.index, group_sizes(library.members)
    notes = [
        f"Library {index.name}: {index.protocol}. Figures from another library are on another "
        "scale, and cannot be pooled with these."
    ]
    if library.templates.can_grade:
        notes.append(UNCHECKED)
    else:
        notes.append(
            f"There are no grades: they need {LEAST_IN_GROUP} controls and {LEAST_IN_GROUP} people "
            f"with dementia in the library, which has {controls} and {patients}."
        )
    if "in_mri_library" in table and (count := int(table["in_mri_library"].sum())):
        notes.append(f"Scans of people in the library, each measured without their own: {count:,}.")
    ages = [m.person.age for m in library.members if m.person.group == "cn" and m.person.age]
    need = f"{LEAST_CONTROLS} controls of known age in the library, which has {len(ages)}"
    if len(ages) >= LEAST_CONTROLS:
        span = f"{min(ages):g} to {max(ages):g}"
        need = f"the person's sex, and an age that the controls cover, {span} (--people)"
    if count := _lacking(table, "_grade$", "_z$"):
        notes.append(f"Scans without a z-score: {count:,}. It needs {need}.")
    if index.format == 1 and library.template:
        need = "the library to be built again, to record its controls' head sizes"
    if count := _lacking(table, "^hippocampus$", "_centile$"):
        notes.append(f"Scans without a centile: {count:,}. It needs {need}.")
    if "hippocampus_centile" in table:
        notes.append(
            "A centile's interval covers only the sampling of the controls. Another scanner adds "
            "to its error, and can move an entorhinal volume by two SDs or more."
        )
    if "hippocampal_atrophy" in table:
        notes.append("A rate of atrophy understates the true loss, by up to half in simulations.")
    if copies := _sharing_an_image(table):
        notes.append(
            f"Scans that are one image under different identifiers: {len(copies):,}, such as "
            f"{copies[0]} and {copies[1]}. A study would count that person twice."
        )
    if "hippocampus" in table and (unrated := _without_a_rate(table)):
        notes.append(
            f"People with several scans but no rate of atrophy: {len(unrated):,}, such as "
            f"{unrated[0]}. It needs two scans that are ok and over 90 days apart, each with a "
            "date, years or age."
        )
    return notes
