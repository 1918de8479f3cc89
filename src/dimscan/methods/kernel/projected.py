"""Linear variables, projected onto their decoder: a principal surface (Hastie and Stuetzle 1989).

Rows are projected, and the decoder is solved again for those codes, in turn. That takes no
network, starts from the linear variables themselves, and so is never worse than they are.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dimscan.core.cache import StoredModel
from dimscan.core.data import Basis
from dimscan.core.folding import MOST_TORN, torn_share_of
from dimscan.core.method import CurveModels, Job
from dimscan.core.problem import Problem
from dimscan.methods import variables
from dimscan.methods.kernel.base import ScoreMethod
from dimscan.methods.kernel.linear import linear_models
from dimscan.methods.kernel.ridge import emphasis_of, fitted_decoder
from dimscan.models.base import Model, ResidualPCA
from dimscan.models.kernel import LinearVariables
from dimscan.models.projected import Projected, with_projection
from dimscan.numerics.pca import Components
from dimscan.numerics.rows import Rows, draw

_QUICK_RANKS = 6  # the components of that one's residual serve the ranks above it
_MOST_REFITS, _WORTH_REFITTING = 4, 0.97  # the last must have lowered the error to this share
# A surface turns with given columns only a little at each, and at low ranks those add up to much.
_PATIENT_REFITS, _WORTH_IF_PATIENT = 20, 0.998
_TORN_MARGIN = 0.7  # of the limit, since other rows will test it


class ProjectedMethod(ScoreMethod):
    name, label, prefix = "projected", "Projected", "projected"
    activity = "Projecting the rows onto curved decoders"
    has_linear_encoder = False

    @classmethod
    def supports(cls, problem: Problem) -> bool:
        return not problem.predicts and problem.distortion.is_plain_squared

    def rounds(self) -> Iterator[list[Job]]:
        if not self.is_wanted:
            return
        linear, errors = linear_models(self.board), self.board.errors
        if asked := self.problem.rank:
            yield [Job(self._name(rank), range(rank, asked + 1)) for rank in linear]
            return
        with_tail = (min(len(linear), _QUICK_RANKS), len(linear))
        last = with_tail[getattr(self.settings, "effort", None) != "quick"]
        yield [
            Job(self._name(rank), range(rank, (self.components if rank in with_tail else rank) + 1))
            for rank in range(1, last + 1)
            if errors[rank] > self.enough * errors[0]
        ]

    def train(self, job: Job) -> Model:
        rank, (train, checked) = job.ranks[0], self.scores
        rows, wanted = (Rows(each.whole.inputs, each.weights) for each in (train, checked))
        count, rows = len(self.axes), rows.sample(self.budget.delivered.rows, self.rng(6))
        pca = Components(self.problem.pca.variances[:count], np.eye(count))
        own = variables.projected(self._refitted(rank), rank, rows, wanted, pca, self.axes)
        further = ResidualPCA.fitted(own, rank, rows, self.axes) if len(job.ranks) > 1 else None
        return Model.of(own, further).on_components(self.axes, rebuilds=True)

    @classmethod
    def load(cls, stored: StoredModel, basis: Basis) -> Model:
        start = LinearVariables.of(stored.weights).model()
        return with_projection(start, stored.facts["rank"], stored.weights)

    def curves(self) -> list[CurveModels]:
        """For summary.json. In the table, its models count in the best curve alone."""
        return [each._replace(label=None) for each in super().curves() if any(each.models)]

    def _refitted(self, rank: int) -> Model:
        """The best on validation rows, of those that do not tear."""
        (train, checked), sizes, rng = self.scores, self.budget.delivered, self.rng(3, rank)
        start = linear_models(self.board)[rank]
        best = latest = LinearVariables(start.weights[:, :rank], start.decoder).model()
        emphasis = emphasis_of(train.outputs - best.decode(best.encode(train.whole.inputs, rank)))
        chosen, weights = draw(train.weights, sizes.rows, rng, emphasis)
        rows, wanted = train.at(chosen, weights), Rows(checked.whole.inputs, checked.weights)
        metric, distortion, least = start.decoder.whole_metric, self.problem.distortion, np.inf
        is_patient = self.problem.given.columns and rank <= _QUICK_RANKS
        most, worth = (
            (_PATIENT_REFITS, _WORTH_IF_PATIENT) if is_patient else (_MOST_REFITS, _WORTH_REFITTING)
        )
        for refits in range(most + 1):
            model = Model.of(Projected.onto(latest, rank, wanted.values, variables.MOST_STEPS))
            codes = model.encode(wanted.values, rank)
            error = checked.error(checked.outputs - model.decode(codes))
            torn = torn_share_of(model, rank, wanted, distortion, codes)
            if error > least or torn > _TORN_MARGIN * MOST_TORN:
                break
            best, gains, least = latest, error < worth * least, error
            if not gains or refits == most:
                break
            own = model.encode(rows.whole.inputs, rank)
            samples = rows.reading(own[:, :rank]), checked.reading(codes[:, :rank])
            decoder = fitted_decoder(*samples, metric, emphasis[chosen], sizes, distortion, rng)
            latest = replace(latest, decoder=decoder)
        return best
