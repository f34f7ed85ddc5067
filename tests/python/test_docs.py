"""The manual against the tree: its links, its list of pages, the paths and code that it quotes, and the API's page."""

import re

import pytest

from harness import ROOT

README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").glob("*.md"))
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)

every_page = pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)


def read(path):
    return path.read_text(encoding="utf-8")


def prose(page):
    return FENCED.sub("", read(page))


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [target for target in targets if "://" not in target]


def anchors(page):
    """As GitHub makes them from headings: a repeated one gets -1, -2 and so on."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {f"{name}-{names[:i].count(name)}" if name in names[:i] else name for i, name in enumerate(names)}


@every_page
def test_links_resolve(page):
    def resolves(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if not resolves(link)] == []


@every_page
def test_named_paths_exist(page):
    """A path with capitals, such as tests/fuzz/cases/TARGET/, is a pattern."""
    paths = re.findall(r"(?<![\w./-])(?:src|tests|tools|bench|scripts|bindings|cmake)/[\w./-]*[\w/]", read(page))
    assert [path for path in paths if path.islower() and not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page():
    manual = read(README).partition("\n## Manual\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| \[.*?\]\(docs/([\w-]+\.md)\)", manual, re.MULTILINE)
    assert sorted(rows) == sorted(page.name for page in PAGES)


def test_the_reference_has_the_whole_api():
    header = re.sub(r"/\*.*?\*/", "", read(ROOT / "include/dunnock/dunnock.h"), flags=re.DOTALL)
    statuses = re.search(r"enum dnk_status \{(.*?)\}", header, re.DOTALL)[1]
    page = read(ROOT / "docs/api.md")
    assert set(re.findall(r"\bdnk_\w+", page)) == set(re.findall(r"\bdnk_\w+", header))
    assert set(re.findall(r"DNK_\w+", statuses)) <= set(re.findall(r"DNK_\w+", page)) <= set(re.findall(r"\w+", header))


def test_the_walk_through_quotes_the_source():
    def squeezed(text):
        return "".join(text.split())

    page = ROOT / "docs/extending.md"
    paths = re.findall(r"`((?:src|tests)/[\w/]+\.(?:c|h|py))`", read(page))
    source = squeezed("".join(read(ROOT / path) for path in paths))
    quotes = [code for language, code in FENCED.findall(read(page)) if language == "c"]
    names = re.findall(r"`(\w+)` (?:in|of)\s+`(?:src|tests)/", read(page))
    assert quotes and names
    assert [quote for quote in quotes + names if squeezed(quote) not in source] == []
