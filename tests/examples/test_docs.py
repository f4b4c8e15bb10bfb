"""The docs' generated pages and relative links."""

import re
import runpy

from helpers import ROOT_DIRECTORY

DOCS_DIRECTORY = ROOT_DIRECTORY / "docs"


def test_settings_page_is_up_to_date(monkeypatch):
    monkeypatch.syspath_prepend(DOCS_DIRECTORY)
    blocks = runpy.run_path(str(DOCS_DIRECTORY / "regenerate.py"))["generate_settings_blocks"]()
    page = (DOCS_DIRECTORY / "settings.md").read_text(encoding="utf-8")
    assert all(block in page for _, block in blocks), "run: python docs/regenerate.py settings"


def test_relative_link_targets_exist():
    for page in ROOT_DIRECTORY / "README.md", *DOCS_DIRECTORY.glob("*.md"):
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_development_pages_stage_example_runs(working_directory):
    page = (ROOT_DIRECTORY / "docs/development.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (working_directory / "example.py").write_text(example, encoding="utf-8")
    assert runpy.run_path("example.py")["totals"].any()
