"""The headline of a mixed table agrees with its table and with encode; auto tells of a fallback."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import Recorder, instant, refused

import dimscan
from dimscan import EffectiveRegressor, EffectiveVariables
from dimscan.cli.results import show_next_steps, show_run
from dimscan.core.summary_parts import Curve
from dimscan.report.sentences import answer, certainty
from dimscan.store.summary_json import from_json

GOLDEN = Path(__file__).parents[1] / "golden" / "51fe2b1"
FEATURES = 6


@pytest.fixture(scope="module")
def table():
    """Two columns repeat two others, and each category has seven directions of its own."""
    rng = np.random.default_rng(0)
    levels, x = rng.integers(8, size=(3, 600)), rng.normal(size=600)
    named = np.array(list("abcdefgh"))[levels]
    return pd.DataFrame(
        {"a": named[0], "b": named[1], "c": named[2], "d": named[0], "x": x, "y": -x}
    )


@pytest.fixture(scope="module")
def run(table, tmp_path_factory):
    return instant(table, tmp_path_factory.mktemp("mixed"), categories="auto", tolerance="1%")


def counts_in(text):
    return [int(each) for each in re.findall(r"(\d+) (?:own |linear )?(?:variable|column)", text)]


def test_own_columns_answer_where_the_levels_take_more_variables(run, table, capsys):
    assert run.effective_dimension("1%") > FEATURES
    show_run(run, "run")
    show_next_steps(run, run.path, ["x.csv"], ".csv")
    said = " ".join(capsys.readouterr().out.split())
    assert said.startswith("4 own columns (--encoder columns) keep 99% of the variation")
    assert max(counts_in(said)) <= FEATURES
    assert "--tolerance 1% --encoder columns" in said
    assert run.encode(table, tolerance="1%", encoder="columns").shape[1] == run.explain().rank == 4
    assert "At a tolerance of 1%: 4 own columns" in run.report().read_text()


def test_more_variables_than_features_come_with_the_way_to_fewer(run, table):
    run.encode(table, tolerance="1%", progress=(said := Recorder()))
    assert "It is met by 4 own columns (--encoder columns)" in said.warnings[0]
    with pytest.warns(UserWarning, match='more variables than the 6 features.*encoder="columns"'):
        EffectiveVariables(categories="auto").fit(table)


@pytest.mark.parametrize("seed", range(20))
def test_no_sentence_names_too_many_variables_or_denies_a_line_of_the_table(seed):
    rng, stored = np.random.default_rng(seed), from_json(dimscan.load(GOLDEN / "fit").summary)
    features, curves = len(stored.features), {}
    for name in ("pca", "columns", "linear_encoder", "ordered", "other", "best"):
        steps = rng.uniform(rng.uniform(0.1, 0.9), 1, features * (1 if name == "columns" else 3))
        errors = np.cumprod([1, *steps])
        curves[name] = Curve(name, name, errors, [], band=np.outer([0.8, 1.25], errors))
    summary = replace(stored, curves=curves)
    for tolerance in 10.0 ** -np.arange(1, 12):
        counts = [k for each in curves.values() if (k := each.count(tolerance))]
        said = f"{answer(summary, tolerance)} {certainty(summary, tolerance)}"
        assert ("No set of variables" in said) == (not counts)
        assert bool(re.match(r"\d", said)) == (min(counts, default=np.inf) <= features)
        named = re.findall(r"(?:^|needs |count is |count is \d to |stays at )(\d+)", said)
        assert all(int(each) <= features for each in named)


def test_what_another_kind_reaches_is_not_refused_as_out_of_reach(run):
    result = run._result()
    best = replace(result.curve, errors=np.maximum(result.curve.errors, 0.02))
    summary = replace(result.summary, curves={**result.summary.curves, "best": best})
    with refused(r"^These variables lose at least 2%.*met by 4 own columns \(--encoder columns\)"):
        replace(result, summary=summary).rank_for("1%", None)


def test_auto_never_falls_back_silently(rng, tmp_path):
    values = rng.normal(size=(300, 2))  # too few columns for a floor
    run = instant(values, tmp_path / "run", tolerance="auto", progress=(said := Recorder()))
    assert sum("auto takes 1% instead" in each for each in said.warnings) == 1
    for call in (
        lambda: run.encode(values, tolerance="auto"),
        lambda: run.explain(tolerance="auto"),
        lambda: run.patterns(tolerance="auto"),
        lambda: run.report(tolerance="auto"),
        lambda: run.export(tmp_path / "onnx", tolerance="auto"),
        lambda: EffectiveVariables("auto").fit(values),
        lambda: EffectiveVariables("auto").fit(values[:12]),
        lambda: EffectiveRegressor("auto").fit(values[:12], values[:12, 0]),
    ):
        with pytest.warns(UserWarning, match=".") as caught:
            call()
        assert sum('"auto" takes 1% instead' in str(each.message) for each in caught) == 1


def test_linear_variables_of_few_rows_have_the_signal_count_of_pca(rng, tmp_path):
    values = rng.normal(size=(45, 2)) @ rng.normal(size=(2, 30)) + rng.normal(size=(45, 30))
    run = instant(values, tmp_path)
    codes = run.encode(values, tolerance="auto", encoder="linear")
    assert codes.shape[1] == run.summary["signal"]["pca_count"]
