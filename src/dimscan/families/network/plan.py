"""What the two searches for networks share: their budget, and the jobs that they have asked for."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from dimscan.evaluation.leaderboard import Candidate, Leaderboard
from dimscan.families.network.budgets import Budget, Shape, shape_for
from dimscan.families.network.jobs import FAMILY, NetworkJob

EARLY = 0.6  # a network that was at its best before this share of its schedule overfitted


@dataclass(frozen=True)
class Plan(ABC):
    """Short probes at single ranks, and then longer training of the best."""

    board: Leaderboard
    budget: Budget
    tolerances: Sequence[float]
    rows: int  # for training
    latents: int
    prefix: str  # of its jobs' names, which keeps them apart from a lower effort's
    _jobs: dict[str, NetworkJob] = field(default_factory=dict, init=False)

    stem: ClassVar[str] = "rank"  # of the name of a job at one rank

    def rounds(self) -> Iterator[list[NetworkJob]]:
        for jobs in self._rounds():
            self._jobs.update((job.name, job) for job in jobs)
            yield jobs

    @abstractmethod
    def _rounds(self) -> Iterator[list[NetworkJob]]: ...

    @abstractmethod
    def best_nested(self, networks: Sequence[Candidate]) -> Candidate | None:
        """Of the nested ones among these."""

    @property
    @abstractmethod
    def cost(self) -> float:
        """Of the whole budget. Most data need less."""

    @property
    @abstractmethod
    def widest_round(self) -> int: ...

    @property
    def _networks(self) -> list[Candidate]:
        return [each for each in self.board.of_family(FAMILY) if each.name in self._jobs]

    def _shape(self, large: bool = False) -> Shape:
        return shape_for(self.rows, self.latents, large)

    def _at(self, rank: int | None) -> list[Candidate]:
        """Those that were trained for this very rank."""
        return [each for each in self._networks if self._jobs[each.name].rank == rank]

    def _name(self, rank: int) -> str:
        """For the next job at this rank."""
        return f"{self.prefix}{self.stem}{rank:02d}_{len(self._at(rank)) + 1:02d}"

    def _continued(self, parent: Candidate, rank: int, steps: int) -> NetworkJob:
        job, weights = self._jobs[parent.name], parent.stored.weights
        return NetworkJob(
            self._name(rank), rank, job.shape, steps, job.name, weights, job.regularisation
        )
