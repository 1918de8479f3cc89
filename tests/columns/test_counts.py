"""Raw counts: their deviance, their factors, their depth, and their files."""

import gc
import pickle
import tracemalloc

import anndata
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import Recorder, instant, networks_with, refused
from scipy import optimize, sparse, stats
from scipy.special import softmax, xlogy

import dimscan
from benchmarks.common import planted_categories_and_counts as planted_shares
from dimscan.columns.counts import Poisson
from dimscan.columns.distortion import NUMPY
from dimscan.intake.dispersion import with_dispersion
from dimscan.intake.prepare import prepare
from dimscan.intake.read import read
from dimscan.methods.network.jobs import Budget
from dimscan.methods.registry import METHODS
from dimscan.numerics import glm_pca
from dimscan.numerics.glm_pca import log_likelihood, projected
from dimscan.read_options import ReadOptions

QUIET = {"progress": Recorder()}


@pytest.fixture(scope="module")
def counts():
    return planted_shares.counts(2, seed=0, rows=700, features=40)


@pytest.fixture(scope="module")
def run(counts, tmp_path_factory):
    given = {"validation": counts[400:550], "test": counts[550:]}
    return instant(counts[:400], tmp_path_factory.mktemp("counts"), counts=True, **given)


def log_pmf(counts, means, dispersion):
    if not dispersion:
        return stats.poisson.logpmf(counts, means)
    return stats.nbinom.logpmf(counts, 1 / dispersion, 1 / (1 + dispersion * means))


def poisson_deviance(counts, means):
    return 2 * np.sum(xlogy(counts, counts / means) - counts + means)


@pytest.mark.parametrize("dispersion", [0, 0.05, 3])
def test_the_deviance_is_twice_the_gap_in_log_likelihood(counts, dispersion, rng):
    loss = Poisson(tuple(rng.random(41)), tuple(rng.uniform(0.5, 2, 41)), (), 1000, dispersion)
    rows, logits = counts[:50], rng.normal(size=(50, 41))
    means = softmax(logits[:, :40], 1) * rows.sum(axis=1, keepdims=True)
    wanted = 2 * (log_pmf(rows, rows, dispersion) - log_pmf(rows, means, dispersion))
    found = loss.deviance(loss.scaled(np.pad(rows, ((0, 0), (0, 1)))), logits, NUMPY)
    np.testing.assert_allclose(found, np.pad(wanted, ((0, 0), (0, 1))), 1e-3, 2e-2)
    assert log_likelihood(rows, means, dispersion) == pytest.approx(
        log_pmf(rows, means, dispersion).mean()
    )


@pytest.mark.parametrize("dispersion", [0, 0.5])
def test_a_rows_codes_are_its_likeliest_whatever_rows_are_beside_it(counts, dispersion, rng):
    loadings, rows = rng.normal(size=(4, 40)), counts[:6].astype(np.float64)
    found = projected(rows, loadings, dispersion)
    for row, codes in zip(rows, found, strict=True):

        def loss(z, row=row):
            return (
                z @ z / 2
                - log_pmf(row, row.sum() * softmax(np.append(z, 1) @ loadings), dispersion).sum()
            )

        assert loss(codes) < optimize.minimize(loss, codes).fun + 0.05  # it stops at a χ² of 0.1
        np.testing.assert_allclose(projected(row[None], loadings, dispersion)[0], codes, atol=1e-6)


@pytest.mark.parametrize("dispersion", [0, 0.5])
def test_many_codes_are_found_from_a_guess_to_within_their_uncertainty(dispersion, rng):
    loadings, truth = rng.normal(0, 0.3, (21, 200)), rng.normal(size=(30, 20))
    rows = 1.0 * rng.poisson(2000 * softmax(truth @ loadings[:-1] + loadings[-1], axis=1))
    guess = truth + rng.normal(size=truth.shape)

    def losses(codes):
        means = rows.sum(axis=1, keepdims=True) * softmax(codes @ loadings[:-1] + loadings[-1], 1)
        return np.sum(codes**2, axis=1) / 2 - log_pmf(rows, means, dispersion).sum(axis=1)

    found = projected(rows, loadings, dispersion, guess, rough=True)
    # A draw from the posterior would lose 10, which is half of the rank.
    assert (losses(found) < losses(projected(rows, loadings, dispersion)) + 1).all()
    alone = projected(rows[:1], loadings, dispersion, guess[:1], rough=True)
    np.testing.assert_allclose(alone, found[:1])


