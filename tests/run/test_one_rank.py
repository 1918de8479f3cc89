"""`fit --rank`, `--whiten` and `--rotate`, through a run folder."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import Recorder, refused

import dimscan
from dimscan.datasets.synthetic import curved
from dimscan.report import sentences, tables

VALUES = curved(900, 2, 10, 0.02, seed=0)


def fitted(folder, values=VALUES, **options):
    options = {"effort": "instant", "report": False, "progress": Recorder()} | options
    return dimscan.fit(values, folder, **options)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return fitted(tmp_path_factory.mktemp("rank"), rank=2, report=True)


def test_it_has_errors_at_its_rank_and_claims_no_count(run):
    best, pca = (run.summary["curves"][name] for name in ("best", "pca"))
    assert [rank for rank, error in enumerate(best) if error is not None] == [0, 2]
    assert best[2] < 0.2 * pca[2]
    assert {run.effective_dimension(each) for each in (0.9, 0.05, 1e-5)} == {None}
    assert run.effective_dimension(0.05, "pca") > 2
    assert [path.stem for path in (run.path / "fits").glob("weights*")] == ["weights02"]
    summary = dimscan.load(run.path)._summary
    assert tables.counts(summary).title == "Error on held-out data, with 2 variables"
    said = sentences.count(summary, summary.headline.tolerance)
    assert said.startswith("2 variables lose ")
    page = (run.path / "report.html").read_text()
    assert said in page
    assert "No set of variables" not in page


def test_it_gives_that_many_unasked_and_no_other_number(run):
    codes = run.encode(VALUES, progress=Recorder())
    assert list(codes) == ["z1", "z2"]
    assert np.mean((run.decode(codes).to_numpy() - VALUES) ** 2) < 0.05 * VALUES.var(axis=0).mean()
    assert run.encode(VALUES, rank=5, encoder="pca", progress=Recorder()).shape == (900, 5)
    for wanted in ({"rank": 1}, {"rank": 3}, {"tolerance": 0.5}):
        with refused("was fitted with --rank 2"):
            run.encode(VALUES, **wanted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 11}, "at most 10"),
        ({"rank": 2, "tolerance": 0.1}, "Give one"),
        ({"rank": 1, "keep": ["x1", "x2"]}, "more columns than --rank 1"),
    ],
)
def test_a_rank_that_cannot_be_is_refused_before_a_folder_is_made(tmp_path, options, message):
    with refused(message):
        fitted(tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("options", [{"whiten": True}, {"rotate": "varimax"}])
@pytest.mark.parametrize("encoder", ["pca", "linear"])
@pytest.mark.usefixtures("one_split")
def test_codes_of_another_convention_are_not_decoded(tmp_path, options, encoder):
    plain, other = fitted(tmp_path / "plain"), fitted(tmp_path / "other", **options)
    other.encode(
        VALUES, path := tmp_path / "codes.parquet", rank=3, encoder=encoder, progress=Recorder()
    )
    wanted = plain.decode(plain.encode(VALUES, rank=3, encoder=encoder, progress=Recorder()))
    assert other.decode(path).to_numpy() == pytest.approx(wanted.to_numpy(), abs=1e-3)
    with refused("was not made by the model"):
        plain.decode(path)
    with refused("holds another run"):
        fitted(plain.path, **options)


@pytest.mark.usefixtures("one_split")
def test_a_tolerance_that_looks_like_the_share_to_keep_is_warned_of(tmp_path):
    run = fitted(tmp_path, tolerance=0.95, progress=(heard := Recorder()))
    run.encode(VALUES, tolerance="90%", progress=heard)
    run.encode(VALUES, tolerance=0.5, progress=heard)
    said = [str(each).partition("PCA's ")[2] for each in heard.warnings if "PCA's" in str(each)]
    assert said == ["0.95 is a tolerance of 0.05.", "0.9 is a tolerance of 0.1."]


@pytest.mark.slow
@pytest.mark.usefixtures("one_split")
def test_a_network_keeps_distances_at_the_ranks_above_its_own(tmp_path):
    result = fitted(tmp_path, effort="quick")._result()
    network = next((tmp_path / "fits").glob("network02*")).stem
    for rank in range(2, 10):
        codes = replace(result, pinned=network).codec(rank).encode(VALUES)
        assert codes.var(axis=0).sum() == pytest.approx(10, rel=0.1)


@pytest.mark.slow
def test_a_higher_effort_trains_networks_at_that_rank_alone(tmp_path):
    before = fitted(tmp_path, rank=2).summary["curves"]["best"][2]
    run = fitted(tmp_path, rank=2, effort="quick")
    networks = [path.stem for path in (tmp_path / "fits").glob("*network*")]
    assert networks
    assert all("network02" in name for name in networks)
    assert run.summary["curves"]["best"][2] < before
    codes = run.encode(VALUES, progress=Recorder()).to_numpy()
    assert codes.var(axis=0).sum() == pytest.approx(10, rel=0.1)
    model = dimscan.EffectiveVariables(n_components=2, effort="quick").fit(VALUES)
    slopes, step = model.jacobian(codes[:20])[..., 0], np.array([1e-2, 0])
    above, below = (model.inverse_transform(codes[:20] + sign * step) for sign in (1, -1))
    assert slopes == pytest.approx((above - below) / 2e-2, abs=5e-3)
