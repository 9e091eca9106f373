"""Pages, redirects, downloads and refusals."""

import json
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from prodroma.models.outcome_words import level_words, outcome_words
from prodroma.notices import FOR_RESEARCH, SIMULATED
from prodroma.report.numbers import interval, number, signed
from prodroma.web.chart import chart, histogram
from prodroma.web.corrections import ENCODINGS
from prodroma.web.refusals import problem_of
from prodroma.web.titles import capitalised, when
from prodroma.web.uploads import size_words

REFUSED = 422


def percent(share: float) -> str:
    """Never 0% or 100%, which no estimate can claim."""
    return "<0.1%" if share < 0.001 else ">99.9%" if share > 0.999 else f"{share:.1%}"


def chance(figure: Any) -> str:
    """A probability with its interval, unless that would say the same three times."""
    shown = [
        percent(each) for each in (figure.estimate, figure.low, figure.high) if each is not None
    ]
    return (
        f"{shown[0]} ({shown[1]} to {shown[2]})"
        if len(shown) == 3 and len(set(shown)) > 1
        else "".join(shown[:1])
    )


def in_words(text: str) -> str:
    """A note, on a page that has no control to mend it."""
    return problem_of(text, {}).text


def money(amount: float) -> str:
    return f"{amount / 1e6:,.2f} million" if amount >= 1e6 else f"{amount:,.0f}"


def lines(facts: Mapping[str, str]) -> str:
    return "\n".join(f"{label}: {words}" for label, words in facts.items())


@cache
def hundred_people(coloured: int) -> str:
    """Ten rows of ten. Drawn in a template, they would take longer than the prediction."""
    person = '<use href="#person" x="{}" y="{}" class="{}"/>'
    return "".join(
        person.format(index % 10 * 20, index // 10 * 22, "on" if index < coloured else "")
        for index in range(100)
    )


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("prodroma.web"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    each.__name__: each
    for each in (
        percent,
        chance,
        money,
        in_words,
        lines,
        hundred_people,
        number,
        signed,
        interval,
        size_words,
        chart,
        histogram,
        outcome_words,
        when,
        capitalised,
        level_words,
    )
}
_TEMPLATES.globals |= {"FOR_RESEARCH": FOR_RESEARCH, "SIMULATED": SIMULATED, "ENCODINGS": ENCODINGS}


def drawn(template: str, **context: Any) -> Markup:
    return Markup(_TEMPLATES.get_template(template).render(context))


def root_of(request: Request) -> str:
    return request.scope.get("root_path", "")


def page(request: Request, template: str, status: int = 200, **context: Any) -> HTMLResponse:
    """With an `error` in its context, the page is a refusal."""
    site = request.app.state.site
    html = drawn(template, root=root_of(request), site=site, **context)
    return HTMLResponse(html, REFUSED if context.get("error") and status == 200 else status)


def go_to(request: Request, path: str) -> RedirectResponse:
    return RedirectResponse(root_of(request) + path, 303)


def back_of(form: Mapping[str, str]) -> str:
    """The page of a study from which a form was sent, if that was not the form's own."""
    back = form.get("back", "")
    return back if re.fullmatch(r"/studies/\w+/\w+(/\d+|\?like=\d+)?", back, re.ASCII) else ""


def confirm(request: Request, question: str, loss: str, back: str, stays: str = "") -> HTMLResponse:
    """A page whose button posts to the same address."""
    return page(request, "confirm.html", question=question, loss=loss, back=back, stays=stays)


def download(content: bytes, name: str, media_type: str) -> Response:
    """`name` is one of our own, never a user's."""
    headers = {"content-disposition": f'attachment; filename="{name}"'}
    return Response(content, headers=headers, media_type=media_type)


def refusal(request: Request, status: int, message: str) -> Response:
    if request.scope["path"].removeprefix(root_of(request)).startswith("/api/"):
        return Response(json.dumps({"detail": message}), status, media_type="application/json")
    problem = problem_of(message, {})
    return page(request, "refusal.html", status, error=problem, is_outsider=status == 403)
