"""The site of each person in a study."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from prodroma.arrays import Flags, Ints
from prodroma.cohort.cohort import Cohort
from prodroma.cohort.grouping import SMALL_COUNT
from prodroma.errors import ProdromaError, StudyError
from prodroma.expressions.classes import as_category
from prodroma.outcomes.base import Outcome
from prodroma.study.schema import ValidationOptions
from prodroma.validation.schemes.catalogue import SCHEMES


@dataclass(frozen=True)
class Sites:
    """`index` is each person's place in `names`, or -1 if their site is unknown."""

    index: Ints
    names: tuple[str, ...]
    sources: frozenset[str]


def _read(cohort: Cohort, text: str) -> Sites:
    values = cohort.evaluate(text)
    if values.later or values.kind == "event":
        raise StudyError(f"Sites must be known at baseline, and {text} is not.")
    category = as_category(values)
    index = np.nan_to_num(category.data, nan=-1).astype(np.int64)
    sizes = np.bincount(index[index >= 0], minlength=len(category.levels))
    # The name of a site that few people come from might point to one of them.
    names = tuple(
        name if size >= SMALL_COUNT else f"Unnamed site {number + 1}"
        for number, (name, size) in enumerate(zip(category.levels, sizes, strict=True))
    )
    return Sites(index, names, values.sources)


def _plain_name(name: str) -> str:
    """Without accents, leading zeros, or any mark that does not belong to a number."""
    letters = unicodedata.normalize("NFKD", name.casefold())
    letters = re.sub(r"(?<![\d.])0+(?=\d)", "", letters)
    return "".join(re.findall(r"^-(?=\d)|(?<=\d)[\W_](?=\d)|[^\W_]", letters))


def _refuse_respelt(cohort: Cohort, text: str) -> None:
    """One hospital under two names would train the model that it is tested on."""
    values = cohort.evaluate(text)
    spellings: dict[str, str] = {}
    for name in values.levels:
        if (first := spellings.setdefault(_plain_name(name), name)) != name:
            raise StudyError(
                f"{cohort.name}: {first!r} and {name!r} in {text} may be one site. If so, give "
                "them one spelling in the table. If not, rename one."
            )


def sites_of(cohort: Cohort, options: ValidationOptions) -> Sites | None:
    if not SCHEMES[options.scheme].needs_sites:
        # Only a remark in the report needs them, which is no reason to stop a study.
        with suppress(ProdromaError):
            return _read(cohort, "site") if cohort.has("site") else None
        return None
    if not (options.by or cohort.has("site")):
        raise StudyError(
            f'scheme = "{options.scheme}" needs each person\'s site, and {cohort.name} has no '
            'column for it. Under [validation], set by = "the column\'s name".'
        )
    _refuse_respelt(cohort, options.by or "site")
    return _read(cohort, options.by or "site")


def reason_to_keep_in(sites: Sites, outcome: Outcome, trained: Flags) -> str | None:
    """Why some site cannot be left out: the others alone would teach nothing."""
    known = trained & outcome.values.known
    for site in np.unique(sites.index[known & (sites.index >= 0)]):
        others = known & (sites.index != site)
        # Of several classes, the others may lack one and still teach the rest.
        least = 0 if outcome.kind.events(outcome, others) is None else 1
        if reason := outcome.kind.too_thin(outcome, others, least):
            return (
                f"The other sites cannot train a model for {sites.names[site]}. Without it: "
                f"{reason} Use another scheme."
            )
    return None


def refuse_as_predictor(cohort: Cohort, sites: Sites, predictors: list[str]) -> None:
    for text in predictors:
        if cohort.evaluate(text).sources & sites.sources:
            raise StudyError(
                f"{text} cannot be a predictor when sites are left out: it is made from the site, "
                "and no model has seen the site that it predicts. List the predictors without it."
            )
