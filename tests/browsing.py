"""The report in real Chromium, for several test modules."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

QUIET = "disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


@contextmanager
def chromium():
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert program, "Chromium is missing. make test installs it; or set CHROMIUM to its program."
    flags = [f"--{flag}" for flag in (*QUIET.split(), "disable-component-update")]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


@contextmanager
def opened(browser, path, **options):
    """The page, which must log no error and ask for nothing but itself."""
    faults = []

    def requested(sent):
        if sent.url != path.as_uri() and not sent.url.startswith("blob:"):
            faults.append(sent.url)

    with browser.new_context(offline=True, **options) as context:
        page = context.new_page()
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", requested)
        page.goto(path.as_uri())
        try:
            drawn(page)
            yield page
            page.evaluate("new Promise(requestAnimationFrame)")
        finally:
            assert faults == [], faults


def drawn(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false", timeout=30_000)


def choose(page, kind=None, tolerance=None):
    """By their labels."""
    if kind:
        page.locator("#state").get_by_text(kind, exact=True).click()
    if tolerance:
        page.locator("#tolerance").fill(str(stops(page).index(tolerance)))
    drawn(page)


def stops(page):
    return page.evaluate("data.stops.map(({ label }) => label)")


def every_state(page, tolerances=None):
    """Goes through them, and gives each one's `encoder` and `rank`."""
    for kind in page.locator("[name=kind] + span").all_inner_texts():
        choose(page, kind)
        wanted = [each for each in stops(page) if each in (tolerances or [each])]
        for tolerance in wanted if len(stops(page)) > 1 else [None]:
            choose(page, tolerance=tolerance)
            *encoder, _, rank = page.locator("[data-state=options]").first.inner_text().split()
            yield {"encoder": encoder[-1] if encoder else None, "rank": int(rank)}
