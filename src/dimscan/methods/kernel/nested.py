"""The variables behind --nested: the linear variables of every rank, merged into one series.

A curved encoder would leave an error that no further variable removes, and end worse than PCA.
Weighted sums of the leading components, once there are as many, know all that those do.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dimscan.core.cache import StoredModel
from dimscan.core.data import Basis
from dimscan.core.leaderboard import Candidate, along
from dimscan.core.method import CurveModels, Job
from dimscan.core.problem import Problem
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import LINEAR_ENCODER, NESTED
from dimscan.methods import variables
from dimscan.methods.kernel.base import ScoreMethod
from dimscan.methods.kernel.linear import linear_models
from dimscan.methods.kernel.ridge import beside_given, emphasis_of, fitted_decoder
from dimscan.models.base import LEAST_SPREAD, Model
from dimscan.models.kernel import DecoderByRank, KernelDecoder, nested_variables
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.repeatability import covariance_of
from dimscan.numerics.threads import in_threads

NESTED_MODEL = "nested"
_MOST_CURVED = 16
_PULLS = (0.01, 1.0, 1e6)  # toward PCA's axes, until no rank is worse than PCA
# Two errors are the same within a share of themselves, plus a share of D₀. Under levels and counts,
# equally good variables differ by their calibrations.
_ROUNDING, _CALIBRATION = (1e-3, 1e-7), (1e-2, 1e-4)
_CLEAR = 2.0  # standard errors


class NestedMethod(ScoreMethod):
    name, label, role = NESTED, "Nested", "comparison"
    activity = "Merging the linear variables into one nested series"

    @classmethod
    def supports(cls, problem: Problem) -> bool:
        return not (problem.predicts or problem.rank) and problem.distortion.suits_least_squares

    def rounds(self) -> Iterator[list[Job]]:
        if self.is_wanted and any(c.role == "rival" for c in self.board.leaders_of(LINEAR_ENCODER)):
            highest = min(self.components, self.most_variables)
            yield [Job(NESTED_MODEL, range(1, highest + 1), nested=True)]

    def train(self, job: Job) -> Model:
        train, checked = self.scores
        covariance = covariance_of(train.inputs, train.weights)
        own = min(_MOST_CURVED, job.ranks[-1], len(train.weights) // 2)
        linear = [m.weights[:own, :k] for k, m in linear_models(self.board).items() if k <= own]
        weights = np.diag(1 / np.maximum(np.sqrt(np.diag(covariance)), LEAST_SPREAD))
        variances = checked.weights @ checked.outputs.astype(np.float64) ** 2
        by_pca = np.append(np.cumsum(variances[::-1])[::-1], 0)[: own + 1]
        for pull in _PULLS:
            weights[:own, :own] = variables.merged(linear, covariance[:own, :own], pull, self.axes)
            leading = [weights[:, :rank] for rank in range(1, own + 1)]
            decoders = in_threads(self._decoder, leading, self.threads)
            errors = [
                checked.error(
                    checked.outputs - decoder.decode(checked.beside(checked.inputs @ each))
                )
                for decoder, each in zip(decoders, leading, strict=True)
            ]
            if _no_worse(np.array([by_pca[0], *errors]), by_pca, _ROUNDING):
                break
        model = nested_variables(weights[:, : job.ranks[-1]], DecoderByRank(tuple(decoders)))
        return model.on_components(self.axes, rebuilds=True)

    @classmethod
    def load(cls, stored: StoredModel, basis: Basis) -> Model:
        return nested_variables(stored.weights["weights"], DecoderByRank.of(stored.weights))

    def summarised(self, summary: Summary) -> Summary:
        nested = self._nested()
        return replace(summary, nested_model=nested.name) if nested else summary

    def _nested(self) -> Candidate | None:
        """PCA is nested too, and serves unless this one is better."""
        linear = along(self.board.baselines)
        slack = _CALIBRATION if self.problem.distortion.has_shares else _ROUNDING
        for own in self.board.of_method(self.name):
            wins = self.board.ever_wins(own)
            if wins and _no_worse(own.measured(len(linear)), linear, slack):
                return own
        return None

    def curves(self) -> list[CurveModels]:
        if not (nested := self._nested()):
            return []
        ranks = range(len(self.board.leaders))
        return [CurveModels(NESTED, self.label, [self.board.least([nested], k) for k in ranks])]

    def _decoder(self, weights: FloatArray) -> KernelDecoder:
        """It leaves at 0 each minor score that it does not clearly predict, as PCA does."""
        rank, (train, checked) = weights.shape[1], self.scores
        train, checked = (rows.reading(rows.inputs @ weights) for rows in (train, checked))
        linear = linear_models(self.board)
        alike = linear[min(rank, len(linear))]  # whose radial functions have a tried width
        patterns = train.inputs.T * train.weights @ train.outputs
        spreads = np.linalg.norm(patterns, axis=1) ** 0.5
        metric = np.diag(spreads / spreads.max() * np.linalg.norm(alike.decoder.metric, 2))
        metric = beside_given(metric, alike.decoder.scales)
        emphasis = emphasis_of(train.outputs - train.inputs @ patterns)
        sizes, distortion, rng = self.budget.delivered, self.problem.distortion, self.rng(3, rank)
        decoder = fitted_decoder(train, checked, metric, emphasis, sizes, distortion, rng)
        missed = checked.outputs - decoder.decode(checked.whole.inputs)
        gains = checked.weights[:, None] * (checked.outputs**2 - missed**2)
        kept = gains.sum(axis=0) > _CLEAR * np.linalg.norm(gains - gains.mean(axis=0), axis=0)
        return decoder.followed_by(np.diag(kept | (np.arange(len(kept)) < rank)))


def _no_worse(errors: FloatArray, baseline: FloatArray, slack: tuple[float, float]) -> bool:
    """At any rank from 0 that it serves."""
    return not (errors > (1 + slack[0]) * baseline + slack[1] * baseline[0]).any()
