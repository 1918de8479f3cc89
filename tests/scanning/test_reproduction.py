"""The reproduction's tables against a real scan, and its measures against closed forms."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import SMALL_SCAN, Recorder, refused

from benchmarks.paper import calibration, dimensions, onsets, page, reproduce, training
from benchmarks.paper.results import Results
from benchmarks.paper.shallow_start import deepened
from benchmarks.paper.sweeps import PROTOCOLS, Sweep
from benchmarks.paper.tables import SweepTables, keep_baseline
from dimscan.core.cache import StoredModel
from dimscan.intake.prepare import prepare
from dimscan.intake.read import read
from dimscan.methods.network.engine.network import decode, encode, initialise
from dimscan.numerics import vae as linear_vae
from dimscan.read_options import ReadOptions
from dimscan.scanning.observables import LinearReference
from dimscan.settings import Compute, ScanSettings

VERSIONS = {"dimscan": "1", "jax": "2", "optax": "3"}
FACTS = {"outcome": "completed", "steps": 9, "best_step": 8, "versions": VERSIONS}
WEIGHTS = 0.6 * 0.4 ** np.arange(10)


class Small(Sweep):
    settings = ScanSettings(**SMALL_SCAN | {"depths": (0,)})


@pytest.mark.slow
def test_tables_alone_resume_to_what_a_scan_measures(table, serial_run, tmp_path):
    sweep, data = Small("fast", 0), prepare(read(table, ReadOptions()), 0, True).data
    training.train(tmp_path / "whole", [sweep], data, Compute(1), Recorder())
    assert training.unfinished(tmp_path / "whole", [sweep]) == {}

    # As if it had been killed between writing the last fit's ranks and listing that fit.
    folder = shutil.copytree(tmp_path / "whole", tmp_path / "broken")
    listing = folder / f"{sweep.name}-fits.csv"
    listing.write_text("".join(listing.read_text().splitlines(keepends=True)[:-1]))
    assert training.unfinished(folder, [sweep]) == {sweep: 1}
    training.train(folder, [sweep], data, Compute(1), progress := Recorder())
    assert "Resuming: 5 fits are already stored." in progress.notices
    ranks = [each / f"{sweep.name}-ranks.csv" for each in (folder, tmp_path / "whole")]
    assert ranks[0].read_bytes() == ranks[1].read_bytes()

    read_back, scanned = Results(folder).of(sweep), serial_run.observables.sel(depth=0)
    for name in ("distortion", "validation_distortion", "rate", "signal_fraction", "steps"):
        np.testing.assert_allclose(read_back[name], scanned[name], rtol=1e-5)  # six digits


def test_a_diverged_fit_is_kept_and_not_trained_again(tmp_path):
    SweepTables(tmp_path, "a").write_model(
        "depth4_T1", StoredModel(FACTS | {"outcome": "diverged"}, {}, {})
    )
    assert SweepTables(tmp_path, "a").stored_model("depth4_T1").facts["outcome"] == "diverged"


@pytest.mark.parametrize("extra", [0, 1, 14])
def test_a_deepened_network_has_the_deep_shapes_and_the_shallow_function(extra):
    rng = np.random.default_rng(extra)
    shallow = initialise(19, 2, 64, 32, rng)
    shallow = shallow._replace(encoder=tuple(layer + 0.01 for layer in shallow.encoder))  # biases
    deep, usual = deepened(shallow, extra, rng), initialise(19, 2 + extra, 64, 32, rng)
    assert [each.shape for each in deep.named().values()] == [
        each.shape for each in usual.named().values()
    ]
    for half, size in ((encode, 19), (decode, 32)):
        batch = rng.normal(size=(size, 50)).astype(np.float32)
        np.testing.assert_allclose(half(deep, batch), half(shallow, batch), atol=1e-4)


def exact_baseline():
    errors = linear_vae.pruned_distortion(1e-30, WEIGHTS)
    return LinearReference(10.0, WEIGHTS, errors, errors)


def test_fits_of_other_data_cannot_join_the_tables(tmp_path):
    keep_baseline(tmp_path, baseline := exact_baseline())
    keep_baseline(tmp_path, baseline)
    for other in (baseline.test * 1.01, baseline.test[:-1]):
        with refused("other data or another split"):
            keep_baseline(tmp_path, replace(baseline, test=other))


@pytest.fixture(scope="module")
def theory(tmp_path_factory):
    """Tables in which every fit is the linear VAE's closed form."""
    folder, weights = tmp_path_factory.mktemp("theory"), np.pad(WEIGHTS, (0, 22))
    keep_baseline(folder, exact_baseline())
    for depth in (0, 4):
        sweep = Sweep(PROTOCOLS[0], depth)
        tables = SweepTables(folder, sweep.name)
        for point in sweep.settings.grid:
            errors = linear_vae.pruned_distortion(point.temperature, weights)
            measured = linear_vae.posterior(point.temperature, weights)._asdict()
            measured |= {"distortion": errors, "validation_distortion": errors}
            measured |= {"objective": 1.0, "validation_objective": 1.0, "local_gain": 0 * weights}
            tables.write_model(point.name, StoredModel(FACTS, measured, {}))
    for path in list(folder.glob(f"{PROTOCOLS[0]}-*")):
        shutil.copy(path, path.with_name(path.name.replace(*PROTOCOLS)))
    return Results(folder)


@pytest.mark.parametrize(
    ("build", "label", "expected"),
    [
        (calibration.linear_case, "Threshold / utility", "1.00 (1.00)"),
        (calibration.overlay, "Scaled by utility", "0.00 (0.00)"),
        (calibration.slopes, "`paper`, ranks from 5", "0.50 (0.50)"),
        (calibration.identity, "Identity R²", "1.000"),
        (calibration.identity, "The two orders agree through", "10"),
        (onsets.switching, "Steps down the grid at which the count rises by one", "10 of 120"),
        (onsets.switching, "… falls", "0 of 120"),
        # log₁₀ 9 is 19.08 steps of the grid, so it spans 19 or 20 of them.
        (onsets.switching, "Decades from M² = 0.1 to 0.9 (linear: 0.95)", "0.95 (0.95 to 1.00)"),
        (onsets.switching, "Ranks that switch on by a jump, to M² > 0.5", "0 of 10"),
        (onsets.rankings, "By rate: fits with the same order", "83 of 83"),
        (dimensions.one_fit, "… within 1", "115 of 115"),
    ],
)
def test_each_measure_gives_the_linear_theorys_answer(theory, build, label, expected):
    assert {line[0]: line[1] for line in build(theory)}[label] == expected


def test_the_page_shows_what_the_tables_hold():
    text = reproduce.PAGE.read_text("utf-8")
    emptied = re.sub(r"(?m)(^<!-- \w+ -->\n)(?:\|.*\n)*", r"\1", text)
    assert emptied != text
    assert page.filled(emptied, Results(reproduce.TABLES)) == text
