import dataclasses
import inspect
import json
import re
import shlex
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import COMMAND, cli, refusal, write_raster
from typer.core import TyperOption
from typer.main import get_command

import dimscan
from dimscan.cli import terminal
from dimscan.cli.app import app
from dimscan.cli.terminal import CommandProgress, TerminalProgress, TimeLeft
from dimscan.messages import Message
from dimscan.read_options import DataKeywords, ReadOptions
from dimscan.settings import ScanSettings, parse_tolerance

QUICK = ["--depths", "0", "--latents", "3", "--points", "5", "--t-min", "1e-3", "--steps", "600"]


@pytest.fixture
def table(surface, tmp_path):
    path = tmp_path / "sites.csv"
    header = 'a,b,[red]c,"d,e",[b]\x1b[2Jf'
    values = surface[:1000, :5] * [1, 1, 1, 1, 0]
    np.savetxt(path, values, delimiter=",", header=header, comments="")
    return path


@pytest.mark.slow
def test_a_scan_prints_table_one_and_keeps_notices_apart(table, tmp_path):
    excluded = ["--exclude", '[red]c,"d,e"']
    result = cli("scan", table, "-o", tmp_path / "run", *QUICK, *excluded, "--tolerance", "30%")
    assert result.returncode == 0
    summary = dimscan.load(tmp_path / "run").summary
    assert summary["features"] == ["a", "b"]
    assert re.search(r"30% +5% +1% +0.5% +0.1% +0.01% +0.001%", result.stdout)
    for label, key in (("PCA", "pca"), ("VAE, depth 0", "vae")):
        counts = " +".join(str(row[key] or "-") for row in summary["effective_dimension"])
        assert re.search(f"^{label} +{counts}", result.stdout, re.MULTILINE)
    assert r"left out (constant in the training rows): [b]\x1b[2Jf." in result.stderr
    assert "left out" not in result.stdout


def test_a_fit_prints_its_answer_and_a_command_that_gives_the_variables(surface, tmp_path):
    np.savetxt(tmp_path / "my sites.csv", surface[:100, :3], delimiter=",", header="a,b,c")
    result = cli("fit", "my sites.csv", "-o", "run", "--tolerance", "30%", cwd=tmp_path)
    table = dimscan.load(tmp_path / "run").summary["effective_dimension"]
    counts = " +".join(str(row["best"]) for row in table)
    assert re.search(f"^dimscan +{counts}", result.stdout, re.MULTILINE)
    assert "too few to learn curvature" in result.stdout
    command = shlex.split(result.stdout.partition("For the variables: dimscan ")[2])
    assert cli(*command, cwd=tmp_path).returncode == 0
    codes = np.loadtxt(tmp_path / "codes.csv", delimiter=",", skiprows=1, ndmin=2)
    assert codes.shape == (100, table[0]["best"])


def test_inspect_shows_what_would_be_used_and_loads_no_jax(tmp_path):
    (path := tmp_path / "a.csv").write_text("a;b;kind;flat\n1,5;2;x;7\n2,5;6;y;7\n-999;1;z;7\n")
    command = [
        sys.executable,
        "-X",
        "importtime",
        *COMMAND[1:],
        "inspect",
        path,
        "--nodata",
        "-999",
        "--missing=drop",
    ]
    result = subprocess.run([*command, "--json"], capture_output=True, text=True, check=True)
    assert not re.search(r"\| +(jax|xarray|matplotlib|sklearn)$", result.stderr, re.MULTILINE)
    expected = {"rows": 2, "features": ["a", "b"], "mean": [2, 4], "std": [0.5, 2]}
    expected |= {"dropped_rows": 1, "dropped_columns": {"kind": "text", "flat": "constant"}}
    found = json.loads(result.stdout)
    assert {key: found[key] for key in expected} == expected
    assert "at least 20" in found["warnings"][-1]
    assert re.search(r"^b +4 +2 +2 +6$.*text: kind", cli(*command[5:]).stdout, re.M | re.S)


def test_every_option_of_reading_has_a_flag_and_a_keyword():
    fields = {field.name for field in dataclasses.fields(ReadOptions)} - {"target_values"}
    assert fields == set(DataKeywords.__annotations__)
    for verb in ("inspect", "fit", "scan"):
        assert fields < {option.name for option in get_command(app).commands[verb].params}
    with pytest.raises(TypeError, match="colums"):
        dimscan.inspect([[1.0]], colums="a")


