"""The one model that an estimator keeps, and its form as plain arrays in a pickle."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from dimscan.core.cache import StoredModel
from dimscan.core.data import Basis
from dimscan.core.excerpt import NO_MAP, Excerpt, Labels
from dimscan.core.method import loaded, stored_in
from dimscan.core.novelty import Novelty, code_ends
from dimscan.core.result import Promise, Result
from dimscan.errors import InputError
from dimscan.estimator.shortcut import Shortcut
from dimscan.explain.explained_model import ExplainedModel
from dimscan.methods.registry import METHODS
from dimscan.models.alignment import Alignment
from dimscan.models.base import Model
from dimscan.models.codec import Codec
from dimscan.models.filler import Filler, Refinement
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.numerics.gaussian import Gaussian
from dimscan.progress import Progress

_VERSION = 1  # of that form
_Plain = dict[str, Any]


class _Fitted:
    codec: Codec
    promise: Promise | None
    code_ends: FloatArray | None

    @cached_property
    def shortcut(self) -> Shortcut | None:
        return Shortcut.of(self.codec, self.promise, self.code_ends)


class FromResult(_Fitted):
    """It fills holes and scores novelty as a run does, and makes each only when new rows need it.

    Its `codec` has a filler only if the rows that it was fitted on had holes.
    """

    def __init__(self, result: Result, rank: int, fills: bool, places: IntArray) -> None:
        """`places` are those in X of the rows of the three parts, end to end."""

        def look_up(rows: IntArray, _: int) -> tuple[IntArray, Labels, IntArray, None]:
            self._places = places[rows]
            return rows, Labels([]), NO_MAP, None

        search = result.search
        assert search
        self._result, self._fills = replace(result, search=None, feature_errors={}), fills
        self.codec, self.promise, self.code_ends = _precise(result.codec(rank)), None, None
        if search.data.is_split:
            seed, errors = search.problem.seed, result.feature_errors
            result.cache.write_excerpt(Excerpt.of(search.data, seed, errors, look_up=look_up))
            self.promise = result.promise(rank)
            self.code_ends = code_ends(self.codec, search.problem.parts.train.values)

    @cached_property
    def filler(self) -> Filler | None:
        return self._result.with_filler(self.codec, Progress()).filler if self._fills else None

    @cached_property
    def novelty(self) -> Novelty | None:
        return self._result.novelty(range(len(self._result.basis.input_features)))

    @property
    def origin(self) -> str:
        return self._result.origin(self._result.codec(self.codec.rank))

    @property
    def variances(self) -> FloatArray:
        return self._result.mixed(self.codec.rank)[1].variances()

    @property
    def unexplained(self) -> float:
        """The share of the variance that any given columns leave."""
        given = self._result.summary.given
        return 1 - given["explained"] if given else 1.0

    def explained(self) -> ExplainedModel:
        excerpt = replace(self._result.cache.read_excerpt(), labels=Labels.numbered(self._places))
        return ExplainedModel(self._result, self.codec.rank, excerpt)

    def plain(self) -> _Plain:
        """It holds no row, and nothing that only other ranks need."""
        result, basis, rank, filler = self._result, self._result.basis, self.codec.rank, self.filler
        model = stored_in(result.cache, basis, result.model_name(rank))
        used, refinement = [self.codec.model], None
        if filler and isinstance(filler.start, Filler) and (own := filler.refinement):
            stored = stored_in(result.cache, basis, str(result.summary.best.models[own.rank]))
            refiner = stored.facts, stored.weights
            refinement = refiner, own.rank, vars(own.misses), own.steps, own.ends
            filler, used = filler.start, [*used, own.model]
        novelty = self.novelty and {n: x for n, x in vars(self.novelty).items() if n != "scaler"}
        axes = basis.pca_axes[: max(each.components for each in used)]
        return {
            "version": _VERSION,
            "rank": rank,
            "basis": replace(basis, pca_axes=axes, pca_errors=None, filler=None).plain(),
            "model": (model.facts, model.weights),
            "mix": self.codec.model.mix,
            "alignment": self.codec.model.alignment and vars(self.codec.model.alignment),
            "origin": self.origin,
            "filler": filler and filler.to_arrays(),
            "refinement": refinement,
            "promise": self.promise and tuple(self.promise),
            "novelty": novelty,
            "code_ends": self.code_ends,
        }


class FromPickle(_Fitted):
    """It has the same attributes."""

    def __init__(self, plain: _Plain) -> None:
        if plain["version"] > _VERSION:
            raise InputError("A later dimscan pickled this estimator. Upgrade dimscan.")
        self._plain, self._basis = plain, Basis.of_plain(*plain["basis"])
        mixed = replace(self._model(*plain["model"]), mix=plain["mix"])
        if alignment := plain.get("alignment"):
            mixed = replace(mixed, alignment=Alignment(**alignment))
        self.codec = _precise(self._basis.codec(mixed, plain["rank"]))
        self.code_ends, self.origin = plain["code_ends"], plain["origin"]
        self.promise = Promise(*plain["promise"]) if plain["promise"] else None
        scaler = self._basis.scaler.of_features(range(len(self._basis.scaler.low)))
        self.novelty = Novelty(scaler, **plain["novelty"]) if plain["novelty"] else None
        self.filler = Filler.of(plain["filler"]) if plain["filler"] else None
        if self.filler and plain["refinement"]:
            model, rank, misses, steps, ends = plain["refinement"]
            refiner = self._model(*model).uncalibrated()
            refinement = Refinement(refiner, rank, Gaussian(**misses), steps, ends)
            self.filler = Filler(self.filler, refinement)

    def plain(self) -> _Plain:
        return self._plain

    def _model(self, facts: _Plain, weights: _Plain) -> Model:
        return loaded(StoredModel(facts, {}, weights), self._basis, METHODS.values())


def _precise(codec: Codec) -> Codec:
    """scikit-learn expects a row's prediction not to depend on the rows beside it."""
    return replace(codec, model=codec.model.in_float64()) if codec.targets else codec
