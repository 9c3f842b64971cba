"""The block reference says what the declarations say."""

from pathlib import Path

import blockwire as bw
from blockwire.graph.reference import describe, manual_page, summary


class Tank(bw.Block, listed=False):
    """dy/dt = x - drain y,
    in litres

    It never overflows.
    """

    y = bw.State("The level.")
    _spilt = bw.State()
    drain = bw.Parameter("The outflow.", 0.5, above=0, at_most=2)
    form = bw.Option("Its outline.", "box", choices=("box", "cone"))
    x = bw.Input(rank=1)


def test_summary_is_the_first_paragraph():
    assert summary(Tank) == "dy/dt = x - drain y, in litres"


def test_description_has_the_equations_and_each_public_declaration():
    assert [" ".join(line.split()) for line in describe(Tank).splitlines() if line] == [
        "Tank",
        "dy/dt = x - drain y,",
        "in litres",
        "It never overflows.",
        "x input required (a vector for each copy)",
        "drain parameter 0.5 The outflow. (above 0, at most 2)",
        'form option "box" Its outline. One of `box`, `cone`.',
        "y state The level.",
    ]


def test_a_bare_type_borrows_no_equations():
    class Bare(bw.SampledBlock, listed=False):
        pass

    assert summary(Bare) == ""
    assert "period" in describe(Bare)


def test_the_manuals_page_is_current():
    page = Path(__file__).parent.parent / "docs" / "blocks.md"
    assert page.read_text(encoding="utf-8") == manual_page(), "run: python docs/make_blocks.py"
