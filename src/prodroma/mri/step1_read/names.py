"""What the names of scans, and of their folders, tell of the person and the visit."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from prodroma.cohort.sources.timing import SAME_VISIT, read_label
from prodroma.cohort.tables.dates import DAYS_A_YEAR
from prodroma.cohort.tables.scan_sessions import session_date, session_years
from prodroma.mri.step1_read.images import Source

Words: TypeAlias = tuple[str, ...]
SUFFIX = re.compile(r"(?i)\.(nii(\.gz)?|mgz|mgh)$")
# Words in a name that say what a file holds, not whose it is.
_ROLE = re.compile(
    r"t1w?|mprage|im(g|ages?)(tr)?|orig|mri|anat|raw|0000|dicoms?|dcm|[ad]?seg|aparc|dktatlas"
    r"|segmentations?|lab|labels?(tr)?|dlmuse|muse|(brain)?masks?|brain|desc|gt|manual"
    r"|ss|glm|stripped|skullstripped|bet|n4|norm|nu"
)
# Nobody is named so, as they may be M12 or V1.
_SURE_VISIT = re.compile(
    r"(?i)bl|baseline|m0+|follow.?up\d*|(ses(sion)?|visit|tp|timepoint|month|year)[ _-]?\d+"
    r"|\d+[ _-]?(mos?|months?|wks?|weeks?|yrs?|years?)"
)
_OASIS_DAY = r"d\d{4}"
_ENDING = re.compile(r"[_ -](\d{4}-\d\d-\d\d|[^\W_]+)$")


def words(name: str) -> Words:
    """Those that say whose a file is. A spreadsheet drops the zeros of 007, so they go."""
    found = re.findall(r"[^\W_]+", SUFFIX.sub("", name).casefold())
    return tuple(re.sub(r"^0+(?=\d+$)", "", word) for word in found if not _ROLE.fullmatch(word))


def same_id(text: str) -> Words:
    """One form for sub-007, 007 and 7."""
    found = words(text) or (text,)
    return found[1:] if found[0] == "sub" and len(found) > 1 else found


def telling_name(source: Source) -> str:
    """Its name or, if that is only a word such as T1, that of a folder just above."""
    folders = source.files[0].absolute().parts[-2:-4:-1]
    return next(filter(words, [source.name, *folders]), source.name)


def telling_steps(source: Source) -> list[str]:
    """The last steps of its path, without those such as T1 or anat."""
    return [SUFFIX.sub("", step) for step in source.place.parts[1:][-6:] if words(step)]


def _bare(name: str) -> str:
    return re.sub(r"(?i)([_.-](t1w?|mprage|0000|mri|orig))+$", "", SUFFIX.sub("", name))


def _bids_names(source: Source) -> tuple[str, str | None] | None:
    name = telling_name(source)
    subject, session = (re.search(rf"(?:^|_){k}-([^\W_]+)", name) for k in ("sub", "ses"))
    return (f"sub-{subject[1]}", session[1] if session else None) if subject else None


def named_person(source: Source) -> tuple[str, str | None]:
    """The identifier and the visit, as far as its name and folders tell them."""
    return source.person_and_visit or _bids_names(source) or (_bare(telling_name(source)), None)


def folders_above(source: Source, person: str) -> Words:
    """Those above the first step of its path to name the person, or else the last telling one."""
    steps, wanted = source.place.parts, set(same_id(person))
    naming = [i for i, step in enumerate(steps) if wanted <= set(words(step))]
    telling = [i for i, step in enumerate(steps) if words(step)]
    return steps[: min(naming, default=max(telling, default=0))]


def may_be_visit(name: str) -> bool:
    return bool(read_label(name) or session_date(name) or _SURE_VISIT.fullmatch(name))


def _are_visits(names: Sequence[str], parents: Sequence[str]) -> bool:
    """One sure name settles it, as do months by the quarter, or V2 under several parents."""
    distinct = set(names)
    if not all(map(may_be_visit, distinct)):
        return False
    months = [re.fullmatch(r"(?i)m(\d\d?)", name) for name in distinct]
    return (
        any(_SURE_VISIT.fullmatch(name) or session_date(name) for name in distinct)
        or all(month and int(month[1]) % 3 == 0 for month in months)
        or (
            all(re.fullmatch(r"(?i)v\d", name) for name in distinct)
            and len(set(zip(names, parents, strict=True))) > len(distinct)
        )
    )


def _with_visit(source: Source, person: str, visit: str) -> Source:
    return replace(source, person_and_visit=(person, visit.removeprefix("ses-")))


def _are_other_dates(names: Sequence[str], folders: Sequence[str]) -> bool:
    """Dates in one folder may be those of different people, and one date that of an export.

    Those in a numbered folder, and months apart, are one person's visits.
    """
    days = sorted(day.toordinal() for day in set(map(session_date, names)) if day)
    gaps = np.diff(days) / DAYS_A_YEAR
    is_series = gaps.size and gaps.min() > SAME_VISIT and re.search(r"\d$", folders[0])
    return len(set(folders)) == 1 and bool(days) and not is_series


def _last_steps(sources: list[Source]) -> list[list[str]]:
    """Three of each. Beside p1/m12/T1.nii, the name of p1/m12/T1_repeat.nii tells nothing."""
    steps = [["", "", "", "", *telling_steps(source)] for source in sources]
    ended = [each for each in steps if may_be_visit(each[-1])]
    if ended and _are_visits([each[-1] for each in ended], [each[-2] for each in ended]):
        steps = [s[:-1] if may_be_visit(s[-2]) and not may_be_visit(s[-1]) else s for s in steps]
    return [each[-3:] for each in steps]


def _people_of(above: Sequence[str], visits: Sequence[str], names: Sequence[str]) -> list[str]:
    """The folder above a visit is the person's if the files repeat it, or have generic names."""
    is_in_name = all(a and name.startswith(a) for a, name in zip(above, names, strict=True))
    is_once_each = len(set(zip(above, visits, strict=True))) == len(names)
    is_generic = len(set(zip(above, names, strict=True))) > len(set(names))
    return list(above if is_in_name or (is_once_each and is_generic) else map(_bare, names))


