import json
from itertools import count

import pytest

import likelier as lk
from likelier.cli import progress
from likelier.core.diagnostics import report_progress
from likelier.kernels.jit import compile_helper


def test_compilation_is_announced_once(cli, emulate_terminal, monkeypatch):
    def load_with_progress(*_, load=lk.load, **__):
        for _ in range(2):
            compile_helper(lambda: 1).compile(())
        return load("lawn.bif")

    monkeypatch.setattr(lk, "load", load_with_progress)
    _, stdout, stderr = cli.run("show lawn.bif")
    assert (stdout.count("Compiling"), stderr.count("Compiling")) == (0, 1)
    emulate_terminal(80)
    assert "Compiling" in cli.run("show lawn.bif").stderr.partition("\n")[2]


@pytest.mark.parametrize("is_terminal", [False, True])
def test_long_task_shows_progress_on_stderr(cli, emulate_terminal, monkeypatch, is_terminal):
    def load_with_progress(*_, load=lk.load, **__):
        for completed in range(1, 4):
            report_progress("Counting", completed, 3)
        return load("lawn.bif")

    if is_terminal:
        emulate_terminal(80)
    monkeypatch.setattr(lk, "load", load_with_progress)
    assert "Counting" not in cli.run("show lawn.bif").stderr
    monkeypatch.setattr(progress, "monotonic", count(step=10).__next__)
    _, stdout, stderr = cli.run("show lawn.bif --json")
    assert " of 3" in stderr
    assert json.loads(stdout)["arcs"]
