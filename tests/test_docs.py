"""Every example in the README and the docs runs, and prints what the page shows."""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run_python(block, namespace, page, line):
    test = doctest.DocTestParser().get_doctest(block, namespace, page.name, str(page), line)
    assert test.examples, f"{page.name}, line {line}: write the example with >>>"
    failures = []
    doctest.DocTestRunner(optionflags=FLAGS).run(test, out=failures.append, clear_globs=False)
    assert not failures, "".join(failures)
    namespace.update(test.globs)


def run_console(block):
    environment = {**os.environ, "COLUMNS": "100", "PYTHONUTF8": "1"}
    for example in re.split(r"^\$ ", block.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
        command, _, expected = example.partition("\n")
        arguments = [sys.executable, "-m", *shlex.split(command, comments=True)]
        process = subprocess.run(arguments, capture_output=True, encoding="utf-8", env=environment)
        assert process.returncode == 0, f"{command}\n{process.stderr}"
        is_match = doctest.OutputChecker().check_output(expected, process.stdout, FLAGS)
        assert is_match, f"{command} printed:\n{process.stdout}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_print_what_the_page_shows(page, examples, tmp_path, monkeypatch):
    shutil.copytree(examples, tmp_path, dirs_exist_ok=True)
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {}
    for block in BLOCK.finditer(text):
        if block[1] == "python":
            run_python(block[2], namespace, page, text.count("\n", 0, block.start(2)))
        else:
            run_console(block[2])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
