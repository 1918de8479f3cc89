"""What a fit gives, and the way from a tolerance or a rank to the one model that serves it."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dimscan.core.cache import Cache
from dimscan.core.data import Basis
from dimscan.core.distances import Mixing, mixing
from dimscan.core.filling import kept_rows_filler
from dimscan.core.method import Method, loaded, stored_in
from dimscan.core.novelty import Novelty
from dimscan.core.search import Search
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import NO_CYCLE, OF_ENCODER, OPTIONS, PCA, SPLIT_UP, Curve
from dimscan.errors import InputError
from dimscan.messages import Message, Option
from dimscan.models.alignment import Alignment
from dimscan.models.base import Model
from dimscan.models.codec import Codec
from dimscan.models.filler import Filler
from dimscan.numerics.arrays import FloatArray
from dimscan.progress import Progress
from dimscan.settings import (
    AUTO,
    Tolerance,
    VariableKind,
    label,
    parse_tolerance,
    require_choice,
    require_whole,
    warn_if_inverted,
)
from dimscan.wording import cautions, counted, listed, percent, variables

_LASTING = Message("Those of {--encoder:linear} or {--encoder:columns} will stay as they are.")


class Promise(NamedTuple):
    """What the test rows gave."""

    error: float  # over `d0`
    highest: float  # of its interval
    d0: float
    present: float = 1.0  # the share of the cells that it is of


@dataclass(frozen=True)
class Result:
    """A fit's curves and models. It delivers its best at each rank, unless it is `of_kind`."""

    cache: Cache
    summary: Summary
    methods: Iterable[type[Method]]  # which load its models
    nested: bool = False
    encoder: VariableKind | None = None
    pinned: str | None = None  # one model, whatever the rank
    chosen: dict[str, Filler] = field(default_factory=dict)  # a run's results share it
    # These are there only while it is fresh.
    search: Search | None = None
    feature_errors: dict[str, FloatArray] = field(default_factory=dict)  # as an excerpt has them

    def of_kind(self, encoder: VariableKind | None = None, nested: bool = False) -> "Result":
        """To deliver its best of one kind of variable, or its one nested model."""
        if nested and self.summary.kind != "fit":
            raise InputError(
                f"{self.cache} is a scan, and only a fit has nested variables. "
                "Run dimscan fit on the same data."
            )
        if nested and self.summary.nested_model is None:
            fix = Message("Leave out {--nested}.")
            raise InputError(f"{self.cache} has no network, so no nested variables. ", fix)
        if encoder is not None:
            require_choice("encoder", encoder, tuple(OF_ENCODER))
            if nested:
                raise InputError.of(
                    "{--nested} and {--encoder} each name a kind of variable. Give one."
                )
            if encoder == "angles" and not self.summary.cycles:
                raise InputError(NO_CYCLE)
            if OF_ENCODER[encoder] not in self.summary.curves:
                raise InputError.of(
                    "{run} has no models for {--encoder}. Make them in a new folder, by a fit with "
                    "{--effort:instant}.",
                    run=self.cache,
                    encoder=encoder,
                )
        return replace(self, encoder=encoder, nested=nested, pinned=None)

    @cached_property
    def basis(self) -> Basis:
        basis = self.cache.read_basis()
        if list(basis.input_features) != self.summary.input_features:  # not every file has a mark
            raise InputError(
                f"The basis.safetensors in {self.cache} is from another run. Copy the whole run "
                "folder again."
            )
        return basis

    @property
    def kind(self) -> VariableKind | None:
        """The one that was asked for, or that the fit was held to. None is the best, or nested."""
        return None if self.nested else self.encoder or self.summary.only_kind

    def names(self, rank: int) -> list[str]:
        if self.nested:
            return self.summary.code_names("n", rank)
        return self.summary.variable_names(rank, self.encoder)

    @property
    def curve(self) -> Curve:
        """Its errors are NaN at a rank where the nested model fills space."""
        if self.nested:
            return self.summary.nested
        return self.summary.curves[OF_ENCODER[self.kind]] if self.kind else self.summary.best

    @property
    def highest_rank(self) -> int:
        if self.nested and (name := self.model_name(1)) != PCA:
            return len(self.cache.read_model(name).measurements["distortion"]) - 1
        return self.curve.highest_rank

    def rank_for(self, tolerance: float | str | None, rank: int | None, least: int = 1) -> int:
        """Only a prediction can do with no variable, and then `least` is 0."""
        only = self.summary.settings.rank
        rank = only if tolerance is None and rank is None else rank
        if self.curve.only_rank and rank != only:
            raise InputError.of(
                "{run} was fitted with {--rank}, and has no other number of these variables. Pass "
                "{--rank}; or fit again in a new folder, without it.",
                run=self.cache,
                rank=only,
            )
        if (tolerance is None) == (rank is None):
            raise InputError.of(
                "Give either {--tolerance} or {--rank}. For example: {--tolerance:1%}."
            )
        if tolerance is not None:
            wanted = self.resolved(tolerance)
            if (rank := self.curve.count(wanted)) is None:
                raise InputError(self.out_of_reach(wanted), self._within_reach())
            if rank < least:
                task, given = self.summary.task, self.summary.given
                if given and (not task or task.predictable):
                    raise InputError.of(
                        "With {names} given, no further variable is needed. Give a smaller "
                        "{--tolerance}, or {--rank:1}.",
                        names=listed(given["names"], 5),
                    )
                aim = listed(task.targets, 5) if task else "one column from the others"
                raise InputError(
                    f"Nothing predicts {aim}, so the answer is 0 variables. ",
                    Message("To see what the best try gave, pass {--rank:1}."),
                )
        require_whole("rank", rank, least, self.highest_rank)
        return int(rank or 0)

    def resolved(self, tolerance: float | str) -> Tolerance:
        """Where the data have no clear floor, auto stands for the tolerance of the headline."""
        wanted, summary = parse_tolerance(tolerance), self.summary
        if wanted != AUTO or self.curve.auto is not None:
            return wanted
        if not (summary.signal or summary.task):
            raise InputError.of(
                "{run} has no signal count, which {--tolerance:auto} takes. Fit its data again, "
                "in a new folder.",
                run=self.cache,
            )
        return summary.headline.tolerance

    def out_of_reach(self, tolerance: Tolerance) -> str:
        """Of these variables. It names any others that reach it."""
        summary = self.summary
        if not summary.is_reached(tolerance):
            return summary.shortfall(label(tolerance))
        least = percent(self.curve.floor)
        cause = f"These variables lose at least {least}, which is more than {label(tolerance)}."
        return cause + self._others(tolerance)

    def _within_reach(self) -> str:
        rank, fix = max(1, self.curve.floor_rank), Message(" Give a larger {--tolerance}")
        if self.summary.signal_count is not None:  # that rank lies deep in the noise
            other = Option("tolerance", AUTO) if self.curve.auto else Option("rank", 1)
            return Message.of(fix, ", or ", other, ".")
        return fix + (
            "." if self.summary.is_too_many(rank) else Message(", or {--rank}.", rank=rank)
        )

    def _others(self, tolerance: Tolerance) -> str:
        """The line of the table that serves this tolerance better, if there is one."""
        summary = self.summary
        curve = summary.answering(tolerance)
        if (count := curve.count(tolerance)) is None or summary.is_too_many(count):
            return ""
        how = summary.option_for(curve)
        if curve is summary.best:
            how = Message("(without {kind})", kind=Option("nested" if self.nested else "encoder"))
        return f" It is met by {counted(count, curve.noun)} " + how + "."

    def warn_of(self, tolerance: float | str | None, progress: Progress) -> None:
        """Wherever the variables are not what that tolerance leads one to expect."""
        if tolerance is None:
            return
        summary, wanted = self.summary, self.resolved(tolerance)
        if wanted != parse_tolerance(tolerance):
            progress.warning(summary.without_signal())
        if wanted == AUTO and self.curve is summary.best and summary.uncurved:
            count = summary.signal_count
            progress.warning(f"The signal takes {count} variable(s). " + summary.uncurved)
        if (count := self.curve.count(wanted)) and summary.is_too_many(count):
            progress.warning(
                f"At {label(wanted)} there are more variables than the {len(summary.features):,} "
                f"features, since {SPLIT_UP}."
                + (self._others(wanted) or Message(" {--encoder:columns} never gives more."))
            )

    def shown(
        self, tolerance: float | str | None, rank: int | None, progress: Progress, least: int = 1
    ) -> tuple["Result", int]:
        """The variables to explain. Given no choice, they are of the kind in the headline."""
        summary, own = self.summary, self
        if tolerance is None and rank is None and not (self.nested or self.encoder):
            name = summary.answering(summary.headline.tolerance).name
            own = self.of_kind(OPTIONS[name].value if name in OF_ENCODER.values() else None)
        rank = own.rank_or_usual(tolerance, rank, least)
        own.warn_of(tolerance, progress)
        return own, rank

    def rank_or_usual(self, tolerance: float | str | None, rank: int | None, least: int = 1) -> int:
        """As `rank_for`, but given neither, the rank that the report opens with."""
        if tolerance is not None or rank is not None or self.summary.settings.rank:
            return self.rank_for(tolerance, rank, least)
        usual = self.summary.headline
        if not usual.rank:
            return self.rank_for(usual.tolerance, None, least)
        return min(self.summary.usual_rank(self.curve), self.highest_rank)

    def announce(self, rank: int, progress: Progress, tolerance: float | str | None = None) -> None:
        """`tolerance` is the one that was asked for, if any."""
        task, promised = self.summary.task, self.curve.judged[rank]
        self.repeat_caveats(progress)
        warn_if_inverted(parse_tolerance(tolerance) if tolerance else None, progress)
        self.warn_of(tolerance, progress)
        if self.summary.unfinished and not self.kind:
            cause = f"{self.cache} is unfinished, so further training may replace these variables. "
            progress.warning(cause + _LASTING)
        if task and not task.predictable:
            guess = "" if rank else " Every row gets the same prediction."
            progress.warning(f"Nothing was found to predict {listed(task.targets, 5)}.{guess}")
        elif np.isnan(promised):
            progress.warning(
                f"With {rank} variable(s) the nested model failed the tests for folding, so its "
                + Message("error is not to be trusted. Use more of them, or leave out {--nested}.")
            )
        elif task:
            score = task.score_phrase(self.curve.score[rank])
            progress.notice(f"{rank} variable(s), with {score} on held-out rows.")
        else:
            error = percent(round(promised, 10))
            progress.notice(f"{rank} variable(s), with an error of {error} on held-out rows.")
            if self.summary.is_deep_in_noise(rank) and rank > (signal := self.curve.auto or 0):
                fix = Message("{--tolerance:auto} stops there.")
                progress.notice(f"After {signal} they copy noise. " + fix)

    def repeat_caveats(self, progress: Progress) -> None:
        for caution in cautions(self.summary.caveats):
            progress.warning(caution)

    def promise(self, rank: int) -> Promise | None:
        """None where the model has no measured error."""
        curve, summary = self.curve, self.summary
        if np.isnan(error := float(curve.errors[rank])):
            return None
        highest = error if curve.band is None else summary.error_level(curve.band[1, rank])
        present = 1 - summary.holes["share"] if summary.holes and not summary.task else 1.0
        return Promise(error, float(np.fmax(error, highest)), summary.test_d0, present)

    def codec(self, rank: int, aligns: bool = True) -> Codec:
        """Only its best variables are aligned across batches, which changes no error."""
        model, found = self.mixed(rank)
        model = replace(model, mix=found.matrix)
        if aligns and self.basis.given and rank and not (self.kind or self.nested):
            mix = np.eye(rank) if found.matrix is None else found.matrix
            if own := Alignment.of(self.cache.read_model(self.model_name(rank)).weights, mix):
                model = replace(model, mix=mix, alignment=own)
        return self.basis.codec(model, rank)

    def mixed(self, rank: int) -> tuple[Model, Mixing]:
        """This rank's model, and how its variables are mixed. Nested ones are never rotated."""
        settings = self.summary.settings
        stored = stored_in(self.cache, self.basis, self.model_name(rank))
        model = loaded(stored, self.basis, self.methods)
        rotate = settings.rotate and not self.nested and self.kind != "columns"
        return model, mixing(model, rank, stored.weights, self.basis, settings.whiten, bool(rotate))

    def model(self, name: str) -> Model:
        return loaded(stored_in(self.cache, self.basis, name), self.basis, self.methods)

    def best_filler(self, progress: Progress) -> Filler:
        """The choice does not depend on the rows to be filled."""
        found = start = self.basis.any_filler
        if "filler" in self.chosen:
            found = self.chosen["filler"]
        elif self.cache.has_excerpt():
            names = {k: n for k, n in enumerate(self.summary.best.models) if n and n != PCA}
            excerpt = self.cache.read_excerpt()
            found = self.chosen["filler"] = kept_rows_filler(
                self.basis, excerpt, lambda k: self.model(names[k]) if k in names else None
            )
        how = "by regression on the row's other cells"
        if used := found.refinement or start.refinement:
            how = f"through a curved model of {variables(used.rank)}, and {how}"
        progress.notice(f"Holes are filled {how}.")
        return found

    def with_filler(self, codec: Codec, progress: Progress) -> Codec:
        """A fit that had holes keeps its own, since its errors were measured with that one."""
        return codec if codec.filler else replace(codec, filler=self.best_filler(progress))

    def novelty(self, features: Sequence[int], required: bool = False) -> Novelty | None:
        """For these features, from the rows that it keeps. A run may have been shared without."""
        excerpt = self.cache.read_excerpt() if required else self.cache.stored_excerpt()
        return Novelty.of_excerpt(excerpt, self.basis.scaler, features) if excerpt else None

    def measured(self, rank: int, name: str) -> FloatArray:
        """One of the measurements that this rank's model was stored with."""
        return np.asarray(self.cache.read_model(self.model_name(rank)).measurements[name][rank])

    def origin(self, codec: Codec) -> str:
        """Names the decoder that suits this codec's variables, and no other."""
        arrays = [codec.scaler.mean, codec.scaler.scale, *codec.model.identity()]
        digest = hashlib.sha256(b"".join(array.tobytes() for array in arrays))
        settings = self.summary.settings
        if settings.whiten or settings.rotate:  # their matrices are not stored, and so are rounded
            digest.update(repr((settings.whiten, settings.rotate and codec.rank)).encode())
        if alignment := codec.model.alignment:  # nor is its width
            digest.update(f"{alignment.width:.3g}".encode())
        return f"{self.model_name(codec.rank)}:{digest.hexdigest()[:16]}"

    def model_name(self, rank: int) -> str:
        if self.pinned:
            return self.pinned
        if not (name := self.summary.nested_model if self.nested else self.curve.models[rank]):
            raise InputError(
                f"{self.cache} has no model of {variables(rank)}. Give all the codes that it made."
            )
        return name
