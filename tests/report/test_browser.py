"""The report in real Chromium."""

import base64
import io
import json
import os
import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from helpers import planted, small_fit, write_raster
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import dimscan

QUIET = "disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
SCRIPT = "<script>document.title='run'</script>"
IMAGE = "\"'><img src=missing.png onerror=\"document.title='run'\">"
CLOSING = "</script><!-- {{ 7 * 7 }} <b>$x$</b>"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert program, "Chromium is missing. make test installs it; or set CHROMIUM to its program."
    flags = [f"--{flag}" for flag in (*QUIET.split(), "disable-component-update")]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


@contextmanager
def opened(browser, path, **options):
    """The page, which must log no error and ask for nothing but itself."""
    faults = []
    with browser.new_context(offline=True, **options) as context:
        page = context.new_page()
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("request", lambda sent: sent.url != path.as_uri() and faults.append(sent.url))
        page.goto(path.as_uri())
        expect(page.locator("#curve .scatterlayer .trace").first).to_be_attached()
        yield page
        page.evaluate("new Promise(requestAnimationFrame)")
    assert faults == []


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
        expect(page.locator("#legend")).to_contain_text("<b>far</b>")
        expect(page.locator("#features")).to_contain_text("<b>far</b>")
        expect(page.locator(".drivers").first).to_contain_text("Weight")
        expect(page.locator("#switch span")).to_have_text(["Best", "Linear", "Own columns"])
        choose(page, "Own columns")
        expect(page.locator("#shown-text")).to_contain_text("accuracy")
        page.locator("#tolerance").fill("0")
        count = instant_rings_run.effective_dimension("50%")
        expect(page.locator("#answer")).to_contain_text(f"{count} variable")
        expect(page.locator("#answer")).to_contain_text("50% of the best")


def test_the_slider_changes_the_answer(browser, instant_run):
    with opened(browser, instant_run.path / "report.html") as page:
        answer, by_pca = page.locator("#answer"), instant_run.effective_dimension("1%", "pca")
        expect(answer).to_have_text(
            f"2 variables keep 99% of the variance on held-out data; PCA needs {by_pca}."
        )
        expect(page.locator("#detail")).to_contain_text("95% interval")
        expect(page.locator(".card")).to_have_count(2)
        expect(page.locator(".card .scatterlayer .trace")).to_have_count(6)
        slider, seen = page.locator("#tolerance"), []
        slider.press("Home")
        for _ in range(int(slider.get_attribute("max")) + 1):
            tolerance = page.locator("#tolerance-label").inner_text()
            best, pca = (instant_run.effective_dimension(tolerance, c) for c in ("best", "pca"))
            assert answer.inner_text().startswith(f"{best} variable")
            assert answer.inner_text().endswith(f"needs {pca}.")
            expect(page.locator("#curve .textpoint")).to_have_text([str(pca), str(best)])
            seen.append(best)
            slider.press("ArrowRight")
        assert seen == sorted(seen)
        assert seen[0] <= 2 < seen[-1]


def choose(page, kind):
    page.locator("#switch span", has_text=kind).click()


def scatter_x(page):
    return page.evaluate("document.getElementById('scatter').data.at(-1).x")


@pytest.mark.slow
def test_the_variables_follow_the_slider_and_the_switch(browser, instant_run, sheet):
    with opened(browser, instant_run.path / "report.html") as page:
        text, names = page.locator("#shown-text"), page.locator(".card h3 .named")
        expect(text).to_contain_text("At a tolerance of 1%: 2 variables of the best model")
        expect(page.locator("#worst")).to_be_visible()
        page.locator("#up").select_option("z1")

        page.locator("#tolerance").press("End")
        count = instant_run.effective_dimension("0.001%")
        expect(text).to_contain_text(f"0.001%: {count} variables")
        expect(page.locator("#listed")).to_have_value("0.001%")
        expect(names).to_have_text([f"z{k + 1}" for k in range(min(count, 10))])
        expect(page.locator("#sketch")).to_contain_text(f"dimscan report RUN --rank {count}")
        page.locator("#tolerance").press("ArrowLeft")
        expect(page.locator("#nearest")).to_contain_text("The slider is at 0.0015%")
        expect(text).to_contain_text("0.001%")

        page.locator("#listed").select_option("5%")
        expect(page.locator("#tolerance-label")).to_have_text("5%")
        expect(page.locator("#nearest")).to_be_empty()
        for kind, encoder in (("Own columns", "columns"), ("PCA", "pca"), ("Linear", "linear")):
            choose(page, kind)
            codes = instant_run.encode(sheet[0], tolerance="5%", encoder=encoder)
            expect(names).to_have_text(list(codes))
            expect(page.locator("#up")).to_have_value(codes.columns[0])
            expect(page.locator("#shown")).to_contain_text(f"{encoder} --rank {codes.shape[1]}")
            expect(page.locator("#weights")).to_have_count(int(encoder != "columns"))
            first = codes.iloc[:, 0].to_numpy()
            gaps = np.abs(np.subtract.outer(scatter_x(page), first)).min(axis=1)
            assert gaps.max() < 0.01 * first.std()
        expect(page.locator("#weights thead th")).to_have_text(["Feature", *codes])
        expect(page.locator(".card .scatterlayer .trace")).to_have_count(3 * codes.shape[1])

        page.get_by_role("radio", name="Linear").press("ArrowLeft")
        expect(names.first).to_have_text("z1")
        expect(page.get_by_role("radio", name="Best")).to_be_focused()


