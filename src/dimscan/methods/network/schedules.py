"""The two training protocols, as plain numbers."""

import math
from dataclasses import dataclass
from typing import Literal

from dimscan.settings import Protocol

Outcome = Literal["converged", "completed", "out of budget", "folded", "diverged"]

BATCH = 256
RELATIVE_GAIN = 1e-3  # a smaller gain does not renew the patience

_PAPER_RATE = 3e-4
_PAPER_BUDGET = 1_000_000
_PAPER_PATIENCE = 0.01  # of the budget
_PAPER_CHECKS = 10  # in one patience: every 1,000 updates at the full budget
_PAPER_STEPS, _PAPER_GROWTH_PER_DECADE = 25_000, 1.55  # about where it stops on WorldClim

# Over the number of layers in each half. Chosen on WorldClim's validation blocks at depths 2 to
# 16; at depth 4, half or twice this is worse at T = 1e-6.
_FAST_RATE = 3e-2
# A lower T resolves smaller errors and needs longer: 4,000 updates at T = 1, 16,000 at 1e-6.
_FAST_STEPS, _FAST_DECADES_TO_DOUBLE = 4000, 3
# At a low T linear modes unmix slowly, and must end apart. A linear update costs a quarter.
_LINEAR_EXTRA = 3
_FAST_CHECKS = 20  # a small data set overfits well before the schedule ends


@dataclass(frozen=True)
class Schedule:
    """How one fit is trained. The best checked weights are kept."""

    optimiser: Literal["adam", "soap"]  # Adam keeps its rate; SOAP warms up, then decays to zero
    learning_rate: float
    budget: int  # updates
    check_every: int
    patience: int | None  # updates without a gain before stopping; None runs the whole budget
    expected_steps: int  # for the time remaining; training never reads it


def schedule_for(
    protocol: Protocol, depth: int, temperature: float, steps: int | None = None
) -> Schedule:
    """The protocol's schedule, with `steps` in place of its budget if given."""
    decades = max(0.0, -math.log10(temperature))
    if protocol == "paper":
        budget = steps or _PAPER_BUDGET
        patience = math.ceil(_PAPER_PATIENCE * budget)
        check_every = math.ceil(patience / _PAPER_CHECKS)
        expected = min(budget, round(_PAPER_STEPS * _PAPER_GROWTH_PER_DECADE**decades))
        return Schedule("adam", _PAPER_RATE, budget, check_every, patience, expected)
    length = _FAST_STEPS * 2 ** (decades / _FAST_DECADES_TO_DOUBLE)
    budget = steps or round(length * (1 if depth else _LINEAR_EXTRA))
    check_every = math.ceil(budget / _FAST_CHECKS)
    return Schedule("soap", _FAST_RATE / (depth + 1), budget, check_every, None, budget)
