"""The values alone, as a .npy."""

from pathlib import Path

import numpy as np

from dimscan.io.output import Output


def write_npy(path: Path, output: Output) -> None:
    """NumPy pads a header so that the count of rows can be corrected once it is known."""
    output = output.numbered(categories_only=True)
    rows, first = 0, 1 if output.classes else 0  # with no names, only probabilities are clear
    with path.open("wb") as file:

        def write_header() -> None:
            header = {
                "descr": "<f8",
                "fortran_order": False,
                "shape": (rows, len(output.names) - first),
            }
            file.seek(0)
            np.lib.format.write_array_header_1_0(file, header)

        write_header()
        for block in output.blocks:
            file.write(block.values[:, first:].astype("<f8", copy=False).tobytes())
            rows += len(block.values)
        write_header()
