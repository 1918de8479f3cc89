"""Every effort begins with the instant answer, and a higher one builds on a lower."""

import os
import re
import sys

import numpy as np
import pytest
from helpers import Recorder, cli, instant, refused, snapshot

import dimscan

WITHOUT_JAX = "import sys; sys.modules['jax'] = sys.modules['optax'] = None\n"


@pytest.fixture
def coil(rng):
    """One variable that no weighted sum follows, so that a network clearly wins."""
    t = rng.uniform(0, 9, 1500)
    plane = np.column_stack([np.cos(t), np.sin(t)]) * (2 + t + rng.normal(0, 0.45, 1500))[:, None]
    return plane @ rng.normal(size=(2, 5))


class Interrupter(Recorder):
    """Ctrl-C, once the folder has this many networks."""

    def __init__(self, folder, networks):
        super().__init__()
        self.folder, self.networks, self.answers = folder, networks, []

    def answer_so_far(self, run):
        self.answers.append(run.summary)

    def begin(self, label, total, done=0.0):
        self.update(done, "")

    def update(self, done, detail):
        if len(list(self.folder.glob("fits/network*"))) >= self.networks:
            raise KeyboardInterrupt


@pytest.mark.slow
def test_instant_writes_a_whole_run_without_jax_and_quick_says_why_it_cannot(table, tmp_path):
    command = [sys.executable, "-c", f"{WITHOUT_JAX}from dimscan.cli.app import main; main()"]
    words = ["fit", table, "-o", tmp_path / "run", "--effort"]
    done = cli(*words, "instant", command=command, env=os.environ | {"COLUMNS": "80"})
    assert done.returncode == 0, done.stderr
    labels = [line[:16].strip() for line in done.stdout.splitlines()]
    assert {"PCA", "Own columns", "Linear variables", "dimscan"} <= set(labels)
    assert re.search("linear variables.* repeat", done.stdout)
    page = (tmp_path / "run" / "report.html").read_text()
    assert "Weights, in the features&#39; own units" in page
    assert re.search(r"We report \d own columns: x\d+", page)
    refused = cli(*words, "quick", command=command)
    assert (refused.returncode, "needs JAX" in refused.stderr) == (2, True)
    assert dimscan.load(tmp_path / "run").effective_dimension("1%") == 2


@pytest.mark.slow
def test_the_answer_does_not_depend_on_the_number_of_threads(sheet, instant_run, tmp_path):
    assert instant(sheet[0], tmp_path, workers=1).summary == instant_run.summary


@pytest.mark.usefixtures("one_split")
def test_a_finished_run_of_many_rows_searches_for_nothing_again(sheet, tmp_path, monkeypatch):
    first = instant(sheet[0][:600], tmp_path)
    monkeypatch.delattr("dimscan.methods.kernel.ridge.Regression.__init__")
    assert instant(sheet[0][:600], tmp_path).summary == first.summary


def test_one_of_few_rows_keeps_its_models_and_its_answer(sheet, tmp_path):
    first, before = instant(sheet[0][:200], tmp_path), snapshot(tmp_path / "fits")
    assert instant(sheet[0][:200], tmp_path).summary == first.summary
    assert snapshot(tmp_path / "fits") == before


@pytest.mark.slow
@pytest.mark.usefixtures("one_split")
def test_ctrl_c_leaves_what_has_finished_and_more_effort_builds_on_it(coil, brief, tmp_path):
    folder, options = tmp_path / "run", brief | {"workers": 1, "tolerance": "1%"}
    early = Interrupter(folder, networks=0)
    with pytest.raises(KeyboardInterrupt):
        dimscan.fit(coil, folder, **options | {"progress": early})
    first = dimscan.load(folder)
    assert early.answers == [first.summary]
    assert first.summary["unfinished"]
    assert (
        first.summary["curves"]
        == instant(coil, tmp_path / "alone", tolerance="1%").summary["curves"]
    )
    with pytest.warns(UserWarning, match="is unfinished"):
        tagged = first.encode(coil, tmp_path / "early.csv", rank=1)
    rebuilt = first.decode(tagged)

    with pytest.raises(KeyboardInterrupt):
        dimscan.fit(coil, folder, **options | {"progress": Interrupter(folder, networks=2)})
    assert dimscan.load(folder).summary["fits"]["total"] == 2

    quick = dimscan.fit(coil, folder, **options)
    assert not quick.summary["unfinished"]
    assert quick.effective_dimension("1%") == 1 < first.effective_dimension("1%")
    for codes in (tagged, tmp_path / "early.csv"):  # of the earlier answer
        np.testing.assert_allclose(quick.decode(codes), rebuilt)

    before = snapshot(folder / "fits")
    more = dimscan.fit(coil, folder, **options | {"effort": "standard"})
    after = snapshot(folder / "fits")
    assert all(after[name] == content for name, content in before.items() if name != ".")
    assert any(name.startswith("standard_network") for name in after)
    assert more.summary["settings"]["earlier_efforts"] == ["quick"]
    errors = (run.summary["diagnostics"]["validation_error"][1] for run in (more, quick))
    assert next(errors) <= next(errors)
    assert dimscan.fit(coil, folder, **options | {"effort": "standard"}).summary == more.summary
    with refused("effort is standard there and quick here"):
        dimscan.fit(coil, folder, **options)


def test_an_instant_folder_stays_whole_if_a_higher_effort_is_broken_off(coil, brief, tmp_path):
    """No quick model follows the coil, and networks must be tried all the same."""
    first = instant(coil[:300], tmp_path)
    with pytest.raises(KeyboardInterrupt):
        dimscan.fit(coil[:300], tmp_path, **brief | {"progress": Interrupter(tmp_path, networks=0)})
    assert dimscan.load(tmp_path).summary == first.summary


@pytest.mark.parametrize("encoder", ["linear", "columns", "pca"])
def test_one_kind_of_variable_needs_no_network_at_any_effort(coil, encoder, tmp_path):
    run = dimscan.fit(coil, tmp_path, encoder=encoder, report=False, progress=Recorder())
    curves = run.summary["curves"]
    assert run.summary["fits"]["total"] == 0
    assert curves["best"] == curves["linear_encoder" if encoder == "linear" else encoder]
    codes = run.encode(coil, rank=2)
    assert list(codes) == list(run.encode(coil, rank=2, encoder=encoder))
    np.testing.assert_allclose(run.decode(codes.to_numpy()), coil, atol=1e-3)
