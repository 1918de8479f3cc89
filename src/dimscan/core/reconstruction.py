"""The task of variables that are to rebuild the features."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from dimscan.columns.transforms import Transforms
from dimscan.core.data import Basis
from dimscan.core.evaluation import HeldOut, Measurements, by_rank
from dimscan.core.folding import (
    PERTURBATION,
    ReconstructionFoldingTest,
    perturbation_rise,
)
from dimscan.core.leaderboard import Leaderboard, ReconstructionRule, SelectionRule, along
from dimscan.core.signal import NEGLIGIBLE
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import ANGLES, LINEAR_ENCODER, PCA, SPLIT_COUNTS, Curve, Signal
from dimscan.core.task import SIGNS, Task, creases, rejections
from dimscan.messages import Message
from dimscan.models.base import Model
from dimscan.models.codec import Codec
from dimscan.numerics import repeatability
from dimscan.numerics.arrays import FloatArray, IntArray, plain
from dimscan.numerics.curves import resized, utilities
from dimscan.numerics.intervals import margins
from dimscan.numerics.pca import project
from dimscan.numerics.rows import Rows
from dimscan.settings import AUTO, FEWEST_TO_TRAIN, TOLERANCES
from dimscan.wording import counted, kept_share, percent, share, variables

_FEW_ROWS = 1000  # for training; below this, a network's failure says little about the data
_CLEAR_GAIN = 0.9  # times the error
_MOST_COMPONENTS = 128  # whose repeatability is measured


class Reconstruction(Task):
    """A tolerance is a share of the error with no variable, and PCA is the model to beat."""

    folding_test = ReconstructionFoldingTest

    def rule(self) -> SelectionRule:
        return ReconstructionRule(self.problem.distortion.loss.least_gain)

    @property
    def rival(self) -> Model:
        return self.problem.baseline

    def further_measurements(
        self, model: Model, curved: dict[int, int], errors: FloatArray, rows: Rows, rng: Generator
    ) -> Measurements:
        """The error with a little noise on the codes."""
        problem, ranks, own = self.problem, list(curved), list(curved.values())
        rises = {
            rank: perturbation_rise(model, rank, rows, problem.distortion, rng) / problem.variance
            for rank in dict.fromkeys(own)
        }
        saved = np.nan_to_num(errors[own] - errors[ranks])  # by the tail
        rise = np.array([rises[rank] for rank in own]) + PERTURBATION**2 * saved
        return {"perturbed_distortion": errors + by_rank(ranks, rise)}

    def summarised(self, summary: Summary, board: Leaderboard, basis: Basis) -> Summary:
        d0, checked, tested = board.test_d0, board.errors, along(board.leaders, "distortion")
        last = int(np.nanargmin(checked))
        diagnostics = {name: along(board.leaders, name) for name in SIGNS} | {
            "linear": all(each.role == "baseline" for each in board.leaders),
            "floor": tested[last] / d0,
            "floor_rank": last,
            "noise_after": None,  # until the signal is measured
            "utilities": utilities(tested),
            "validation_error": checked / checked[0],
            "pca_validation_error": along(board.baselines) / checked[0],
            "perturbed_error": along(board.leaders, "perturbed_distortion") / d0,
        }
        if None in summary.best.models:  # some ranks were not searched
            diagnostics |= {"floor": None, "floor_rank": None}
        rejected = rejections(board, d0, perturbed_error="perturbed_distortion")
        return replace(summary, diagnostics=plain(diagnostics), rejected=rejected, nested_model=PCA)

    def banded(self, summary: Summary, curve: Curve, tested: HeldOut) -> Curve:
        """By the bootstrap-t."""
        factors = margins(tested.by_unit[curve.name], summary.settings.seed, tested.starts)
        return replace(curve, band=curve.errors * np.stack([1 / factors, factors]))

    def scored(self, summary: Summary, tested: HeldOut) -> Summary:
        """Over all cells that have levels."""
        if not (cells := tested.class_weights.sum()):
            return summary
        right = {name: {"accuracy": hits[:, 0] / cells} for name, hits in tested.hits.items()}
        curves = {name: replace(each, scores=right[name]) for name, each in summary.curves.items()}
        return replace(summary, curves=curves)

    def as_delivered(self, summary: Summary, fold: dict[str, FloatArray]) -> dict[str, FloatArray]:
        """Where the run delivers PCA, a curve is PCA's too, whatever a fold's own achieved."""
        errors: dict[str, FloatArray] = {}
        for name, curve in summary.curves.items():
            own = np.where([True, *np.isfinite(curve.errors[1:])], fold[name], np.nan)
            is_pca = [model == PCA for model in curve.models]
            errors[name] = np.where(is_pca, errors.get(PCA, own)[:, : len(is_pca)], own)
        return errors

    def disagreements(self, pooled: Summary, delivered: Summary) -> Iterator[str]:
        assert delivered.best.band is not None
        for tolerance in pooled.tolerances:
            if (rank := pooled.best.count(tolerance)) and delivered.best.band[0, rank] > tolerance:
                yield f"The folds meet {percent(tolerance)} with {variables(rank)}, " + Message(
                    "but the model that encode uses clearly misses that on its own test rows. Take "
                    "one more variable, or fit with more {--effort}."
                )

    def baseline_repeatability(self, rows: Rows, units: IntArray, rng: Generator) -> FloatArray:
        scores = project(self.problem.pca.axes[:_MOST_COMPONENTS], self.problem.left(rows.values))
        return repeatability.of_components(scores, rows.weights, units, rng)

    def concluded(
        self, summary: Summary, codec_at: Callable[[int], Codec], basis: Basis
    ) -> Summary:
        """The paper's read-outs take the place of findings in a scan."""
        findings = () if summary.depths else _findings(summary, basis.scaler.transforms)
        falls_back = summary.tolerance == AUTO and summary.best.auto is None
        warnings = [*summary.warnings, *[summary.without_signal()] * falls_back]
        return replace(summary, findings=list(findings), warnings=warnings)


