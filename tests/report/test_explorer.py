"""The page decodes as `decode` does, and its scatter names rows exactly."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from browsing import PHONE, choose, every_state, opened
from helpers import Recorder, in_batches, instant, small_fit, with_holes
from playwright.sync_api import expect

import dimscan
from benchmarks.common import planted_categories_and_counts
from dimscan.datasets.synthetic import curved
from dimscan.run.run import explained_model

GOLDEN = Path(__file__).parents[1] / "golden"
SHOWN = """() => ({
  controls: explorer.controls.map(({ name, levels, at }) => [name, levels, at]),
  outputs: explorer.outputs.map(({ name, levels, turn }) => [name, levels, turn]),
  codes: explorer.codes, moved: [...explorer.moved], scales: [...explorer.rows.scales.values],
})"""


def move_all(page):
    """The first two variables and the last control, as a reader would."""
    page.locator("#unsteady").evaluate_all("all => all.map(each => each.open = true)")
    count = page.locator(".control").count()
    for number in sorted({0, min(1, count - 1), count - 1}):
        control = page.locator(f"[data-control='{number}'] .inputs > :first-child")
        if levels := control.locator("option").count():
            control.select_option(index=(control.evaluate("e => e.selectedIndex") + 1) % levels)
        else:
            control.press("PageDown")
            control.press("ArrowRight")


def assert_decodes(page, run, encoder, rank):
    move_all(page)
    shown, names = page.evaluate(SHOWN), explained_model(run, rank=rank, encoder=encoder).names
    codes = dict(zip(names, shown["codes"], strict=False))
    for name, levels, at in shown["controls"]:
        codes[name] = levels[int(shown["codes"][at])] if levels else shown["codes"][at]
    wanted = run.decode(pd.DataFrame([codes]), encoder=encoder, progress=Recorder())
    if isinstance(wanted, xr.Dataset | xr.DataArray):
        wanted = pd.DataFrame([wanted.squeeze().stack(cell=[...]).dropna("cell").values])
        wanted.columns = [name for name, *_ in shown["outputs"]]
    for (name, levels, turn), found, scale in zip(
        shown["outputs"], shown["moved"], shown["scales"], strict=True
    ):
        if name not in wanted:  # a prediction
            (name,) = [each for each in wanted if each.endswith((f"_{name}", f"{name}_predicted"))]
        if levels:
            assert levels[int(found)] == str(wanted[name].item())
            continue
        gap = found - wanted[name].item()
        gap = (gap + turn[1] / 2) % turn[1] - turn[1] / 2 if turn else gap
        assert abs(gap) < 2e-3 * scale, name


def models_checked(browser, run, path):
    """The first of each kind, by name."""
    seen = set()
    with opened(browser, path) as page:
        for which in every_state(page, tolerances=("20%", "5%", "1%", "0.01%", "auto")):
            explained = explained_model(run, **which)
            kind = re.match(r"\D+", explained.model_name)[0], explained.codec.tail.axes.size > 0
            if kind not in seen:
                assert_decodes(page, run, **which)
            seen.add(kind)
    return {name for name, _ in seen}


def of_numbers(rng):
    """With holes, a constant, a logarithm, and an hour."""
    table = pd.DataFrame(with_holes(curved(400, 2, 6, 0.01, 0), 0.02)).add_prefix("v")
    table = table.assign(flat=3.0, v0=np.exp(table.v0), v1=(5 * table.v1) % 24, v2=1e6 + table.v2)
    return table, {"log": "v0", "periodic": {"v1": 24}}


def of_a_ring(rng):
    angle = rng.uniform(0, 2 * np.pi, 800)
    values = np.column_stack([np.cos(angle), np.sin(angle), np.cos(2 * angle) / 2])
    return values + rng.normal(0, 0.02, values.shape), {"scale": "center"}


def of_batches(rng):
    kind, lab = rng.integers(3, size=900), rng.integers(2, size=900)
    centres, shifts = 6 * np.eye(3, 8), rng.normal(0, 0.5, (3, 8))
    values = centres[kind] + lab[:, None] * shifts[kind] + rng.normal(0, 0.2, (900, 8))
    table = pd.DataFrame(values).add_prefix("f").assign(lab=np.array(["a", "b"])[lab])
    return table, {"given": "lab", "scale": "center", "rank": 2}


def of_levels(rng):
    table = planted_categories_and_counts.mixed_table(2, 0, rows=400, numbers=3, categories=3)
    return table, {"categories": "auto"}


def of_counts(rng):
    counts = planted_categories_and_counts.counts(2, 0, curved=True, rows=300, features=20)
    return counts, {"counts": True, "rank": 2}


TABLES = {
    "numbers": (of_numbers, {"pca", "weights", "columns"}),
    "angles": (of_a_ring, {"angles"}),
    "categories": (of_levels, {"pca", "columns"}),
    "counts": (of_counts, {"count_factors", "pca", "columns"}),
    "given": (
        lambda rng: (in_batches(), {"given": ["heat", "lab"]}),
        {"pca", "weights", "columns"},
    ),
    "aligned": (of_batches, {"weights"}),
    "targets": (lambda rng: (in_batches(), {"target": ["a", "b"], "given": "lab"}), {"columns"}),
}


@pytest.mark.parametrize("name", TABLES)
def test_the_page_decodes_as_decode_does(browser, name, rng, tmp_path, one_split):
    make, models = TABLES[name]
    table, options = make(rng)
    run = instant(table, tmp_path, **options)
    assert models_checked(browser, run, run.report()) >= models


@pytest.mark.parametrize(
    ("name", "models"),
    [
        ("894beb7/fit", {"network", "projected"}),
        ("894beb7/scan", {"depth"}),
        ("894beb7/classification", {"weights", "columns"}),
        ("51fe2b1/fit", {"ordered_unrolled"}),
        ("51fe2b1/regression", {"rank"}),
        ("51fe2b1/classification", {"linear", "rank"}),
    ],
)
def test_so_it_does_with_stored_networks_scans_and_classes(browser, name, models, tmp_path):
    run = dimscan.load(shutil.copytree(GOLDEN / name, tmp_path / "run"))
    assert models_checked(browser, run, run.report()) >= models


def pixel_of(page, point):
    """In the window, of a point on the scatter's axes."""
    page.locator("#scatter").scroll_into_view_if_needed()
    box, axes = page.locator("#scatter").bounding_box(), page.evaluate("scatterAxes()")
    return [
        box[side] + start + length * (value - low) / (high - low)
        for side, value, (start, length, (low, high)) in zip("xy", point, axes, strict=True)
    ]


