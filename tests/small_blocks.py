"""Reading a small input in many blocks."""

from dimscan import Progress
from dimscan.intake.gather import gather
from dimscan.intake.read import measurements
from dimscan.intake.roles import Roles
from dimscan.io.open import opened


def read_in_blocks(data, read_options, rows):
    """A source whose rows will become very wide gives few at a time, as it does to `decode`."""
    with opened(data, read_options) as source:
        source.widest = 2**22 // rows
        assert source.block_rows(len(source.names)) == rows
        return gather(source, measurements(source)[0], Roles(source, {}), 0, Progress())
