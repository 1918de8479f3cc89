"""The page's one state, which is a tolerance and a kind of variable, and all that each one says."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from dimscan.core.result import Result
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import OF_ENCODER, Curve
from dimscan.report import sentences
from dimscan.report.charts import CurveChart, error_axis
from dimscan.report.methods import chosen_variables
from dimscan.settings import AUTO, Tolerance, VariableKind, label
from dimscan.wording import counted, share

_STOPS = (0.5, 0.2, 0.1, 0.02)  # besides those of the table
_LOWEST = 5e-6  # of the levels that are drawn
_IN_NOISE = "This tolerance lies in the noise, so the later variables mostly copy that."
_KINDS: tuple[VariableKind | None, ...] = (None, "linear", "columns", "pca", "angles")


class State(NamedTuple):
    result: Result  # of its kind
    tolerance: Tolerance
    rank: int  # of the variables that are shown; 0 if there are none
    is_asked: bool  # whether that rank was, whatever the count at this tolerance

    @classmethod
    def at(cls, result: Result, tolerance: Tolerance, stops: list[Tolerance]) -> "State":
        """With its count; or out of reach, with that of the tightest stop within reach."""
        summary, curve = result.summary, result.curve
        if (rank := summary.best.only_rank or curve.count(tolerance)) is None:
            rank = max(curve.count(each) or 0 for each in stops) or summary.usual_rank(curve)
        return cls(result, tolerance, max(1, rank), False)

    @property
    def curve(self) -> Curve:
        """A fit that was held to one kind calls that its best."""
        summary = self.result.summary
        return summary.best if self.result.kind == summary.only_kind else self.result.curve

    @property
    def count(self) -> int | None:  # type: ignore[override]
        own = self.result.summary.best.only_rank or self.curve.count(self.tolerance)
        return self.rank if self.is_asked else own

    @property
    def view(self) -> tuple[str, int, bool]:
        """States have the same variables if they agree on this."""
        known = self.result.summary.given
        is_aligned = known and known["aligned"] and not self.result.kind
        return self.result.model_name(self.rank), self.rank, bool(is_aligned)

    def data(self, chart: CurveChart) -> dict[str, Any]:
        """For the elements whose `data-state` names each, and for the marks on the curves."""
        summary, kind = self.result.summary, self.result.kind
        curve, tolerance, count = self.curve, self.tolerance, self.count
        is_counted = count == (summary.best.only_rank or curve.count(tolerance))
        answer = sentences.count(summary, tolerance, curve, None if is_counted else count)
        answer = sentences.with_caveats(summary, answer)
        detail = sentences.certainty(summary, tolerance, curve) if is_counted else ""
        is_noise = bool(count) and tolerance != AUTO and summary.in_noise(tolerance)
        things = counted(self.rank, curve.noun)
        colours = {c: s.colour for c, s in zip(summary.shown_curves, chart.series, strict=True)}
        ranks = {summary.pca: summary.best.only_rank or summary.pca.count(tolerance), curve: count}
        lowest = 1.15 * stop_data(summary, tolerance, chart)["y"].low
        return {
            "answer": answer,
            "detail": f"{detail} {_IN_NOISE * is_noise}".strip(),
            "methods": chosen_variables(self.result, tolerance, count, f"{answer} {detail}"),
            "size": {None: "Out of reach", 0: "None needed"}.get(count, things),
            "title": f"What the {things.removeprefix('1 ')} mean{'s' * (self.rank == 1)}",
            "instead": "" if count == self.rank else self._instead(things),
            "options": f"--encoder {kind} " * bool(kind) + f"--rank {self.rank}",
            # Those that begin its variables' names, if other kinds may share its model.
            "letters": "" if kind in ("columns", "angles") else self.result.names(1)[0][:-1],
            "marks": [(k, max(c.errors[k], lowest), colours[c]) for c, k in ranks.items() if k],
            "colour": colours[curve],
            "interval": curve.interval(tolerance) if is_counted else None,
        }

    def _instead(self, things: str) -> str:
        curve, task = self.curve, self.result.summary.task
        quality = f"an error of {share(curve.errors[self.rank])}"
        if task and curve.scores:
            quality = task.score_phrase(curve.score[self.rank])
        why = "No variable is needed" if self.count == 0 else "This tolerance is out of reach"
        return f"{why}. Shown instead: {things}, with {quality}."


def stops(summary: Summary, opening: Tolerance) -> list[Tolerance]:
    """The table's tolerances, and others that do not lie in the noise, from loose to tight."""
    others: Iterable[float] = [] if summary.best.only_rank else [*_STOPS, *summary.tolerances]
    every = {opening, *summary.shown_tolerances, *(t for t in others if not summary.in_noise(t))}
    # Where nothing is predicted, every tolerance has the same level.
    return sorted(every, key=lambda t: (-_level(summary, t), 0 if t == AUTO else -t))


def stop_data(summary: Summary, tolerance: Tolerance, chart: CurveChart) -> dict[str, Any]:
    level = _level(summary, tolerance)
    axis = error_axis(summary.distortion.total, max(0, min(chart.y.low, level / 1.5)))
    return {"label": label(tolerance), "level": level, "y": axis}


def _level(summary: Summary, tolerance: Tolerance) -> float:
    if tolerance == AUTO:
        return max(float(summary.best.errors[summary.best.count(AUTO) or 0]), _LOWEST)
    return float(summary.error_level(tolerance))


def kinds(own: Result) -> list[Result]:
    """One for each kind that the run has.

    A fit that was held to one kind has no other best, and a prediction keeps only PCA's errors.
    A kind may also stop short of the one rank that was asked for.
    """
    summary, rank = own.summary, own.summary.best.only_rank or 0

    def is_offered(kind: VariableKind | None) -> bool:
        if not kind:
            return not summary.only_kind
        curve = summary.curves.get(OF_ENCODER[kind])
        is_kept = kind != "pca" or not summary.task
        return bool(curve and curve.label and curve.highest_rank >= rank and is_kept)

    offered = [kind for kind in _KINDS if kind == own.kind or is_offered(kind)]
    return [own if kind == own.kind else own.of_kind(kind) for kind in offered]


def with_views(opening: State, every: list[State]) -> tuple[list[State], list[int]]:
    """A state for each distinct view, with those that are most wanted first; and each state's."""
    found: dict[object, State] = {}
    ordered = sorted(every, key=lambda each: (each.tolerance != opening.tolerance, each.rank))
    for each in [opening, *ordered]:
        found.setdefault(each.view, each)
    return list(found.values()), [list(found).index(each.view) for each in every]