def with_45_factors(rng):
    logits = rng.normal(size=(700, 45)) @ rng.normal(0, 0.15, (45, 150))
    return rng.poisson(20_000 * softmax(logits, axis=1))


@pytest.mark.parametrize("rank", [3, 40])
def test_one_rank_alone_beats_log_pca_and_exports(rank, rng, tmp_path):
    rows = with_45_factors(rng)
    run = instant(rows, tmp_path / "run", counts=True, rank=rank)
    pca, factors = (run.summary["curves"][name] for name in ("pca", "count_factors"))
    assert [k for k, error in enumerate(pca) if error is not None] == [0, rank]
    assert factors[rank] < pca[rank]
    encode, _ = run.export(tmp_path / "onnx", rank=rank, **QUIET)
    (found,) = onnxruntime.InferenceSession(encode).run(None, {"features": np.float32(rows[:20])})
    np.testing.assert_allclose(found, run.encode(rows[:20], rank=rank, **QUIET), atol=1e-3)


@pytest.mark.slow
def test_counts_with_many_factors_get_fifty_variables(rng, tmp_path):
    run = instant(with_45_factors(rng), tmp_path, counts=True)
    errors = run.summary["curves"]["count_factors"]
    assert len(errors) == 51
    assert (np.diff(errors[1:]) < 0).all()
    assert errors[45] * run.summary["test_d0"] == pytest.approx(150 - 45, rel=0.25)  # only noise


def test_depth_is_no_variable(counts, run):
    assert run.summary["signal"]["count"] == 2
    assert run.summary["signal"]["hidden"] == "split counts"
    assert run.summary["chosen"]["best"][2] == "count_factors02"
    codes = run.encode(counts, tolerance="auto", **QUIET)
    assert codes.corrwith(pd.Series(np.log(counts.sum(axis=1)))).abs().max() < 0.15
    deep = counts[counts.sum(axis=1) > 3000]
    same = [run.encode(rows, rank=2, progress=(told := Recorder())) for rows in (deep, 3 * deep)]
    np.testing.assert_allclose(*(each / same[0].std() for each in same), atol=0.03)
    assert told.notices


def test_the_floor_is_the_deviance_that_sampling_leaves(counts, run):
    """A deep count's Poisson deviance is about 1, and a variable copies 1 of each row's."""
    summary = run.summary
    assert summary["signal"]["floor"] * summary["test_d0"] == pytest.approx(counts.shape[1], 0.15)
    assert summary["signal"]["floor"] > summary["curves"]["best"][2]


@pytest.mark.slow
def test_rows_that_differ_only_in_depth_have_no_variable(tmp_path):
    rows = planted_shares.counts(0, seed=0, rows=600, features=30)
    assert instant(rows, tmp_path, counts=True).summary["signal"]["count"] == 0


def test_the_baseline_is_pca_of_log_normalised_counts(counts, run):
    train = counts[:550]  # with the validation rows
    totals = train.sum(axis=1, keepdims=True)
    logs = np.log1p(train / totals * np.median(totals[:400]).round())
    left = np.linalg.svd(logs - logs.mean(axis=0), full_matrices=False)[0]
    codes = run.encode(train, rank=3, encoder="pca", **QUIET).to_numpy()
    np.testing.assert_allclose(
        np.abs(codes / np.linalg.norm(codes, axis=0)), np.abs(left[:, :3]), atol=1e-4
    )
    assert (np.diff(run.summary["curves"]["pca"][:3]) < -0.1).all()


