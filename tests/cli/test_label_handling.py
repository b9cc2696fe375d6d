"""Any label can be given as an argument, and is printed literally."""

import csv
import re
import shlex
import sys
from functools import partial

import pandas as pd
import pytest
from rich.cells import cell_len

import likelier as lk

NAMES = ["a=b", "x, y", "two arguments", "<5", "[bold]n[/bold]", "(n]", "-s", "--json", "기침 여부"]
STATES = [
    "<=5",
    "a=1",
    "p, q",
    "r|s",
    "u:1",
    "two arguments",
    "[red]",
    "(1, 2]",
    "-lo",
    "--hi",
    "예",
]
STYLES = re.compile(r"\x1b\[(?:0|1|2|36|1;31)m")
approx = partial(pytest.approx, rel=1e-12)  # A few roundings.


def write_csv(path, columns):
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])


@pytest.mark.parametrize("name", NAMES)
def test_labels_with_special_characters_are_parsed(cli, name):
    write_csv(
        "t.csv", {name: STATES * 3, "which": [f"s{index}" for index in range(len(STATES))] * 3}
    )
    cli.run("fit t.csv -s joint -e mle -o t.likelier")
    for index, state in enumerate(STATES):
        observation = shlex.quote(f"{name}={state}")
        assert (
            cli.run_json(f"ask t.likelier which --no-interval -- {observation}")["best"]
            == f"s{index}"
        )
    assert cli.run_json(f"ask t.csv -s naive -- {shlex.quote(name)} which=s2")["best"] == "p, q"
    joint = cli.run_json(f"ask t.csv -s joint -- {shlex.quote(name + ',which')}")
    assert joint["variables"] == [name, "which"]


def test_states_with_separators_are_parsed_in_sets_and_likelihoods(cli):
    write_csv("t.csv", {"x, y": ["r|s", "p, q", "u:1"] * 3})
    command = "ask t.csv 'x, y' -e mle"
    assert cli.run_json(f"{command} 'x, y=r|s|p, q'")["probabilities"]["r|s"] == approx(1 / 2)
    assert cli.run_json(f"{command} 'x, y=u:1:3|r|s:1|p, q:0'")["probabilities"]["u:1"] == approx(
        3 / 4
    )


def test_joint_states_have_distinct_json_keys(cli):
    write_csv("t.csv", {"a": ["x, y", "x"], "b": ["z", "y, z"]})
    assert len(cli.run_json("ask t.csv a,b -s joint")["probabilities"]) == 4


def test_lists_of_columns_are_quoted_as_in_csv(cli):
    write_csv("t.csv", {name: ["p", "q"] * 3 for name in NAMES})
    result = cli.run_json("""fit t.csv --columns '-s,"x, y"' --states '"-s"=p,q,r' -o t.likelier""")
    assert result["variables"] == {"x, y": ["p", "q"], "-s": ["p", "q", "r"]}


def test_bin_is_selected_by_its_label(cli):
    command = "ask heart.csv disease -s naive --bins age=40,60"
    for label, number in (("(40, 60]", 50), ("<=40", 30), (">60", 70)):
        assert cli.run_json(f"{command} 'age={label}'") == cli.run_json(f"{command} age={number}")


@pytest.mark.parametrize(
    "command",
    [
        "fit t.csv -o t.likelier",
        "ask t.csv t --explain --compare --next --sensitivity",
        "ask t.csv t --json",
        "ask t.csv t t=unknown",
        "marginals t.likelier",
        "most-probable t.likelier",
        "show t.likelier t --arcs",
        "sample t.likelier",
        "predict t.likelier t.csv -t t --carry-all",
    ],
)
def test_labels_are_not_interpreted_as_markup_or_escape_sequences(
    cli, emulate_terminal, monkeypatch, command
):
    markup, escapes = "[red]y[/]:smile:", "\x1b]0;title\x07\x9b2J\u202e"
    write_csv("t.csv", {"t": [markup, markup, escapes] * 9, f"[/x]{escapes}": ["a", "a", "b"] * 9})
    lk.fit("t.csv").save("t.likelier")
    emulate_terminal(200)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    _, stdout, stderr = cli.try_run(command)
    output = STYLES.sub("", stdout + re.sub(r"(?s).*\x1b\[2K", "", stderr))
    assert markup in output
    assert not set(output) & set("\x1b\x07\x9b\u202e")


def test_cp949_table_is_read_and_wide_characters_are_aligned(cli, directory):
    rows = [f"{20 + n},5;{['예', '아니오 '][n % 2]};{['독감', 'cold'][n % 2]}" for n in range(40)]
    text = "\n".join(["환자 목록", "", "나이;기침 여부;진단", *rows, "모름;예;독감"])
    (directory / "k.csv").write_bytes(text.encode("cp949"))
    command = "ask k.csv 진단 '기침 여부=예' 나이=33.5 --encoding cp949 --missing 모름"
    assert cli.run_json(command)["best"] == "독감"
    _, stdout, stderr = cli.run(command)
    assert len({cell_len(row) for row in stdout.splitlines()[1:]}) == 1
    assert "line 3" in stderr


def test_workbook_sheet_is_selected_by_name(cli):
    with pd.ExcelWriter("book.xlsx") as book:
        pd.read_csv("lawn.csv").to_excel(book, sheet_name="lawn", index=False)
        pd.read_csv("meningitis.csv").to_excel(book, sheet_name="ward", index=False)
    assert "--sheet" in cli.run("fit book.xlsx -o m.likelier").stdout
    assert cli.run_json("fit book.xlsx --sheet ward -o m.likelier")["rows"] == 10


@pytest.mark.parametrize("width", [60, 80, 120])
@pytest.mark.parametrize(
    "command",
    [
        "ask heart.likelier chest_pain age=61 sex=male --explain --compare --next --sensitivity",
        "ask heart.likelier chest_pain,thallium",
        "marginals heart.likelier",
        "show heart.likelier",
        "show heart.likelier age",
    ],
)
def test_numbers_and_bars_are_not_split_at_any_terminal_width(
    cli, emulate_terminal, command, width
):
    piped = cli.run(command).stdout
    emulate_terminal(width)
    output = STYLES.sub("", cli.run(command).stdout)
    assert max(map(cell_len, output.splitlines())) <= width
    numbers = r"[\d.]+%|\d+\.\d+|\(\d+/\d+\)"
    assert set(re.findall(numbers, output)) == set(re.findall(numbers, piped))
    bars = "[█▉▊▋▌▍▎▏·]+"
    assert len(re.findall(bars, output)) == len(re.findall(bars, piped))
