"""One message, spelt for the command line and for Python."""

import ast
import copy
import pickle
import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import refusal

import dimscan
from dimscan import EffectiveRegressor, EffectiveVariables, InputError
from dimscan.messages import (
    Message,
    Option,
    Quote,
    column_option,
    in_python,
    joined,
    spelt,
    storable,
)
from dimscan.wording import cautions, listed, word_list

EFFORT = Message("{--effort:quick}")


@pytest.mark.parametrize(
    ("message", "on_command_line", "from_python"),
    [
        (Message("{--max-rows}"), "--max-rows", "max_rows="),
        (Message("{--max-rows}", max_rows=5000), "--max-rows 5000", "max_rows=5000"),
        (EFFORT, "--effort quick", 'effort="quick"'),
        (Message("{--counts:True}"), "--counts", "counts=True"),
        (Message("{--report:False}"), "--no-report", "report=False"),
        (Message("{--output}", output="a b.csv"), "-o 'a b.csv'", 'output="a b.csv"'),
        (Message("{--exclude}", exclude=["rain"]), '--exclude "rain"', 'exclude="rain"'),
        (Message("{--log}", log=["a", "é"]), "--log 'a,é'", 'log=["a", "é"]'),
        (Message("{--nodata}", nodata=-9999.0), "--nodata -9999", "nodata=-9999"),
        (Message("{--bounds:=-10,35}"), "--bounds=-10,35", "bounds=(-10, 35)"),
        (Message.of(column_option("group", "x, y")), '--group "x, y"', 'group="x, y"'),
        (
            Message.of(Option("nodata", [-9999.0, "none"], "=-9999,none")),
            "--nodata=-9999,none",
            'nodata=[-9999, "none"]',
        ),
    ],
)
def test_an_option_is_spelt_for_its_reader(message, on_command_line, from_python):
    assert (message, spelt(message, in_python)) == (on_command_line, from_python)


def test_a_users_text_is_never_taken_for_an_option():
    name = "{--rank} --effort quick"
    assert spelt(Message("{name}: {count:,}", name=name, count=1000), in_python) == f"{name}: 1,000"


@pytest.mark.parametrize(
    "message",
    [
        "Pass " + EFFORT + ".",
        Message("Pass {option}.", option=EFFORT),
        joined(" ", ["Pass", EFFORT]),
        listed(["a", EFFORT, "b"], most=2),
        word_list([1, EFFORT, "b"]),
        *cautions([{"text": "It is rough.", "fix": EFFORT}]),
        InputError("Pass ", EFFORT).message,
        copy.deepcopy(EFFORT),
        pickle.loads(pickle.dumps(EFFORT)),
    ],
)
def test_an_option_stays_one_in_a_longer_message(message):
    assert "--effort quick" in message
    assert 'effort="quick"' in spelt(message, in_python)


def test_a_stored_message_quotes_nothing_of_the_input():
    message = Message.of("No target", Quote(": Ann, Bob"), ". Pass ", EFFORT)
    assert "Ann" in message
    assert spelt(storable(message), in_python) == 'No target. Pass effort="quick"'


SOURCE = Path(dimscan.__file__).parent
OPTION = re.compile(r"(?<![\w{-])(--[a-z][a-z-]+|-o\b)")
COMMAND = re.compile(r"dimscan [a-z]+( [A-Z]+(\.\.\.)?| -[\w-]+)+")  # dimscan merge SHARD... -o RUN
# Why a column was left out, as summary.json stores it.
REASONS = {
    "--given",
    "--exclude",
    "not in --columns",
    "--label",
    "--mask",
    "--missing drop-columns",
    "--target",
}
# These are notes on the tables that `explain` writes.
IN_FILES = re.compile(r"encode --errors gives every row's error|--repeats, its least correlation")


def code_in(path):
    """Each node of its syntax tree, but for docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
    docstrings = {id(each.value) for each in nodes if isinstance(each, ast.Expr)}
    return [each for each in nodes if not (is_text(each) and id(each) in docstrings)]


def is_text(node):
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def templates_in(nodes):
    makers = ("Message", "InputError.of", "DimscanError.of")
    calls = (each for each in nodes if isinstance(each, ast.Call) and each.args)
    return [each.args[0] for each in calls if ast.unparse(each.func) in makers]


def test_no_template_is_an_f_string():
    """A user's text in one could be taken for a field."""
    assert not [
        f"{path.relative_to(SOURCE)}:{template.lineno}"
        for path in SOURCE.rglob("*.py")
        for template in templates_in(code_in(path))
        if any(isinstance(each, ast.JoinedStr) for each in ast.walk(template))
    ]


def test_an_option_is_named_only_as_data_or_in_a_whole_command():
    found = []
    for path in sorted(SOURCE.rglob("*.py")):
        if (place := path.relative_to(SOURCE)).parts[0] in ("cli", "report", "messages.py"):
            continue
        nodes = code_in(path)
        templates = {id(part) for each in templates_in(nodes) for part in ast.walk(each)}
        for node in filter(is_text, nodes):
            is_unread_field = "{--" in node.value and id(node) not in templates
            rest = "" if node.value in REASONS else IN_FILES.sub("", COMMAND.sub("", node.value))
            if is_unread_field or OPTION.search(rest):
                found.append(f"{place}:{node.lineno}: {node.value}")
    assert not found, "\n".join(found)


def test_python_users_see_arguments_where_the_command_line_has_options(rng, tmp_path, capsys):
    np.save(path := tmp_path / "x.npy", rng.normal(size=(300, 3)))
    said = refusal(capsys, "fit", path, "-o", tmp_path / "run", "--encoder=pca", "--target=x1")
    assert "Leave out --encoder pca or --target." in " ".join(said.split())
    with pytest.raises(InputError, match=r'Leave out encoder="pca" or target=\.'):
        dimscan.fit(path, tmp_path / "run", encoder="pca", target="x1")
    for fit in (
        partial(dimscan.fit, output=tmp_path / "run", effort="fast"),
        EffectiveVariables(effort="fast").fit,
    ):
        with pytest.raises(InputError, match=r'^effort="fast" is not valid'):
            fit(np.load(path))


def test_a_warning_names_what_its_reader_can_pass(rng, tmp_path):
    table = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    with pytest.warns(UserWarning) as by_verb:  # noqa: PT030 - all of them are read
        dimscan.fit(table, tmp_path, target=2 * table.a.rename("y"), effort="instant", report=False)
    with pytest.warns(UserWarning) as by_estimator:  # noqa: PT030
        EffectiveRegressor(effort="instant").fit(table, 2 * table.a)
    for caught, advice in ((by_verb, 'pass exclude="a".'), (by_estimator, 'pass X without "a".')):
        said = " ".join(str(each.message) for each in caught)
        assert advice in said
        assert not OPTION.search(said)
