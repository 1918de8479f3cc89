"""The scans of the reproduction: one for each protocol and depth."""

from dataclasses import replace
from typing import NamedTuple

from dimscan.settings import Protocol, ScanSettings

PROTOCOLS: tuple[Protocol, ...] = ("paper", "fast")
LINEAR, REPRESENTATIVE, DEPTHS = 0, 4, (2, 4, 8, 16)
FINE, COARSE = 121, 31  # temperatures from 1 to 1e-6; every coarse one is a fine one too
_LONGER_STEPS = 64_000  # four times the fast protocol's at the lowest temperature


class Sweep(NamedTuple):
    protocol: Protocol
    depth: int
    longer: bool = False  # the coldest fit alone, with more updates

    @property
    def name(self) -> str:
        return f"{self.protocol}-depth{self.depth}{'-longer' * self.longer}"

    @property
    def settings(self) -> ScanSettings:
        usual = ScanSettings(self.protocol, (self.depth,))
        if self.longer:
            return replace(usual, temperature=usual.t_min, steps=_LONGER_STEPS)
        return replace(usual, points=FINE if self.depth == REPRESENTATIVE else COARSE)


SWEEPS = (
    *(Sweep(protocol, depth) for protocol in PROTOCOLS for depth in (LINEAR, *DEPTHS)),
    *(Sweep("fast", depth, longer=True) for depth in DEPTHS),
)
