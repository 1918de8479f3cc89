"""`fit`, `encode` and `decode` on up to ten times WorldClim's cells: peak memory, and time a row.

The data are generated, as 19 GeoTIFFs and as one Parquet file of the same cells. One model for each
format is fitted on the largest size, and encodes every size in turn, three times over.
"""

import shutil
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import rasterio
from pyarrow import parquet
from rasterio.transform import from_bounds

from benchmarks.common.tables import parser_for, write_table
from dimscan.numerics.arrays import FloatArray

SIZES = (1, 3, 10)  # times WorldClim's 1080 × 2160 grid, of which 35% is land
LAYERS, HIDDEN, RANK, REPEATS, STRIP = 19, 4, 4, 3, 256
NAMES = [f"bio_{number}" for number in range(1, LAYERS + 1)]


def strips(height: int) -> Iterator[tuple[int, FloatArray]]:
    """First lines and (layers, lines, width) of noisy, curved functions of a few smooth fields."""
    rng = np.random.default_rng(0)
    waves, mix = rng.normal(0, 30, (HIDDEN, 2)), rng.normal(0, 0.7, (LAYERS, HIDDEN))
    phases = rng.uniform(0, 2 * np.pi, (LAYERS, 1, 1))
    for top in range(0, height, STRIP):
        place = np.mgrid[top : min(top + STRIP, height), : 2 * height] / height
        values = np.sin(np.tensordot(mix, np.sin(np.tensordot(waves, place, 1)), 1) + phases)
        values += rng.normal(0, 0.01, values.shape)
        sea = np.sin(4 * np.pi * place[0]) * np.sin(4 * np.pi * place[1]) < 0.18
        yield top, np.where(sea, np.nan, values).astype(np.float32)


def generate(folder: Path, size: int) -> None:
    height = round(1080 * size**0.5)
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "rasters").mkdir(parents=True)
    place = {"crs": "EPSG:4326", "transform": from_bounds(-180, -90, 180, 90, 2 * height, height)}
    shape = {"count": 1, "height": height, "width": 2 * height, "dtype": "float32"}
    storage = {"nodata": np.nan, "tiled": True, "compress": "deflate", "zlevel": 1}
    schema = pa.schema([("cell_id", pa.int64()), *((name, pa.float32()) for name in NAMES)])
    with ExitStack() as stack:
        table = stack.enter_context(parquet.ParquetWriter(folder / "table.parquet", schema))
        layers = [
            stack.enter_context(rasterio.open(path, "w", "GTiff", **shape, **place, **storage))
            for path in (folder / "rasters" / f"{name}.tif" for name in NAMES)
        ]
        for top, values in strips(height):
            for layer, strip in zip(layers, values, strict=True):
                layer.write(strip, 1, window=((top, top + len(strip)), (0, 2 * height)))
            land = np.flatnonzero(~np.isnan(values[0]))
            columns = [land + top * 2 * height, *values.reshape(LAYERS, -1)[:, land]]
            table.write_table(pa.table(columns, schema))


def measure(*arguments: object) -> tuple[float, int]:
    """Seconds, and the peak in MiB of the memory that the command and its workers hold together."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "dimscan", *map(str, arguments)])
    while process.poll() is None:
        with suppress(psutil.Error):  # a process that has just ended
            processes = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in processes))
        time.sleep(0.05)
    if process.returncode:
        sys.exit(f"dimscan {arguments[0]} failed.")
    return time.perf_counter() - started, peak >> 20


def main() -> None:
    parser = parser_for(__file__, __doc__)
    parser.add_argument("--effort", default="standard")
    options = parser.parse_args()
    work, largest = options.work, max(SIZES)
    for size in SIZES:
        if not (done := work / f"{size}" / "done").exists():
            generate(done.parent, size)
            done.touch()

    runs = defaultdict(list)
    for name, suffix in (("rasters", ".tif"), ("table.parquet", ".parquet")):
        run, codes = work / f"run{suffix}", work / f"codes{suffix}"
        shutil.rmtree(run, ignore_errors=True)  # a resumed run would take too little
        fit = ("fit", work / f"{largest}" / name, "-o", run, "--effort", options.effort)
        runs[name, "fit", largest].append(measure(*fit, "--workers", 2))
        for size in SIZES * REPEATS:
            encode = ("encode", run, work / f"{size}" / name, "--rank", RANK, "-o", codes)
            runs[name, "encode", size].append(measure(*encode))
        back = work / f"back{suffix}"
        runs[name, "decode", largest].append(measure("decode", run, codes, "-o", back))

    lines = []
    for (name, command, size), measured in runs.items():
        rows = parquet.read_metadata(work / f"{size}" / "table.parquet").num_rows
        seconds, peaks = zip(*measured, strict=True)
        costs = {"seconds": f"{statistics.median(seconds):.1f}", "peak_mib": max(peaks)}
        lines.append({"input": name, "command": command, "rows": rows, **costs})
    write_table(options.table, lines)
    print(options.table.read_text())


if __name__ == "__main__":
    main()
