"""Sites: each one's figures when it was left out, and how much of a figure lies between them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from prodroma.phrases import some_of
from prodroma.report.blocks import Block, Figure
from prodroma.report.blocks.marks import COLOURS, Canvas, interval_rows, rows_size, short
from prodroma.report.numbers import interval, number
from prodroma.report.sections.base import CI, Shown, metric_columns
from prodroma.stats.estimate import Estimate
from prodroma.study.results import Analysis
from prodroma.validation.metrics.catalogue import METRICS
from prodroma.validation.schemes.leave_site_out import Site

IDEAL = {
    "calibration_intercept": 0,
    "calibration_slope": 1,
    "observed_expected": 1,
    "mean_error": 0,
}
# A prediction interval from few sites may run far past every estimate, and is cut off there.
MARGIN = 0.5


def _keys(analysis: Analysis) -> list[str]:
    """Discrimination, then calibration."""
    return [analysis.kind.headline.key, *(key for key in IDEAL if key in analysis.performance)]


def _rows(analysis: Analysis) -> list[Site]:
    return [*analysis.sites, *filter(None, [analysis.smaller_sites])]


def _forest(analysis: Analysis, canvas: Canvas) -> None:
    keys = _keys(analysis)
    sites = [site for site in _rows(analysis) if site.performance]
    grid = canvas.subplots(1, len(keys), sharey=True, squeeze=False)[0]
    for axes, key in zip(grid, keys, strict=True):
        rows = [(short(site.name, 30), site.performance[key]) for site in sites]
        rows += [("Pooled", Estimate(None)), ("A new site", Estimate(None))]
        interval_rows(axes, rows, METRICS[key].label, IDEAL.get(key, METRICS[key].chance))
        if not (pooled := analysis.pooled.get(key)):
            continue
        left, right = axes.get_xlim()
        for height, figure in enumerate((analysis.performance[key], pooled.new_site), len(sites)):
            if figure.low is not None and figure.high is not None:
                axes.hlines(height, figure.low, figure.high, COLOURS[1], linewidth=2.5)
        axes.plot(pooled.new_site.estimate, len(sites), "D", color=COLOURS[1])
        low, high = axes.get_xlim()
        room = MARGIN * (right - left)
        axes.set_xlim(max(low, left - room), min(high, right + room))


def _figures(analysis: Analysis) -> Iterator[Figure]:
    if analysis.pooled:
        caption = (
            "Forest plot of the sites, each predicted by a model that had seen none of its people, "
            "with 95% confidence intervals. Below them are the random-effects mean and the 95% "
            "prediction interval for a new site. A line that reaches the edge runs beyond it."
        )
        count = sum(bool(site.performance) for site in _rows(analysis))
        yield Figure("sites", caption, partial(_forest, analysis), rows_size(count + 4))


def _limits(figure: Estimate | None, style: str) -> str:
    if figure is None or figure.low is None:
        return "–"
    return f"{number(figure.low, style)} to {number(figure.high, style)}"


def _pooled_rows(analysis: Analysis) -> Iterator[list[Any]]:
    for key in filter(analysis.pooled.__contains__, _keys(analysis)):
        pooled, style = analysis.pooled[key], METRICS[key].format
        yield [
            METRICS[key].label,
            pooled.sites,
            interval(analysis.performance[key], style),
            _limits(pooled.new_site, style),
            _limits(pooled.plug_in, style),
            pooled.tau,
            pooled.scale,
            pooled.i_squared,
        ]


def blocks(shown: Shown[Analysis]) -> Iterator[Block]:
    if any(analysis.pooled for analysis in shown.analyses):
        yield (
            "The table of performance is pooled from the sites below. Curves, subgroups and the "
            "figures by cut-off, class or horizon are of all participants together."
        )
    yield from shown.figures(_figures, of_each=True)
    keys = list(dict.fromkeys(key for a in shown.analyses if a.sites for key in _keys(a)))
    yield shown.table(
        "sites",
        "Each site, when it was left out",
        {"Site": "", "People": ",d", **metric_columns(keys), "Why it has no figures": ""},
        lambda a: [
            [site.name, site.n, *map(site.performance.get, keys), site.reason or ""]
            for site in _rows(a)
        ],
    )
    yield shown.table(
        "sites_pooled",
        "Random-effects meta-analysis of the sites",
        {"Metric": "", "Sites": ",d", "Pooled (95% CI)": "", "95% prediction interval": ""}
        | {"With τ as known": "", "τ": ".2f", "Scale of τ": "", "I²": ".0%"},
        _pooled_rows,
        "τ is the standard deviation between sites, and I² the share of their variance that is "
        "not chance. The prediction interval is for the true figure at a new site. With τ as "
        "known it is that of R's metafor, which is too narrow from five sites on.",
    )
    yield shown.table(
        "between_sites",
        "Within and between sites",
        {"Sites": ",d", "Metric": "", "Overall": ".2f", "Within sites": ".2f"}
        | {"Share between sites": ".0%"},
        lambda a: [
            [b.sites, METRICS[b.metric].label, a.performance[b.metric], b.within, b.share]
            for b in filter(None, [a.between_sites])
        ],
        "Within sites, only people of one site are compared. The share is of the overall figure's "
        "lead over chance.",
    )


def _left_out(analysis: Analysis) -> list[str]:
    headline = METRICS[_keys(analysis)[0]]
    text = f"Each of {len(analysis.sites)} sites was left out in turn"
    if not (pooled := analysis.pooled.get(headline.key)):
        return [f"{text}."]
    text += f", and the {headline.phrase} above is pooled from {pooled.sites}."
    if analysis.smaller_sites:
        text += " One of those is all the sites that could not be scored alone, taken together."
    elif left := [site.name for site in analysis.sites if site.reason]:
        text += f" {some_of(left)} could not be scored alone."
    if (new := pooled.new_site).low is not None:
        text += (
            f" At a new site, expect {headline.phrase} from {_limits(new, headline.format)} "
            "(95% prediction interval)."
        )
    return [text]


def finding(analysis: Analysis) -> list[str]:
    if analysis.sites:
        return _left_out(analysis)
    if not (between := analysis.between_sites):
        return []
    headline, opening = METRICS[between.metric], f"These people come from {between.sites} sites."
    if between.within.estimate is None:
        return [
            f"{opening} No two people of one site could be compared, so all of the "
            f"{headline.phrase} may lie between sites."
        ]
    text = (
        f"{opening} Among people of the same site, {headline.phrase} is "
        f"{interval(between.within, headline.format, CI)}"
    )
    if between.share is None:
        return [f"{text}."]
    share = f"{between.share:.0%}" if between.share >= 0.005 else "none"
    return [f"{text}: {share} of its lead over chance lies between sites."]
