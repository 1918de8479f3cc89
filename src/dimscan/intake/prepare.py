"""A dataset split, scaled and ready for any model."""

import hashlib
from dataclasses import fields, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dimscan.columns.scaling import Scaler
from dimscan.columns.transforms import Transforms
from dimscan.core.data import (
    FOLD,
    HOLD_OUT,
    Basis,
    PartRoles,
    Provenance,
    SplitData,
    forced_columns,
)
from dimscan.errors import InputError
from dimscan.intake.dataset import Caveat, Dataset
from dimscan.intake.read import left_out
from dimscan.intake.screening.leaks import with_split_tested
from dimscan.intake.splits import Split, folded, has_few_rows, split_with
from dimscan.messages import Option, joined
from dimscan.numerics.arrays import IntArray
from dimscan.numerics.rows import counts_of
from dimscan.progress import Progress
from dimscan.settings import FitSettings, ScanSettings
from dimscan.wording import listed, percent, with_kinds

_FEW_TEST_ROWS = 100  # below this a mean squared error is uncertain by well over a tenth
_MOST_FORCED = 64
_FOLDS = 5
_MOST_REFITTED = 10_000  # rows; of more, a decoder uses only a sample even of the training part
_TOO_FEW_VALUES = "too few different values in the training rows"


class Origins(NamedTuple):
    """Where each row came from, for the three parts end to end."""

    inputs: IntArray  # 0 is the data; your own held-out rows count on from 1
    places: IntArray  # in that input


class Prepared(NamedTuple):
    data: SplitData
    provenance: Provenance
    origins: Origins

    def with_caveat(self, caveat: Caveat) -> "Prepared":
        own = self.provenance
        warnings, caveats = [*own.warnings, caveat.message], [*own.caveats, caveat._asdict()]
        return self._replace(provenance=replace(own, warnings=warnings, caveats=caveats))

    def introduce(self, progress: Progress) -> None:
        """Say what is used, and warn of it before any training, while stopping is cheap."""
        basis, aim = self.data.basis, ""
        if basis.targets:
            names, classes = basis.targets.task
            aim = f" to predict {listed(names, 5)}{f' ({len(classes)} classes)' if classes else ''}"
        if holes := self.provenance.holes:
            aim = f", with {percent(holes['share'])} of their cells missing{',' * bool(aim)}{aim}"
        if given := basis.given:
            kinds = with_kinds(given.names, given.scaler.transforms.describe(given.names), "number")
            aim += f", given {listed(kinds)}"
        train, validation, test = (len(rows.values) for rows in self.data.parts)
        how = f"{train:,} train, {validation:,} validate and {test:,} test"
        if (folds := len(self.data.folds)) > 1:
            own = f"{test:,} test, and the others are " * (2 not in self.data.roles.train)
            how = f"{own}cross-validated in {folds} folds"
        progress.notice(
            f"Using {train + validation + test:,} rows of {basis.scaler.modelled.sum():,} features"
            f"{aim}: {how}, by {self.provenance.split}."
        )
        for warning in self.provenance.warnings:
            progress.warning(warning)


def prepare(
    dataset: Dataset,
    seed: int,
    standardise: bool,
    validation: Dataset | None = None,
    test: Dataset | None = None,
    has_folds: bool = False,
    settings: FitSettings | ScanSettings | None = None,
    may_fold: bool = True,
) -> Prepared:
    """Split the rows, and scale them by those that the delivered models learn from.

    Unless they are many, a fit learns from all but the user's own test rows, and is judged by the
    models of the split; or if they are few, by those of several folds.
    """
    whole, drawn = split_with(dataset, seed, validation, test)
    learnt = (0, 1) if test else (0, 2, 1)
    own = np.sort(np.concatenate([drawn.parts[each] for each in learnt]))
    is_few = has_few_rows(len(own), len(dataset.features))
    refits = isinstance(settings, FitSettings) and len(own) <= _MOST_REFITTED
    refits &= is_few or not dataset.unsampled_rows  # a larger sample would cost less
    # With one rank there is no count to steady, and it is asked for where time matters.
    has_count = bool(dataset.task or not (settings and settings.rank))
    is_folded = may_fold and refits and is_few and has_count and not validation
    tests_all = has_folds or (is_folded and not test)
    whole, drawn = with_split_tested(whole, drawn, standardise, tests_all)
    if (tested := len(own if tests_all else drawn.test)) < _FEW_TEST_ROWS:
        warning = f"Only {tested} rows are held out to test, so errors are rough."
        drawn = replace(drawn, warnings=(*drawn.warnings, warning))
    if not refits:
        return prepare_split(whole, drawn, standardise)

    checked = learnt if is_folded else (1,)
    prepared = prepare_split(
        whole, drawn, standardise, PartRoles(learnt, checked, (2,) if test else checked)
    )
    like = partial(_split_data, whole, standardise=standardise, units_of=prepared.data.basis)
    if not is_folded:
        return prepared._replace(data=replace(prepared.data, folds=(like(drawn),)))
    splits = (each.among(own) for each in folded(dataset.take(own), seed, _FOLDS, or_fewer=True))
    try:
        folds = tuple(like(each, roles=FOLD) for each in splits)
    except InputError:  # as when all that varies in a target lies in one fold
        return prepare(dataset, seed, standardise, validation, test, has_folds, settings, False)
    return prepared._replace(data=replace(prepared.data, folds=folds, trial=partial(like, drawn)))


