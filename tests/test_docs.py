"""The manual is true: its examples run, its diagrams load and its links lead somewhere."""

import json
import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

import matplotlib
import pytest
from click.testing import CliRunner
from matplotlib import pyplot

import blockwire as bw
from blockwire.cli import main
from blockwire.graph import registry
from blockwire.graph.files import shipped
from blockwire.solvers import SOLVERS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

FENCE = re.compile(r"^(?P<indent> *)```(?P<language>\w*)(?P<info>[^\n]*)\n(?P<text>.*?)^ *```", re.M | re.S)
SHELLS = ("console", "bash", "sh", "shell")


@pytest.fixture
def reader(tmp_path, monkeypatch):
    """The names of a new Python session in an empty folder. What it registers is forgotten afterwards."""
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "reader", session := ModuleType("reader"))
    tables = registry._types, SOLVERS
    before = registry.block_types(), dict(SOLVERS)
    yield vars(session)
    pyplot.close("all")
    for table, entries in zip(tables, before, strict=True):
        table.clear()
        table.update(entries)


def commands_in(text):
    """The words of each `blockwire` command, and the lines shown after it if it has a prompt."""
    lines = text.replace("\\\n", " ").splitlines()
    for number, line in enumerate(lines):
        for command in line.removeprefix("$ ").split(" && "):
            if found := re.match(r"(?:\S*/)?blockwire( .*)", command):
                shown = "\n".join(lines[number + 1 :]).partition("\n$ ")[0] if line.startswith("$ ") else ""
                yield shlex.split(found[1], comments=True), "" if shown.startswith("$ ") else shown


def run_command(words, shown, place):
    """Output that the page shows must be what is printed, but for numbers, and `...` for any lines."""
    words, target = (words[:-2], words[-1]) if words[-2:-1] == [">"] else (words, None)
    outcome = CliRunner().invoke(main, words, catch_exceptions=False)
    assert bool(outcome.exit_code) == ("Error:" in shown), f"{place}: {outcome.output}"
    if target:
        Path(target).write_bytes(outcome.stdout_bytes)

    def wording(text):
        return " ".join(re.sub(r"-?\d[\d.,e+-]*", "0", text).split())

    for stretch in shown.split("..."):
        assert wording(stretch) in wording(outcome.output), f"{place} prints:\n{outcome.output}"


def load_diagram(text, info):
    """A block that opens with ```json title="name.json" is also saved under that name."""
    if named := re.search(r'title="(.+)"', info):
        Path(named[1]).write_text(text, encoding="utf-8")
    if text.lstrip().startswith("{") and '"version"' in text and '"blocks"' in text:
        assert bw.Diagram.from_dict(json.loads(text)).blocks


@each_page
def test_examples_run(page, reader):
    source = page.read_text(encoding="utf-8")
    assert source.strip()
    for fence in FENCE.finditer(source):
        line = source.count("\n", 0, fence.start("text"))
        text = re.sub(f"(?m)^{fence['indent']}", "", fence["text"])
        if fence["language"] == "python":
            exec(compile("\n" * line + text, str(page), "exec"), reader)
        elif fence["language"] in SHELLS:
            for words, shown in commands_in(text):
                run_command(words, shown, f"{page.name}:{line}")
        else:
            load_diagram(text, fence["info"])


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ +(.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.strip().lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_resolve(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for link in re.findall(r"\]\(([^)\s]+)\)", text) + re.findall(r'(?:src|href)="([^"]+)"', text):
        if not re.match(r"\w+:", link):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {link}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {link}"


def test_the_gallery_shows_every_shipped_diagram():
    assert set(shipped()) <= anchors(ROOT / "docs/gallery.md")


def test_the_commands_page_has_every_command_and_option():
    text = (ROOT / "docs/command.md").read_text(encoding="utf-8")
    for name, command in main.commands.items():
        assert f"blockwire {name}" in text
        options = [flag for option in command.params for flag in option.opts if flag.startswith("--")]
        assert [flag for flag in options if not re.search(rf"{flag}(?![\w-])", text)] == []


def test_ci_runs_the_readmes_test_command():
    command = re.search(r"python3 -m venv .*pytest -n auto", (ROOT / ".ci/run").read_text())[0]
    assert command in (ROOT / "README.md").read_text(encoding="utf-8")
