"""Reports, read as text and opened in a real browser."""

import os
import shutil
from importlib.util import find_spec

import numpy as np
import pytest
from kit import block, equations, file

import blockwire as bw
from blockwire.scope.marks import Axis, Chart, Dots
from blockwire.scope.zooming import figures

MARKUP = "</script><b id=mine>$x$ &amp; <a href='x'>y</a><!--"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    blocks = {
        "wave": block("Sine", omega="speed"),
        "edge": block("Crossing", level=0.5),
        "wide": block("Sine", omega=np.arange(1.0, 41).tolist()),
        "k": equations("d/dt x = -x * (x < 2)", initial={"x": 1}),
    }
    panels = [
        {"signals": ["wave", "k.x"], "label": MARKUP, "legend": [MARKUP, "_second"]},
        {"signals": ["k.x"], "log": True},
        {"signals": ["wide"]},
        {"signals": ["wide"], "style": "band"},
        {"signals": ["edge"], "legend": [MARKUP]},
        {"signals": ["k.x"], "x": "wave"},
        {"signals": ["wide"], "style": "final"},
    ]
    described = file("wave>edge", **blocks) | {
        "name": MARKUP,
        "description": MARKUP,
        "parameters": {"speed": 1},
        "plot": {"time_label": MARKUP, "panels": panels},
    }
    simulation = bw.Simulation(bw.Diagram.from_dict(described), until=10, solver="dopri5", rtol=1e-5)
    simulation.set("speed", 2.75)
    result, path = simulation.run(), tmp_path_factory.mktemp("report") / "r.html"
    result.report(path)
    return result, path


@pytest.fixture(scope="module")
def page(report):
    """The report, with a list of all that it asked for or complained of."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (chromium and find_spec("playwright")):
        is_required = os.environ.get("CI") == "true" and os.environ.get("BLOCKWIRE_BROWSER_TESTS") == "1"
        (pytest.fail if is_required else pytest.skip)("needs Chromium and playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(offline=True, viewport={"width": 1200, "height": 2000})
        page.heard = []
        page.on("request", lambda request: request.url.startswith("data:") or page.heard.append(request.url))
        page.on("pageerror", page.heard.append)
        page.on("console", lambda message: message.type == "error" and page.heard.append(message.text))
        page.goto(report[1].as_uri())
        page.wait_for_selector(".barlayer .point")
        yield page
        browser.close()


def test_the_text_of_a_report_holds_no_markup_of_the_users(report):
    text = report[1].read_text("utf-8")
    assert "<svg" in text
    assert "<b id=mine>" not in text
    assert "<a href='x'>" not in text


def test_very_many_events_become_a_picture_that_misses_none():
    t = np.linspace(0, 1, 20_000)
    rows = np.where(np.arange(len(t)) == 10_000, 9, 0)
    chart = Chart(Axis(), Axis(), [Dots(t, rows, "#000000", rows=10, are_events=True)])
    z = figures([chart])[0][0].data[0].z
    assert z.sum(axis=1).tolist() == [z.shape[1], *[0] * 8, 1]


def test_a_report_of_nothing_still_has_its_drawing(tmp_path):
    bw.simulate(bw.Diagram.from_dict(file(wave=block("Sine"))), until=1, record=[]).report(
        tmp_path / "r.html"
    )
    assert ">wave<" in (tmp_path / "r.html").read_text("utf-8")


def test_the_page_draws_everything_and_asks_for_nothing(page, report):
    assert page.heard == [report[1].as_uri()]
    assert page.locator(".js-plotly-plot").count() == 3
    assert page.locator(".strips .hm image").count() == 1
    assert page.locator(".barlayer .point").count() == 40
    assert "Crossing" in page.locator(".drawing svg").text_content()
    assert "speed\t2.75" in page.inner_text("#parameters")
    assert "(x < 2)" in page.inner_text("#parameters")
    assert f"steps\t{report[0].statistics.steps}" in page.inner_text("#solver")
    assert "rtol\t1e-05" in page.inner_text("#solver")


def test_the_page_shows_the_users_text_as_it_was_typed(page):
    assert page.locator("#mine, .plot a").count() == 0
    assert page.title() == page.inner_text("h1") == MARKUP
    for selector in (".ytitle", ".x5title", ".y5tick text", ".legendtext"):
        assert page.locator(f".strips {selector}").first.text_content() == MARKUP
    assert "_second" in page.locator(".strips .legendtext").all_text_contents()


def test_dragging_on_one_strip_zooms_them_all(page):
    strip = page.locator(".strips .nsewdrag").first
    strip.scroll_into_view_if_needed()
    box = strip.bounding_box()
    page.mouse.move(box["x"] + 0.2 * box["width"], box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.5 * box["width"], box["y"] + box["height"] / 2, steps=3)
    page.mouse.up()
    ranges = page.locator(".strips").evaluate(
        "plot => ['', 2, 3, 4, 5].map(n => plot.layout['xaxis' + n].range)"
    )
    np.testing.assert_allclose(ranges, [[2, 5]] * 5, atol=0.05)