def drag(page, start, end):
    page.mouse.move(*pixel_of(page, start))
    page.mouse.down()
    page.mouse.move(*pixel_of(page, end), steps=4)
    page.mouse.up()


@pytest.fixture(scope="module")
def houses(tmp_path_factory):
    """Identifiers of ten digits, with a leading 0 or beyond float32, and a hole in the middle."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("houses")
    angle = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    table = pd.DataFrame(
        np.column_stack([3 * np.cos(angle), np.sin(angle)]) @ rng.normal(size=(2, 4))
    )
    table = (table + rng.normal(0, 1e-3, table.shape)).add_prefix("v")
    table = table.assign(parcel=[f"0{526301100 + row}" for row in range(60)])
    table = table.assign(deed=9007199254 + np.arange(60), side=np.where(angle < 3, "east", "west"))
    table.to_csv(source := folder / "houses.csv", index=False)
    run = small_fit(source, folder / "run", label=["parcel", "deed"], scale="center")
    return table, run.encode(table, rank=2)[["z1", "z2"]].to_numpy(), run.report(rank=2)


def name_of(table, row):
    return f"parcel {table.parcel[row]}, deed {table.deed[row]} (row {row + 2})"


def test_a_mouse_a_tap_and_the_keyboard_name_a_row_exactly(browser, houses):
    table, codes, path = houses
    with opened(browser, path) as page:
        expect(page.locator("#colour")).to_have_value("side")
        page.mouse.move(*pixel_of(page, codes[7]))
        expect(page.locator("#pointed")).to_have_text(f"{name_of(table, 7)}. side: east.")
        page.mouse.move(0, 0)
        page.locator("#start").select_option(name_of(table, 40))
        page.locator("#scatter").press("ArrowRight")
        order = list(np.argsort(codes[:, 0]))
        row = order[order.index(40) + 1]
        expect(page.locator("#pointed")).to_contain_text(name_of(table, row))
        real = page.locator("#list tr", has_text="v2").locator("td").first.inner_text()
        assert float(real) == pytest.approx(table.v2[row], abs=1e-3)
    with opened(browser, path, **PHONE) as page:
        page.touchscreen.tap(*pixel_of(page, codes[22]))
        expect(page.locator("#start")).to_have_value(name_of(table, 22))
        expect(page.locator("#pointed")).to_contain_text(name_of(table, 22))


def test_a_dragged_point_is_decoded_and_is_said_to_leave_the_data(browser, houses):
    table, codes, path = houses
    with opened(browser, path) as page:
        page.locator("#start").select_option(name_of(table, 0))
        drag(page, codes[0], codes[20])
        expect(page.locator("#outside")).to_be_empty()
        moved = page.evaluate("[...explorer.moved]")
        np.testing.assert_allclose(moved, table.iloc[20, :4].astype(float), atol=0.05)
        changes = np.abs(table.iloc[20, :4] - table.iloc[0, :4]).astype(float)
        expect(page.locator("#list tbody th")).to_have_text([*changes.nlargest(4).index])
        drag(page, codes[20], [0, 0])  # within every variable's range
        expect(page.locator("#outside")).to_contain_text("has left the data")
        page.locator("#reset").click()
        expect(page.locator("#outside")).to_be_empty()


def test_another_colour_keeps_the_zoom_and_the_axes(browser, houses):
    with opened(browser, houses[2]) as page:
        page.locator("#across").select_option("z2")
        page.locator("#up").select_option("z1")
        whole = page.evaluate("scatterAxes()")
        drag(page, [-0.1, -0.2], [0.6 * whole[0][2][1], 0.6 * whole[1][2][1]])
        expect(page.locator("#unzoom")).to_be_visible()
        zoomed = page.evaluate("scatterAxes()")
        for colour in ("v1", "deed", "side"):
            page.locator("#colour").select_option(colour)
            expect(page.locator("#scatter")).to_contain_text(colour)
            assert page.evaluate("scatterAxes()") == zoomed != whole
        expect(page.locator("#scatter .xtitle")).to_have_text("z2")
        page.locator("#unzoom").click()
        assert page.evaluate("scatterAxes()") == whole


def test_an_angle_wraps_round(browser, rng, tmp_path, one_split):
    values, options = of_a_ring(rng)
    with opened(browser, instant(values, tmp_path, **options).report(encoder="angles")) as page:
        slider, box = page.locator("[data-control='0'] input").all()
        box.fill("370")
        assert float(slider.input_value()) == pytest.approx(10)
        slider.press("End")
        slider.press("ArrowRight")
        assert 0 < page.evaluate("explorer.codes[0]") < 10


def test_a_row_is_shown_as_a_spectrum_or_as_an_image(browser, rng, tmp_path):
    waves = np.linspace(400, 700, 48)
    values = rng.normal(size=(80, 2)) @ np.array([np.sin(waves / 90), np.cos(waves / 70)])
    spectra = pd.DataFrame(values, columns=[f"nm{each:.1f}" for each in waves])
    shown = "document.querySelector('#row [role=img]').data[0]"
    with opened(browser, small_fit(spectra, tmp_path / "a").report()) as page:
        page.locator("#start").select_option(index=5)
        np.testing.assert_allclose(page.evaluate(f"[...{shown}.x]"), waves, atol=0.05)
        np.testing.assert_allclose(page.evaluate(f"[...{shown}.y]"), values[5], atol=1e-3)
    images = values.reshape(80, 6, 8)
    with opened(browser, small_fit(images, tmp_path / "b", sample_dims=0).report()) as page:
        page.locator("#start").select_option(index=5)
        np.testing.assert_allclose(
            page.evaluate(f"{shown}.z.map(z => [...z])"), images[5], atol=1e-3
        )


def test_a_page_with_no_room_for_a_model_says_so_and_still_shows_its_rows(
    browser, instant_run, tmp_path, monkeypatch
):
    monkeypatch.setattr("dimscan.report.page._ROOM", 0)
    monkeypatch.setattr("dimscan.report.page._LARGE", 0)  # so that plotly is compressed
    with opened(browser, instant_run.report(tmp_path / "page.html")) as page:
        expect(page.locator("#no-decoder")).to_be_hidden()
        choose(page, "Own columns")
        expect(page.locator("#no-decoder")).to_contain_text("--encoder columns --rank")
        expect(page.locator("#scatter .point").first).to_be_attached()
