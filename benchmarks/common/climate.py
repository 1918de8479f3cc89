"""WorldClim, split as a scan with seed 0 splits it."""

from functools import cache
from pathlib import Path

import numpy as np

from dimscan.core.data import SplitData
from dimscan.datasets import worldclim
from dimscan.intake.prepare import prepare
from dimscan.intake.read import read
from dimscan.numerics.rows import Parts, Rows
from dimscan.progress import Progress
from dimscan.read_options import ReadOptions


def layers() -> Path:
    return worldclim.obtain("10m", None, Progress())


@cache
def data() -> SplitData:
    return prepare(read(layers(), ReadOptions()), 0, True).data


def parts() -> Parts:
    return data().parts


def monitor() -> Rows:
    """The validation rows on which the paper protocol decides when to stop."""
    return parts().validation.sample(32_768, np.random.default_rng(0))
