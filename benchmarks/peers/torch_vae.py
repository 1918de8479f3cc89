"""The paper's model and protocol in PyTorch, as a careful user would write them."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from dimscan.methods.network.schedules import BATCH, RELATIVE_GAIN, schedule_for
from dimscan.numerics.rows import Rows
from dimscan.settings import ScanSettings

PAPER = schedule_for("paper", ScanSettings.depths[0], 1.0)  # the same at every temperature


def layers(inputs: int, outputs: int, depth: int = ScanSettings.depths[0]) -> Any:
    """Fully connected, with SiLU between, and Kaiming-normal weights."""
    parts = []
    for sizes in pairwise([inputs, *[ScanSettings.width] * depth, outputs]):
        parts += [linear := torch.nn.Linear(*sizes), torch.nn.SiLU()]
        torch.nn.init.kaiming_normal_(linear.weight)
        torch.nn.init.zeros_(linear.bias)
    return torch.nn.Sequential(*parts[:-1])


def batches(rows: Rows) -> Callable[[], Any]:
    """Draws rows in proportion to their weight."""
    values, edges = torch.from_numpy(rows.values), torch.from_numpy(np.cumsum(rows.weights)[:-1])
    return lambda: values[torch.searchsorted(edges, torch.rand(BATCH, dtype=torch.float64))]


class TorchVae:
    def __init__(self, train: Rows, beta: float, seed: int = 0, compiled: bool = False) -> None:
        torch.set_num_threads(1)
        torch.manual_seed(seed)
        features, latents = train.values.shape[1], ScanSettings.latents
        self._halves = torch.nn.ModuleList(
            [layers(features, 2 * latents), layers(latents, features)]
        )
        torch.nn.init.constant_(self._halves[0][-1].bias[latents:], -4.0)
        self._beta, self._draw = beta, batches(train)
        self._adam = torch.optim.Adam(self._halves.parameters(), PAPER.learning_rate, fused=True)
        self._each = torch.compile(self._row_objective) if compiled else self._row_objective

    def _row_objective(self, rows: Any, noise: Any) -> Any:
        mean, log_variance = self._halves[0](rows).chunk(2, dim=1)
        rebuilt = self._halves[1](mean + torch.exp(0.5 * log_variance) * noise)
        rate = 0.5 * (mean**2 + torch.expm1(log_variance) - log_variance).sum(dim=1)
        return 0.5 * ((rows - rebuilt) ** 2).sum(dim=1) + self._beta * rate

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            self._adam.zero_grad()
            self._each(self._draw(), torch.randn(BATCH, ScanSettings.latents)).mean().backward()
            self._adam.step()

    def objective(self, rows: Rows) -> float:
        """With the same noise at every call."""
        generator, total = torch.Generator().manual_seed(0), 0.0
        blocks = (torch.from_numpy(each).split(1024) for each in rows)
        with torch.no_grad():
            for values, weights in zip(*blocks, strict=True):
                noise = torch.randn(len(values), ScanSettings.latents, generator=generator)
                total += float(weights @ self._row_objective(values, noise).double())
        return total

    def follow_paper(self, monitor: Rows) -> tuple[int, int]:
        """Ends with the best weights. Gives the updates made, and the update of those weights."""
        assert PAPER.patience
        best, best_step, kept = math.inf, 0, {}
        mark, mark_step, step = math.inf, 0, 0
        while step < PAPER.budget and step - mark_step < PAPER.patience:
            self.advance(PAPER.check_every)
            step, value = step + PAPER.check_every, self.objective(monitor)
            if value < best:
                best, best_step = value, step
                kept = {name: each.clone() for name, each in self._halves.state_dict().items()}
            if value < mark * (1 - RELATIVE_GAIN):
                mark, mark_step = value, step
        self._halves.load_state_dict(kept)
        return step, best_step
