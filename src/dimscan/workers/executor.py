"""Where a study's fits are trained: on this machine's cores, on its GPU, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol, Self, TypeVar

from dimscan.core.cache import StoredModel
from dimscan.extras import require
from dimscan.messages import Message
from dimscan.progress import Progress
from dimscan.settings import Compute
from dimscan.workers import devices
from dimscan.workers.local import TrainerSpec, Workers

_Job = TypeVar("_Job")


class Executor(Protocol):
    """Trains jobs on one data set. Leaving it stops whatever it started."""

    def __enter__(self) -> Self: ...

    def __exit__(self, *_: object) -> None: ...

    def run(
        self,
        jobs: Sequence[_Job],
        on_check: Callable[[_Job, int], None],
        on_model: Callable[[_Job, StoredModel], None],
        most_at_once: int | None = None,
    ) -> None:
        """Start the jobs in order, and pass on each check and each finished fit as it comes.

        `most_at_once` is the size of the largest call to come, if that is larger than this one.
        """


@dataclass(frozen=True)
class ExecutorFactory:
    executor: Callable[[TrainerSpec], Executor]
    threads: int | None  # for what this process measures itself; None is one a core


@contextmanager
def executors_for(compute: Compute, progress: Progress) -> Iterator[ExecutorFactory]:
    """An absent GPU or scheduler is found out here, before any data is read."""
    if compute.scheduler is None:
        if gpu := devices.uses_gpu(compute.device):
            progress.notice("Training on the GPU.")
        yield ExecutorFactory(lambda spec: Workers(spec, compute.workers, gpu), compute.workers)
        return
    require("distributed", "cluster", Message("{--scheduler}"))
    from dimscan.workers.cluster import Cluster, connected

    with connected(compute.scheduler) as client:
        gpu = compute.device == "gpu"
        yield ExecutorFactory(lambda spec: Cluster(spec, client, gpu, progress), compute.workers)
