"""One message, spelt for the command line and for Python."""

import copy
import pickle

import pytest

from dimscan import InputError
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
