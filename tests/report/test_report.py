"""The report's words, a notebook's view, and the plots."""

import html
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import COMMAND, planted, refused, small_fit, snapshot, write_raster
from matplotlib.figure import Figure

import dimscan
from dimscan.cli.results import show_explanation, show_run
from dimscan.core.summary_parts import Curve, DistortionNames
from dimscan.explain.biplot import _paths
from dimscan.report.sentences import answer
from dimscan.report.tables import counts, weight_tables
from dimscan.run.run import explained_model
from dimscan.store.summary_json import from_json, to_json
from dimscan.wording import share

GOLDEN = Path(__file__).parents[1] / "golden" / "51fe2b1"
KINDS = ["fit", "scan", "regression", "classification", "regression_scan"]


def altered(kind, folder, change):
    """A copy of a stored run, with what `change` makes of its summary."""
    shutil.copytree(GOLDEN / kind, folder)
    summary = change(from_json(dimscan.load(folder).summary))
    (folder / "summary.json").write_text(json.dumps(to_json(summary)))
    return dimscan.load(folder)


def with_curves(summary, labels):
    """Each new curve is the best's at rank 2, and serves no other rank."""
    best = summary.best
    only = np.where(np.arange(len(best.errors)) == 2, 1, np.nan)
    curve = replace(
        best,
        errors=only * best.errors,
        excess=None if best.excess is None else only * best.excess,
        band=only * best.band,
        scores={name: only * each for name, each in best.scores.items()},
    )
    new = {f"new{n}": replace(curve, name=f"new{n}", label=each) for n, each in enumerate(labels)}
    *others, last = summary.curves.items()
    return replace(summary, curves=dict([*others, *new.items(), last]))


def page_data(path):
    return json.loads(re.search('id="report-data">(.*?)</script>', path.read_text())[1])


def words(path):
    body = path.read_text().partition("<header>")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


@pytest.mark.parametrize(
    ("tolerance", "sentence"),
    [
        (0.3, "1 variable keeps 70% of the variance on held-out data; PCA needs 2."),
        (0.1, "2 variables keep 90% of the variance on held-out data; PCA also needs 2."),
        (0.005, "3 variables keep 99.5% of the variance on held-out data; PCA never does."),
        (1e-5, "No set of variables keeps 99.999% of the variance on held-out data; the least"),
    ],
)
def test_the_answer_is_a_sentence(tolerance, sentence):
    errors = {"pca": [1, 0.5, 0.08, 0.02], "best": [1, 0.2, 0.05, 0.004]}
    curves = {name: Curve(name, name, np.array(each), []) for name, each in errors.items()}
    summary = replace(from_json(dimscan.load(GOLDEN / "fit").summary), curves=curves)
    assert answer(summary, tolerance).startswith(sentence)


@pytest.mark.parametrize("kind", KINDS)
def test_any_number_of_new_curves_are_shown_wherever_curves_are(
    kind, tmp_path, capsys, monkeypatch
):
    labels = [f"Method {letter}" for letter in "ABCDEFG"]
    run = altered(kind, tmp_path / "run", lambda summary: with_curves(summary, labels))
    summary = from_json(run.summary)
    monkeypatch.setenv("COLUMNS", "200")
    show_run(run, "run")
    printed, page = " ".join(capsys.readouterr().out.split()), run.report()
    drawn = {each["label"]: each for each in page_data(page)["curve"]["series"]}
    lines = {line.get_label(): line for line in run.plot_curve().axes[0].lines}
    error = summary.best.errors[2]
    found = " ".join("2" if summary.best.judged[2] <= t else "-" for t in summary.tolerances)
    for label in labels:
        assert f"{label} {found}" in printed
        assert f"{label} {found}" in words(page)
        assert f"“{label}”" in words(page).partition("Methods")[2]
        assert drawn[label]["errors"][:3] == [None, None, pytest.approx(error, 1e-3)]
        np.testing.assert_array_equal(lines[label].get_ydata()[:3], [np.nan, np.nan, error])
    assert list(drawn) == [curve.label for curve in summary.shown_curves]
    assert len({(each["colour"], each["marker"]) for each in drawn.values()}) == len(drawn)
    if summary.task:
        scores = " ".join([summary.task.score_text(summary.best.score[2])] * (len(labels) + 1))
        for text in (printed, words(page)):
            assert f"{' '.join(labels)} dimscan" in text
            assert scores in text


def test_a_scans_table_ends_with_what_encode_delivers(capsys):
    show_run(dimscan.load(GOLDEN / "scan"), "run")
    table = r"Floor.*\n.*\nPCA .*\nVAE, depth 1 .*\de-0\d *\ndimscan .*\n95% interval"
    assert re.search(table, capsys.readouterr().out)


