"""What a fit is given: scaled rows in three parts, what their columns are, and their source."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from dimscan.columns.distortion import Distortion
from dimscan.columns.scaling import Scaler, fit_scaler
from dimscan.columns.targets import TargetNames, Targets
from dimscan.columns.transforms import Transforms
from dimscan.models.base import NOTHING_GIVEN, GivenEffects, Model, RowMap
from dimscan.models.codec import Codec
from dimscan.models.filler import Filler
from dimscan.models.given import Given, GivenColumns
from dimscan.names import Numbered, matching
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray, block_rows, row_slices
from dimscan.numerics.gaussian import MOST_AXES, Gaussian
from dimscan.numerics.pca import Components, truncation_errors
from dimscan.numerics.rows import HoleCounts, Parts, Rows, weighted
from dimscan.settings import FitSettings, ScanSettings

_OF_PCA = ("pca_axes", "pca_weights", "pca_errors", "pca_variances")
_FILLER, _TARGETS, _GIVEN = "filler/", "targets/", "given/"


@dataclass(frozen=True)
class Basis:
    """What all the models of a fit share: the features' names, scaling, losses and PCA.

    `input_features` and the scaler cover every column, and PCA covers those that vary.
    """

    input_features: tuple[str, ...]
    scaler: Scaler
    distortion: Distortion  # of the targets, or else of the features
    targets: Targets | None = None
    layout: str | None = None  # of a NetCDF's features
    given: Given | None = None
    # A search adds the rest.
    pca_axes: FloatArray = field(default_factory=lambda: np.zeros((0, 0)))  # (modes, columns)
    pca_weights: FloatArray = field(default_factory=lambda: np.zeros(0))  # λ/V
    pca_errors: FloatArray | None = None  # on validation rows, from rank 0
    pca_variances: FloatArray | None = None  # λ
    filler: Filler | None = None  # if the rows had holes

    @property
    def effects(self) -> GivenEffects:
        return self.given.effects if self.given else NOTHING_GIVEN

    def with_components(self, pca: Components, parts: Parts) -> "Basis":
        (values, weights), checked, _ = parts
        checked = checked.sample(block_rows(values.shape[1] // 4), np.random.default_rng(0))
        features = values[:, : (columns := pca.axes.shape[1])]
        left = self.effects.left(checked.values[:, : columns + self.effects.columns])
        errors = truncation_errors(pca.axes[:MOST_AXES], left, checked.weights)
        shares = pca.variances / np.einsum("i,ij,ij->", weights, features, features)
        return replace(
            self,
            pca_axes=pca.axes,
            pca_weights=shares,
            pca_errors=errors,
            pca_variances=pca.variances,
        )

    @property
    def any_filler(self) -> Filler:
        """Its own; or for a run of complete rows, the linear one that PCA implies."""
        if self.filler:
            return self.filler
        assert self.pca_errors is not None
        has_levels = bool(self.scaler.transforms.categories)
        return Filler(Gaussian.of_errors(self.pca_axes, self.pca_errors, has_levels))

    def codec(self, model: Model, rank: int) -> Codec:
        own = model.up_to(rank)
        return Codec(rank, self.scaler, own, self.distortion, self.targets, self.filler, self.given)

    def plain(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Its arrays, and the facts that JSON can hold."""
        arrays = self.scaler.to_arrays()
        facts: dict[str, Any] = {
            "input_features": self.input_features,
            "transforms": self.scaler.transforms.describe(self.input_features),
            "layout": self.layout,
            "distortion": self.distortion.describe(),
        }
        if targets := self.targets:
            arrays |= _prefixed(_TARGETS, targets.scaler.to_arrays())
            arrays |= {} if targets.prior is None else {"targets/prior": targets.prior}
            facts["task"] = tuple(targets.task)
        arrays |= {name: each for name in _OF_PCA if (each := getattr(self, name)) is not None}
        if self.filler:
            arrays |= _prefixed(_FILLER, self.filler.to_arrays())
        if self.given:
            own, facts["given"] = self.given.plain()
            arrays |= _prefixed(_GIVEN, own)
        return arrays, facts

    @classmethod
    def of_plain(cls, arrays: Mapping[str, Any], facts: Mapping[str, Any]) -> "Basis":
        names, targets = tuple(facts["input_features"]), None
        transforms = Transforms.described(facts["transforms"], names)
        if "task" in facts:
            scaling = Scaler.of_arrays(_under(_TARGETS, arrays), Transforms())
            task = TargetNames(*map(tuple, facts["task"]))
            targets = Targets(task, scaling, arrays.get("targets/prior"))
        own = _under(_FILLER, arrays)
        return cls(
            names,
            Scaler.of_arrays(arrays, transforms),
            Distortion.described(facts["distortion"]),
            targets,
            facts.get("layout"),
            Given.of_plain(_under(_GIVEN, arrays), facts["given"]) if "given" in facts else None,
            **{name: arrays[name] for name in _OF_PCA if name in arrays},
            filler=Filler.of(own) if own else None,
        )


