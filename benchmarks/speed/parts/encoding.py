"""All of WorldClim at 1% error, from GeoTIFFs to a GeoTIFF, and from an array to an array."""

import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import rasterio
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dimscan
from benchmarks.common import climate
from benchmarks.speed.parts.rounds import DIMSCAN, Samples, command, in_turns, ratios
from dimscan.intake.read import read
from dimscan.read_options import ReadOptions

TOLERANCE, ROUNDS = 0.01, 7


def measure(work: Path) -> Samples:
    warnings.simplefilter("ignore", UserWarning)
    layers, dataset = climate.layers(), read(climate.layers(), ReadOptions())
    run = dimscan.fit(layers, work / "run", tolerance=TOLERANCE, effort="quick")
    values = dataset.values.astype(np.float32)
    pca = make_pipeline(StandardScaler(), PCA(1 - TOLERANCE)).fit(values)
    (model := work / "pca.pickle").write_bytes(pickle.dumps(pca))
    ours, theirs = work / "dimscan.tif", work / "PCA.tif"
    script = sys.executable, "-m", "benchmarks.peers.pca_to_file"
    files = sorted(layers.glob("*.tif"), key=lambda path: int(path.stem.rpartition("_")[2]))

    encode = *DIMSCAN, "encode", run.path, layers, "--tolerance", TOLERANCE, "-o", ours
    to_file = {
        "dimscan": lambda: command(*encode),
        "PCA": lambda: command(*script, model, theirs, *files),
    }
    in_memory = {
        "dimscan": lambda: run.encode(values, tolerance=TOLERANCE),
        "PCA": lambda: pca.transform(values),
    }
    taken = in_turns(to_file, ROUNDS)
    samples = {("dimscan", "file to file, over PCA"): ratios(*taken.values())}
    for name, each in in_turns(in_memory, ROUNDS).items():
        samples[name, "seconds, file to file"] = taken[name]
        samples[name, "rows a second, file to file"] = [len(values) / t for t in taken[name]]
        samples[name, "rows a second, in memory"] = [len(values) / t for t in each]
        with rasterio.open(work / f"{name}.tif") as raster:
            assert np.isfinite(raster.read(1)).sum() == len(values)
            samples[name, "variables"] = [raster.count]
    return samples
