"""The README's and the docs' examples run, their links lead somewhere, and the reference is complete."""

import dataclasses
import re
from pathlib import Path

import pytest

import nbagent
from nbagent import checks, events, testing
from nbagent.notebook.commands import COMMANDS
from nbagent.notebook.config import NBAgent
from tests.support.kernel import Kernel
from tests.support.needs import HAS_GEPA

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|ipython)\n(.*?)^```", re.M | re.S)

# Models are still resolved from their names, so a wrong name fails; only their replies are stood in for.
OFFLINE = """
%load_ext nbagent
def _offline():
    from nbagent.models.http.model import HttpModel
    from nbagent.models.local.model import LocalModel
    from nbagent.testing import ScriptedModel

    for kind in (HttpModel, LocalModel):
        kind.stream = lambda self, request: ScriptedModel(["An answer."]).stream(request)
_offline()
"""


def cells(page):
    """A block is one cell, except that a cell magic starts another."""
    return [cell for _, code in BLOCK.findall(page.read_text()) for cell in re.split(r"\n(?=%%)", code)]


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if cells(page)], ids=lambda page: page.name)
def test_the_examples_run_in_order_in_a_kernel(page):
    if page.name == "improving.md" and not HAS_GEPA:
        pytest.skip("gepa does not run on this Python")
    with Kernel(env={"NBAGENT_RECORDING": "auto"}) as kernel:  # As for a reader, who is not under pytest.
        kernel.run(OFFLINE).check()
        for code in cells(page):
            cell = kernel.run(code)
            assert cell.error is None, f"{code}\n{cell.error}\n{cell.traceback}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_reference_has_every_magic_option_setting_and_public_name():
    text = (ROOT / "docs" / "reference.md").read_text()
    names = [*nbagent.__all__, *testing.__all__, *checks.__all__, *NBAgent.class_own_traits()]
    names += [field.name for field in dataclasses.fields(nbagent.Agent) if field.init]
    names += [kind.__name__ for kind in events.Event.__subclasses__()]
    names += [f"%agent {name}" for name in COMMANDS]
    names += [f"--{option.name}" for command in COMMANDS.values() for option in command.options]
    assert [name for name in names if not re.search(rf"[`\[]{name}[` \]]", text)] == []