def _prefixed(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {prefix + name: each for name, each in arrays.items()}


def _under(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {n.removeprefix(prefix): each for n, each in arrays.items() if n.startswith(prefix)}


class PartRoles(NamedTuple):
    """Which of a split's three parts a search learns from, chooses on and measures on.

    If it learns from part 1, that part comes last, and tunes each model before it joins the rest.
    """

    train: tuple[int, ...] = (0,)
    validation: tuple[int, ...] = (1,)
    test: tuple[int, ...] = (2,)


HOLD_OUT = PartRoles()
FOLD = PartRoles((0, 1), (2,), (2,))


@dataclass(frozen=True, eq=False)
class SplitData:
    """All that a fit learns from and is tested on."""

    parts: Parts  # each row has the features, any given columns, and then any targets
    basis: Basis
    shares: tuple[float, ...]  # each part's, of all the weight
    # Of each row of each part: those that share a unit are not independent. None is each its own.
    units: tuple[IntArray | None, IntArray, IntArray]
    unit: str = "rows"  # what those are called
    is_split: bool = True  # or else, for want of rows, each part has them all
    # Holes in the features are NaN until a search fills them. These then say where they were.
    holes: tuple[BoolArray, ...] = ()
    roles: PartRoles = HOLD_OUT
    # If it learns from the rows that it chooses on, models of these splits are judged in its place.
    folds: tuple["SplitData", ...] = ()  # one, or several that test each row once
    trial: Callable[[], "SplitData"] | None = None  # beside several: the one for slow models

    @classmethod
    def of(
        cls,
        values: FloatArray,
        rows: Sequence[IntArray],
        features: Sequence[str] = (),
        *,
        transforms: Transforms | None = None,
        weights: FloatArray | None = None,
        task: TargetNames | None = None,
        targets: FloatArray | None = None,
        given_columns: GivenColumns | None = None,
        given: FloatArray | None = None,
        standardise: bool = True,
        roles: PartRoles = HOLD_OUT,
        units_of: Basis | None = None,
    ) -> "SplitData":
        """From `values`, (rows, features), in their own units, and the `rows` of each part.

        All are scaled as suits the training rows. But errors can be added up only in one set of
        units, so a fold is given the basis whose scales it takes. A class is its position in
        `task.classes`.
        """
        names = tuple(features or Numbered.of(values.shape[1]))
        weights = np.ones(len(values)) if weights is None else weights
        learnt = np.concatenate([rows[each] for each in roles.train])
        scaler = fit_scaler(values, weights, learnt, transforms or Transforms(), standardise)
        scaler, aims = replace(scaler, scale=(units_of.scaler if units_of else scaler).scale), None
        scaler = scaler.with_range_of(values, names)
        if task and targets is not None:
            aims = Targets.fitted(task, targets, weights, learnt, standardise)
            if units_of and units_of.targets:
                aims = replace(
                    aims, scaler=replace(aims.scaler, scale=units_of.targets.scaler.scale)
                )
        known = units_of.given if units_of else None
        if given_columns and given is not None:
            known = known or Given.of(given_columns, given, weights)
        columns, is_split = scaler.varying.sum(), rows[0] is not rows[1]
        inputs = columns + (known.effects.columns if known else 0)
        precision = np.float32 if is_split else np.float64  # which few rows can afford

        def part(own: IntArray) -> Rows:
            shape = len(own), inputs + len(aims.outputs if aims else ())
            scaled: FloatArray = np.empty(shape, precision)
            for block in row_slices(scaled):
                scaled[block, :columns] = scaler.apply(values[own[block]])
                if known and given is not None:
                    scaled[block, columns:inputs] = known.apply(given[own[block]])
                if aims and targets is not None:
                    scaled[block, inputs:] = aims.apply(targets[own[block]])
            return Rows(scaled, weights[own] / weights[own].sum())

        parts = Parts(*map(part, rows)) if is_split else Parts(*[part(rows[0])] * 3)
        total = weights[np.concatenate(rows)].sum()
        shares = tuple(float(weights[own].sum() / total) for own in rows)
        train = _joined(parts, shares, roles.train)
        train = train._replace(values=train.values[:, :columns])
        distortion = aims.distortion if aims else scaler.distortion(train)
        basis = Basis(names, scaler, distortion, aims, given=known)
        units = None, np.arange(len(rows[1])), np.arange(len(rows[2]))
        return cls(parts, basis, shares, units, is_split=is_split, roles=roles)

    def arranged(self, roles: PartRoles | None = None) -> "SplitData":
        """With one part for each role."""
        if (roles := roles or self.roles) == HOLD_OUT:
            return self
        rows = {own: _joined(self.parts, self.shares, own) for own in {*roles}}
        own_units = np.arange(len(self.parts.train.values))
        units = [own_units if each is None else each for each in self.units]
        starts = np.cumsum([0, *(each.max() + 1 for each in units)])
        units = [np.concatenate([starts[at] + units[at] for at in own]) for own in roles]
        holes = [np.vstack([self.holes[at] for at in own]) for own in roles if self.holes]
        parts = Parts(*(rows[own] for own in roles))
        return replace(self, parts=parts, units=(units[0], units[1], units[2]), holes=tuple(holes))

    @property
    def tuning(self) -> "SplitData":
        """With the second part out of the training rows, so that choices can be made on it."""
        return self.arranged(PartRoles(tuple(each for each in self.roles.train if each != 1)))

    @property
    def trained_rows(self) -> int:
        return sum(len(self.parts[each].values) for each in self.roles.train)

    @property
    def fewest_trained(self) -> int:
        """The fewest rows that a model learns from before it is tested."""
        return min(each.trained_rows for each in (self, *self.folds))

    def changed(self, change: Callable[["SplitData"], "SplitData"]) -> "SplitData":
        """The same is done to its folds and its trial."""
        folds, trial = tuple(map(change, self.folds)), self.trial
        return replace(change(self), folds=folds, trial=trial and (lambda: change(trial())))

    def with_inputs(self, change: RowMap) -> "SplitData":
        """With each row's features and given columns replaced by what this makes of them."""
        end = self.basis.scaler.varying.sum() + self.basis.effects.columns
        own = (Rows(np.hstack([change(x[:, :end]), x[:, end:]]), w) for x, w in self.parts)
        return replace(self, parts=Parts(*own))

    @property
    def has_holes(self) -> bool:
        return any(np.isnan(rows.values.min()) for rows in self.parts)

    def with_basis(self, **changes: Any) -> "SplitData":
        return replace(self, basis=replace(self.basis, **changes))

    def describe(self) -> dict[str, Any]:
        """What a summary says of it."""
        names, scaler = self.basis.input_features, self.basis.scaler
        return {
            "trained_rows": {"delivered": self.trained_rows, "tested": self.fewest_trained},
            "features": list(compress(names, scaler.modelled)),
            "input_features": list(names),
            "rows": {name: len(rows.values) for name, rows in self.parts._asdict().items()},
            "transforms": scaler.transforms.describe(names),
        }


def _joined(parts: Parts, shares: Sequence[float], which: Sequence[int]) -> Rows:
    if len(which) == 1:
        return parts[which[0]]
    weights = np.concatenate([shares[each] * parts[each].weights for each in which])
    return weighted(np.vstack([parts[each].values for each in which]), weights)


@dataclass(frozen=True, eq=False, kw_only=True)
class Provenance:
    """What was learnt of the input while it was read. A fit passes it on to its summary."""

    split: str = "your own parts"
    weighted_by_area: bool = False
    reading: dict[str, Any] = field(default_factory=dict)  # the files, and the options given
    dropped_rows: int = 0
    empty_rows: int = 0  # those of the dropped rows that have nothing to encode
    untargeted_rows: int = 0  # and those that lack only a target
    outlier_rows: list[str] = field(default_factory=list)  # and those that would have dominated
    unsampled_rows: int = 0
    holes: HoleCounts | None = None
    dropped_columns: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    caveats: list[dict[str, str]] = field(default_factory=list)  # the `text` and the `fix` of each
    fingerprint: str = ""  # of the raw values, names, transforms, losses, weights and split


def forced_columns(settings: FitSettings | ScanSettings, features: Sequence[str]) -> list[str]:
    asked = settings.keep if isinstance(settings, FitSettings) else ()
    return matching(asked, features, "keep", "The input, among its features,")
