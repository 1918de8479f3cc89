"""Counts with given columns, against planted factors beside a batch's or a dose's effect."""

from typing import NamedTuple

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import Recorder, instant
from scipy.special import softmax

from dimscan.intake.dispersion import with_dispersion
from dimscan.intake.prepare import prepare
from dimscan.intake.read import read
from dimscan.numerics import glm_pca
from dimscan.read_options import ReadOptions

QUIET = {"progress": Recorder()}
FEATURES, FACTORS = 40, 2


class Planted(NamedTuple):
    table: pd.DataFrame  # the counts, and then the given column `g`
    factors: np.ndarray
    logits: np.ndarray  # without the given column's effect
    effects: np.ndarray


def planted(kind, rows=900, dispersion=0.0, holes=0.0, features=FEATURES):
    """`kind` is a number of batches, the first of which never has x0; or "straight" or "curved"."""
    rng = np.random.default_rng(0)
    factors, patterns = rng.normal(size=(rows, FACTORS)), rng.normal(0, 0.5, (4, features))
    logits = rng.normal(size=features) + factors @ patterns[:FACTORS]
    if isinstance(kind, int):
        batches, shifts = rng.integers(kind, size=rows), rng.normal(0, 0.7, (kind, features))
        shifts[0, 0] = -50
        given, effects = [f"batch {each}" for each in batches], shifts[batches]
    else:
        given = rng.uniform(-2, 2, rows)
        effects = np.column_stack([given, (kind == "curved") * np.cos(2 * given)]) @ patterns[-2:]
    means = softmax(logits + effects, axis=1) * 300 * 10 ** rng.random((rows, 1))
    counts = 1.0 * rng.poisson(
        rng.gamma(1 / dispersion, dispersion * means) if dispersion else means
    )
    counts[rng.random(counts.shape) < holes] = np.nan
    return Planted(pd.DataFrame(counts).add_prefix("x").assign(g=given), factors, logits, effects)


def fitted(table, folder, **options):
    """On one split, which is quicker than folds."""
    parts = {"validation": table[600:750], "test": table[750:]}
    return instant(table[:600], folder, counts=True, given="g", workers=1, **parts, **options)


def explained(values, by):
    design, values = np.column_stack([by, np.ones(len(by))]), np.asarray(values)
    missed = values - design @ np.linalg.lstsq(design, values, 1e-6)[0]
    return 1 - missed.var(axis=0) / values.var(axis=0)


def check_codes(run, truth, rng):
    """They hold the factors and nothing else, so other given values decode to their own shares."""
    assert run.summary["chosen"]["best"][FACTORS] == "count_factors02"
    codes = run.encode(truth.table, rank=FACTORS, **QUIET)
    found, depths = codes[["z1", "z2"]], np.log(truth.table.filter(like="x").sum(axis=1))
    assert explained(truth.factors, found).min() > 0.93
    assert (
        explained(found, truth.effects).max() < 0.01 * np.linalg.matrix_rank(truth.effects) + 0.01
    )
    assert explained(found, depths).max() < 0.02
    others = rng.permutation(len(codes))
    shares = run.decode(codes.assign(g=codes.g.to_numpy()[others]), **QUIET).filter(like="x")
    wanted, own = (softmax(truth.logits + truth.effects[at], axis=1) for at in (others, ...))
    assert np.abs(shares - wanted).to_numpy().sum() < 0.25 * np.abs(own - wanted).sum()


@pytest.mark.parametrize("kind", [3, "curved"])
def test_the_signal_count_is_of_the_further_factors(kind, rng, tmp_path):
    run = fitted((truth := planted(kind)).table, tmp_path)
    assert run.summary["signal"]["count"] == FACTORS
    assert run.summary["given"]["without"]["count"] > FACTORS
    check_codes(run, truth, rng)


@pytest.mark.parametrize(
    ("kind", "planting"),
    [(20, {}), ("straight", {}), ("curved", {"holes": 0.1}), (3, {"dispersion": 0.05})],
)
def test_one_rank_alone_finds_the_further_factors(kind, planting, rng, tmp_path):
    truth = planted(kind, **planting)
    check_codes(fitted(truth.table, tmp_path, rank=FACTORS, dispersion="auto"), truth, rng)


