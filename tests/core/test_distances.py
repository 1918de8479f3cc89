"""The matrices that make variables keep distances, and the neighbours that are kept."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import core_fit
from scipy.spatial.distance import cdist, pdist

from dimscan.datasets.synthetic import curved
from dimscan.numerics.distances import keeping_distances, pairs_among, varimax


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_any_mixture_of_flat_rows_gets_their_distances_back(nested, seed):
    rng = np.random.default_rng(seed)
    flat = rng.normal(size=(500, 4)) * [10, 3, 1, 0.01]
    rows, codes = flat @ np.linalg.qr(rng.normal(size=(9, 4)))[0].T, flat @ rng.normal(size=(4, 4))
    mix = keeping_distances(codes, rows, pairs_among(rows, rng), nested)
    assert pdist(codes @ mix) == pytest.approx(pdist(rows), rel=1e-3)
    assert nested == (not np.tril(mix, -1).any())


def test_a_variable_that_only_sets_clusters_apart_keeps_their_gap(rng):
    rows = np.column_stack([rng.normal(size=600), 30.0 * rng.integers(2, size=600)])
    mix = keeping_distances(codes := rows / rows.std(axis=0), rows, pairs_among(rows, rng), False)
    assert pdist(codes @ mix) == pytest.approx(pdist(rows), rel=1e-3)


@pytest.mark.parametrize("angle", [0.1, 0.7, 2.0])
def test_varimax_undoes_a_rotation_of_simple_weights(angle):
    simple = np.repeat(np.diag([1.0, 0.7]), [3, 4], axis=0)
    turned = simple @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    found = np.abs(turned @ varimax(turned))
    assert found[:, np.argsort(-found[0])] == pytest.approx(simple, abs=1e-8)


@pytest.fixture(scope="module")
def sheet():
    values = curved(1200, 2, 30, 0.05, seed=0)
    return values, core_fit(values)


@pytest.mark.parametrize("kind", [None, "linear", "pca"])
def test_at_every_rank_the_codes_vary_as_much_as_the_rebuilt_rows(sheet, kind):
    result = sheet[1].of_kind(kind)
    train = result.search.data.parts.train.values
    for rank in range(1, 31):
        codec = result.codec(rank)
        codes = codec.encode_scaled(train)
        assert codes.var(axis=0).sum() == pytest.approx(
            codec.decode_scaled(codes).var(axis=0).sum(), rel=0.05
        )


def test_a_variable_that_few_rows_move_keeps_its_scale():
    """Rare levels are such, and a sample lacks some of them."""
    rng = np.random.default_rng(0)
    rare = np.zeros((6000, 30))
    rare[rng.permutation(6000)[:180], np.repeat(range(30), 6)] = 1
    result = core_fit(np.hstack([curved(6000, 2, 40, 0.05, seed=0), rare]))
    train, search = result.search.data.parts.train.values, result.search
    last = max(search.board.of_method("linear_encoder"), key=lambda each: each.ranks[0])
    for rank in (19, 45, 60):
        codes = replace(result, pinned=last.name).codec(rank).encode_scaled(train)
        assert codes.std(axis=0)[0] > 1
        assert codes.std(axis=0).min() > 0.01


@pytest.mark.parametrize(("curve", "kind"), [("best", None), ("pca", "pca")])
def test_the_neighbours_are_those_of_a_plain_search(sheet, curve, kind):
    result = sheet[1]
    train, _, test = (rows.values for rows in result.search.data.parts)
    for rank in (1, 2, 5):
        codes = map(result.of_kind(kind).codec(rank).encode_scaled, (test, train))
        true, found = (cdist(*each).argsort(axis=1)[:, :10] for each in ((test, train), codes))
        kept = np.mean(true[:, :, None] == found[:, None]) * 10
        assert result.summary.neighbours[curve][rank] == pytest.approx(kept, abs=0.003)
