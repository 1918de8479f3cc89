"""Shards, merged, are the run that one command would have made."""

import json
import shutil

import numpy as np
import pytest
from helpers import SMALL_FLAGS, SMALL_SCAN, Recorder, cli, refusal, refused, rings, same_run

import dimscan
from dimscan.settings import ScanSettings, Shard


@pytest.fixture(scope="module")
def made(table, tmp_path_factory):
    """Three shards. The first is from the command line, which names its input from where it is."""
    home = tmp_path_factory.mktemp("shards")
    flags = ["-o", home / "1", *SMALL_FLAGS, "--shard", "1/3"]
    first = cli("scan", table.name, *flags, "--no-report", cwd=table.parent)
    assert "dimscan merge" in first.stdout
    for number in (2, 3):
        assert (
            dimscan.scan(table, home / f"{number}", report=False, **SMALL_SCAN, shard=f"{number}/3")
            is None
        )
    return home


@pytest.fixture
def shards(made, tmp_path):
    return [shutil.copytree(made / name, tmp_path / name) for name in "123"]


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize("count", [1, 4, 7, 50])
def test_shares_cover_the_grid_once_and_evenly(count):
    settings = ScanSettings(depths=(2, 4), points=13)
    shares = [Shard(number + 1, count).of_grid(settings) for number in range(count)]
    assert sorted(point for share in shares for point in share) == sorted(settings.grid)
    assert np.ptp([len(share) for share in shares]) <= 1


def test_merged_shards_are_the_serial_run(shards, serial_run, tmp_path):
    merged = cli("merge", *shards[::-1], "-o", tmp_path / "run", "--no-report")
    assert merged.returncode == 0, merged.stderr
    assert "Training" not in merged.stderr
    same_run(run := dimscan.load(tmp_path / "run"), serial_run)
    for name in ("manifest.json", "basis.safetensors", "excerpt.safetensors"):
        assert (run.path / name).read_bytes() == (serial_run.path / name).read_bytes()


def test_merging_needs_no_input(shards, serial_run, tmp_path):
    gone = [str(tmp_path / "gone.npy")]
    edit(shards[0] / "shard.json", lambda record: record["inputs"][0].update(paths=gone))
    run = dimscan.merge(shards, tmp_path / "run", report=False, progress=(heard := Recorder()))
    same_run(run, serial_run)
    assert any("gone.npy has changed or moved" in line for line in heard.warnings)


@pytest.mark.slow
def test_a_target_folds_and_repeats_are_merged_too(rng, tmp_path):
    frame = rings(rng, 300)
    options = SMALL_SCAN | {"points": 2, "steps": 200, "target": "zone", "folds": 2, "repeats": 2}
    dimscan.scan(frame, tmp_path / "shard", report=False, **options, shard="1/1")
    run = dimscan.merge(
        tmp_path / "shard", tmp_path / "run", report=False, progress=(heard := Recorder())
    )
    same_run(run, dimscan.scan(frame, run.path, report=False, **options, progress=heard))
    assert heard.total is None  # neither had anything to train


def test_what_is_missing_is_named(shards, tmp_path, capsys):
    output = ["-o", tmp_path / "run"]
    assert "Missing shards: 1/3, 3/3." in refusal(capsys, "merge", shards[1], *output)
    assert "are both shard 2/3" in refusal(capsys, "merge", *shards, shards[1], *output)
    assert "is not a shard" in refusal(capsys, "merge", *shards, tmp_path / "absent", *output)
    (shards[0] / "rows.safetensors").write_bytes(b"cut short")
    assert "Run shard 1 again" in refusal(capsys, "merge", *shards, *output)
    next(shards[2].glob("fits/*")).write_bytes(b"cut short")
    assert f"Shard 3/3 in {shards[2]} lacks 1 of" in refusal(capsys, "merge", *shards, *output)
    (shards[1] / "shard.json").unlink()
    assert "unfinished or damaged" in refusal(capsys, "merge", *shards, *output)
    assert not (tmp_path / "run").exists()


class Stop(Recorder):
    def begin(self, label, total, done=0.0):
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "seed is 0 in one and 1 in the other"),
        ({"shard": "3/4"}, "number of shards is 3 in one and 4"),
        ({"tolerance": 0.02}, "tolerance is None in one and 0.02"),
        ({"repeats": 2}, "repeats is 1 in one and 2"),
        ({"exclude": "x3"}, "their data differ"),
    ],
)
def test_shards_of_another_scan_are_refused(table, shards, tmp_path, change, cause):
    with pytest.raises(KeyboardInterrupt):
        dimscan.scan(
            table,
            tmp_path / "other",
            report=False,
            **SMALL_SCAN | {"shard": "3/3"} | change,
            progress=Stop(),
        )
    with refused(cause):
        dimscan.merge([*shards[:2], tmp_path / "other"], tmp_path / "run", report=False)
    assert not (tmp_path / "run").exists()


def test_a_shards_folder_is_its_own(table, shards, serial_run):
    with refused("is shard 1/3 of a scan"):
        dimscan.load(shards[0])
    for shard in ("2/3", None):
        with refused("it is shard 1/3"):
            dimscan.scan(table, shards[0], report=False, **SMALL_SCAN, shard=shard)
    with refused("it is shard 1/3"):
        dimscan.merge(shards, shards[0], report=False)
    with refused("it is a whole run"):
        dimscan.scan(table, serial_run.path, report=False, **SMALL_SCAN, shard="1/3")


@pytest.mark.parametrize("text", ["0/3", "4/3", "3", "/3", "a/b", "-1/3", "1/0", "1/3/5", ""])
def test_a_shard_that_is_not_i_of_n_is_refused(table, tmp_path, capsys, text):
    assert "I counts from 1" in refusal(capsys, "scan", table, "-o", tmp_path, f"--shard={text}")
