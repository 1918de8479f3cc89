"""What a fit's summary means, in sentences."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dimscan.evaluation.folding import CREASED
from dimscan.families.network.budgets import FEWEST_TO_TRAIN
from dimscan.util.wording import percent, variables

_FEW_ROWS = 1000  # for training; below this, a network's failure says little about the data


def findings(summary: dict[str, Any]) -> Iterator[str]:
    table, diagnostics = summary["effective_dimension"], summary["diagnostics"]
    rows, rejected = summary["rows"]["train"], summary["rejected"]
    if rows < FEWEST_TO_TRAIN:
        yield f"{rows} training rows are too few to learn curvature, so the variables are PCA's."
    elif diagnostics["linear"]:
        cause = (
            f"the data are linear, or {rows:,} training rows are too few to learn their curvature"
            if rows < _FEW_ROWS
            else "as far as dimscan can tell, the data are linear"
        )
        yield f"No curved model clearly beat PCA, so the variables are PCA's: {cause}."
    elif all(row["best"] == row["pca"] for row in table):
        yield "Curved models lower the error at some ranks, but save no variable over PCA."
    if any((row["best"] or np.inf) > (row["pca"] or np.inf) for row in table):
        yield (
            "At some tolerance PCA needs fewer variables on the test rows, though it lost on the "
            "validation rows. The two differ, most often by a few extreme rows."
        )
    if missed := [row["tolerance"] for row in table if row["best"] is None]:
        yield (
            f"An error of {percent(missed[0])} or less is out of reach. The floor is "
            f"{percent(diagnostics['floor'])}, with {diagnostics['floor_rank']:,} variables."
        )
    onset = diagnostics["noise_after"]
    if onset is not None and diagnostics["validation_error"][onset] > table[-1]["tolerance"] / 10:
        where = f"After {variables(onset)}, what is left looks" if onset else "The data look"
        yield f"{where} like noise: the error is spread evenly over the remaining directions."
    yield from creases(summary, "rows")
    folded = {
        each["rank"]
        for each in rejected
        for row in table
        if each["error"] <= row["tolerance"] and each["rank"] < (row["best"] or np.inf)
    }
    if folded:
        *fewer, most = sorted(folded)
        yield (
            f"With {' or '.join([*map(str, fewer), variables(most)])}, a model met a tolerance "
            "only by folding back and forth through the data. Such a code was rejected."
        )


def creases(summary: dict[str, Any], things: str) -> Iterator[str]:
    """Of the models that answer a tolerance. `things` are what their codes stand for."""
    for rank in sorted({row["best"] for row in summary["effective_dimension"]} - {None}):
        if (torn := summary["diagnostics"]["torn"][rank] or 0) > CREASED:
            yield (
                f"With {variables(rank)} the model is creased: {torn:.0%} of rows lie near a seam, "
                f"where similar {things} get distant codes. One more variable may smooth it."
            )