@pytest.mark.parametrize("kind", ["fit", "scan", "regression"])
def test_another_loss_is_never_called_squared_error(kind, tmp_path, capsys):
    names = DistortionNames(["absolute"], "mean absolute error", "absolute deviation")
    run = altered(kind, tmp_path / "run", lambda summary: replace(summary, distortion=names))
    show_run(run, "run")
    show_explanation(explained_model(run), run.explain())
    page = run.report()
    figures = (run.plot_curve(), run.plot_shares())
    titles = " ".join(axes.get_ylabel() for figure in figures for axes in figure.axes)
    for text in (capsys.readouterr().out, words(page), str(page_data(page)), titles):
        assert "absolute deviation" in text
        assert not re.search("(?<!unit |.log-)variance|squared", text, re.IGNORECASE)
    assert "whose mean absolute error on the test rows" in words(page)


@pytest.mark.parametrize("linear", [False, True])
def test_the_methods_say_who_leads_where_no_network_was_trained(tmp_path, linear):
    def change(summary):
        diagnostics = summary.diagnostics | {"linear": linear}
        return replace(with_curves(summary, ["Subset"]), fits={"total": 0}, diagnostics=diagnostics)

    text = words(altered("fit", tmp_path / "run", change).report())
    assert "No network was trained. For each number of variables we chose" in text
    assert ("the variables are principal components" in text) == linear
    assert "“Subset”" in text


def test_the_command_rebuilds_the_same_page_without_jax(instant_run, tmp_path):
    folder = shutil.copytree(instant_run.path, tmp_path / "moved")
    (folder / "report.html").unlink()
    before = snapshot(folder / "fits")
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "report", folder]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not re.search(r"\| +jax$", imports, re.MULTILINE)
    assert (folder / "report.html").read_bytes() == (instant_run.path / "report.html").read_bytes()
    assert snapshot(folder / "fits") == before


def test_a_rank_or_a_tolerance_sets_both_the_answer_and_the_variables(instant_run, tmp_path):
    for which, rank in (({"rank": 1}, 1), ({"tolerance": "0.002%"}, None)):
        rank = rank or instant_run.effective_dimension("0.002%")
        page = instant_run.report(tmp_path / "page.html", **which)
        assert words(page).startswith(f"{rank} variable")
        opening = page.read_text().partition("<template")[0]
        assert opening.count('<div class="control"') == min(rank, 12)


def test_each_kind_has_its_count_at_each_stop_and_no_model_is_stored_twice(instant_run):
    summary, data = from_json(instant_run.summary), page_data(instant_run.path / "report.html")
    curves, views = ("best", "linear_encoder", "columns", "pca"), {}
    for name, states in zip(curves, data["states"], strict=True):
        for stop, state in zip(data["stops"], states, strict=True):
            rank = instant_run.effective_dimension(stop["label"], name)
            assert state["options"].endswith(f"--rank {rank}")
            model = summary.curves[name].models[rank], rank
            assert views.setdefault(model, state["view"]) == state["view"]
    assert len(set(views.values())) == len(views) == len(data["views"])
    assert len(views) < len(curves) * len(data["stops"])


def test_a_tolerance_out_of_reach_shows_the_tightest_within_reach(tmp_path):
    def change(summary):
        best = replace(summary.best, errors=np.maximum(summary.best.errors, 0.003))
        return replace(summary, curves=summary.curves | {"best": best})

    run = altered("fit", tmp_path / "run", change)
    data = page_data(run.report())
    best = dict(zip((stop["label"] for stop in data["stops"]), data["states"][0], strict=True))
    assert best["0.001%"]["view"] == best["0.5%"]["view"]
    assert best["0.001%"]["answer"].startswith("No set of variables keeps 99.999%")
    assert best["0.001%"]["instead"].startswith("This tolerance is out of reach. Shown instead: ")


def test_the_methods_name_the_input_and_the_part_of_it_that_was_used(rng, tmp_path):
    source = write_raster(tmp_path / "layers.tif", rng.normal(size=(3, 18, 36)))
    run = small_fit(source, tmp_path / "run", bounds=(-90, -30, 40.5, 30))
    area = "the area from -90 to 40.5 in x and from -30 to 30 in y"
    assert f"Methods The input was layers.tif, of which we used {area}." in words(run.report())


