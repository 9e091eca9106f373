"""The papers' recipes, and fitting one to the columns that a cohort has."""

import tomllib
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from prodroma.cohort.cohort import Cohort
from prodroma.config import heading_of
from prodroma.errors import ProdromaError, StudyError, nearest
from prodroma.study.predictors import mends_for

_FOLDER = files("prodroma.study") / "recipes"


def recipe_names() -> list[str]:
    return sorted(
        file.name.removesuffix(".toml") for file in _FOLDER.iterdir() if file.name.endswith(".toml")
    )


@dataclass
class Recipe:
    """A study file without `data`. `alternatives` has a key's fallbacks for poorer cohorts."""

    stated: dict[str, Any]
    alternatives: dict[str, list[Any]]
    comments: list[str]

    def fit_to(self, cohort: Cohort, fixed: set[str]) -> list[str]:
        """Take the first alternative that the cohort can serve, but for keys that the user set."""
        notes = []
        for key in self.alternatives.keys() - fixed:
            options = [self.stated[key], *self.alternatives[key]]
            usable = next((option for option in options if _can_serve(cohort, option)), options[0])
            if usable is not options[0]:
                change = f"it is {usable!r}" if usable else "it is left out"
                said = f"This cohort cannot serve the recipe's {key} = {options[0]!r}, so {change}."
                notes.append(" ".join([said, *mends_for(cohort, _texts(options[0]))]))
            self.stated[key] = usable
            if usable == "":
                del self.stated[key]
        return sorted(notes)


def _texts(option: Any) -> list[str]:
    return [option] if isinstance(option, str) and option else list(option)


def _can_serve(cohort: Cohort, option: Any) -> bool:
    try:
        return all(cohort.evaluate(text).known.any() for text in _texts(option))
    except ProdromaError:
        return False


def load_recipe(name: str) -> Recipe:
    if name.lower() not in recipe_names():
        raise StudyError(
            f"There is no recipe {name!r}.{nearest(name, recipe_names())} The recipes are "
            f"{', '.join(recipe_names())}."
        )
    text = (_FOLDER / f"{name.lower()}.toml").read_text("utf-8")
    stated = tomllib.loads(text)
    comments = heading_of(text)
    return Recipe(stated, stated.pop("alternatives", {}), comments)