def prepare_unsplit(dataset: Dataset, standardise: bool) -> Prepared:
    """For rows too few to hold any out: each is in all three parts."""
    rows = np.arange(len(dataset.values))
    return prepare_split(dataset, Split(rows, rows, rows, rows, "rows", "none"), standardise)


def prepare_split(
    dataset: Dataset, drawn: Split, standardise: bool, roles: PartRoles = HOLD_OUT
) -> Prepared:
    if dataset.stops:
        raise InputError(joined("\n", (each.message for each in dataset.stops)))
    data = _split_data(dataset, drawn, standardise, roles)
    used = np.concatenate(drawn.parts)
    inputs = np.zeros(len(used), np.int8) if dataset.inputs is None else dataset.inputs[used]
    origins = Origins(inputs, dataset.places()[used])
    return Prepared(data, _provenance(dataset, drawn, data.basis.scaler), origins)


def _split_data(
    dataset: Dataset,
    drawn: Split,
    standardise: bool,
    roles: PartRoles = HOLD_OUT,
    units_of: Basis | None = None,
) -> SplitData:
    data = SplitData.of(
        dataset.values,
        drawn.parts,
        dataset.features,
        transforms=dataset.transforms,
        weights=dataset.relative_weights(),
        task=dataset.task,
        targets=dataset.targets,
        given_columns=dataset.given_columns,
        given=dataset.given,
        standardise=standardise,
        roles=roles,
        units_of=units_of,
    )
    units = drawn.units[drawn.train], drawn.units[drawn.validation], drawn.units[drawn.test]
    return replace(data, units=units, unit=drawn.unit).with_basis(layout=dataset.layout)


def _provenance(dataset: Dataset, drawn: Split, scaler: Scaler) -> Provenance:
    """The dataset's own, with what splitting and scaling have shown."""
    names, dropped = np.array(dataset.features, object), dict(dataset.dropped_columns)
    dropped |= dict.fromkeys(names[~scaler.modelled], "constant in the training rows")
    dropped |= dict.fromkeys(names[np.isnan(scaler.low)], _TOO_FEW_VALUES)
    dataset = replace(dataset, dropped_columns=dropped)
    return replace(
        Provenance(**{each.name: getattr(dataset, each.name) for each in fields(Provenance)}),
        split=drawn.method,
        weighted_by_area=dataset.areas is not None,
        holes=counts_of(dataset.values, scaler.modelled) if dataset.has_holes() else None,
        warnings=[*left_out(dataset), *dataset.warnings, *drawn.warnings],
        fingerprint=_fingerprint(dataset, drawn),
    )


def _fingerprint(dataset: Dataset, drawn: Split) -> str:
    """Not of the areas: they come from sines, whose last bit differs between machines."""
    digest = hashlib.sha256(repr(dataset.features).encode())
    for array in (dataset.values, drawn.train, drawn.test):
        digest.update(np.ascontiguousarray(array).data)
    if dataset.weights is not None:
        digest.update(dataset.weights.tobytes())
    if dataset.targets is not None:
        digest.update(repr(tuple(dataset.task or ())).encode() + dataset.targets.tobytes())
    if (given := dataset.given_columns) and dataset.given is not None:
        described = given.names, given.transforms.describe(given.names)
        digest.update(repr(described).encode() + dataset.given.tobytes())
    if dataset.transforms != Transforms():
        digest.update(repr(dataset.transforms.describe(dataset.features)).encode())
    return digest.hexdigest()


def require_suitable(settings: FitSettings | ScanSettings, prepared: Prepared) -> None:
    """Refuse a kind of variable, or a forced column, that these data cannot have."""
    basis, rows = prepared.data.basis, prepared.data.trained_rows
    if settings.encoder in ("pca", "angles") and basis.targets:
        raise InputError.of(
            "{whose} take no notice of a target. Leave out {--encoder} or {--target}.",
            whose="PCA's variables" if settings.encoder == "pca" else "Angles",
            encoder=settings.encoder,
        )
    columns = int(basis.scaler.varying.sum()) - basis.scaler.transforms.offsets
    if (settings.rank or 0) > min(rows, columns):
        raise InputError.of(
            "{--rank} is more than these data allow, with {columns:,} columns that vary and "
            "{rows:,} training rows. Ask for at most {most:,}.",
            rank=settings.rank,
            columns=columns,
            rows=rows,
            most=min(rows, columns),
        )
    forced = forced_columns(settings, basis.input_features)
    if constant := [name for name in forced if name in prepared.provenance.dropped_columns]:
        raise InputError.of(
            "{--keep} names what is constant in the training rows, and so tells nothing: {names}. "
            "Take it out of {--keep}.",
            names=listed(constant),
        )
    if len(forced) > (most := min(_MOST_FORCED, rows // 2)):
        limit = f" names {len(forced):,} columns, and with these rows the limit is {most}."
        raise InputError(Option("keep"), limit, " Name fewer.")
