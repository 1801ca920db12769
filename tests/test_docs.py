"""The docs list every pass, their recipes compile, and their links lead somewhere."""

import re
import subprocess
import textwrap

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


def test_the_recipes_that_are_whole_files_compile():
    blocks = re.findall(r"```c\n(.*?)```", (ROOT / "docs/contributing.md").read_text(), re.S)
    files = [textwrap.dedent(block) for block in blocks if block.lstrip().startswith("#include")]
    assert len(files) == 3
    for source in files:
        command = ["cc", "-std=c11", "-Wall", "-Werror", "-fsyntax-only", f"-I{ROOT}", "-xc", "-"]
        subprocess.run(command, input=source, text=True, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
