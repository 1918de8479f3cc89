"""What a fit adds to a summary: how its networks ended, its diagnostics, and what it rejected."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dimscan.core.curve import COLUMNS, PCA
from dimscan.core.leaderboard import along
from dimscan.core.method import WorkerMethod
from dimscan.core.search import Search
from dimscan.core.summarise import summarise, test_d0
from dimscan.core.summary import Summary
from dimscan.methods.kernel.columns import forced_columns
from dimscan.numerics.curves import utilities
from dimscan.settings import Tolerance
from dimscan.store.strict_json import plain

_SIGNS = ("rate", "torn", "kept_gain")


def summarise_fit(search: Search, tolerance: Tolerance | None) -> Summary:
    in_workers = {each.name for each in search.methods if isinstance(each, WorkerMethod)}
    networks = [each for each in search.board.candidates if each.method in in_workers]
    diverged = [each.name for each in networks if not each.stored.measurements]
    warning = (
        f"{len(diverged)} of {len(networks)} fits diverged, and count in no curve. "
        "Look for extreme values."
    )
    versions = [each.stored.facts["versions"] for each in networks]
    nested = next(filter(None, (method.nested_model() for method in search.methods)), None)
    columns = search.board.of_method(COLUMNS)
    return summarise(
        search,
        search.curves(),
        tolerance,
        [warning] if diverged else [],
        [each for index, each in enumerate(versions) if each not in versions[:index]],
        fits={"total": len(networks), "diverged": diverged},
        nested_model=nested.name if nested else None if search.problem.predicts else PCA,
        diagnostics=plain(_diagnostics(search)),
        rejected=plain(list(_rejections(search))),
        column_sets=sorted((each.stored.facts["kept"] for each in columns), key=len),
        forced_columns=forced_columns(search.settings, search.prepared.input_features),
    ).with_limits()


def _diagnostics(search: Search) -> dict[str, Any]:
    board, problem, d0 = search.board, search.problem, test_d0(search)
    signs = {name: along(board.leaders, name) for name in _SIGNS}
    if problem.predicts:
        return signs
    checked, tested = board.errors, along(board.leaders, "distortion")
    last = int(np.argmin(checked))
    return signs | {
        "linear": all(each.role == "baseline" for each in board.leaders),
        "floor": tested[last] / d0,
        "floor_rank": last,
        "noise_after": None,  # until the signal is measured
        "utilities": utilities(tested),
        "validation_error": checked / checked[0],
        "pca_validation_error": along(board.baselines) / checked[0],
        "perturbed_error": along(board.leaders, "perturbed_distortion") / d0,
    }


def _rejections(search: Search) -> Iterator[dict[str, Any]]:
    """The space-filling codes that would otherwise have led, at the ranks they were trained for."""
    board, errors, d0 = search.board, search.board.errors, test_d0(search)
    for rival in board.rivals:
        for rank in (rank for rank in rival.ranks if rank < len(errors)):
            if rival.at(rank) < errors[rank] and board.is_folded(rival, rank):
                found = {
                    "fit": rival.name,
                    "rank": rank,
                    "error": rival.at(rank, "distortion") / d0,
                }
                if not search.problem.predicts:
                    found["perturbed_error"] = rival.at(rank, "perturbed_distortion") / d0
                yield found | {name: rival.at(rank, name) for name in _SIGNS}
