"""Where a study's fits are trained: on this machine's cores, on its GPU, or on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from dimscan.core.search import ExecutorFactory
from dimscan.extras import require
from dimscan.messages import Message
from dimscan.progress import Progress
from dimscan.settings import Compute
from dimscan.workers import devices
from dimscan.workers.local import Workers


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
