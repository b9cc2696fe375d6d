import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

import likelier as lk
from likelier.cli.app import run


class CommandResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


class CommandRunner:
    """Runs a shell-quoted command in this process."""

    def __init__(self, capsys):
        self._capsys = capsys

    def try_run(self, command):
        exit_code = run(shlex.split(command))
        return CommandResult(exit_code, *self._capsys.readouterr())

    def run(self, command):
        """Run a command that must succeed."""
        result = self.try_run(command)
        assert result.exit_code == 0, result.stderr
        return result

    def run_json(self, command):
        """Run a command with --json, and return the one strict-JSON object that it prints."""
        options, separator, arguments = command.partition(" -- ")
        stdout = self.run(f"{options} --json{separator}{arguments}").stdout
        result = json.loads(stdout, parse_constant=pytest.fail)
        assert isinstance(result, dict)
        return result

    def get_error(self, command):
        """Run a command that must fail, and return its one error message."""
        exit_code, stdout, stderr = self.try_run(command)
        assert exit_code in (1, 2)
        assert stdout == ""
        (message,) = (line for line in stderr.splitlines() if not line.startswith("Compiling"))
        assert message.startswith("Error: ")
        return message


def build_distribution(probability):
    return {"yes": probability, "no": 1 - probability}


def build_cpt(parents, probabilities):
    return lk.given(parents, {key: build_distribution(p) for key, p in probabilities.items()})


@pytest.fixture(scope="session")
def template_directory(examples, tmp_path_factory):
    """The example tables, with models and small files made from them."""
    directory = tmp_path_factory.mktemp("template")
    shutil.copytree(examples, directory, dirs_exist_ok=True)
    heart, columns = directory / "heart.csv", ["age", "sex", "chest_pain"]
    lk.fit(heart, "disease", structure="tan").save(directory / "heart.likelier")
    ensemble = lk.fit(heart, "disease", structure="ensemble", columns=columns)
    ensemble.save(directory / "ensemble.likelier")
    shutil.copy(Path(__file__).parents[1] / "ensemble" / "version_1.likelier.gz", directory)
    wet = {("yes", "yes"): 0.99, ("yes", "no"): 0.8, ("no", "yes"): 0.9, ("no", "no"): 0.0}
    lawn = {
        "cloudy": build_distribution(0.5),
        "rain": build_cpt("cloudy", {"yes": 0.8, "no": 0.2}),
        "sprinkler": build_cpt("cloudy", {"yes": 0.1, "no": 0.5}),
        "wet": build_cpt(["rain", "sprinkler"], wet),
    }
    lk.build_network(lawn).save(directory / "lawn.bif")
    lk.load(directory / "lawn.bif").sample(400).save(directory / "lawn.csv")
    (directory / "new.csv").write_text("id,age,sex,ecg\n7,50,male,odd\n8,,female,normal\n")
    (directory / "costs.csv").write_text("action,yes,no\ntreat,1,3\nwait,10,0\n")
    return directory


@pytest.fixture(autouse=True)
def directory(template_directory, tmp_path, monkeypatch):
    """The working directory: a copy of `template_directory` for one test."""
    shutil.copytree(template_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE", "NO_COLOR", "COLUMNS"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.fixture
def cli(capsys):
    return CommandRunner(capsys)


@pytest.fixture
def emulate_terminal(monkeypatch):
    """A function that makes Rich write as to a terminal of the given width."""

    def set_environment(width):
        for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": width}.items():
            monkeypatch.setenv(name, str(value))

    return set_environment


@pytest.fixture
def start_process():
    """A function that starts a command in a subprocess, with extra environment variables."""
    processes = []

    def start_command(command, **environment):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        arguments = [sys.executable, "-m", "likelier", *shlex.split(command)]
        processes.append(subprocess.Popen(arguments, env=os.environ | environment, **pipes))
        return processes[-1]

    yield start_command
    for process in processes:
        with process:
            process.kill()
