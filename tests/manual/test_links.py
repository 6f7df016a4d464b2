"""Every relative link in the manual, and every page that the code names, leads somewhere."""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

from tests.support import tools

ROOT = Path(__file__).parents[2]
_FENCED = re.compile(r"(?ms)^ *(`{3,}).*?^ *\1")
_LINK = re.compile(r"\]\(([^)\s]+)[^)]*\)|^\[[^]]+\]: +(\S+)", re.MULTILINE)
_NAMED_PAGE = re.compile(r"(?<![\w/])docs/[\w/-]+\.md(?:#[\w-]+)?")


def _prose(page):
    return _FENCED.sub("", page.read_text("utf-8"))


def _anchors(page):
    """The anchors that GitHub gives to the page's headings."""
    seen = Counter()
    for heading in re.findall(r"(?m)^#+ +(.*?) *$", _prose(page)):
        text = re.sub(r"\]\([^)]*\)", "", heading).lower()
        anchor = re.sub(r"[^\w -]", "", text).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def _leads_somewhere(link, page):
    path, _, anchor = unquote(link).partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in _anchors(target))


def _broken_links(page):
    text = re.sub(r"`[^`]*`", "", _prose(page))
    links = (inline or defined for inline, defined in _LINK.findall(text))
    relative = (link for link in links if not re.match(r"[a-z]+:", link))
    return [link for link in relative if not _leads_somewhere(link, page)]


def test_the_check_tells_good_links_from_broken_ones(tmp_path):
    good = "[a](b.md) [`a`](b.md#the-x_y-flag) [a](#top) [a](#top-1) [a](https://example.org)"
    pages = {
        "a.md": f"# Top\n# Top\n{good} `f[1](x)` [a](c.md) [a\nb](b.md#comment) [a](#end)",
        "b.md": "## The `x_y` flag?\n```sh\n# comment\n```\n",
    }
    tools.write_files(tmp_path, pages)
    assert _broken_links(tmp_path / "a.md") == ["c.md", "b.md#comment", "#end"]


def test_links_in_the_manual():
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    broken = [f"{page.relative_to(ROOT)}: {link}" for page in pages for link in _broken_links(page)]
    assert not broken, "\n".join(broken)


def test_pages_that_the_code_names():
    named = [
        (file, link)
        for file in tools.run("git", "grep", "-lI", "docs/.*[.]md", cwd=ROOT).splitlines()
        for link in _NAMED_PAGE.findall((ROOT / file).read_text("utf-8"))
    ]
    assert named
    assert not [each for each in named if not _leads_somewhere(each[1], ROOT / "README.md")]
