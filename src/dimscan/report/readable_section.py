"""What the page shows of the linear variables and of the own columns, whichever kind leads."""

from typing import Any

from dimscan.explain.explained_model import ExplainedModel
from dimscan.report import readable
from dimscan.settings import Tolerance, VariableKind
from dimscan.store.curve import OF_ENCODER

_FEATURES, _VARIABLES, _DIGITS = 30, 10, 4


def readable_section(shown: ExplainedModel, tolerance: Tolerance) -> dict[str, Any]:
    """Each kind at `tolerance`; but if it is the model that is `shown`, at that one's rank."""
    linear, columns = (_of_kind(shown, kind, tolerance) for kind in ("linear", "columns"))
    return {
        "linear": linear
        and {
            "rank": linear.rank,
            "error": linear.selector.curve.errors[linear.rank],
            "above": linear.model_name == shown.model_name and linear.rank == shown.rank,
            "repeatability": ""
            if linear.repeatability is None
            else readable.repeatability(shown.summary, linear.repeatability, linear.names),
            "scaled": readable.scaled_weights_table(linear, _FEATURES, _VARIABLES),
            "weights": readable.weights_table(linear, _FEATURES, _VARIABLES, _DIGITS),
        },
        "columns": columns
        and {
            "rank": columns.rank,
            "kept": readable.columns_table(columns),
            "by_tolerance": readable.kept_by_tolerance(shown.summary),
        },
    }


def _of_kind(
    shown: ExplainedModel, kind: VariableKind, tolerance: Tolerance
) -> ExplainedModel | None:
    if (curve := shown.summary.curves.get(OF_ENCODER[kind])) is None:
        return None
    is_shown = shown.model_name in curve.models[shown.rank :][:1]
    rank = shown.rank if is_shown else shown.summary.usual_rank(curve, tolerance)
    return ExplainedModel(shown.selector.of_kind(kind), rank, shown.excerpt) if rank else None
