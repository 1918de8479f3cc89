"""The report in real Chromium."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from browsing import PHONE, choose, drawn, every_state, opened, stops
from helpers import planted, small_fit, write_raster
from PIL import Image
from playwright.sync_api import expect

import dimscan

SCRIPT = "<script>document.title='run'</script>"
IMAGE = "\"'><img src=missing.png onerror=\"document.title='run'\">"
CLOSING = "</script><!-- {{ 7 * 7 }} <b>$x$</b>"
BOLD = "<b>pc1 &amp;</b>"
FIRST_AXIS = "document.getElementById('scatter').data.flatMap(each => each.marker ? each.x : [])"


def test_the_watch_on_a_page_sees_errors_and_requests(browser, instant_run, tmp_path):
    html = (instant_run.path / "report.html").read_text()
    for fault, seen in (("<script>absent()</script>", "absent"), ('<img src="a.png">', "a.png")):
        (path := tmp_path / "page.html").write_text(html.replace("<main>", f"<main>{fault}", 1))
        with pytest.raises(AssertionError, match=seen), opened(browser, path):
            pass


def test_a_prediction_has_its_scores_and_its_classes_stay_text(browser, instant_rings_run):
    with opened(browser, instant_rings_run.path / "report.html") as page:
        expect(page.locator("#answer")).to_contain_text("of the best prediction of zone")
        expect(page.locator("#curve")).to_contain_text("Irreducible")
        expect(page.locator("#scores")).to_contain_text("Balanced")
        expect(page.locator("#scatter .legend")).to_contain_text("<b>far</b>")
        expect(page.locator("#features")).to_contain_text("<b>far</b>")
        expect(page.locator(".control").first).to_contain_text("made of")
        choose(page, "Own columns", "50%")
        count = instant_rings_run.effective_dimension("50%", "columns")
        expect(page.locator("#answer")).to_contain_text(f"{count} own column")
        expect(page.locator("#answer")).to_contain_text("50% of the best")
        expect(page.locator("#detail")).to_contain_text("accuracy")


def test_one_state_drives_the_headline_the_variables_the_substitutes_and_the_methods(
    browser, instant_run, sheet
):
    with opened(browser, instant_run.path / "report.html") as page:
        by_pca = instant_run.effective_dimension("1%", "pca")
        expect(page.locator("#answer")).to_have_text(
            f"2 variables keep 99% of the variance on held-out data; PCA needs {by_pca}."
        )
        expect(page.locator("#detail")).to_contain_text("95% interval")
        for which in every_state(page):
            tolerance = page.locator("#tolerance-label").inner_text()
            codes = instant_run.encode(sheet[0], tolerance=tolerance, encoder=which["encoder"])
            answer, methods = (page.locator(each).inner_text() for each in ("#answer", ".methods"))
            assert int(answer.split()[0]) == which["rank"] == codes.shape[1]
            assert f"At a tolerance of {tolerance}: {answer}" in methods
            assert page.locator("#curve .textpoint").last.text_content() == f"{which['rank']} "
            assert set(page.locator(".control b").all_text_contents()) == set(codes.columns[:12])

            kept = page.locator("#substitutes tbody th").all_text_contents()
            assert bool(kept) == (which["encoder"] == "columns")
            assert kept == list(codes)[: len(kept)]
            assert not kept or all(name in methods for name in codes)
            first, shown = codes.iloc[:, 0].to_numpy(), page.evaluate(FIRST_AXIS)[:50]
            assert np.abs(np.subtract.outer(shown, first)).min(axis=1).max() < 1e-3 * first.std()


def test_the_keyboard_moves_the_state_and_the_readers_choices_stay(browser, instant_run):
    with opened(browser, instant_run.path / "report.html") as page:
        page.locator("#up").select_option("z1")
        page.locator("#colour").select_option("x7")
        page.locator("#tolerance").press("End")
        page.get_by_role("radio", name="dimscan").press("ArrowRight")
        drawn(page)
        count = instant_run.effective_dimension(stops(page)[-1], "linear_encoder")
        expect(page.locator("#size")).to_have_text(f"{count} linear variables")
        expect(page.locator("#up")).to_have_value("w1")
        expect(page.locator("#colour")).to_have_value("x7")
        expect(page.locator("#weights thead th").nth(1)).to_have_text("w1")
        expect(page.locator("#sketch")).to_contain_text(f"--encoder linear --rank {count}")


def test_without_javascript_the_opening_variables_are_shown(browser, instant_run):
    with browser.new_context(offline=True, java_script_enabled=False) as context:
        page = context.new_page()
        page.goto((instant_run.path / "report.html").as_uri())
        expect(page.locator(".methods")).to_contain_text("1%: 2 variables")
        expect(page.locator(".control")).to_have_count(2)
        expect(page.locator("#state")).to_be_hidden()


@pytest.mark.slow
def test_noisy_data_open_at_the_signal_count(browser, rng, tmp_path):
    run = small_fit(planted(rng, 140, [40, 30, *[1] * 38]), tmp_path, scale="center")
    with opened(browser, run.report()) as page:
        expect(page.locator("#answer")).to_contain_text("2 variables carry what the columns share")
        expect(page.locator("#tolerance-label")).to_have_text("auto")
        expect(page.locator("#signal")).to_contain_text("Not shared with other columns")
        choose(page, tolerance="1%")
        expect(page.locator("#detail")).to_contain_text("This tolerance lies in the noise")
    assert run.plot_signal()._repr_png_().startswith(b"\x89PNG")


def test_a_users_text_stays_text(browser, rng, tmp_path):
    table = pd.DataFrame(planted(rng, 100, [9, 1, 0.01]), columns=[SCRIPT, IMAGE, BOLD])
    table[CLOSING] = np.where(table[SCRIPT] > 0, BOLD, IMAGE)
    table.to_csv(source := tmp_path / "<img src=x>.csv", index=False)
    run = small_fit(source, tmp_path / "run", label=[CLOSING])
    with opened(browser, run.report(rank=2)) as page:
        for name in (SCRIPT, IMAGE, BOLD):
            for part in ("#controls", "#list", "#features", "#colour", "#weights"):
                expect(page.locator(part)).to_contain_text(name)
        for part in ("#data", "#worst", "#start", "#pointed", "#scatter .legend"):
            expect(page.locator(part)).to_contain_text(CLOSING)
        for part in ("#effects .legend", "#scatter .legend"):
            expect(page.locator(part).first).to_contain_text(BOLD)
        expect(page.locator("#scatter .annotation").get_by_text("<").first).to_be_attached()

        choose(page, "Own columns", "0.001%")
        for name in (SCRIPT, IMAGE, BOLD):
            for part in ("#controls", "#substitutes", ".methods"):
                expect(page.locator(part)).to_contain_text(name)
            page.locator("#across").select_option(name)
            page.locator("#colour").select_option(name)
            expect(page.locator("#scatter .xtitle")).to_have_text(name)
            expect(page.locator("#scatter .colorbar")).to_contain_text(name)
        markup = "main img, main script, #variables svg [style*='bold']"
        expect(page.locator(markup)).to_have_count(0)
        assert page.title() == "dimscan: <img src=x>.csv"


@pytest.mark.slow
def test_a_new_curve_is_drawn_and_its_label_stays_text(browser, rng, tmp_path):
    run = small_fit(planted(rng, 90, [1, 0.1, 0.01]), tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    summary["chosen"]["subset"] = [None] * 4
    summary["curves"]["subset"] = [None, None, 0.2, None]
    edges = {"low": [None, None, 0.1, None], "high": [None, None, 0.3, None]}
    summary["intervals"]["curves"]["subset"] = edges
    summary["curve_labels"] = {"pca": "PCA", "subset": CLOSING, "best": "dimscan"}
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    with opened(browser, dimscan.load(run.path).report()) as page:
        expect(page.locator("#curve .legendtext")).to_have_text(["PCA", CLOSING, "dimscan"])
        expect(page.locator("#count tbody th").nth(1)).to_have_text(CLOSING)
        expect(page.locator("#curve .scatterlayer .point[style*='213, 94, 0']")).to_have_count(1)


def test_a_raster_has_its_maps_the_right_way_up_on_a_phone(browser, rng, tmp_path):
    north = np.linspace(1, -1, 10)[:, None] + np.zeros(12)
    layers = np.stack([north, 2 * north, north]) + 0.02 * rng.normal(size=(3, 10, 12))
    layers[:, 0, 0] = np.nan
    run = small_fit(write_raster(tmp_path / "a.tif", layers), tmp_path / "run")
    rising = np.sign(run.encode(np.array([[1.0, 2, 1]]), rank=1).iloc[0, 0])
    with opened(browser, run.report(), **PHONE) as page:
        with page.expect_download() as saved:
            page.locator("#maps").get_by_role("button", name="PNG").first.tap()
        image = np.array(Image.open(saved.value.path()).convert("RGB"), int)
        red, _, blue = image[: len(image) * 2 // 3, image.shape[1] // 2].T
        redness = rising * (red - blue)
        upper, lower = (np.flatnonzero(each > 30) for each in (redness, -redness))
        assert upper.max() < lower.min()
        choose(page, "Own columns", "0.001%")
        expect(page.locator("#maps figure")).to_have_count(3)
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_every_chart_is_saved_with_its_axes_and_key_on_a_phone(browser, rng, tmp_path):
    source = write_raster(tmp_path / "a.tif", planted(rng, 120, [9, 1, 0.01]).T.reshape(3, 10, 12))
    with opened(browser, small_fit(source, tmp_path / "run").report(rank=2), **PHONE) as page:
        figures = page.locator("figure").all()
        assert len(figures) >= 7
        for figure in figures:
            with page.expect_download() as saved:
                figure.get_by_role("button", name="SVG").tap()
            drawing = saved.value.path().read_text()
            assert all(f'class="{part}"' in drawing for part in ("xtitle", "ytitle", "xtick"))
            assert re.search('class="(legendtext|cbaxis)', drawing)


def test_wide_tables_do_not_shrink_the_printout(browser, rng, tmp_path):
    names = [f"{'measurement_' * 6}{number}" for number in range(8)]
    table = pd.DataFrame(planted(rng, 100, np.geomspace(1, 1e-3, 8)), columns=names)
    table = table.assign(**{"label_" * 12: [f"{'site' * 15}{row}" for row in range(100)]})
    run = small_fit(table, tmp_path, label="label*")
    paper = {"width": 680, "height": 1000}  # A4, less its margins
    for encoder in (None, "columns"):
        with opened(browser, run.report(rank=7, encoder=encoder)) as page:
            page.locator("details").evaluate_all("all => all.map(each => each.open = true)")
            page.evaluate("dispatchEvent(new Event('beforeprint'))")
            page.emulate_media(media="print")
            page.set_viewport_size(paper)
            expect(page.locator("#tolerance")).to_be_hidden()
            assert page.evaluate("document.documentElement.scrollWidth") == paper["width"]


def test_a_scan_shows_its_figures_depths_and_fits(browser, surface_run):
    with opened(browser, surface_run.path / "report.html") as page:
        widths = page.locator("#scan img").evaluate_all("all => all.map(one => one.naturalWidth)")
        assert len(widths) == 6
        assert min(widths) > 500
        expect(page.locator("#scan thead").first).to_contain_text("Depth 0Depth 2")
        expect(page.locator("[name=kind] + span")).to_have_text(["dimscan", "PCA"])
        page.locator("#fits summary").click()
        expect(page.locator("#fits tbody tr")).to_have_count(18)
        expect(page.locator("#fits tbody tr").last).to_be_visible()