@pytest.mark.parametrize("encoder", [None, "pca", "linear", "columns"])
def test_every_kind_delivers_its_deviance_and_exports(counts, run, encoder, tmp_path):
    test, curve = (
        counts[550:],
        run.summary["curves"][{None: "best", "linear": "linear_encoder"}.get(encoder, encoder)],
    )
    whole = poisson_deviance(
        test, np.outer(test.sum(axis=1), counts[:400].sum(axis=0) / counts[:400].sum())
    )
    for rank in (12, 1):
        codes = run.encode(test, rank=rank, encoder=encoder, depth=True, **QUIET)
        means = run.decode(codes, **QUIET).drop(columns="total_count").to_numpy()
        assert poisson_deviance(test, means) / whole == pytest.approx(curve[rank], 2e-3)
        shares = run.decode(codes.drop(columns="total_count"), **QUIET).to_numpy()
        np.testing.assert_allclose(shares * test.sum(axis=1, keepdims=True), means)
        np.testing.assert_allclose(shares.sum(axis=1), 1, 1e-5)
        encode, decode = map(
            onnxruntime.InferenceSession, run.export(tmp_path, rank=rank, encoder=encoder, **QUIET)
        )
        (found,) = encode.run(None, {"features": test.astype(np.float32)})
        np.testing.assert_allclose(found, codes.iloc[:, :rank], 1e-3, 1e-3)
        np.testing.assert_allclose(
            decode.run(None, {"codes": codes.iloc[:, :rank].to_numpy(np.float32)})[0], shares, 1e-3
        )
        no_counts = np.zeros((1, counts.shape[1]), np.float32)
        assert np.isnan(encode.run(None, {"features": no_counts})[0]).all()


def test_a_depth_can_be_a_number_or_a_column(counts, run):
    codes = run.encode(counts[:20], rank=2, **QUIET).assign(reads=np.arange(20.0))
    np.testing.assert_allclose(
        run.decode(codes, depth=500, **QUIET).filter(like="x").sum(axis=1), 500, 1e-5
    )
    back = run.decode(codes, depth="reads", **QUIET)
    np.testing.assert_allclose(back.filter(like="x").sum(axis=1), back.reads, 1e-5)
    for depth, message in ((-1, "--depth -1 is not valid"), ("read", "such as reads")):
        with refused(message):
            run.decode(codes, depth=depth, **QUIET)


@pytest.mark.parametrize("value", [-1, -0.5])
@pytest.mark.parametrize("most", [10, 100])
def test_what_is_no_count_is_named_with_its_place(counts, run, value, most):
    matrix = counts.astype(np.float32)
    matrix[17, 4] = value
    cells = anndata.AnnData(sparse.csr_matrix(matrix))
    with refused(rf'column "4", cell "17": {value} is no count.*--layer'):
        dimscan.inspect(cells, counts=True, max_features=most)
    with refused(rf'column "x5", row 18: {value} is no count'):
        run.encode(matrix, rank=1, **QUIET)


def test_rows_with_no_counts_are_counted_and_left_out(counts, run):
    rows, told = counts * (np.arange(700) % 100 > 0)[:, None], Recorder()
    found = dimscan.inspect(rows, counts=True)
    assert (found["rows"], found["empty_rows"]) == (693, 7)
    assert "Left out 7 row(s) with no counts." in found["warnings"]
    assert run.encode(rows, rank=1, progress=told).z1.isna().sum() == 7
    assert told.warnings == ["7 row(s) have no counts, so their codes are missing."]


def test_only_what_looks_like_raw_counts_gets_the_hint(counts, rng):
    def is_hinted(values, **options):
        return any(
            each.endswith("pass counts=True.")
            for each in dimscan.inspect(values, **options)["warnings"]
        )

    assert is_hinted(counts)
    pixels = rng.integers(17, size=(300, 64)) * (rng.random((300, 64)) < rng.random((300, 1)))
    for other in (np.log1p(counts), pixels, rng.binomial(2, 0.2, (300, 30)), counts[:, :4]):
        assert not is_hinted(other)
    assert not is_hinted(np.hstack([counts[:, :15], rng.integers(2001, 2010, (700, 3))]))
    assert not is_hinted(counts, counts=True)


