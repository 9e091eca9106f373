"""Which visit decides an outcome, and what becomes of those who have none."""

from collections.abc import Iterator

from prodroma.study.results import Analysis


def competing_event(analysis: Analysis) -> str:
    is_death = analysis.death in (None, "years_to_death", "died")
    return "death" if is_death else f"death or the like ({analysis.death})"


def follow_up(analysis: Analysis) -> Iterator[tuple[str, str]]:
    """Each sentence in plain words, and as a paper's methods have it."""
    if not analysis.window:
        return
    visit = "a visit {:g} to {:g} years after baseline.".format(*analysis.window)
    yield f"The outcome is from {visit}", f"It was assessed at {visit}"
    if analysis.interval_censored:
        yield (
            "Someone with no visit then counts as worse if already seen to be, and as not if "
            "seen unchanged later.",
            "Participants with no visit in that window were counted as having worsened if an "
            "earlier visit showed it, and as not if a later visit still did not.",
        )
    if analysis.competing_events and analysis.interval_censored:
        yield (
            f"Those to whom {competing_event(analysis)} came first count as not worse.",
            f"We treated {competing_event(analysis)} as a competing risk.",
        )
    elif analysis.competing_events:
        yield (
            "Those who died before it are set aside, so the figures are of survivors.",
            "Participants who died before it were excluded.",
        )
