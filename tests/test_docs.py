"""The manual against the product, and against itself."""

import inspect
import re
from pathlib import Path

import pytest
import typer

import dimscan
from dimscan.cli.app import app
from dimscan.read_options import DataKeywords

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)}" not in readme] == []


def test_the_reference_names_every_command_flag_and_public_name():
    reference, commands = (ROOT / "docs/reference.md").read_text(), typer.main.get_command(app)
    words = set(re.findall(r"[\w-]+", reference))
    flags = [each.opts for command in commands.commands.values() for each in command.params]
    assert [opts for opts in flags if opts[0].startswith("-") and not words & set(opts)] == []
    assert {*commands.commands, *dimscan.__all__} <= words


@pytest.mark.parametrize(
    "name", ["fit", "scan", "EffectiveVariables", "EffectiveRegressor", "EffectiveClassifier"]
)
def test_a_docstring_lists_every_parameter(name):
    described = getattr(dimscan, name)
    section = inspect.getdoc(described).partition("Parameters\n")[2]
    entries = [line.partition(" : ")[0] for line in section.splitlines() if line[:1].strip()]
    assert set(inspect.signature(described).parameters) <= set(
        re.findall(r"\w+", " ".join(entries))
    )
    if name == "fit":
        assert set(DataKeywords.__annotations__) <= set(re.findall(r"\w+", section))
