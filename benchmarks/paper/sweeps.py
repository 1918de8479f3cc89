"""The scans of the reproduction: one for each protocol and depth."""

from dataclasses import replace
from typing import Literal, NamedTuple

from dimscan.settings import Protocol, ScanSettings

PROTOCOLS: tuple[Protocol, ...] = ("paper", "fast")
LINEAR, REPRESENTATIVE, DEPTHS = 0, 4, (2, 4, 8, 16)
FINE, COARSE = 121, 31  # temperatures from 1 to 1e-6; every coarse one is a fine one too
_LONGER_STEPS = 64_000  # four times the fast protocol's at the lowest temperature


class Sweep(NamedTuple):
    protocol: Protocol
    depth: int
    # The coldest fit alone: with more updates, or begun as a network of the least depth.
    trial: Literal["longer", "shallow-start"] | None = None

    @property
    def name(self) -> str:
        return f"{self.protocol}-depth{self.depth}" + (f"-{self.trial}" if self.trial else "")

    @property
    def settings(self) -> ScanSettings:
        usual = ScanSettings(self.protocol, (self.depth,))
        if self.trial:
            steps = _LONGER_STEPS if self.trial == "longer" else None
            return replace(usual, temperature=usual.t_min, steps=steps)
        return replace(usual, points=FINE if self.depth == REPRESENTATIVE else COARSE)


SWEEPS = (
    *(Sweep(protocol, depth) for protocol in PROTOCOLS for depth in (LINEAR, *DEPTHS)),
    *(Sweep("fast", depth, "longer") for depth in DEPTHS),
    *(Sweep(protocol, DEPTHS[-1], "shallow-start") for protocol in PROTOCOLS),
)