@pytest.mark.parametrize(("kind", "rank"), [(3, 2), ("curved", 2), ("straight", 14)])
def test_the_factors_export_and_have_derivatives(kind, rank, tmp_path):
    table = planted(kind).table
    run, rows = fitted(table, tmp_path / "run", rank=rank), table[:20]
    assert run.summary["chosen"]["best"][rank] == f"count_factors{rank:02d}"
    codes = run.encode(rows, rank=rank, **QUIET)
    shares = run.decode(codes, **QUIET).filter(like="x")
    given = rows.g if kind != 3 else rows.g.str[-1].astype(int)
    inputs, codes = (
        np.column_stack([each, given]).astype(np.float32)
        for each in (rows.filter(like="x"), codes.filter(like="z"))
    )
    encode, decode = map(onnxruntime.InferenceSession, run.export(tmp_path, rank=rank, **QUIET))
    (found,) = encode.run(None, {"features": inputs})
    np.testing.assert_allclose(found[:, :rank], codes[:, :rank], atol=2e-3)
    np.testing.assert_allclose(decode.run(None, {"codes": codes})[0], shares, 2e-3, 1e-7)
    codec, step = run._result().codec(rank), 0.01 * np.eye(rank + 1)[0]
    slopes = (codec.decode(codes + step) - codec.decode(codes - step)) / 0.02
    np.testing.assert_allclose(codec.jacobian(1.0 * codes)[..., 0], slopes, atol=1e-4)


@pytest.mark.slow
def test_a_small_table_is_cross_validated_though_a_fold_lacks_a_level(tmp_path):
    table = planted(3, rows=240).table.assign(unit=np.arange(240) // 6)
    table.loc[:5, "g"] = "rare"
    run = instant(table, tmp_path, counts=True, given="g", group="unit")
    assert run.summary["signal"]["count"] == FACTORS
    curves = run.summary["curves"]
    assert curves["count_factors"][FACTORS] < curves["pca"][FACTORS] < 0.15


@pytest.mark.parametrize("levels", [3, 20])
def test_an_unseen_level_or_feature_gets_a_moderate_effect(levels, rng):
    table, _, logits, _ = planted(levels)
    marks = np.column_stack([pd.get_dummies(table.g), np.zeros(len(table))])
    counts, known = np.float32(table.filter(like="x")), np.float32(marks - 1 / (levels + 1))
    rows = glm_pca.Counted(counts, np.ones(len(table), np.float32), known, 0.0)
    codes, loadings = glm_pca.grown(rows, glm_pca.no_factors(rows), FACTORS, 12, rng)
    assert np.abs(loadings).max() < 10
    assert explained(codes, marks).max() < 1e-3
    lacking = glm_pca.means_of(counts, loadings, 0, known)[marks[:, 0] == 1, 0]
    assert lacking.mean() < 0.05 * counts[:, 0].mean()
    unseen = rows._replace(covariates=0 * known + np.eye(levels + 1)[-1] - 1 / (levels + 1))
    usual = (softmax(each, axis=1)[:, 1:] for each in (unseen.terms(codes) @ loadings, logits))
    assert np.abs(np.subtract(*usual)).sum(axis=1).mean() < 0.6 / np.sqrt(levels / 3)


@pytest.mark.parametrize("holes", [0, 0.2])
@pytest.mark.parametrize(("levels", "alpha"), [(14, 0), (30, 0), (30, 0.3)])
def test_batches_do_not_pass_for_overdispersion(levels, alpha, holes):
    table = planted(levels, dispersion=alpha, holes=holes, features=80).table
    prepared = prepare(read(table, ReadOptions(counts=True, given=["g"])), 0, True)
    caveats = with_dispersion(prepared, None).provenance.caveats
    assert any("Poisson's law" in each["text"] for each in caveats) == bool(alpha)
    loss = with_dispersion(prepared, "auto").data.basis.distortion.loss
    assert loss.dispersion == pytest.approx(alpha, rel=0.3, abs=0.003)
