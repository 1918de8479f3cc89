"""Where the paper's protocol ends in PyTorch: the objectives that the fast one has to reach."""

import time

from benchmarks.common import climate
from benchmarks.common.tables import RESULTS, read_table, write_table
from benchmarks.peers.torch_vae import TorchVae

TEMPERATURES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
TABLE = RESULTS / "torch_protocol.csv"


def goals() -> list[dict[str, float]]:
    """One row a temperature. Only those that the table lacks are trained."""
    rows, (train, validation, _) = read_table(TABLE), climate.parts()
    variance, monitor = train.mean_square(), climate.monitor()
    for temperature in TEMPERATURES[len(rows) :]:
        model, started = TorchVae(train, temperature * variance), time.process_time()
        steps, best_step = model.follow_paper(monitor)
        row = {
            "temperature": temperature,
            "steps": steps,
            "best_step": best_step,
            "cpu_seconds": time.process_time() - started,
            "validation_objective": model.objective(validation) / variance,
        }
        rows.append({name: f"{value:.6g}" for name, value in row.items()})
        write_table(TABLE, rows)
    return [{name: float(value) for name, value in row.items()} for row in rows]
