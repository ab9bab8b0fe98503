"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from support import TESTS

from ptmpi.cli.main import main

ROOT = TESTS.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [
        pytest.param(block, id=page.name)
        for page in PAGES
        for block in pattern.findall(page.read_text())
    ]


@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples_print_a_result_with_no_warning(code, capsys):
    exec(code, {"__name__": "example"})
    output = capsys.readouterr().out
    assert output
    assert "Warning" not in output


@pytest.mark.parametrize("commands", blocks("sh"))
def test_commands_succeed(commands):
    Path("examples").symlink_to(ROOT / "examples")
    for command in commands.splitlines():
        program, *arguments = shlex.split(command, comments=True)
        assert (program, main(arguments)) == ("ptmpi", 0)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()