def _findings(summary: Summary, transforms: Transforms) -> Iterator[str]:
    diagnostics, rows = summary.diagnostics, summary.trained_rows["tested"]
    tolerances = [each for each in summary.shown_tolerances if isinstance(each, float)]
    counts = ([c.count(t) for t in tolerances] for c in (summary.best, summary.pca))
    best, pca = ([np.inf if each is None else each for each in own] for own in counts)
    base, rival = summary.baseline, summary.plain_baseline + summary.of_rest
    so = f"so the variables are {summary.plain_baseline}'s"
    is_whole = diagnostics["floor"] is not None
    if summary.cycles:
        yield _of_cycles(summary)
    if summary.only_kind in ("pca", "columns", "angles"):
        pca = best  # the user chose the kind, so it was not weighed against PCA
    elif diagnostics["linear"] and rows < FEWEST_TO_TRAIN:
        yield f"{rows} training rows are too few to learn curvature, {so}."
    elif diagnostics["linear"] and not is_whole:
        yield f"No curved model that was tried clearly beat {rival}, {so}."
    elif diagnostics["linear"]:
        linear = f"the {'residuals' if summary.given else 'data'} are linear"
        cause = (
            f"{linear}, or {rows:,} training rows are too few to learn their curvature"
            if rows < _FEW_ROWS
            else f"as far as dimscan can tell, {linear}"
        )
        yield f"No curved model clearly beat {rival}, {so}: {cause}."
    elif is_whole and best == pca and summary.best.auto == summary.pca.auto:
        yield f"Curved models lower the error at some ranks, but save no variable over {base}."
    if not is_whole:
        return
    if np.greater(best, pca).any():
        yield (
            f"At some tolerance {base} needs fewer variables on the test rows, though it lost on "
            "the validation rows. The two differ, most often by a few extreme rows."
        )
    wanted = (each for each in summary.tolerances if each in (*tolerances, TOLERANCES[0]))
    if missed := [each for each in wanted if not summary.is_reached(each)]:
        yield summary.shortfall(f"{percent(missed[0])} or less")
    if transforms.is_relative and summary.pca.highest_rank < len(summary.features) - 1:
        tried = variables(summary.pca.highest_rank)
        yield f"Of {transforms.kinds[0].key}, up to {tried} were tried."
    if summary.signal:
        yield from _of_signal(summary.signal, bool(summary.given))
    yield from creases(summary, "rows")
    rejected = [
        each
        for each in summary.rejected
        for tolerance, count in zip(tolerances, best, strict=True)
        if each["error"] <= tolerance and each["rank"] < min(count, len(summary.features))
    ]
    if rejected:
        *fewer, most = sorted({each["rank"] for each in rejected})
        ranks = f"{fewer[0]} to " if len(fewer) > 1 else "".join(f"{each} or " for each in fewer)
        how = "a gain that it has on shuffled data too"
        if any(each["torn"] for each in rejected):
            how = "folding back and forth through the data"
        yield (
            f"With {ranks}{variables(most)}, a model met a tolerance "
            f"only by {how}. Such a code was rejected."
        )


