"""What `dimscan encode` does, with scikit-learn's PCA. Arguments: MODEL OUT LAYER..."""

import pickle
import sys
from pathlib import Path

import numpy as np
import rasterio


def main(model: str, output: str, *paths: str) -> None:
    layers = []
    for path in paths:
        with rasterio.open(path) as raster:
            layers.append(raster.read(1))
            profile = raster.profile
    stack = np.stack(layers)
    valid = (stack != profile["nodata"]).all(axis=0)
    scores = pickle.loads(Path(model).read_bytes()).transform(stack[:, valid].T)
    bands = np.full((scores.shape[1], *valid.shape), np.nan, np.float32)
    bands[:, valid] = scores.T
    storage = {"compress": "deflate", "zlevel": 1, "interleave": "band", "blockysize": 16}
    own = {**profile, **storage, "count": len(bands), "nodata": np.nan, "tiled": False}
    with rasterio.open(output, "w", **own) as raster:
        raster.write(bands)


if __name__ == "__main__":
    main(*sys.argv[1:])