@pytest.mark.slow
def test_a_switch_keeps_the_readers_place(browser, instant_run):
    with opened(browser, instant_run.path / "report.html") as page:
        page.evaluate("document.getElementById('rows').scrollIntoView()")
        choose(page, "PCA")
        expect(page.locator("#across")).to_have_value("pc1")
        assert page.locator("#rows").bounding_box()["y"] == pytest.approx(0, abs=2)


def test_without_javascript_the_opening_variables_are_shown(browser, instant_run):
    with browser.new_context(offline=True, java_script_enabled=False) as context:
        page = context.new_page()
        page.goto((instant_run.path / "report.html").as_uri())
        expect(page.locator("#shown-text")).to_contain_text("1%: 2 variables")
        expect(page.locator(".card")).to_have_count(2)
        expect(page.locator("#columns")).to_be_visible()
        expect(page.locator("#switch")).to_be_hidden()


@pytest.mark.slow
def test_noisy_data_open_at_the_signal_count(browser, rng, tmp_path):
    run = small_fit(planted(rng, 140, [40, 30, *[1] * 38]), tmp_path, scale="center")
    with opened(browser, run.report()) as page:
        expect(page.locator("#answer")).to_contain_text("2 variables carry what the columns share")
        expect(page.locator("#tolerance-label")).to_have_text("auto")
        expect(page.locator("#signal")).to_contain_text("Not shared with other columns")
        page.locator("#tolerance").press("ArrowRight")
        expect(page.locator("#answer")).to_contain_text("of the variance on held-out data")
        page.locator("#listed").select_option("1%")
        expect(page.locator("#shown-text")).to_contain_text("This tolerance lies in the noise")
    assert run.plot_signal()._repr_png_().startswith(b"\x89PNG")


def test_a_users_text_stays_text(browser, rng, tmp_path):
    table = pd.DataFrame(planted(rng, 100, [9, 1, 0.01]), columns=[SCRIPT, IMAGE, "c"])
    table[CLOSING] = np.where(table[SCRIPT] > 0, SCRIPT, IMAGE)
    table["age"] = rng.uniform(size=100)
    table.to_csv(source := tmp_path / "<img src=x>.csv", index=False)
    run = small_fit(source, tmp_path / "run", label=[CLOSING, "age"])
    with opened(browser, run.report(rank=2)) as page:
        for name in (SCRIPT, IMAGE):
            for part in (".shares", ".charts", "#features", "#worst", "#legend"):
                expect(page.locator(part).first).to_contain_text(name)
        expect(page.locator("#data")).to_contain_text(CLOSING)
        expect(page.locator("#legend")).to_contain_text(CLOSING)
        expect(page.locator("#scatter .point")).to_have_count(100)
        page.locator("#scatter .point").first.hover(force=True)
        expect(page.locator("#pointed")).to_contain_text(CLOSING)

        page.locator("#colour").select_option("age")
        expect(page.locator("#legend")).to_have_text("Colour: age")
        expect(page.locator("#scatter .colorbar")).to_be_visible()

        choose(page, "Own columns")
        page.locator("#listed").select_option("0.001%")
        for name in (SCRIPT, IMAGE):
            expect(page.locator(".card h3", has_text=name)).to_have_count(1)
            page.locator("#across").select_option(name)
            expect(page.locator("#scatter .xtitle")).to_have_text(name)
        expect(page.locator("#legend")).to_have_text("Colour: age")
        expect(page.locator("main img, main script")).to_have_count(0)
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


def test_a_raster_has_its_maps_the_right_way_up_on_a_phone_and_in_print(browser, rng, tmp_path):
    north = np.linspace(1, -1, 10)[:, None] + np.zeros(12)
    layers = np.stack([north, 2 * north, north]) + 0.02 * rng.normal(size=(3, 10, 12))
    layers[:, 0, 0] = np.nan
    run = small_fit(write_raster(tmp_path / "a.tif", layers), tmp_path / "run")
    rising = np.sign(run.encode(np.array([[1.0, 2, 1]]), rank=1).iloc[0, 0])
    phone = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
    with opened(browser, run.report(), **phone) as page:
        expect(page.locator("#misses .map")).to_contain_text("Latitude (degrees)")
        source = page.locator(".card .map img").get_attribute("src").partition(",")[2]
        pixels = np.array(Image.open(io.BytesIO(base64.b64decode(source))).convert("RGB"), int)
        redness = rising * (pixels[..., 0] - pixels[..., 2])
        assert redness[0, 0] == 0
        assert redness[1:4].min() > 0 > redness[6:].max()
        page.locator("#listed").select_option("0.001%")
        for kind in ("Own columns", "PCA"):
            choose(page, kind)
            maps = page.locator("#view .map img")
            expect(maps).to_have_count(4)
            for image in maps.all():
                expect(image).to_have_js_property("naturalWidth", 12)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.emulate_media(media="print")
        expect(page.locator("#tolerance")).to_be_hidden()
        expect(page.locator("#curve svg").first).to_be_visible()


def test_a_scan_shows_its_figures_depths_and_fits(browser, surface_run):
    with opened(browser, surface_run.path / "report.html") as page:
        widths = page.locator("#scan img").evaluate_all("all => all.map(one => one.naturalWidth)")
        assert len(widths) == 6
        assert min(widths) > 500
        expect(page.locator("#scan thead").first).to_contain_text("Depth 0Depth 2")
        expect(page.locator("#switch span")).to_have_text(["Best", "PCA"])
        page.locator("#fits summary").click()
        expect(page.locator("#fits tbody tr")).to_have_count(18)
        expect(page.locator("#fits tbody tr").last).to_be_visible()
