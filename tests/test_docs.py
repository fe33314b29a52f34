"""The names, files and links in the docs exist, and the API page is complete."""

import inspect
import re
from importlib import import_module

import pytest
from manual import ROOT, page

import mordjax

INTERNAL = {"runtime", "export", "view"}  # The API page says so.
FOLDERS = {file.parent.name for file in ROOT.glob("mordjax/*/__init__.py")}
PACKAGES = ["mordjax", *(f"mordjax.{name}" for name in sorted(FOLDERS - INTERNAL))]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize("package", PACKAGES)
def test_the_api_page_lists_just_the_public_names_with_their_arguments_and_members(package):
    section = page("api").partition(f"## `{package}`\n")[2].partition("\n## ")[0]
    module, listed = import_module(package), set()
    for names, text in re.findall(r"^\| (`.*?) \| (.*) \|$", section, re.MULTILINE):
        for name, arguments in re.findall(r"`(\w+)(?:\((.*?)\))?`", names):
            listed.add(name)
            thing, given = getattr(module, name), re.findall(r"\w+", arguments)
            assert not given or given == list(inspect.signature(thing).parameters)[: len(given)], name
        for member in set(re.findall(r"`\.(\w+)", text)) - {"cfg"}:
            fields = [field for base in thing.__mro__ for field in inspect.get_annotations(base)]
            assert hasattr(thing, member) or member in fields, (name, member)
    assert listed == set(module.__all__) - set(mordjax.__all__ if module is not mordjax else ())


@pytest.mark.parametrize("name", ["paper", "architecture"])
def test_every_function_and_test_that_a_page_points_at_exists(name):
    references = re.findall(r"`([\w/]+\.py)(?:::(\w+))?`", page(name))
    assert len(references) > 15
    for file, defined in references:
        (path,) = [path for top in ("", "mordjax", "tests") if (path := ROOT / top / file).exists()]
        source = path.read_text(encoding="utf-8")
        assert not defined or re.search(rf"^(def|class) {defined}\b", source, re.MULTILINE), defined


def test_the_architecture_page_lists_every_package():
    assert set(re.findall(r"^\| `(\w+)` \|", page("architecture"), re.MULTILINE)) >= FOLDERS


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    links = re.findall(r"\]\((?!https?:)([^)#\s]+)", path.read_text(encoding="utf-8"))
    assert [link for link in links if not (path.parent / link).exists()] == []
