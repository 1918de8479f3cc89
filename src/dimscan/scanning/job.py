"""What a scan hands to a worker. It needs neither JAX nor a table library."""

from typing import NamedTuple

from dimscan.methods.network.schedules import schedule_for
from dimscan.settings import Point, ScanSettings

# Among a fit's facts, if it was measured on a sample of the held-out rows.
SAMPLED = "sampled"


class GridJob(NamedTuple):
    """One point of a scan, as it is handed to a worker."""

    point: Point
    ranks: range
    steps: int  # that it is expected to take
    nested: bool = False

    @classmethod
    def at(cls, point: Point, settings: ScanSettings) -> "GridJob":
        schedule = schedule_for(settings.protocol, *point, settings.steps)
        return cls(point, range(settings.latents + 1), schedule.expected_steps)

    @property
    def name(self) -> str:
        return self.point.name

    @property
    def cost(self) -> float:
        return self.steps * (self.point.depth + 1)
