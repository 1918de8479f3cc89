"""`Task`: what the variables are for. It decides how models are chosen, scored and spoken of."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

from numpy.random import Generator

from dimscan.core.data import Basis
from dimscan.core.evaluation import HeldOut, Measurements
from dimscan.core.folding import CREASED, FoldingTest
from dimscan.core.leaderboard import Leaderboard, SelectionRule
from dimscan.core.problem import Problem
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import Curve, Rejection
from dimscan.models.base import Model
from dimscan.models.codec import Codec
from dimscan.numerics.arrays import FloatArray, IntArray, plain
from dimscan.numerics.rows import Rows
from dimscan.wording import variables

SIGNS = ("rate", "torn", "kept_gain")  # of a space-filling code


@dataclass(frozen=True)
class Task(ABC):
    problem: Problem

    # Choosing models.

    folding_test: ClassVar[type[FoldingTest]]

    @abstractmethod
    def rule(self) -> SelectionRule: ...

    @property
    def rival(self) -> Model | None:
        """The one whose errors are paired with each model's, row by row."""
        return None

    def further_measurements(
        self, model: Model, curved: dict[int, int], errors: FloatArray, rows: Rows, rng: Generator
    ) -> Measurements:
        """Given its test `errors`. `curved` has each rank, with its variables that could fold."""
        return {}

    # Summarising them.

    @abstractmethod
    def summarised(self, summary: Summary, board: Leaderboard, basis: Basis) -> Summary:
        """With what the leaderboard says of this task."""

    def with_errors(self, summary: Summary, errors: Mapping[str, FloatArray]) -> Summary:
        """With these in place of those curves' own errors, and with what follows from them."""
        curves = {n: replace(c, errors=errors.get(n, c.errors)) for n, c in summary.curves.items()}
        return replace(summary, curves=curves)

    @abstractmethod
    def banded(self, summary: Summary, curve: Curve, tested: HeldOut) -> Curve:
        """With its band."""

    @abstractmethod
    def scored(self, summary: Summary, tested: HeldOut) -> Summary:
        """With any accuracy or R², over the test rows of one split or of all folds."""

    def as_delivered(self, summary: Summary, fold: dict[str, FloatArray]) -> dict[str, FloatArray]:
        """A fold's errors by unit, as they count toward the curves of this summary."""
        return fold

    def disagreements(self, pooled: Summary, delivered: Summary) -> Iterator[str]:
        """Warnings of where the folds promise more than the delivered models do."""
        return iter(())

    @abstractmethod
    def baseline_repeatability(self, rows: Rows, units: IntArray, rng: Generator) -> FloatArray:
        """Each of the baseline's variables' |r| with its like from half of these units."""

    @abstractmethod
    def concluded(
        self, summary: Summary, codec_at: Callable[[int], Codec], basis: Basis
    ) -> Summary:
        """With its findings, in sentences."""


def rejections(board: Leaderboard, d0: float, **more: str) -> list[Rejection]:
    """The space-filling codes that would otherwise have led, at the ranks they were trained for.

    `more` names further measurements of the test error, each by its key in the summary.
    """
    errors, shares = board.errors, {"error": "distortion", **more}
    found = [
        {"fit": rival.name, "rank": rank}
        | {key: rival.at(rank, name) / d0 for key, name in shares.items()}
        | {name: rival.at(rank, name) for name in SIGNS}
        for rival in board.rivals
        for rank in rival.ranks
        if rank < len(errors) and rival.at(rank) < errors[rank] and board.is_folded(rival, rank)
    ]
    return list(plain(found))


def creases(summary: Summary, things: str) -> Iterator[str]:
    """Of the models that answer a tolerance. `things` are what their codes stand for."""
    for rank in summary.answers:
        if (torn := summary.diagnostics["torn"][rank] or 0) > CREASED:
            yield (
                f"With {variables(rank)} the model is creased: {torn:.0%} of rows lie near a seam, "
                f"where similar {things} get distant codes. One more variable may smooth it."
            )
