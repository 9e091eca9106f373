"""From the choices on a form to the keys of a study file."""

import tomllib
from typing import Any

from prodroma.cohort.dictionary import variables
from prodroma.config import merged
from prodroma.errors import ProdromaError, concerning
from prodroma.number_parsing import typed_number
from prodroma.web.number_lists import number_list
from prodroma.web.refusals import Control
from prodroma.web.titles import capitalised, named, study_title
from prodroma.web.uploads import Texts

# Each way to state an outcome: the control that its refusals mark, and that control's label.
ASKS = {
    "status": Control("status", "Status"),
    "threshold": Control("measure_cutoff", "Cut-off of the measure"),
    "number": Control("number", "Measure to predict"),
    "classes": Control("classes", "Classes"),
    "change": Control("score", "Score"),
    "worsening": Control("stage", "What worsens"),
    "event": Control("event", "Event"),
    "crossing": Control("crossing_value", "Score that it reaches"),
    "columns": Control("event_time", "Time to the event or last contact"),
    "expression": Control("outcome", "Outcome"),
}
SIGNS = {"below": "<", "at most": "<=", "above": ">", "at least": ">="}
UNITS = ("years", "months", "weeks", "days")


def _number(form: Texts, name: str, label: str) -> str:
    return f"{typed_number(form.get(name, ''), label):.12g}"


def _sign(form: Texts, name: str) -> str:
    return SIGNS.get(form.get(name, ""), "<")


def _falls(form: Texts, score: str) -> bool:
    if direction := form.get("direction"):
        return direction == "fall"
    if not (score in variables() and (worse := variables()[score].worse)):
        raise ProdromaError("Direction of decline: say whether this score falls or rises.")
    return worse == "lower"


def ask_of(form: Texts) -> str:
    return form["ask"] if form.get("ask") in ASKS else "expression"


def outcome(form: Texts) -> str:
    ask = ask_of(form)
    control = ASKS[ask]
    if not (chosen := form.get(control.id)):
        raise ProdromaError(f"{control.label} is needed.")
    match ask:
        case "threshold":
            cutoff = _number(form, control.id, control.label)
            return f"{form.get('measure')} {_sign(form, 'measure_side')} {cutoff}"
        case "change":
            change = f"change({chosen}, {form.get('years')})"
            if not form.get("change_by"):
                return change
            by = _number(form, "change_by", "Counts as decline from").lstrip("-")
            return f"{change} <= -{by}" if _falls(form, chosen) else f"{change} >= {by}"
        case "worsening":
            return f"worsens({chosen}, {form.get('stage_years')})"
        case "crossing":
            value = _number(form, control.id, control.label)
            return f"time_to({form.get('crossing')} {_sign(form, 'crossing_side')} {value})"
        case "columns":
            unit = form.get("event_unit", "")
            if unit == "age" or (not unit and chosen.startswith("age_at_")):
                return f"survival({chosen} - age, {form.get('happened')})"
            stated = f", unit={unit!r}" if unit in UNITS else ""
            return f"survival({chosen}, {form.get('happened')}{stated})"
    return chosen


def population(form: Texts) -> str | None:
    """Any of the levels ticked in a group, in every group."""
    groups = [form.getlist(name) for name in form if name.startswith("who:")]
    conditions = [(" or ".join(levels), len(levels) > 1) for levels in groups]
    for end, label, sign in (
        ("least", "Lowest included", ">="),
        ("most", "Highest included", "<="),
    ):
        if form.get("limited") and form.get(end):
            conditions.append((f"{form['limited']} {sign} {_number(form, end, label)}", False))
    if typed := form.get("where"):
        conditions.append((typed, True))
    if len(conditions) == 1:
        return conditions[0][0]
    return " and ".join(f"({text})" if is_loose else text for text, is_loose in conditions) or None


def _predictors(form: Texts) -> dict[str, Any]:
    base = form.getlist("predictors")
    if not (added := [name for name in form.getlist("added") if name not in base]):
        return {"predictors": base or None}
    if not base:
        raise ProdromaError("Predictors: tick those of the model that the others are added to.")
    sets = {capitalised(named(base)): base, f"With {named(added)}": base + added}
    return {"predictor_sets": sets}


def _trial(form: Texts) -> dict[str, Any] | None:
    if not form.get("endpoint"):
        return None
    trial: dict[str, Any] = {
        "endpoint": form["endpoint"],
        "visits": number_list(form.get("visits", ""), "Its visits", is_several=True),
        "analysis": form.get("trial_analysis") or None,
        "selected": typed_number(share, "Share selected")
        if (share := form.get("selected"))
        else None,
    }
    if form.get("funnel"):
        risk, marker = form.getlist("funnel_risk"), form.get("funnel_marker")
        trial["funnel"] = {
            "where": form["funnel"],
            "risk": {"predictors": risk} if risk else None,
            "blood": {"marker": marker} if marker else None,
            "confirm": {},
        }
    return trial


def _whole(form: Texts, name: str, label: str) -> float | None:
    if not form.get(name):
        return None
    value = typed_number(form[name], label)
    return int(value) if value.is_integer() else value


def study_keys(form: Texts) -> dict[str, Any]:
    keys: dict[str, Any] = {"where": population(form)}
    if not form.get("recipe"):
        is_in_keys = ask_of(form) == "expression" and form.get("more") and not form.get("outcome")
        keys |= {
            "outcome": None if is_in_keys else outcome(form),
            "trial": _trial(form),
            "insist_on": form.getlist("insisted") or None,
            **_predictors(form),
        }
        keys["model"] = {"learners": [form["learner"]] if form.get("learner") else None}
    keys["validation"] = {
        "scheme": form.get("scheme") or None,
        "folds": _whole(form, "folds", "Folds"),
        "repeats": _whole(form, "repeats", "Repeats"),
    }
    with concerning("more"):
        try:
            keys = merged(merged({}, keys), tomllib.loads(form.get("more", "")))
        except tomllib.TOMLDecodeError as error:
            raise ProdromaError(
                f"Further keys: {error}. Write them as in a study file, with text in straight "
                "quotes."
            ) from None
    if added := form.getlist("added") if "predictor_sets" in keys else []:
        title = study_title(keys | {"predictors": form.getlist("predictors")})
        keys.setdefault("title", f"{title}, with and without {named(added)}")
    return keys