def test_loadings_have_each_variables_largest_and_say_what_they_omit(rng, tmp_path):
    sizes = np.array([1.5, 3, 6])[:, None]
    values = rng.normal(size=(80, 3)) @ (sizes * rng.normal(size=(3, 60)) ** 3)
    explained = explained_model(small_fit(values, tmp_path, scale="center"), rank=3)
    table = weight_tables(explained, features=15, most=3, digits=4)[0]
    weights = explained.result.basis.pca_axes[:3]
    shown = [explained.features.index(line[0]) for line in table.lines[:15]]
    assert set(np.argsort(-np.abs(weights))[:, :5].flat) <= set(shown)
    rest = np.abs(np.delete(weights, shown, axis=1)).max()
    assert table.notes[0].startswith(f"Left out: 45 features, with no weight above {rest:.2f}.")


def test_a_sketch_agrees_with_the_full_account(instant_run):
    full = explained_model(instant_run)
    sketch = replace(full, excerpt=full.excerpt.thinned(1000, 1), effort=1 / 16)
    np.testing.assert_allclose(
        sketch.codes[sketch.excerpt.typical], full.codes[full.excerpt.typical[:1000]], atol=1e-5
    )
    assert np.abs(sketch.shares - full.shares).mean() < 1 / np.sqrt(500)  # from so many pairs


def test_a_thinned_map_keeps_each_pixels_row(instant_run):
    excerpt = explained_model(instant_run).excerpt
    rows = np.arange(400).reshape(20, 20)
    chequered = np.where(np.indices(rows.shape).sum(axis=0) % 2, rows, -1)
    thinned = replace(excerpt, pixels=chequered).thinned(10, 50)
    np.testing.assert_array_equal(thinned.values[thinned.pixels], excerpt.values[rows[::2, 1::2]])