def _of_cycles(summary: Summary) -> str:
    """At the first rank where all the angles clearly gain, or else at the first that is known."""
    count, curve = summary.cycles, summary.curves.get(ANGLES)
    own = curve.errors if curve else np.ones(1)  # an estimator has none unless it is asked
    rival = summary.curves.get(LINEAR_ENCODER, summary.pca) if summary.only_kind else summary.best
    other = resized(rival.errors, len(own))
    ranks = (1 + np.flatnonzero(np.isfinite(own + other)[1:])).tolist()
    found = f"These data go round {'a cycle' if count == 1 else f'{count} cycles'}"
    found += " beyond the given columns" * bool(summary.given)
    if ranks:
        rank = min(ranks, key=lambda k: (k < count, own[k] > _CLEAR_GAIN * other[k]))
        things, verb = _spelt(min(count, rank), "angle"), "keep" + "s" * (rank == 1)
        things += f" and {_spelt(rank - count, 'ordinary variable')}" * (rank > count)
        found += ": " + "with those, " * bool(summary.given)
        found += f"{things} {verb} {kept_share(own[rank])}, where "
        found += f"{_spelt(rank, 'ordinary variable')} {verb} {kept_share(other[rank])}"
    if summary.only_kind == "angles":
        return f"{found}."
    return f"{found}. " + Message("{--encoder:angles} gives such variables.")


def _spelt(count: int, noun: str) -> str:
    return f"one {noun}" if count == 1 else counted(count, noun)


def _of_signal(signal: Signal, has_given: bool) -> Iterator[str]:
    count, floor = signal["count"], signal["floor"]
    ends = sorted({*(signal["interval"] or [count or 0])})
    ranks = " to ".join([*map(str, ends[:-1]), variables(ends[-1])])
    after = f"After {ranks}, hidden cells are predicted no better."
    doubt = "it looks like noise, though it may be each column's own information"
    if signal["hidden"] == SPLIT_COUNTS:
        doubt = "it looks like sampling noise"
    if count is None or floor is None:
        yield "The error on hidden cells has no clear floor, so dimscan claims no noise."
    elif not count:
        rest = "given columns do, so nothing else" if has_given else "mean, so nothing"
        yield f"No variable predicts hidden cells better than the {rest} is shared."
    elif (unshared := signal["unshared"] or 0) < floor:
        yield (
            f"{after} Their error of {share(floor)} is mostly the cost of hiding: "
            f"{share(unshared)} looks like noise."
        )
    elif floor > NEGLIGIBLE:
        low, high = signal["floor_interval"] or (None, None)
        interval = f" ({share(low)} to {share(high)})" if low and high else ""
        yield (
            f"{after} What is left of them, {share(floor)}{interval}, is not shared with other "
            f"columns: {doubt}."
        )
