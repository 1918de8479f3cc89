"""The scans of the reproduction: one for each protocol and depth."""

from typing import NamedTuple

from dimscan.settings import Protocol, ScanSettings

PROTOCOLS: tuple[Protocol, ...] = ("paper", "fast")
LINEAR, REPRESENTATIVE, DEPTHS = 0, 4, (2, 4, 8, 16)
FINE, COARSE = 121, 31  # temperatures from 1 to 1e-6; every coarse one is a fine one too


class Sweep(NamedTuple):
    protocol: Protocol
    depth: int

    @property
    def name(self) -> str:
        return f"{self.protocol}-depth{self.depth}"

    @property
    def settings(self) -> ScanSettings:
        points = FINE if self.depth == REPRESENTATIVE else COARSE
        return ScanSettings(self.protocol, (self.depth,), points=points)


SWEEPS = tuple(Sweep(protocol, depth) for protocol in PROTOCOLS for depth in (LINEAR, *DEPTHS))