@pytest.mark.parametrize("kind", KINDS)
def test_the_terminal_explains_each_row_of_its_table_in_one_line(kind, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    show_run(run := dimscan.load(GOLDEN / kind), "run")
    table, key = capsys.readouterr().out.partition("─\n")[2].split("\n\n")[:2]
    labels = [line[0] for line in counts(from_json(run.summary)).lines]
    assert len(table.splitlines()) == len(labels)
    explained = [re.split("  +", line.strip()) for line in key.splitlines()]
    assert [label for label, _ in explained] == labels
    assert len({meaning for _, meaning in explained}) == len(labels)
    assert "That family" not in key


def test_it_lists_what_was_left_out_every_warning_and_the_methods(rng, tmp_path):
    table = pd.DataFrame(np.exp(planted(rng, 90, [1, 0.1, 0.01])), columns=["a", "b", "c"])
    table = table.assign(kind="x", flat=1.5, plot=np.arange(90) // 3)
    table.loc[:6, "b"] = np.nan
    run = small_fit(table, tmp_path / "run", log="a", group="plot", seed=11, missing="drop")
    text = words(run.report())
    assert len(run.summary["warnings"]) >= 3
    for expected in (
        *run.summary["warnings"],
        "Rows left out 7",
        "Columns left out (text) kind",
        "3 features in 83 rows",
        "split by whole groups",
        "logarithm of a",
        f"dimscan {dimscan.__version__}",
        "seed 11",
    ):
        assert expected in text


def test_it_opens_where_some_variable_is_saved_unless_told_otherwise(rng, tmp_path):
    values = planted(rng, 120, [1, 1, 1, 0.1])
    usual = small_fit(values, tmp_path / "a", scale="center")
    asked = small_fit(values, tmp_path / "b", scale="center", tolerance="1%")
    assert words(usual.report()).startswith("3 variables keep 95%")
    assert words(asked.report()).startswith("4 variables keep 99%")


@pytest.mark.parametrize("shape", [(20, 1), (20, 2), (25, 300)])
def test_the_smallest_and_widest_data_can_be_shown(rng, tmp_path, shape):
    run = small_fit(rng.normal(size=shape), tmp_path / "run")
    tolerance = "auto" if shape[1] == 300 else 0.01  # noise, which puts 1% out of reach
    assert words(run.report()).startswith(answer(from_json(run.summary), tolerance))
    for plot in (run.plot_shares, run.plot_responses, run.plot_feature_errors, run.plot_scatter):
        assert plot()._repr_png_().startswith(b"\x89PNG")


def test_a_summary_without_intervals_or_rows_still_gives_a_report(
    instant_run, surface_run, tmp_path
):
    """Such as the folders of versions before the report."""
    for run in (instant_run, surface_run):
        folder = shutil.copytree(run.path, tmp_path / run.path.name)
        (folder / "excerpt.safetensors").unlink()
        summary = json.loads((folder / "summary.json").read_text())
        for key in ("intervals", "folds", "repeats", "tolerance", "weighted_by_area"):
            del summary[key]
        for row in summary["effective_dimension"]:
            del row["intervals"], row["worst_feature"]
            row["interval"] = None
        for depth in summary.get("depths", ()):
            del depth["interval"], depth["chosen"]
        (folder / "summary.json").write_text(json.dumps(summary))
        text = words(dimscan.load(folder).report())
        assert text.startswith(answer(from_json(run.summary), 0.01))
        assert "keeps none of its rows" in text
        assert "95% interval" not in text


def test_a_notebook_shows_the_table_and_the_curve(rng, tmp_path):
    table = pd.DataFrame(planted(rng, 90, [1, 0.1, 0.001])).assign(**{"<i>kind": "x"})
    run = small_fit(table, tmp_path / "run")
    shown = run._repr_html_()
    cells = "".join(f"<td>{row['best']}</td>" for row in run.summary["effective_dimension"])
    assert f"dimscan</th>{cells}" in shown
    assert '<img src="data:image/png' in shown
    assert "&lt;i&gt;kind" in shown


def test_plots_are_figures_of_the_explanations_numbers(sheet, instant_run, serial_run):
    found = instant_run.explain()
    np.testing.assert_allclose(
        instant_run.plot_shares().axes[0].images[0].get_array(), found.shares
    )
    panel = instant_run.plot_responses().axes[0]
    curve = found.responses.loc["z1"][panel.get_title("left")]
    np.testing.assert_allclose(panel.lines[0].get_ydata(), curve)
    errors = instant_run.plot_feature_errors().axes[0].images[0].get_array()
    np.testing.assert_allclose(errors[:, :3], found.feature_errors[[1, 2, 3]])
    dots = instant_run.plot_scatter().axes[0].collections[0].get_offsets()
    codes = instant_run.encode(sheet[0], rank=2)
    np.testing.assert_allclose(np.sort(dots, axis=0), np.sort(codes, axis=0), atol=1e-4)
    assert isinstance(serial_run.plot_curve(), Figure)
    with refused("no map"):
        instant_run.plot_maps()
    with refused('no column "kind"'):
        instant_run.plot_scatter("kind")


@pytest.mark.parametrize("dims", [("lat", "lon"), ("lon", "lat")])
@pytest.mark.parametrize("lats", [np.arange(-20.0, 21, 10), np.arange(20.0, -21, -10)])
def test_a_fields_pattern_is_mapped_north_up_and_in_its_units(rng, tmp_path, dims, lats):
    coords = {"lat": lats, "lon": np.arange(0.0, 60, 10)}
    pattern = xr.DataArray(100 + lats[:, None] + coords["lon"] / 10, coords).transpose(*dims)
    field = xr.DataArray(rng.normal(size=60), dims="time") * pattern
    run = small_fit(field.assign_attrs(units="K").rename("t"), tmp_path, sample_dims="time")
    shown = np.abs(run.plot_maps(rank=1).axes[0].images[0].get_array())
    expected = pattern.sortby("lat", ascending=False).transpose("lat", "lon")
    np.testing.assert_allclose(shown / shown.max(), expected / expected.max(), rtol=1e-4)
    (drawn,) = page_data(run.report())["views"][0]["charts"]["maps"]
    assert drawn["title"] == "Change from low to high z1 (K)"


def test_pcas_biplot_has_the_arrows_of_gabriel(rng, tmp_path):
    values = planted(rng, 90, [4, 2, 0.1, 0.01])
    run = small_fit(pd.DataFrame(values, columns=list("abcd")), tmp_path, scale="center")
    codes, axes = run.encode(values, rank=2).to_numpy(), run.plot_biplot(rank=2).axes[0]
    tips = {each.get_text(): each.xy for each in axes.texts if each.get_text()}
    assert len(tips) == len(axes.lines) > 1
    for name, tip in tips.items():
        r = np.corrcoef(values[:, "abcd".index(name)], codes.T)[0, 1:]
        np.testing.assert_allclose(tip, 2 * r * codes.std(axis=0), atol=1e-4)
    with refused("needs two variables"):
        run.plot_biplot(rank=1)


def test_a_features_path_bends_as_its_rows_do(rng):
    feature = rng.uniform(-1, 1, 5000)
    feature = (feature - feature.mean()) / feature.std()
    ((x,), (y,)) = _paths(feature[:, None], np.column_stack([feature, feature**2]), bends=True)
    np.testing.assert_allclose(y, x**2, atol=1e-6)
    np.testing.assert_allclose(x[[0, -1]], [feature.min(), feature.max()], atol=1e-6)


def test_an_error_worse_than_the_mean_is_shown_as_worse():
    for whole in range(101, 1000):
        assert share(whole / 100) == f"{whole}%"
    assert [share(error) for error in (1, 0.1234, 0.05512)] == ["100%", "12%", "5.5%"]
