"""What the estimators share: reading X, running a fit, and giving its variables."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from dimscan.apply.select import Selector
from dimscan.compute.executor import executors_for
from dimscan.data.dataset import Dataset
from dimscan.data.gather import gather
from dimscan.data.prepare import Prepared
from dimscan.data.roles import Roles
from dimscan.errors import InputError
from dimscan.io.names import Numbered
from dimscan.io.numpy.reader import Matrix
from dimscan.models.codec import Codec
from dimscan.progress import Progress
from dimscan.read_options import ReadOptions
from dimscan.settings import (
    Compute,
    Device,
    Effort,
    Encoder,
    FitSettings,
    ResamplingOptions,
    Scale,
    parse_tolerance,
)
from dimscan.store.folder import RunFolder
from dimscan.store.strict_json import Json
from dimscan.store.summary_json import to_json
from dimscan.study.data import StudyData
from dimscan.study.fit.search import fit_study
from dimscan.study.run import answer
from dimscan.util.arrays import FloatArray

_WEIGHT = "<sample_weight>"  # in brackets, so that it is no feature's name


class Estimator(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    tolerance: float | str
    effort: Effort
    random_state: int | np.random.RandomState | None
    scale: Scale
    workers: int | None
    device: Device = Compute.device  # for an estimator that was pickled without one
    n_components_: int
    summary_: Json | None
    _codec: Codec

    def transform(self, X: ArrayLike) -> FloatArray:
        """The variables, (rows, n_components_), most useful first."""
        check_is_fitted(self)
        return self._through(self._codec.encode, X)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Any:
        """z1, z2, …"""
        check_is_fitted(self)
        if input_features is not None:
            given = np.asarray(input_features, dtype=object)
            if not np.array_equal(given, getattr(self, "feature_names_in_", given)):
                raise InputError("input_features is not equal to feature_names_in_.")
            if len(given) != self.n_features_in_:
                raise InputError(
                    f"input_features should have length equal to {self.n_features_in_}."
                )
        return np.array([f"z{number + 1}" for number in range(self.n_components_)], dtype=object)

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)  # the same answer as `dimscan fit --seed`
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _source(self, X: ArrayLike, **checks: Any) -> Matrix:
        values = validate_data(
            self, X, accept_sparse="csr", dtype=[np.float64, np.float32], **checks
        )
        names = getattr(self, "feature_names_in_", Numbered.of(self.n_features_in_))
        return Matrix("X", values, ReadOptions(), list(names))

    def _through(self, compute: Callable[[FloatArray], FloatArray], X: ArrayLike) -> FloatArray:
        source = self._source(X, reset=False)
        rows = source.blocks(range(len(source.names)))
        blocks = self._codec.scaler.screened(rows, source.names, Progress().warning)
        return np.vstack([compute(block.values) for block in blocks])

    def _settings(self, encoder: Encoder = FitSettings.encoder) -> tuple[FitSettings, float]:
        tolerance = parse_tolerance(self.tolerance)
        settings = FitSettings(self.effort, tolerance, self.scale, self._seed(), encoder)
        Compute(self.workers, self.device)  # refuses them even where nothing is trained
        return settings, tolerance

    @contextmanager
    def _fitted(self, prepared: Prepared, settings: FitSettings) -> Iterator[Selector]:
        """A fit in a folder of its own, which lasts until the one model has been taken from it."""
        progress = Progress()
        with (
            executors_for(Compute(self.workers, self.device), progress) as executors,
            tempfile.TemporaryDirectory(prefix="dimscan-") as scratch,
        ):
            folder = RunFolder(Path(scratch))
            study = fit_study(settings, ResamplingOptions(), executors, progress)
            summary, *_ = answer(study, StudyData(prepared), folder)
            yield Selector(folder, summary)
        self.summary_ = to_json(summary)
        for warning in summary.warnings:
            progress.warning(warning)
        # A count that is out of reach, or 0, is news that a script should not miss.
        reached = summary.best.count(parse_tolerance(self.tolerance))
        tell = progress.notice if reached else progress.warning
        for finding in summary.findings:
            tell(finding)

    def _dataset(self, X: ArrayLike, sample_weight: ArrayLike | None, seed: int) -> Dataset:
        source = self._source(X, ensure_min_samples=2)
        if sample_weight is not None:
            weights = check_array(
                sample_weight, dtype=np.float64, ensure_2d=False, input_name="sample_weight"
            )
            if weights.shape != (source.rows,) or (weights < 0).any() or not weights.any():
                raise InputError(
                    f"sample_weight must be {source.rows:,} numbers, one for each row, with no "
                    "weight below zero and at least one above."
                )
            source.annotations = {_WEIGHT: pa.array(weights)}
        roles = Roles(source, {} if sample_weight is None else {"weight": _WEIGHT})
        return gather(source, range(len(source.names)), roles, seed, Progress())