@pytest.mark.slow
def test_rasters_scan_from_the_command_line(surface, tmp_path):
    stack = write_raster(tmp_path / "stack.tif", surface.T.reshape(10, 50, 80))
    result = cli("scan", stack, "-o", tmp_path / "run", *QUICK, "--no-report")
    assert result.returncode == 0
    assert "Using 4,000 rows of 10 features" in result.stderr
    assert "spatial blocks of 500 km" in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--points 1", "use --temperature"),
        ("--points 0", "--points 0 is not valid"),
        ("--t-min 2", "must be below --t-max"),
        ("--t-min 0", "--t-min 0 is not valid"),
        ("--t-max nan", "--t-max nan is not valid"),
        ("--t-min 0.9999999", "Widen the range"),
        ("--temperature -1", "--temperature -1 is not valid"),
        ("--temperature 0.1 --points 5", "either it or those"),
        ("--depths 2,x", "--depths 2,4,8,16"),
        ("--depths 4,4", "each depth once"),
        ("--depths -1", "--depths -1 is not valid"),
        ("--width 0", "--width 0 is not valid"),
        ("--latents 100000", "--latents 100000 is not valid"),
        ("--steps 0", "--steps 0 is not valid"),
        ("--seed -1", "--seed -1 is not valid"),
        ("--workers 0", "--workers 0 is not valid"),
        ("--repeats 0", "--repeats 0 is not valid"),
        ("--folds 1", "--folds 1 is not valid"),
        ("--folds 3 --test other.csv", "either it or those"),
        ("--tolerance 5", "0.01 or as 1%"),
        ("--power-window 9,4", "--power-window 4,17"),
        ("--protocol slow", "paper"),
        ("--columns z", 'no column "z"'),
        ("absent.csv", "absent.csv cannot be read"),
    ],
)
def test_bad_usage_exits_2_and_writes_nothing(table, tmp_path, capsys, options, message):
    assert message in refusal(capsys, "scan", table, "-o", tmp_path / "run", *options.split())
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("-m dimscan fit --help", "numpy|jax"),
        ("-m dimscan --version", "numpy|jax"),
        ("-c import\tdimscan.run.verbs", "jax|matplotlib"),
    ],
)
def test_heavy_libraries_load_only_when_needed(arguments, unwanted):
    command = [sys.executable, "-X", "importtime", *arguments.split(" ")]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert re.search(r"\| +dimscan\.errors$", imports, re.MULTILINE)
    assert not re.search(rf"\| +({unwanted})$", imports, re.MULTILINE)


def test_time_remaining_follows_the_pace_of_this_attempt(monkeypatch, capsys):
    clock = iter([0, 10, 70])
    progress = TerminalProgress()
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: next(clock))
        progress.begin("Training", total=100, done=40)
        progress.update(41, "4 of 10 fits")
        progress.update(51, "5 of 10 fits")
    assert "5 of 10 fits; up to 5 min left" in capsys.readouterr().err


def test_time_left_does_not_jump_when_the_first_updates_come_in_a_burst():
    """Two workers start up for 15 s. Each then reports every 4 s, and measures after each job."""
    clock, done, ends = TimeLeft(total=600, done=0, now=0), 0, []
    for job in range(30):
        for report in range(5):
            for worker in range(2):
                now, done = 15 + 26 * job + 4 * (report + 1) + 0.3 * worker, done + 2
                if (left := clock.at(done, now)) is not None:
                    ends.append(now + left)
    assert len(ends) > 250
    assert (np.array(ends) < 1.11 * np.minimum.accumulate(ends)).all()
    np.testing.assert_allclose(ends, now, rtol=0.3)


def test_the_default_scan_is_the_papers():
    settings = ScanSettings()
    np.testing.assert_allclose(settings.temperatures, np.logspace(0, -6, 121), rtol=5e-6)
    assert (settings.depths, settings.width, settings.latents) == ((4,), 64, 32)
    assert set(ScanSettings(points=31).temperatures) < set(settings.temperatures)


@pytest.mark.parametrize(("text", "value"), [("1%", 0.01), ("0.001%", 1e-5), (" 7 % ", 0.07)])
def test_a_percentage_is_the_same_tolerance_as_its_fraction(text, value):
    assert parse_tolerance(text) == parse_tolerance(value) == value


@pytest.mark.parametrize("label", ["pixel_0_5", "a feature with a very long name " * 3])
def test_a_table_that_is_too_wide_folds_its_words_and_never_a_number(label, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    numbers = ["-0.00148", "7.69e-05", "-1.23e-05", "143–144", "0.00092%", "-0.000846"]
    header = ["Feature", *(f"z{place}" for place in range(len(numbers))), "Class"]
    terminal.plain_console().print(terminal.table(header, [[label, *numbers, label]]))
    assert set(numbers) <= set(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    "verb", ["fit", "scan", "merge", "encode", "decode", "impute", "predict", "report", "export"]
)
def test_every_flag_is_a_keyword_of_its_verb(verb):
    function = getattr(dimscan.Run, verb, None) or getattr(dimscan, verb)
    keywords = {*inspect.signature(function).parameters, *DataKeywords.__annotations__}
    params = get_command(app).commands[verb].params
    assert {each.name for each in params if isinstance(each, TyperOption)} <= keywords


@pytest.mark.parametrize(
    ("kind", "advice"),
    [(TerminalProgress, 'exclude="rain"'), (CommandProgress, '--exclude "rain"')],
)
def test_a_terminal_spells_options_as_its_caller_does(kind, advice, capsys):
    message = Message("Pass {--exclude}.", exclude=["rain"])
    kind().notice(message)
    kind().warning(message)
    assert capsys.readouterr().err == f"Pass {advice}.\nWarning: Pass {advice}.\n"