def test_the_informative_features_of_a_wide_matrix_are_chosen_without_making_it_dense(counts, rng):
    noise = sparse.random_array((700, 60_000), density=0.002, rng=rng, format="csr").ceil()
    wide = sparse.hstack([noise[:, :30_000], counts, noise[:, 30_000:]], format="csr")
    tracemalloc.start()
    found = dimscan.inspect(wide, counts=True, max_features=40)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 700 * 60_000 * 8 / 3
    assert found["features"] == [f"x{n}" for n in range(30_001, 30_041)]
    assert "the 40 features with the largest deviance" in found["offers"][0]


def test_an_h5ad_gets_its_variables_in_obsm_and_its_counts_back(counts, run, tmp_path):
    cells = anndata.AnnData(np.log1p(counts), layers={"raw": sparse.csr_matrix(counts)})
    cells.var_names = run.summary["features"]
    coded = run.encode(cells, rank=2, layer="raw", depth=True, errors=True, **QUIET)
    np.testing.assert_allclose(coded.obsm["X_dimscan"], run.encode(counts, rank=2, **QUIET))
    np.testing.assert_allclose(run.decode(coded, **QUIET).X.sum(axis=1), counts.sum(axis=1), 1e-5)


def test_the_report_and_the_explanation_speak_of_deviance(run):
    page = run.report().read_text().partition("<script>")[0]
    assert "scored on its raw counts by Poisson deviance, with each row" in page
    assert "variance" not in page
    found = run.explain()
    np.testing.assert_allclose(found.responses.sum(axis=1), 1, 0.03)
    kept = 1 - run.summary["curves"]["best"][2]
    assert 0.9 * kept < found.variables.utility.sum() <= kept


@pytest.mark.filterwarnings("ignore:.*Poisson's law")
def test_no_utility_blows_up_where_each_group_has_features_of_its_own(rng, tmp_path, one_split):
    groups = rng.integers(6, size=400)
    rates = rng.gamma(0.1, size=(6, 40))[groups] * rng.lognormal(0, 1, (400, 40))
    table = rng.poisson(5000 * rates / rates.sum(axis=1, keepdims=True))
    found = instant(table, tmp_path, counts=True, rank=10).explain().variables.utility
    assert found.between(-0.02, 1).all()
    assert found.iloc[0] > found.iloc[5:].sum()


@pytest.mark.parametrize("alpha", [0, 0.3])
@pytest.mark.parametrize(
    ("features", "depth", "share"), [(15, 5e3, 0.1), (60, 2e3, 0.5), (40, 5e4, 0.3)]
)
def test_holes_neither_make_nor_hide_overdispersion(rng, alpha, features, depth, share):
    logits = rng.normal(size=(400, 2)) @ rng.normal(0, 0.7, (2, features))
    means = depth * softmax(logits + rng.normal(size=features), axis=1)
    rows = 1.0 * rng.poisson(means * (rng.gamma(1 / alpha, alpha, means.shape) if alpha else 1))
    rows[rng.random(rows.shape) < share] = np.nan
    prepared = prepare(read(rows, ReadOptions(counts=True)), 0, True)
    caveats = with_dispersion(prepared, None).provenance.caveats
    assert any("Poisson's law" in each["text"] for each in caveats) == bool(alpha)
    loss = with_dispersion(prepared, "auto").data.basis.distortion.loss
    assert loss.dispersion == pytest.approx(alpha, rel=0.3)


def test_a_row_of_counts_with_holes_gets_the_codes_of_its_other_cells(counts, rng):
    loadings, rows = rng.normal(size=(4, 40)), counts[:6].astype(np.float64)
    alone = projected(rows[:, 15:], loadings[:, 15:], 0)
    rows[:, :15] = np.nan
    np.testing.assert_allclose(projected(rows, loadings, 0), alone, atol=1e-6)


