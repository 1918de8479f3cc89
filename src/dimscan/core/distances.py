"""The scale and the rotation in which variables are delivered, and the neighbours that they keep.

A method's own variables have a variance of 1, and PCA's have theirs. Beside each of a
reconstruction's models, a fit stores the matrices that make its variables keep distances.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from dimscan.core.data import Basis
from dimscan.core.problem import Problem
from dimscan.models.base import LEAST_SPREAD, Arrays, Model, central_differences
from dimscan.models.codec import Codec
from dimscan.models.linear import PrincipalAxes
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray, squares
from dimscan.numerics.distances import keeping_distances, pairs_among, varimax
from dimscan.numerics.neighbours import among_nearest, distinct
from dimscan.numerics.pca import leading_signs
from dimscan.numerics.rows import Rows, draw

NEIGHBOURS = 10  # of each row, of which a share is kept

_MATRIX = "distances"  # the nested one; or with a rank after a point, that rank's own
VARIANCES = "variances"  # of principal components other than those of the basis
_OWN_RANKS = (*range(1, 13), 14, 16, 20, 25, 30, 40, 50)  # of a model that serves many
_STEP = 0.1
_VALUES, _FEWEST_ROWS = 1 << 19, 400  # of a sample of the training rows
_MOST_ROWS, _MOST_SEARCHED, _MOST_TESTED = 1000, 2000, 200


@dataclass(eq=False)
class Distances:
    """It draws its rows once, for all models."""

    problem: Problem
    basis: Basis
    applies: bool

    def matrices(self, model: Model, ranks: Sequence[int], nested: bool) -> dict[str, FloatArray]:
        """To be stored with a model that serves these ranks."""
        is_fixed = (
            isinstance(model.encoder, PrincipalAxes) or model.encoder.kept_features(1) is not None
        )
        if not self.applies or self.problem.predicts or is_fixed:
            return {}
        rows, pairs = self._pairs
        ends = (ranks[0], min(ranks[-1], _OWN_RANKS[-1]))
        own = [] if nested else [rank for rank in ranks if rank in (*_OWN_RANKS, *ends)]
        names = {f"{_MATRIX}.{rank}": rank for rank in own}
        names |= {_MATRIX: ranks[-1]} if len(own) < len(ranks) else {}
        codes, given = model.given.split(model.encode(rows, ranks[-1]))
        # A sample can lack the few rows that move a variable, so each takes a step of its own too.
        starts = np.arange(ranks[-1]) % len(codes)
        pairs = np.hstack([pairs, [starts, len(codes) + np.arange(len(starts))]])
        codes = np.vstack([codes, codes[starts] + _STEP * np.eye(len(starts))])
        # Rows are compared as if they all had the same given values.
        usual = np.tile(given[squares(given).argmin()], (len(codes), 1))
        compact = model.uncalibrated().of_scores()
        rebuilt = compact.guesses_by_rank(model.given.joined(codes, usual), list(names.values()))
        if not model.calibration and model.output_axes is None:  # it may give logits
            rebuilt = map(self.problem.distortion.mean, rebuilt)
        if angles := model.encoder.angles:  # the others keep the distances of what they add
            alone = codes[:, : ranks[0]] * (np.arange(ranks[0]) < angles)
            alone = compact.decode(model.given.joined(alone, usual))
            rebuilt = (each - alone for each in rebuilt)
        found: dict[str, FloatArray] = {}
        for (name, rank), outputs in zip(names.items(), rebuilt, strict=True):
            if rank > angles:
                found[name] = np.eye(rank)
                mix = keeping_distances(codes[:, angles:rank], outputs, pairs, name == _MATRIX)
                found[name][angles:, angles:] = mix
        return found

    def codec(self, model: Model, rank: int, whiten: bool) -> Codec:
        """Of a model that was stored without its matrices."""
        stored = self.matrices(model, [rank], False)
        matrix = mixing(model, rank, stored, self.basis, whiten, rotate=False).matrix
        return self.basis.codec(replace(model, mix=matrix), rank)

    def neighbours_kept(self, codec: Codec) -> float:
        """The share of a test row's nearest training rows that are its nearest in the codes too."""
        tested, searched, nearest = self._neighbours
        if codec.model.encoder.angles:  # a degree is no distance, so the rebuilt rows stand in
            scores = codec.model.uncalibrated().of_scores()
            codes = [scores.decode(codec.encode_scaled(x)) for x in (tested.values, searched)]
        elif codec.kept_features is None:
            codes = [codec.encode_scaled(x)[:, : codec.rank] for x in (tested.values, searched)]
        else:  # whose codes are in their own units
            columns = codec.scaler.columns_of(codec.kept_features)
            codes = [self.problem.left(each)[:, columns] for each in (tested.values, searched)]
        found = among_nearest(codes[0], codes[1], NEIGHBOURS)
        kept, every = (np.count_nonzero(each, axis=1) for each in (found & nearest, found))
        return round(float(tested.weights @ (kept / every)), 4)

    def _drawn(self, most: int) -> FloatArray:
        count = int(np.clip(_VALUES // self.problem.inputs, _FEWEST_ROWS, most))
        values, weights = self.problem.parts.train
        return values[draw(weights, count, np.random.default_rng(self.problem.seed))[0]]

    def _features(self, values: FloatArray) -> FloatArray:
        columns = self.problem.inputs - self.basis.scaler.transforms.offsets
        return self.problem.left(values)[:, :columns]

    @cached_property
    def _pairs(self) -> tuple[FloatArray, IntArray]:
        # Each row of counts takes a search, and at each rank anew.
        is_slow = self.basis.scaler.transforms.is_relative and not self.problem.rank
        rows = distinct(self._drawn(_FEWEST_ROWS if is_slow else _MOST_ROWS))
        return rows, pairs_among(self._features(rows), np.random.default_rng(0))

    @cached_property
    def _neighbours(self) -> tuple[Rows, FloatArray, BoolArray]:
        tested = self.problem.parts.test.sample(_MOST_TESTED, np.random.default_rng(0))
        searched = self._drawn(_MOST_SEARCHED)
        nearest = among_nearest(self._features(tested.values), self._features(searched), NEIGHBOURS)
        return tested, searched, nearest


class Mixing(NamedTuple):
    """Of one model at one rank."""

    matrix: FloatArray | None  # from its own variables to those that are delivered
    variances: Callable[[], FloatArray]  # that each of the latter accounts for, scaled


def mixing(
    model: Model, rank: int, stored: Arrays, basis: Basis, whiten: bool, rotate: bool
) -> Mixing:
    """`stored` are the model's arrays. An earlier release's have no matrix, and get none."""
    spreads, keeping = np.ones(rank), np.array(stored.get(_MATRIX, np.eye(rank))[:rank, :rank])
    # A near rank's own matrix allows for the decoder's bends. Many further variables follow those.
    if own := max((k for k in range(rank // 2, rank + 1) if f"{_MATRIX}.{k}" in stored), default=0):
        keeping[:own, :own] = stored[f"{_MATRIX}.{own}"]
    if isinstance(model.encoder, PrincipalAxes) and basis.pca_variances is not None:
        own_variances = stored.get(VARIANCES, basis.pca_variances)
        spreads = np.maximum(np.sqrt(own_variances[:rank]), LEAST_SPREAD)
    matrix = np.diag(1 / spreads) if whiten else keeping

    def variances(matrix: FloatArray) -> FloatArray:
        return squares(matrix.T * spreads) * squares(np.linalg.solve(matrix, keeping))

    if rotate and rank > (angles := model.encoder.angles) + 1:
        loadings = _loadings(replace(model, mix=matrix), basis, spreads @ np.abs(matrix), whiten)
        turn = varimax(loadings := loadings[:, angles:])
        matrix = matrix.copy()
        matrix[:, angles:] @= turn * leading_signs((loadings @ turn).T)
        order = angles + np.argsort(-variances(matrix)[angles:], kind="stable")
        matrix[:, angles:] = matrix[:, order]
    is_identity = np.array_equal(matrix, np.eye(rank))
    return Mixing(None if is_identity else matrix, partial(variances, matrix))


def _loadings(model: Model, basis: Basis, steps: FloatArray, whiten: bool) -> FloatArray:
    """(features, variables): their weights; or as in factor analysis, their effects on a row."""
    given = model.given.columns
    if model.has_linear_encoder and (basis.targets or not whiten):
        return model.slopes(np.zeros(basis.scaler.varying.sum() + given), len(steps), step=1.0)
    every = np.append(steps, np.ones(given))
    return central_differences(model.uncalibrated().decode, 0 * every, every)[: len(steps)].T
