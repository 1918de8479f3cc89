"""The sets of variables that the page switches between: one for each kind and listed tolerance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dimscan.core.curve import OF_ENCODER, Curve
from dimscan.core.result import Selector
from dimscan.core.summary import Summary
from dimscan.explain.explained_model import ExplainedModel
from dimscan.report.sentences import capitalised
from dimscan.settings import AUTO, Tolerance, VariableKind, label
from dimscan.wording import counted, share, variables

# Each kind's name on the switch, and that of one of its variables.
KINDS: dict[VariableKind | None, tuple[str, str]] = {
    None: ("Best", "best variable"),
    "linear": ("Linear", "linear variable"),
    "columns": ("Own columns", "own column"),
    "pca": ("PCA", "principal component"),
}

# All sets but the one that the page opens with are sketched, so that twenty cost about as much.
_EFFORT = 1 / 16
_ROW_VALUES, _FEWEST_ROWS, _MOST_ROWS = 1 << 17, 200, 1000
_MOST_PIXELS = 16_000


class Choice(NamedTuple):
    view: int  # its place among the `Switch.views`
    letters: str  # that begin its variables' names; own columns have none
    size: str  # such as "5 variables"
    title: str
    text: str
    options: str  # that select it on the command line


class Kind(NamedTuple):
    name: str
    is_opening: bool
    choices: list[Choice]  # for each tolerance


class Switch(NamedTuple):
    kinds: list[Kind]
    views: list[ExplainedModel]  # each model and rank once, the opening one first


def switch(opened: ExplainedModel, tolerances: Sequence[Tolerance], opening: Tolerance) -> Switch:
    """`opened` is the choice of its own kind at `opening`, whatever the count there."""
    summary, excerpt = opened.summary, opened.excerpt
    rows = int(np.clip(_ROW_VALUES // excerpt.values.shape[1], _FEWEST_ROWS, _MOST_ROWS))
    thinned = excerpt.thinned(rows, _MOST_PIXELS)
    views = {(opened.model_name, opened.rank): opened}

    def choice(selector: Selector, tolerance: Tolerance) -> Choice:
        asked = selector is opened.selector and tolerance == opening
        rank = opened.rank if asked else _rank(summary, selector.curve, tolerance, tolerances)
        key = selector.model_name(rank), rank
        views.setdefault(key, ExplainedModel(selector, rank, thinned, _EFFORT))
        things = counted(rank, KINDS[selector.kind][1]) if selector.kind else variables(rank)
        encoder = f"--encoder {selector.kind} " if selector.kind else ""
        return Choice(
            list(views).index(key),
            "" if selector.kind == "columns" else selector.names(1)[0].removesuffix("1"),
            variables(rank),
            f"What the {things.removeprefix('1 ')} mean{'s' * (rank == 1)}",
            _text(selector, tolerance, rank),
            f"{encoder}--rank {rank}",
        )

    kinds = [
        Kind(
            capitalised(summary.baseline) if each.kind == "pca" else KINDS[each.kind][0],
            each is opened.selector,
            [choice(each, tolerance) for tolerance in tolerances],
        )
        for each in _selectors(opened.selector)
    ]
    return Switch(kinds, list(views.values()))


def _selectors(own: Selector) -> list[Selector]:
    """One for each kind that the run has.

    A fit that was held to one kind has no other best, and a prediction keeps only PCA's errors.
    """
    summary = own.summary
    return [
        own if kind == own.kind else own.of_kind(kind) if kind else Selector(own.folder, summary)
        for kind in KINDS
        if (OF_ENCODER[kind] in summary.curves if kind else not summary.only_kind)
        and not (kind == "pca" and summary.task)
    ]


def _rank(summary: Summary, curve: Curve, tolerance: Tolerance, listed: Sequence[Tolerance]) -> int:
    """Its count; or out of reach, that of the tightest listed tolerance within reach."""
    if (count := curve.count(tolerance)) is not None:
        return max(1, count)
    reached = [curve.count(each) or 0 for each in listed]
    return max(reached) or max(1, summary.usual_rank(curve))


def _text(selector: Selector, tolerance: Tolerance, rank: int) -> str:
    """Which tolerance, count and kind are shown, and any reason not to take them."""
    summary, curve, noun = selector.summary, selector.curve, KINDS[selector.kind][1]
    count, task, shown = curve.count(tolerance), summary.task, counted(rank, noun)
    if not selector.kind:
        shown = f"{variables(rank)} of the best model"
    quality = f"an error of {share(curve.errors[rank])}"
    if task and curve.scores:
        quality = task.score_phrase(curve.score[rank])
    is_signal = tolerance == AUTO and not task
    at = "the signal count (auto)" if is_signal else f"a tolerance of {label(tolerance)}"
    lead = f"At {at}"
    if count is None:
        lack = "has no signal count" if is_signal else f"does not reach {at}"
        lead = f"This kind {lack}. Shown instead"
    elif count != rank:
        lead += f", the count is {count:,}. Shown instead"
    text = f"{lead}: {shown}, with {quality}."
    if count and summary.in_noise(tolerance):
        text += " This tolerance lies in the noise, so the later variables mostly copy that."
    return text
