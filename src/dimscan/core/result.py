"""From a tolerance or a rank to the one model that serves it."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dimscan.core.basis import Basis
from dimscan.core.curve import OF_ENCODER, PCA, Curve
from dimscan.core.summary import Summary
from dimscan.errors import InputError
from dimscan.methods.registry import load_codec
from dimscan.models.codec import Codec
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
)
from dimscan.store.folder import RunFolder
from dimscan.wording import cautions, listed, percent


class Promise(NamedTuple):
    """What the test rows gave."""

    error: float  # over `d0`
    highest: float  # of its interval
    d0: float
    present: float = 1.0  # the share of the cells that it is of


@dataclass(frozen=True)
class Selector:
    """A run's best model at each rank, its one nested model, or its best of one kind."""

    folder: RunFolder
    summary: Summary
    nested: bool = False
    encoder: VariableKind | None = None
    pinned: str | None = None  # one model, whatever the rank

    def __post_init__(self) -> None:
        if self.nested and self.summary.kind != "fit":
            raise InputError(
                f"{self.folder.path} is a scan, and only a fit has nested variables. "
                "Run dimscan fit on the same data."
            )
        if self.nested and self.summary.nested_model is None:
            raise InputError(
                f"{self.folder.path} has no network, so no nested variables. Leave out --nested."
            )
        if self.encoder is None:
            return
        require_choice("encoder", self.encoder, tuple(OF_ENCODER))
        if self.nested:
            raise InputError("--nested and --encoder each name a kind of variable. Give one.")
        if OF_ENCODER[self.encoder] not in self.summary.curves:
            raise InputError(
                f"{self.folder.path} has no models for --encoder {self.encoder}. Make them in a "
                "new folder, with: dimscan fit INPUT -o NEW --effort instant."
            )

    @cached_property
    def basis(self) -> Basis:
        basis = self.folder.read_basis()
        if list(basis.input_features) != self.summary.input_features:  # old files have no mark
            raise InputError(
                f"The basis.safetensors in {self.folder.path} is from another run. Copy the whole "
                "run folder again."
            )
        return basis

    def of_kind(self, encoder: VariableKind) -> "Selector":
        """Of the same run, whose basis can be large and need not be read again."""
        other = Selector(self.folder, self.summary, encoder=encoder)
        vars(other)["basis"] = self.basis
        return other

    @property
    def kind(self) -> VariableKind | None:
        """The one that was asked for, or that the fit was held to. None is the best, or nested."""
        return None if self.nested else self.encoder or self.summary.only_kind

    def names(self, rank: int) -> list[str]:
        if self.nested:
            return [f"n{number}" for number in range(1, rank + 1)]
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
            return len(self.folder.read_model(name).measurements["distortion"]) - 1
        return self.curve.highest_rank

    def rank_for(self, tolerance: float | str | None, rank: int | None, least: int = 1) -> int:
        """Only a prediction can do with no variable, and then `least` is 0."""
        if (tolerance is None) == (rank is None):
            raise InputError("Give either --tolerance or --rank. For example: --tolerance 1%.")
        if tolerance is not None:
            wanted = self.resolved(tolerance)
            if (rank := self.curve.count(wanted)) is None:
                raise self._out_of_reach(wanted)
            if rank < least:
                task = self.summary.task
                aim = listed(task.targets, 5) if task else "one column from the others"
                raise InputError(
                    f"Nothing predicts {aim}, so the answer "
                    "is 0 variables. To see what the best try gave, pass --rank 1."
                )
        require_whole("rank", rank, least, self.highest_rank)
        return int(rank or 0)

    def resolved(self, tolerance: float | str) -> Tolerance:
        """Where the data have no clear floor, auto stands for the tolerance of the headline."""
        wanted, summary = parse_tolerance(tolerance), self.summary
        if wanted != AUTO or self.curve.auto is not None:
            return wanted
        if not (summary.signal or summary.task):
            raise InputError(
                f"{self.folder.path} has no signal count, which --tolerance auto takes. Repeat the "
                "command that made it: that adds one, and trains nothing."
            )
        return summary.headline.tolerance

    def without_signal(self) -> str:
        return (
            "The error on hidden cells has no clear floor, so there is no signal count. "
            f"--tolerance auto takes {label(self.resolved(AUTO))} instead."
        )

    def _out_of_reach(self, tolerance: Tolerance) -> InputError:
        curve, flag = self.curve.judged, "--nested" if self.nested else self.encoder and "--encoder"
        floor, other = int(np.nanargmin(curve)), f", or leave out {flag}" if flag else ""
        fix = f", with {floor:,} variables. Give a larger --tolerance or --rank {max(1, floor)}"
        if self.summary.signal_count is not None:  # that rank lies deep in the noise
            fix = f". Give a larger --tolerance or {'auto' if self.curve.auto else '--rank 1'}"
        return InputError(
            f"An error of {label(tolerance)} is out of reach. The floor is "
            f"{percent(curve[floor])}{fix}{other}."
        )

    def rank_or_usual(self, tolerance: float | str | None, rank: int | None, least: int = 1) -> int:
        """As `rank_for`, but given neither, the rank that the report opens with."""
        if tolerance is not None or rank is not None:
            return self.rank_for(tolerance, rank, least)
        usual = self.summary.headline
        if not usual.rank:
            return self.rank_for(usual.tolerance, None, least)
        return min(self.summary.usual_rank(self.curve), self.highest_rank)

    def announce(self, rank: int, progress: Progress, tolerance: float | str | None = None) -> None:
        """`tolerance` is the one that was asked for, if any."""
        task, promised = self.summary.task, self.curve.judged[rank]
        self.repeat_caveats(progress)
        if tolerance and self.resolved(tolerance) != parse_tolerance(tolerance):
            progress.warning(self.without_signal())
        if self.summary.unfinished and not self.kind:
            progress.warning(
                f"{self.folder.path} is unfinished, so further training may replace these "
                "variables. Those of --encoder linear or columns will stay as they are."
            )
        if task and not task.predictable:
            guess = "" if rank else " Every row gets the same prediction."
            progress.warning(f"Nothing was found to predict {listed(task.targets, 5)}.{guess}")
        elif np.isnan(promised):
            progress.warning(
                f"With {rank} variable(s) the nested model failed the tests for folding, so its "
                "error is not to be trusted. Use more of them, or leave out --nested."
            )
        elif task:
            score = task.score_phrase(self.curve.score[rank])
            progress.notice(f"{rank} variable(s), with {score} on held-out rows.")
        else:
            error = percent(round(promised, 10))
            progress.notice(f"{rank} variable(s), with an error of {error} on held-out rows.")
            if self.summary.is_deep_in_noise(rank) and rank > (signal := self.curve.auto or 0):
                progress.notice(f"After {signal} they copy noise. --tolerance auto stops there.")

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

    def codec(self, rank: int) -> Codec:
        return load_codec(self.folder, self.basis, self.model_name(rank), rank)

    def measured(self, rank: int, name: str) -> FloatArray:
        """One of the measurements that this rank's model was stored with."""
        return np.asarray(self.folder.read_model(self.model_name(rank)).measurements[name][rank])

    def origin(self, codec: Codec) -> str:
        """Names the decoder that suits this codec's variables, and no other."""
        arrays = [codec.scaler.mean, codec.scaler.scale, *codec.model.identity()]
        digest = hashlib.sha256(b"".join(array.tobytes() for array in arrays))
        return f"{self.model_name(codec.rank)}:{digest.hexdigest()[:16]}"

    def model_name(self, rank: int) -> str:
        own = self.summary.nested_model if self.nested else self.pinned or self.curve.models[rank]
        return str(self.pinned or own)
