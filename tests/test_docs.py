"""The docs list every pass, and their links lead somewhere."""

import re

import pytest
from harness import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "models/README.md"]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    ("source", "page", "heading"),
    [
        ("passes/pipeline.c", "docs/ir.md", "The passes"),
        ("codegen/plan/lowering.c", "docs/codegen.md", "Lowering"),
    ],
)
def test_the_tables_of_passes_follow_the_source(source, page, heading):
    passes = re.findall(r'\{"([a-z-]+)", [a-z.]', (ROOT / source).read_text())
    section = (ROOT / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    assert passes
    assert re.findall(r"^\| `([a-z-]+)` \|", section, re.M) == list(dict.fromkeys(passes))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
