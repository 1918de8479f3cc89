"""Results as the kind of object that came in."""

import sys
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dimscan.io.anndata import writer as cells
from dimscan.io.anndata.reader import Cells
from dimscan.io.netcdf import writer as cubes
from dimscan.io.netcdf.reader import Cube
from dimscan.io.output import Output
from dimscan.io.source import ORIGIN
from dimscan.io.table import writer as tables
from dimscan.io.table.frames import PandasFrame, PolarsFrame


def in_kind(output: Output) -> Any:
    """As the kind of object that came in. For a file or an array, that is a pandas frame."""
    source = output.source
    if isinstance(source, Cube) and source.in_memory:
        return cubes.as_dataset(output.numbered(), source)
    if isinstance(source, Cells) and source.path is None:
        return cells.as_anndata(output, source)
    if not isinstance(source, PandasFrame | PolarsFrame):
        frame = pa.concat_tables(tables.as_tables(output)).to_pandas(integer_object_nulls=True)
    else:  # the other columns are taken from the frame itself, so that they keep their types
        values, names = np.vstack([b.values for b in output.blocks]), output.leading_names()
        computed = pa.table(output.columns(values), names=list(output.names))
        if isinstance(source, PolarsFrame):
            polars = sys.modules["polars"]
            others = [
                source.frame[:, at].alias(n) for at, n in zip(output.carry, names, strict=True)
            ]
            return polars.DataFrame([*others, *polars.from_arrow(computed)])
        labels = len(source.index_names)
        kept = {at - labels: n for at, n in zip(output.carry, names, strict=True) if at >= labels}
        others = source.frame.iloc[:, list(kept)].set_axis(list(kept.values()), axis=1)
        frame = pd.concat([others.reset_index(drop=True), computed.to_pandas()], axis=1)
        frame.index = source.frame.index
    frame.attrs = {ORIGIN: output.origin} if output.origin else {}
    return frame