def _with_endings(sources: list[Source], names: Sequence[str]) -> list[Source]:
    """As in p1_m12.nii. In clinic_M12.nii, only a table can say that the rest is the person."""
    ends = [end[1] if (end := _ENDING.search(_bare(name))) else "" for name in names]
    stems = [_ENDING.sub("", _bare(name)) for name in names]
    is_numbered = all(re.search(r"\d", stem) for stem in stems)
    # A plain p2.nii may stand beside p1_m24.nii.
    ended = [i for i, end in enumerate(ends) if end or not is_numbered]
    are_days = is_numbered and all(re.fullmatch(_OASIS_DAY, ends[i]) for i in ended)
    if not ended or not (
        are_days or _are_visits([ends[i] for i in ended], [names[i] for i in ended])
    ):
        return sources
    # Where every ending is a later time, the plain names are those of baseline.
    plain = "bl" if all(session_years(ends[i]) for i in ended) else ""
    people = stems if is_numbered else [named_person(source)[0] for source in sources]
    return [
        _with_visit(source, person, end or plain) if end or plain else source
        for source, person, end in zip(sources, people, ends, strict=True)
    ]


def with_visits(sources: list[Source]) -> list[Source]:
    """The whole batch must bear a layout out, since one name could be read many ways."""
    if any((_bids_names(source) or ("", None))[1] for source in sources):
        return sources
    above, folders, names = zip(*_last_steps(sources), strict=True)
    # As in p1/m12/T1.nii. The name then stays the same as the batch grows.
    if all(folders) and _are_visits(names, folders) and not _are_other_dates(names, folders):
        found = []
        for source, person, visit in zip(sources, folders, names, strict=True):
            parts = [person, source.name] if words(source.name) else [person, visit, source.name]
            found.append(_with_visit(replace(source, name="_".join(parts)), person, visit))
        return found
    # As in p1/m12/scan3.nii or m12/p1.nii.
    if _are_visits(folders, above) and not _are_other_dates(folders, folders):
        return list(map(_with_visit, sources, _people_of(above, folders, names), folders))
    return _with_endings(sources, names)
