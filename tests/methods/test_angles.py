"""Cycles, and the variables that are angles: planted shapes, and ones that only look like them."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import Recorder, instant, refused, with_holes

from benchmarks.common.planted_cycles import SHAPES, circle, planted
from dimscan import EffectiveRegressor, EffectiveVariables, load
from dimscan.numerics.cycles import _links, find_cycles


def cylinder(rows=900, seed=0):
    """With its angle in degrees. The first two columns are the cosine and the sine."""
    rng = np.random.default_rng(seed)
    angle, (height, other) = rng.uniform(0, 2 * np.pi, rows), rng.uniform(-1, 1, (2, rows))
    values = np.column_stack([circle(angle), np.cos(2 * angle), height, height + other / 2, other])
    frame = pd.DataFrame(values + rng.normal(0, 0.02, values.shape), columns=list("xyuhkm"))
    return frame, np.degrees(angle)


def apart(first, second):
    """In degrees, the short way round."""
    return np.abs((np.asarray(first) - second + 180) % 360 - 180)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return instant(cylinder()[0], tmp_path_factory.mktemp("angles"))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape_has_its_own_number_of_cycles(shape):
    """The median is over the shape as it is, mixed into more columns, and curved."""
    tables = (planted(shape, 800, seed) for seed in range(3))
    scaled = ((each - each.mean(axis=0)) / each.std(axis=0) for each in tables)
    found = [find_cycles(each, np.arange(800) % 2 == 0).shape[1] for each in scaled]
    assert np.median(found) == found[0] == SHAPES[shape][0]


def test_a_hole_that_the_held_out_rows_fill_is_no_cycle(rng):
    ring, disc = (circle(rng.uniform(0, 7, 300), rng.random(300) ** power) for power in (0.02, 0.5))
    is_held = np.arange(600) >= 300
    assert find_cycles(np.vstack([ring, ring[::-1] * 1.01]), is_held).shape[1] == 1
    assert find_cycles(np.vstack([ring, disc]), is_held).shape[1] == 0


def test_a_fit_says_that_it_found_a_cycle_and_still_delivers_no_angle(run):
    summary, (frame, _) = run.summary, cylinder()
    assert (summary["cycles"], summary["effective_dimension"][1]["angles"]) == (1, 3)
    kept = [f"{1 - summary['curves'][name][1]:.0%}" for name in ("angles", "best")]
    said = "These data go round a cycle: one angle keeps {}, where one ordinary variable keeps {}."
    assert any(each.startswith(said.format(*kept)) for each in summary["findings"])
    assert list(run.encode(frame, tolerance="1%")) == ["z1", "z2", "z3", "z4"]
    run.report()
    assert said.format(*kept) in (run.path / "report.html").read_text()


def test_the_angle_is_the_planted_one_with_any_seed(run):
    frame, planted_angle = cylinder(seed=1)
    codes = run.encode(frame, rank=3, encoder="angles")
    assert list(codes) == ["a1", "w1", "w2"]
    assert 0 <= codes.a1.min() < codes.a1.max() < 360
    # It follows the length of the curve, which cos(2θ) stretches by up to a few degrees.
    assert apart(codes.a1, planted_angle).max() < 12
    again = EffectiveVariables(n_components=3, encoder="angles", random_state=5).fit(frame)
    assert apart(again.transform(frame)[:, 0], codes.a1).mean() < 2


def test_an_angle_advances_evenly_along_an_ellipse(rng):
    along = np.sort(rng.uniform(0, 2 * np.pi, 800))
    points = circle(along) * [3, 1]
    model = EffectiveVariables(n_components=1, encoder="angles", scale="center").fit(points)
    length = np.cumsum(np.linalg.norm(np.diff(points, axis=0, prepend=points[:1]), axis=1))
    length = 360 * length / length[-1]
    assert (
        apart(model.transform(points)[:, 0], length).max()
        < 4
        < apart(np.degrees(along), length).max()
    )


@pytest.mark.parametrize("rank", [1, 3, 6])
def test_a_file_of_codes_decodes_alike_after_whole_turns(run, rank, tmp_path):
    frame, heard = cylinder(seed=2)[0], Recorder()
    codes = run.encode(frame, tmp_path / "codes.csv", rank=rank, encoder="angles")
    rebuilt = run.decode(tmp_path / "codes.csv")
    error = ((rebuilt - frame) ** 2 / frame.var()).mean(axis=None)
    assert error < 1.2 * run.summary["curves"]["angles"][rank]
    turned = run.decode(codes.assign(a1=codes.a1 + 360 * (codes.index % 9 - 4)), progress=heard)
    np.testing.assert_allclose(turned, rebuilt, atol=1e-3)
    assert not heard.warnings


def test_the_signal_of_a_noisy_ring_takes_one_angle(rng):
    values = circle(rng.uniform(0, 2 * np.pi, 500)) @ rng.normal(size=(2, 12))
    values += rng.normal(0, 0.15, values.shape)
    fits = (EffectiveVariables("auto", encoder=each).fit(values) for each in ("linear", "angles"))
    assert [each.n_components_ for each in fits] == [2, 1]


def test_angles_and_ordinary_variables_meet_any_tolerance(run):
    assert all(row["angles"] for row in run.summary["effective_dimension"])


@pytest.mark.parametrize("options", [{"whiten": True}, {"rotate": "varimax"}])
def test_mixing_leaves_the_angle_alone(options):
    frame = cylinder(400)[0]
    plain, mixed = (
        EffectiveVariables(n_components=3, encoder="angles", **each).fit(frame)
        for each in ({}, options)
    )
    own, other = plain.transform(frame), mixed.transform(frame)
    np.testing.assert_array_equal(own[:, 0], other[:, 0])
    assert np.abs(own - other).max() > 0.1
    np.testing.assert_allclose(
        plain.inverse_transform(own), mixed.inverse_transform(other), atol=1e-4
    )


def test_a_doughnut_takes_two_angles_in_an_estimator_and_its_copies(tmp_path):
    values = planted("doughnut", 2500, 0)
    model = EffectiveVariables("2%", encoder="angles").fit(values)
    assert list(model.get_feature_names_out()) == ["a1", "a2"]
    codes, copy = model.transform(values), pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.transform(values), codes)
    steps = [
        copy.inverse_transform(codes + x) - copy.inverse_transform(codes - x) for x in np.eye(2)
    ]
    np.testing.assert_allclose(model.jacobian(codes), np.stack(steps, axis=-1) / 2, atol=2e-4)
    encoder, decoder = map(onnxruntime.InferenceSession, model.export(tmp_path))
    (traced,) = encoder.run(None, {"features": values.astype(np.float32)})
    assert apart(traced, codes).max() < 0.01
    (rebuilt,) = decoder.run(None, {"codes": traced})
    np.testing.assert_allclose(rebuilt, model.inverse_transform(codes), atol=5e-3)


def test_an_angles_effects_go_round_the_whole_circle(run):
    responses = run.explain(rank=3, encoder="angles").responses.loc["a1"]
    degrees = responses.index.get_level_values("value")
    np.testing.assert_allclose(degrees, np.linspace(0, 360, len(degrees)))
    np.testing.assert_allclose(responses[["x", "y"]], circle(np.radians(degrees)), atol=0.15)
    patterns = run.patterns(rank=3, encoder="angles").to_pandas()
    assert list(patterns.abs().idxmax(axis=1)[["cos(a1)", "sin(a1)"]]) == ["x", "y"]


@pytest.mark.parametrize(
    "options", [{"rank": 2}, {"folds": 2}, {"repeats": 2}, {"tolerance": 0.05}]
)
def test_a_fit_with_holes_can_be_held_to_angles(options, tmp_path):
    whole = cylinder(300)[0]
    frame = pd.DataFrame(with_holes(whole.to_numpy(), 0.03), columns=whole.columns)
    run = instant(frame, tmp_path, encoder="angles", **options)
    assert list(run.encode(frame, rank=2)) == ["a1", "w1"]
    assert run.summary["curves"]["best"][2] == run.summary["curves"]["angles"][2] < 0.25
    assert ((run.impute(frame, rank=2) - whole)[frame.isna()] ** 2).mean(axis=None) < 0.3  # of 0.4
    assert instant(frame, tmp_path, encoder="angles", **options).summary == load(tmp_path).summary


def test_a_cycle_is_sought_in_what_given_columns_leave(tmp_path):
    frame, angle = cylinder(600)
    known = instant(frame.assign(t=angle), tmp_path / "t", given="t", periodic={"t": 360})
    assert known.summary["cycles"] == 0
    frame = frame.add(3 * np.sin(shift := np.linspace(0, 9, 600)), axis=0).assign(shift=shift)
    run = instant(frame, tmp_path / "shift", given="shift", split="rows")
    codes = run.encode(frame, rank=3, encoder="angles")
    assert apart(codes.a1, angle).mean() < 8
    assert (run.decode(codes) - frame)[list("xyuhkm")].std().max() < 0.2  # of 2


def test_a_periodic_feature_is_no_news_unless_others_follow_it(rng, tmp_path):
    hour = rng.integers(24, size=600)
    frame = pd.DataFrame(rng.normal(size=(600, 2)), columns=["x", "y"]).assign(hour=hour)
    assert instant(frame, tmp_path / "alone", periodic={"hour": 24}).summary["cycles"] == 0
    frame[["x", "y"]] = circle(hour * np.pi / 12) + 0.01 * frame[["x", "y"]]
    assert instant(frame, tmp_path / "followed", periodic={"hour": 24}).summary["cycles"] == 1


def test_asking_for_angles_without_a_cycle_is_refused(instant_run, sheet, rng):
    assert instant_run.summary["cycles"] == 0
    assert "angles" not in instant_run.summary["curves"]
    with refused("No cycle was found"):
        instant_run.encode(sheet, rank=1, encoder="angles")
    with refused("No cycle was found"):
        EffectiveVariables(encoder="angles").fit(rng.normal(size=(200, 3)))
    with refused("Angles take no notice of a target"):
        EffectiveRegressor(encoder="angles").fit(*cylinder(200))


def test_an_estimator_counts_cycles_but_fits_no_angles_unasked(rng):
    angles = rng.uniform(0, 2 * np.pi, (800, 1))
    values = np.cos(angles - np.arange(6)) + 0.03 * rng.normal(size=(800, 6))
    summary = EffectiveVariables(n_components=2).fit(values).summary_
    assert summary["cycles"] == 1
    assert "angles" not in summary["curves"]
    assert any("go round a cycle" in each for each in summary["findings"])


def test_links_between_neighbours_run_both_ways_whatever_the_rounding():
    """Two rows that set each other's reach lie exactly at it."""
    for seed in range(10):
        links = _links(cylinder(600, seed)[0].to_numpy())
        np.testing.assert_array_equal(links, links.T)
