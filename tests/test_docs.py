"""The docs list every pass, and their links lead somewhere."""

import re

import pytest
from harness import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "models/README.md"]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_table_of_passes_follows_the_pipeline():
    pipeline = re.findall(r'^ +\{"([a-z-]+)",', (ROOT / "passes/pipeline.c").read_text(), re.M)
    section = (ROOT / "docs/ir.md").read_text().split("\n## The passes\n")[1].split("\n## ")[0]
    assert pipeline
    assert re.findall(r"^\| `([a-z-]+)` \|", section, re.M) == list(dict.fromkeys(pipeline))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
