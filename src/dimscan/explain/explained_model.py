"""One set of variables, and the rows on which they are examined."""

import sys
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dimscan.core.excerpt import GIVEN, Excerpt
from dimscan.core.result import Result
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import BEST, LINEAR, PARTIAL_PCA, PCA
from dimscan.explain import effects
from dimscan.explain.drivers import Drivers, Substitute, drivers, substitutes
from dimscan.explain.own_columns import Adjusted, adjusted
from dimscan.models.base import Model
from dimscan.models.codec import Codec
from dimscan.numerics.arrays import FloatArray, IntArray, shares_of
from dimscan.numerics.rows import Rows, weighted

_FEW_ROWS = 200  # that a sketch's means are taken over


class Response(NamedTuple):
    values: FloatArray  # of one variable, at its `QUANTILES`
    curves: FloatArray  # (quantiles, features), in the input's units
    names: list[str]  # of those curves


@dataclass(frozen=True)
class ExplainedModel:
    """Its `features` are what the variables give: those that vary, or else targets or classes.

    Each array is computed on first use.
    """

    result: Result
    rank: int
    excerpt: Excerpt
    effort: float = 1  # the share of the usual samples that responses and influences take
    shown: int = sys.maxsize  # the leading variables that are described
    coupled: int = effects.MOST_COUPLED  # and that have couplings

    @property
    def summary(self) -> Summary:
        return self.result.summary

    @property
    def leading(self) -> int:
        return min(self.rank, self.shown)

    @property
    def linear_model(self) -> str | None:
        """Its name in a sentence, if the model is the run's linear baseline."""
        if task := self.summary.task:
            is_linear = self.model_name in self.summary.curves[LINEAR].models
            return task.linear_model + self.summary.of_rest if is_linear else None
        if self.model_name == PARTIAL_PCA:
            return self.summary.baseline
        is_pca = self.model_name == PCA and not self.codec.model.alignment
        return self.summary.plain_baseline + self.summary.of_rest if is_pca else None

    @property
    def model_name(self) -> str:
        return self.result.model_name(self.rank)

    @property
    def repeatability(self) -> FloatArray | None:
        """Each variable's |r| with its like from half of the training units, if they are linear."""
        found = self.summary.repeatability_of(self.model_name, self.rank)
        return None if self.codec.model.alignment else found

    @cached_property
    def substitutes(self) -> list[list[Substitute]]:
        """For each leading variable, if they are own columns."""
        kept = self.codec.kept_features
        return [] if kept is None else substitutes(kept, self.result.basis, self.excerpt)

    @cached_property
    def codec(self) -> Codec:
        return self.result.codec(self.rank)

    @cached_property
    def names(self) -> list[str]:
        return self.result.names(self.rank)

    @cached_property
    def features(self) -> list[str]:
        return self.summary.outputs

    @property
    def kind(self) -> str:
        """What one of `features` is called."""
        return self.summary.output_kind

    @property
    def wanted(self) -> FloatArray:
        """(the excerpt's rows, scaled outputs): what the variables should give."""
        return self.codec.observed(self.excerpt.values)

    @cached_property
    def units(self) -> list[str]:
        """Empty where the input does not say."""
        if self.codec.targets:
            return [""] * len(self.features)
        modelled = self.codec.scaler.modelled
        if self.codec.scaler.transforms.is_relative:
            return ["share"] * len(self.features)
        units = self.excerpt.labels.units or [""] * len(modelled)
        return [unit for unit, used in zip(units, modelled, strict=True) if used]

    @cached_property
    def codes(self) -> FloatArray:
        """(the excerpt's rows, rank), and then any given columns."""
        return self.codec.encode_scaled(self.excerpt.values.astype(np.float64))

    @cached_property
    def adjusted(self) -> Adjusted:
        return adjusted(self.codec, self.codes)

    def left(self, scaled: FloatArray, rows: IntArray) -> FloatArray:
        """What the given columns of those rows leave of these features."""
        own = self.codec.model.given
        given = own if own.on_inputs else self.result.basis.effects
        return given.left(given.joined(scaled, self.codes[rows, self.rank :]))

    def rebuilt(self, rows: IntArray) -> FloatArray:
        """Those of the excerpt's rows, scaled."""
        return self.codec.decode_scaled(self.codes[rows])

    @cached_property
    def misses(self) -> FloatArray:
        """(the excerpt's rows, features): errors, scaled."""
        by_column = self.codec.errors_by_column(self.excerpt.observed, self.codes)
        return self.codec.output_scaler.by_feature(by_column)

    @cached_property
    def row_errors(self) -> FloatArray:
        """On the tolerance's scale, as `encode --errors` gives them."""
        return np.asarray(self.misses.sum(axis=1) / self.summary.test_d0)

    @cached_property
    def errors_by_rank(self) -> FloatArray:
        """(ranks from 0, features): the share of its own variance that each loses in the test."""
        return self._relative(self._stored_errors)

    @cached_property
    def feature_errors(self) -> FloatArray:
        """That share at this rank."""
        return self._relative(self._mean_errors)

    def worst_first(self, shares: FloatArray) -> IntArray:
        """The features, given the share of its own variance that each loses."""
        return self.summary.worst_first(shares, self._stored_errors[0])

    @property
    def rms_errors(self) -> FloatArray:
        """In the input's units, or for a logged feature in those of its logarithm."""
        scaler, squared = self.codec.output_scaler, self._mean_errors
        if not self.codec.distortion.is_plain_squared:  # then only the kept test rows can tell
            gaps = self.wanted[self.excerpt.tested] - self.rebuilt(self.excerpt.tested)
            squared = self._tested_mean(scaler.by_feature(gaps**2))
            squared[scaler.is_category[scaler.modelled]] = np.nan
        elif self.excerpt.holes is not None and not self.codec.targets:
            present = self._sample(self.excerpt.tested, 1.0 - self.excerpt.holes)
            squared = shares_of(squared, (present.weights @ present.values)[: len(squared)])
        return np.asarray(np.sqrt(squared) * scaler.scale[np.flatnonzero(scaler.modelled)])

    @property
    def accuracies(self) -> FloatArray:
        """Of each category, on the kept test rows. A number has NaN."""
        scaler, rows = self.codec.scaler, self.excerpt.tested
        right = self.in_input_units(self.rebuilt(rows)) == self.in_input_units(self.wanted[rows])
        return np.where(scaler.is_category[scaler.modelled], self._tested_mean(1.0 * right), np.nan)

    def _tested_mean(self, cells: FloatArray) -> FloatArray:
        """By feature, from the kept test rows' cells, without their holes."""
        rows, holes = self.excerpt.tested, None if self.codec.targets else self.excerpt.holes
        present = np.ones(cells.shape) if holes is None else 1.0 - holes[rows, : cells.shape[1]]
        sums, shares = self.excerpt.weights[rows] @ np.stack([cells * present, present])
        return np.asarray(sums / np.where(shares > 0, shares, np.nan))

    @property
    def recalls(self) -> FloatArray:
        """The share of each class's test rows that are classed rightly, or NaN if it has none."""
        scores = self.summary.task and self.summary.task.score_by_output
        if (
            scores
            and self.result.model_name(self.rank) in self.summary.best.models[self.rank :][:1]
        ):
            return np.array(scores[self.rank], float)  # exact, though each fold has its own prior
        # With no variable, each of a class's rows has the deviance −2 ln of its prior.
        log_prior = self.codec.distortion.null_outputs(len(self.features))[0]
        weights = self._stored_errors[0] / (-2 * log_prior)
        hits = self.result.measured(self.rank, "hits")
        return np.minimum(hits / np.where(weights > 0, weights, np.nan), 1)

    @cached_property
    def shares(self) -> FloatArray:
        """(rank, features): what each keeps beyond any given columns, divided among variables."""
        codec, kept = self.adjusted.codec, np.maximum(1 - self.feature_errors, 0)
        driven = effects.driven_variance(codec, self._typical_codes)
        return self._divided(kept - self._kept_alone, driven)

    @cached_property
    def given_shares(self) -> FloatArray:
        """(given columns, features): what those alone keep of each, divided among them."""
        if not (self._alone and (given := self.codec.given)):
            return np.zeros((0, len(self.features)))
        codec = replace(self.codec, rank=0, model=self._alone)
        codes = self._sample(self.excerpt.typical, self.codes[:, self.rank :])
        driven = effects.shapley_effects(codec, codes, given.owners)
        return self._divided(self._kept_alone, driven)

    def _divided(self, kept: FloatArray | float, driven: FloatArray) -> FloatArray:
        driven = np.maximum(self.codec.output_scaler.by_feature(driven), 0)
        return np.asarray(kept * shares_of(driven, driven.sum(axis=0)))

    @property
    def _alone_name(self) -> str:
        """Of the model that has the given columns and no variable."""
        return self.summary.given_models[self.model_name == PARTIAL_PCA]

    @cached_property
    def _alone(self) -> Model | None:
        return self.result.model(self._alone_name) if self.summary.given else None

    @property
    def _kept_alone(self) -> FloatArray | float:
        if not self.summary.given:
            return 0.0
        (errors,) = self._relative(self.excerpt.feature_errors[f"{GIVEN}/{self._alone_name}"])
        return np.asarray(np.maximum(1 - np.maximum(errors, self.feature_errors), 0))

    def of_whole(self, shares: FloatArray) -> FloatArray:
        """From shares of each feature's variance to those of all features' together."""
        variances = self._stored_errors[0].astype(np.float64)
        return np.asarray(shares @ variances / variances.sum())

    @cached_property
    def pruned(self) -> effects.Pruned:
        """On the test rows; or on all, if the model has since learnt from those."""
        excerpt, (codec, codes, _) = self.excerpt, self.adjusted
        tested = excerpt.typical if self.summary.learnt_from_all else excerpt.tested
        typical = self._sample(excerpt.typical[: None if self.effort == 1 else _FEW_ROWS], codes)
        rows = self._sample(tested, self.wanted), codes[tested], typical
        found = effects.pruned(codec, self._alone, *rows, self.coupled, self.shown)
        return effects.Pruned(*(each * self._lasting for each in found))

    @property
    def _lasting(self) -> float:
        """The share of its gain on rows that it learnt from that it had on held-out ones."""
        start, held_out = self.result.curve.errors[[0, self.rank]]
        if not (self.summary.learnt_from_all and held_out < start):
            return 1.0
        rows, distortion = self.excerpt.typical, self.codec.distortion
        wanted, weights = self._sample(rows, self.wanted)
        whole = weights @ distortion.by_row(wanted, distortion.null_outputs(wanted.shape[1]))
        seen = weights @ self.misses[rows].sum(axis=1) / whole
        return float((start - held_out) / (start - min(seen, held_out)))

    def response(self, variable: int) -> Response:
        """Of each feature. A category has the probability of the level that changes most."""
        values, curves = self.responses(variable)
        if not self.codec.output_scaler.transforms.categories:
            return Response(values, curves, self.features)
        swings = np.diff(curves[[*self.ends(variable).values()]], axis=0)[0]
        edges = np.cumsum([0, *map(len, self._columns_by_feature)]).tolist()
        sizes = np.abs(swings) + 1e-4 * swings  # of two levels, the one that rises
        shown = [start + int(sizes[start:end].argmax()) for start, end in pairwise(edges)]
        return Response(values, curves[:, shown], [self.response_columns[at] for at in shown])

    @property
    def periods(self) -> dict[int, float]:
        """Of those features that go round, by their place."""
        known = {} if self.codec.targets else self.summary.transforms["periodic"]
        return {at: known[name]["period"] for at, name in enumerate(self.features) if name in known}

    def is_angle(self, variable: int) -> bool:
        return variable < self.codec.model.encoder.angles

    def ends(self, variable: int) -> dict[str, int]:
        """Two places along its response that lie far apart, by name."""
        if self.is_angle(variable):
            return {"0°": 0, "180°": len(effects.TURNS) // 2}
        return dict(zip(("low", "high"), effects.LOW_AND_HIGH.tolist(), strict=True))

    def responses(self, variable: int) -> tuple[FloatArray, FloatArray]:
        """The variable's values, and the curves of all `response_columns`."""
        codec = self.adjusted.codec
        values, scaled = effects.response(codec, self._typical_codes, variable, self.effort)
        scaler, curves = self.codec.output_scaler, self.in_input_units(scaled)
        # Accumulated steps can pass what any row has, such as no rain at all.
        has_range = scaler.transforms.trait("has_range", len(scaler.low))
        limits = np.where(has_range, scaler.ends, [[-np.inf], [np.inf]])
        curves = np.clip(curves, *limits[:, scaler.modelled])
        if not scaler.transforms.categories:
            return values, curves
        parts = list(curves.T[:, :, None])
        unscaled = scaled * scaler.scale[scaler.varying] + scaler.mean[scaler.varying]
        for _, at in scaler.level_columns():
            parts[at[0]] = unscaled[:, at]
        return values, np.hstack(parts)

    @cached_property
    def response_columns(self) -> list[str]:
        """The features, with each category's levels in its place."""
        return [name for own in self._columns_by_feature for name in own]

    @property
    def response_scale(self) -> str:
        transforms = self.codec.output_scaler.transforms
        if transforms.is_relative:
            return "as a share of its row"
        return "in its own units" + (", or a level's probability" if transforms.categories else "")

    @cached_property
    def _columns_by_feature(self) -> list[list[str]]:
        names = [[name] for name in self.features]
        for category, at in self.codec.output_scaler.level_columns():
            names[at[0]] = [f"{self.features[at[0]]}={level}" for level in category.names()]
        return names

    def in_input_units(self, scaled: FloatArray) -> FloatArray:
        scaler = self.codec.output_scaler
        return scaler.undo(scaled)[:, scaler.modelled]

    @cached_property
    def drivers(self) -> Drivers:
        """How the variables depend on the input's features."""
        basis, typical = self.result.basis, self.excerpt.typical
        columns = basis.scaler.varying.sum()
        rows = self.excerpt.rows(typical, slice(columns + basis.effects.columns))
        left, codes = self.left(rows.values[:, :columns], typical), self._typical_codes
        if (slopes := self.adjusted.slopes) is not None:  # a correlation is with the column itself
            codes = codes._replace(values=codes.values[:, : self.rank] @ slopes)
        return drivers(self.codec, basis.input_features, rows, left, codes, self.effort)

    def leading_features(self, variable: int, count: int) -> IntArray:
        """Those of whose variance it has the largest shares."""
        return np.argsort(-self.shares[variable], kind="stable")[:count]

    @cached_property
    def _typical_codes(self) -> Rows:
        return self._sample(self.excerpt.typical, self.adjusted.codes)

    @property
    def _stored_errors(self) -> FloatArray:
        """An earlier release stored none for PCA, whose D₀ is every curve's."""
        stored = self.excerpt.feature_errors
        name = "nested" if self.result.nested else self.result.curve.name
        return stored.get(name, stored[BEST][:1])

    @cached_property
    def _mean_errors(self) -> FloatArray:
        """Over all test rows; but of very wide data, a run stores only the first ranks'."""
        if self.rank < len(self._stored_errors):
            return np.asarray(self._stored_errors[self.rank], np.float64)
        tested = self._sample(self.excerpt.tested, self.misses)
        return np.asarray(tested.weights @ tested.values)

    def _relative(self, errors: FloatArray) -> FloatArray:
        return shares_of(errors, self._stored_errors[0].astype(np.float64))

    def _sample(self, rows: IntArray, values: FloatArray) -> Rows:
        return weighted(values[rows], self.excerpt.weights[rows])
