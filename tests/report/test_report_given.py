"""What a run with given columns says, in the terminal and on the page."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import instant, with_one_split

from dimscan.cli.results import show_run
from dimscan.methods.kernel.effects import effects_of
from dimscan.report.sentences import count
from dimscan.report.tables import given_table
from dimscan.run.run import explained_model
from dimscan.store.summary_json import from_json

ROWS, LAB = 900, "<i>lab"


def table_of(hidden, noise=0.02):
    """Heat has 50% of the variance and the lab 30%, if two hidden variables have the rest."""
    rng = np.random.default_rng(0)
    lab, heat = rng.integers(2, size=ROWS), rng.normal(size=ROWS)
    causes = np.column_stack([heat, 2 * lab - 1, rng.normal(size=(ROWS, 2))])
    sizes = np.sqrt([5, 3, hidden, hidden])
    values = causes * sizes @ np.linalg.qr(rng.normal(size=(10, 4)))[0].T
    table = pd.DataFrame(values + rng.normal(0, noise, values.shape)).add_prefix("f")
    return table.assign(heat=heat, **{LAB: np.array(["<u>a", "b"])[lab]})


def fitted(table, folder, **options):
    with pytest.MonkeyPatch.context() as patch:
        with_one_split(patch)
        return instant(table, folder, given=["heat", LAB], scale="center", **options)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return fitted(table_of(1), tmp_path_factory.mktemp("given"))


def said(run, capsys):
    show_run(run, "run")
    return " ".join(capsys.readouterr().out.split())


def test_the_headline_has_the_planted_shares_and_both_counts(run, capsys, tmp_path, one_split):
    plain = instant(table_of(1).iloc[:, :10], tmp_path, scale="center").effective_dimension("1%")
    found = re.match(
        rf"heat and {LAB} explain (\d+)% of the variance on held-out data. Two more variables "
        rf"bring that to 99%; without them it takes {plain}. Partial PCA also needs 2. Alone, heat "
        rf"explains (\d+)%. Then {LAB} adds (\d+)%.",
        said(run, capsys),
    )
    np.testing.assert_allclose([int(each) for each in found.groups()], [80, 50, 30], atol=8)


def test_the_page_starts_at_what_is_left_and_keeps_names_as_text(run):
    page = run.report().read_text()
    data = json.loads(re.search('id="report-data">(.*?)</script>', page)[1])
    for series in data["curve"]["series"]:
        assert series["errors"][0] == pytest.approx(0.2, abs=0.05)
    heat, lab = data["rows"]["groups"]["given"]
    assert (heat["name"], lab["levels"]) == ("heat", ["<u>a", "b"])
    body = page.partition('<script type="application/json"')[0]
    assert not re.search("<i>lab|<u>a", body)
    assert "Every decoder was given heat and &lt;i&gt;lab" in body
    assert "Weights and correlations are of what the given columns leave" in body
    assert sum("without them" in state["answer"] for state in data["states"][0]) == 1


def test_the_given_columns_shares_add_up_to_the_headlines(run):
    lines = given_table(explained_model(run), 1).lines
    whole = sum(float(line[1].rstrip("%")) for line in lines)
    assert whole == pytest.approx(100 * run.summary["given"]["explained"], abs=1)


def test_a_slower_model_is_not_set_against_the_instant_count(run):
    summary = from_json(run.summary)
    better = replace(summary.best, errors=np.append(0.2, summary.best.errors[1:] / 1000))
    summary = replace(summary, curves={**summary.curves, "best": better}, signal=None)
    expected = "One more variable brings that to 99%. The instant effort takes 2, and without them "
    assert expected in count(summary.with_limits(), 0.01)


@pytest.mark.parametrize(
    ("noise", "expected"),
    [(0.02, " for 99%; without them it takes "), (0.5, ": the rest is particular to single")],
)
def test_no_further_variable_is_not_told_as_nothing_shared(tmp_path, capsys, noise, expected):
    run = fitted(table_of(0, noise), tmp_path)
    text = said(run, capsys)
    assert f"No further variable is needed{expected}" in text
    assert not re.search("nothing is shared|share nothing|data are linear|needs fewer", text)
    assert "No further variable is needed" in run.report().read_text()


def test_a_target_that_the_given_columns_predict_is_not_called_unpredictable(tmp_path, capsys):
    table = table_of(1)
    noise = np.random.default_rng(1).normal(0, 0.1, ROWS)
    run = fitted(table.assign(y=table["heat"] + noise), tmp_path, target="y")
    text, page = said(run, capsys), run.report().read_text()
    assert re.match(rf"heat and {LAB} explain 9[89].*No further variable is needed for 99%", text)
    assert not re.search("Nothing was found|keeps none of its rows", text + page)


def test_a_fixed_rank_says_what_it_brings(tmp_path, capsys):
    text = said(fitted(table_of(1), tmp_path, rank=1), capsys)
    found = re.search(r"One more variable brings that to (\d+)%, and partial PCA to (\d+)%", text)
    np.testing.assert_allclose([int(each) for each in found.groups()], 90, atol=3)


def test_aligned_variables_are_told_apart_from_their_weighted_sums(tmp_path, capsys, one_split):
    rng = np.random.default_rng(0)
    kind, lab = rng.integers(3, size=ROWS), rng.integers(2, size=ROWS)
    centres, shifts = 6 * np.eye(3, 8), rng.normal(0, 0.5, (3, 8))
    values = centres[kind] + lab[:, None] * shifts[kind] + rng.normal(0, 0.2, (ROWS, 8))
    table = pd.DataFrame(values).add_prefix("f").assign(lab=np.array(["a", "b"])[lab])
    run = instant(table, tmp_path, given="lab", scale="center", rank=2)
    assert "Batches were aligned" in said(run, capsys)
    assert run.explain().weights is None
    assert run.explain(encoder="linear").weights is not None
    data = json.loads(re.search('id="report-data">(.*?)</script>', run.report().read_text())[1])
    best, linear, *_ = (states[0]["view"] for states in data["states"])
    assert best != linear


def test_partial_pca_has_a_curve_where_the_folds_find_the_effect_straight(tmp_path, monkeypatch):
    table, curving = table_of(1), iter([True])
    table["f0"] += table["heat"] ** 2
    monkeypatch.setattr(
        "dimscan.methods.given.effects_of",
        lambda data, may_curve: effects_of(data, may_curve and next(curving, False)),
    )
    summary = instant(table, tmp_path, given=["heat", LAB], scale="center").summary
    assert summary["folds"]
    assert summary["chosen"]["pca"][1] == "partial_pca"
    assert summary["curves"]["pca"][3] < 0.01 < summary["curves"]["pca"][2]