@pytest.mark.slow
def test_overdispersion_is_warned_of_and_then_allowed_for(tmp_path):
    rows = planted_shares.counts(3, seed=1, dispersion=0.5)
    plain = instant(rows, tmp_path / "poisson", counts=True, encoder="pca")
    assert any(each.endswith("pass --dispersion auto.") for each in plain.summary["warnings"])
    run = instant(rows, tmp_path / "run", counts=True, dispersion="auto", folds=2)
    assert run.summary["distortion"]["dispersion"] == pytest.approx(0.5, 0.15)
    assert run.summary["signal"]["count"] == 3
    (encode, _), codes = (
        run.export(tmp_path / "onnx", rank=3, **QUIET),
        run.encode(rows, rank=3, **QUIET),
    )
    (found,) = onnxruntime.InferenceSession(encode).run(None, {"features": rows.astype(np.float32)})
    np.testing.assert_allclose(found, codes, atol=1e-3)
    with refused("holds another run"):
        instant(rows, tmp_path / "run", counts=True, dispersion=0.1)


@pytest.mark.slow
def test_holes_in_counts_are_left_unscored_and_get_expected_counts(counts, rng, tmp_path):
    holes = rng.random(counts.shape) < 0.1
    run = instant(gappy := np.where(holes, np.nan, counts), tmp_path, counts=True, missing="keep")
    assert abs(run.summary["signal"]["count"] - 2) <= 1
    filled = run.impute(gappy, **QUIET)
    np.testing.assert_array_equal(filled[~holes], counts[~holes])
    assert poisson_deviance(counts[holes], filled[holes]) < 2.5 * holes.sum()
    assert run.imputation_errors(gappy, **QUIET).error.median() < 0.3


@pytest.mark.slow
@pytest.mark.usefixtures("one_split")
def test_networks_train_on_the_deviance_and_any_workers_agree(counts, tmp_path, monkeypatch):
    runs = [instant(counts, tmp_path / str(n), counts=True, workers=n) for n in (1, 2)]
    assert runs[0].summary == runs[1].summary
    monkeypatch.setitem(METHODS, "network", networks_with(Budget(0, 1, 1600, ())))
    curves = instant(counts, tmp_path / "1", counts=True, effort="quick").summary["curves"]
    assert curves["refined"][3] < 1.3 * curves["count_factors"][3] < 0.1


@pytest.mark.slow
def test_estimators_take_sparse_counts(counts, rng):
    wide = sparse.csr_matrix(np.hstack([rng.poisson(0.01, (700, 30)), counts]))
    model = dimscan.EffectiveVariables("auto", "instant", counts=True, max_features=40)
    with pytest.warns(UserWarning, match="max_features=70"):
        model = pickle.loads(pickle.dumps(model.fit(wide)))
    shares = model.inverse_transform(codes := model.transform(wide))
    assert codes.shape == (700, 2)
    assert np.isnan(shares[:, :30]).all()
    np.testing.assert_allclose(shares[:, 30:].sum(axis=1), 1, 1e-5)
    assert (model.novelty(wide).novelty > 1).mean() < 0.05
    regressor = dimscan.EffectiveRegressor(effort="instant", counts=True)
    assert regressor.fit(counts, codes[:, 0]).score(counts, codes[:, 0]) > 0.9
    with pytest.warns(UserWarning, match="too few rows"):
        assert dimscan.EffectiveVariables("20%", counts=True).fit(counts[:12]).error_ < 0.2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dispersion": 1}, "Add --counts"),
        ({"max_features": 10}, "Add --counts"),
        ({"counts": True, "dispersion": -1}, "Give auto, or a number"),
        ({"counts": True, "log": "x1"}, "--log has no use"),
        ({"counts": True, "columns": "x1"}, "one column of counts"),
    ],
)
def test_bad_options_are_refused_with_their_cause(counts, options, message):
    with refused(message):
        dimscan.inspect(counts, **options)


def test_finding_factors_leaves_nothing_for_the_collector(rng):
    """The command line seldom collects, so arrays in cycles would pile up."""
    counts, loadings = rng.poisson(3, (50, 20)).astype(float), rng.normal(size=(3, 20))
    glm_pca.projected(counts, loadings, 0.0)
    gc.collect()
    gc.disable()
    try:
        glm_pca.projected(counts, loadings, 0.0)
        assert gc.collect() == 0
    finally:
        gc.enable()
