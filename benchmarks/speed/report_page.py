"""The report of an instant fit: its size, the time to write it, and how soon a slider answers.

The data are the corpus, WorldClim and a field of sea-surface temperatures. Writing is the least of
three runs of `dimscan report`. A slider's time runs from its event to the end of the next frame,
in Chromium without a GPU.
"""

import os
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from playwright.sync_api import Browser, sync_playwright

import dimscan
from benchmarks.common.commands import THIS_PYTHON, add_other, cost_of
from benchmarks.common.corpus import real_data
from benchmarks.common.tables import parser_for, write_table

_WRITTEN = 3
_SWEEP = """async () => {
  const slider = document.querySelector("[data-control='0'] [type=range]"), times = [];
  slider.closest("details")?.setAttribute("open", "");
  document.getElementById("explorer").scrollIntoView();
  for (let step = 0; step < 40; step++) {
    await new Promise((next) => setTimeout(next, 30));
    const start = performance.now();
    slider.value = Number(slider.min) + (slider.max - slider.min) * step / 40;
    slider.dispatchEvent(new Event("input"));
    await new Promise((next) => requestAnimationFrame(() => setTimeout(next)));
    times.push(performance.now() - start);
  }
  return times;
}"""


def inputs() -> Iterator[tuple[str, Any, dict[str, Any]]]:
    for path in sorted(real_data("corpus").glob("*.npz")):
        values, scale = (np.load(path)[name] for name in ("X", "scale"))
        options: dict[str, Any] = {"counts": True} if scale == "counts" else {"scale": str(scale)}
        if path.stem == "coil20":
            values, options = values.reshape(-1, 32, 32), options | {"sample_dims": 0}
        yield path.stem, values, options
    for path in sorted(real_data("corpus").glob("*.csv")):
        yield path.stem, path, {"categories": "auto"}
    yield "sea_surface", real_data("sst_ndjfm_anom.nc"), {"sample_dims": "time", "scale": "center"}
    yield "worldclim", real_data("worldclim"), {}


def slider_times(browser: Browser, report: Path) -> list[float]:
    with browser.new_page(viewport={"width": 1280, "height": 1000}) as page:
        page.goto(report.absolute().as_uri())
        page.wait_for_selector("body[aria-busy=false]")
        return list(page.evaluate(_SWEEP))


def main() -> None:
    add_other(parser := parser_for(__file__, __doc__))
    parser.add_argument("--only", nargs="+", metavar="NAME")
    options, lines = parser.parse_args(), []
    os.environ["MPLCONFIGDIR"] = str(options.work / "fonts")  # or each run would list them anew
    warnings.simplefilter("ignore", UserWarning)
    with sync_playwright() as playwright:
        program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        for name, data, keywords in inputs():
            if name not in (options.only or [name]):
                continue
            run = dimscan.fit(data, options.work / name, effort="instant", report=False, **keywords)
            pythons = [*filter(None, [options.other]), THIS_PYTHON]  # whose page then stays
            rounds = [
                [cost_of("report", run.path, python=each).seconds for each in pythons]
                for _ in range(_WRITTEN)
            ]
            *other, seconds = np.min(rounds, axis=0)
            times = slider_times(browser, report := run.path / "report.html")
            lines.append(
                {
                    "data": name,
                    "megabytes": f"{report.stat().st_size / 1e6:.2f}",
                    "seconds": f"{seconds:.2f}",
                    "slider_median_ms": f"{np.median(times):.0f}",
                    "slider_95th_ms": f"{np.percentile(times, 95):.0f}",
                }
            )
            ratios = [f"(written in {seconds / each:.2f} times the other's time)" for each in other]
            print(*lines[-1].values(), *ratios, flush=True)
    if not (options.other or options.only):
        write_table(options.table, lines)


if __name__ == "__main__":
    main()
