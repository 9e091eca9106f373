"""Blocks, and each way of showing them."""

import io
import re
import subprocess
import sys

import matplotlib.figure
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from prodroma.expressions.lists import split_at_commas
from prodroma.models.outcome_words import outcome_words, population_words
from prodroma.report.blocks import Bullets, Figure, Heading, KeyFigures, Paragraph, Table, html
from prodroma.report.blocks.marks import WIDE, Band, interval_rows
from prodroma.report.blocks.terminal import show
from prodroma.stats.estimate import Estimate

TEXT = "<i>&\x1b[2J"
AUC = Estimate(0.741, 0.69, 0.79)
BLOCKS = [
    TEXT,
    Paragraph(TEXT, "caution"),
    Heading(TEXT),
    Bullets([TEXT]),
    KeyFigures([(TEXT, ".2f", AUC)]),
    Table("t", TEXT, {TEXT: "", "AUC": ".2f"}, [[TEXT, AUC]], TEXT),
    Table("empty", "No rows", {"Nothing": ""}, []),
]


def test_every_block_keeps_text_as_text_in_html_and_in_a_terminal(capsys):
    page = html.fragment(BLOCKS)
    assert page.count("&lt;i&gt;&amp;") == 9 and "<i>" not in page
    show(BLOCKS)
    printed = capsys.readouterr().out
    assert printed.count("<i>& [2J") == 7 and "0.74 (0.69 to 0.79)" in printed
    assert "Nothing" not in page + printed


def test_printing_a_run_loads_no_matplotlib():
    script = "import sys, prodroma.report.document; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_band_in_steps_holds_each_value_and_a_missing_bound_lies_on_the_line():
    band = Band.of([0, 1], [Estimate(2, 1, 3), Estimate(5, None, 7)], steps=True)
    assert band.line.tolist() == [[0, 2], [1, 2], [1, 5]]
    assert band.outline.tolist() == [[0, 1], [1, 1], [1, 5], [1, 7], [1, 3], [0, 3]]


@pytest.mark.parametrize("label", ["a", "a long name of a predictor"])
def test_a_picture_opens_at_300_dpi_with_nothing_cut_off(label):
    figure = Figure("", "", lambda canvas: interval_rows(canvas.subplots(), [(label, AUC)], "x", 0))
    svg, png = figure.render(simulated=True)
    picture = Image.open(io.BytesIO(png))
    assert picture.size == (1320, 1170) and round(picture.info["dpi"][0]) == 300
    is_ink = np.asarray(picture.convert("L")) < 255
    assert is_ink.any() and not is_ink[[0, -1]].any() and not is_ink[:, [0, -1]].any()
    assert f">{label}<".encode() in svg and b"Simulated data" in svg


def test_ticks_read_as_matplotlibs_own():
    def draw(canvas):
        left, right = canvas.subplots(1, 2, sharey=True)
        left.plot([1e7, 1e7 + 3], [-0.2, 0.7])
        left.set(xlabel="Across", ylabel="Up")
        right.set_xticks([1, 2, 9], ["one", "two", "hidden"], rotation=45)
        right.set_xlim(3, 0)

    def texts(svg):
        return sorted(re.findall(rb">([^<]+)</text>", svg))

    plain = matplotlib.figure.Figure(WIDE, layout="constrained")
    with matplotlib.rc_context({"svg.fonttype": "none", "font.size": 9.5}):
        draw(plain)
        plain.savefig(theirs := io.BytesIO(), format="svg")
    ours = texts(Figure("", "", draw, WIDE).render(simulated=False)[0])
    assert ours == texts(theirs.getvalue())
    assert b"two" in ours and b"hidden" not in ours


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("change(mmse,1) <= -3", "change in MMSE after 1 year at most -3"),
        ('time_to( diagnosis=="mci" )', "time to MCI"),
        ("`Tau (pg, ml)` > 300", "Tau (pg, ml) above 300"),
        ("Not an expression!", "Not an expression!"),
    ],
)
def test_outcomes_are_put_in_words(text, words):
    assert outcome_words(text) == words


def test_a_population_in_words_keeps_its_brackets():
    words = population_words("not amyloid and (diagnosis == 'mci' or 24 <= mmse <= 30)")
    assert words == "amyloid is absent and (diagnosis is MCI or MMSE is from 24 to 30)"


@given(st.lists(st.sampled_from(["age", "Parent's age", "`a, (b`", "min(a, max(b, log(c, d)))"])))
def test_a_typed_list_splits_into_what_was_joined(items):
    assert split_at_commas(" , ".join(items)) == items
