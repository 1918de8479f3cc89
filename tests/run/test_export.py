"""onnxruntime beside `encode` and `decode`."""

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from helpers import Recorder, cli, relative_error, small_fit
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

import dimscan


def infer(path, values):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    (given,), (result,) = session.get_inputs(), session.get_outputs()
    assert given.type == result.type == "tensor(float)"
    return session.run(None, {given.name: np.asarray(values, np.float32)})[0]


def assert_same(run, values, folder, codes_within=2e-5, rows_within=2e-5, **which):
    """To the last bit of the result, and the rounding of the float32 sums inside a model."""
    encoder, decoder = run.export(folder, progress=Recorder(), **which)
    values = values.astype(np.float32)
    codes = run.encode(values, progress=Recorder(), **which).astype(np.float32)
    rebuilt = run.decode(codes, progress=Recorder()).to_numpy()
    for found, expected, within in (
        (infer(encoder, values), codes.to_numpy(), codes_within),
        (infer(decoder, codes), rebuilt, rows_within),
    ):
        np.testing.assert_array_equal(np.isnan(found), np.isnan(expected))
        allowed = within * np.nanstd(expected, axis=0) + 2.0**-23 * np.abs(expected)
        assert not np.any(np.abs(found - expected) > allowed)


def last_within(run):
    """A score is a float32 sum over a whole row, of which the last has a tiny share."""
    return 8 * 2.0**-23 / run.summary["curves"]["pca"][-2] ** 0.5


@pytest.mark.parametrize("which", [{"rank": 2, "nested": True}, {"rank": 19, "nested": True}])
def test_nested_variables_run_the_same(sheet, sheet_run, tmp_path, which):
    """Radial functions nearly cancel, and `decode` and the graph each round their sum in float32.

    That rounding must be under a hundredth of what the model misses.
    """
    missed = sheet_run.summary["curves"]["ordered"][which["rank"]] ** 0.5
    within = {"codes_within": last_within(sheet_run), "rows_within": 2e-5 + missed / 100}
    assert_same(sheet_run, sheet[1], tmp_path, **within, **which)


def test_so_does_pca(sheet, sheet_run, tmp_path):
    assert_same(sheet_run, sheet[1], tmp_path, codes_within=last_within(sheet_run), rank=20)


@pytest.mark.parametrize("rank", [1, 2, 4])
def test_a_projection_has_the_same_error(sheet, sheet_run, tmp_path, rank):
    """Where two codes rebuild a row equally well, rounding decides whether a step is kept."""
    # One projected variable tears about 5% of a sheet, so rounding decides whether it is chosen.
    kinds = ("projected", "weights") if rank == 1 else "network"
    assert sheet_run.summary["chosen"]["best"][rank].startswith(kinds)
    values = sheet[1].astype(np.float32)
    codes = sheet_run.encode(values, rank=rank, progress=Recorder()).to_numpy()
    found = infer(sheet_run.export(tmp_path, rank=rank, progress=Recorder())[0], values)
    assert np.quantile(np.abs(found - codes) / codes.std(axis=0), 0.98) < 1e-3
    own, expected = (
        relative_error(sheet_run, values, sheet_run.decode(each).to_numpy())
        for each in (found, codes)
    )
    assert own == pytest.approx(expected, rel=1e-3)


def test_so_do_the_variables_of_a_linear_tail(sheet, instant_run, tmp_path):
    # They are a residual of about 1% scaled to unit variance, and its rounding with it.
    assert instant_run.summary["chosen"]["best"][12] != "pca"
    assert_same(instant_run, sheet[1], tmp_path, codes_within=1e-3, rank=12)


@pytest.mark.parametrize("rank", [1, 3])
def test_a_scan_runs_the_same(surface, surface_run, tmp_path, rank):
    assert surface_run.summary["chosen"]["best"][rank] != "pca"
    assert_same(surface_run, surface, tmp_path, rank=rank)


@pytest.mark.parametrize("rank", [1, 2, 7])
def test_transforms_constants_and_gaps_are_inside_the_graphs(rng, tmp_path, rank):
    table = pd.DataFrame(
        {
            "flat": 7.0,
            "rain": rng.poisson(2, 100),
            "aspect": rng.uniform(-180, 180, 100),
            "mass": rng.lognormal(0, 2, 100),
            "hour": rng.uniform(0, 24, 100),
            "height": 1000 + rng.normal(size=100),
        }
    )
    angles = {"aspect": 360, "hour": 24}
    run = small_fit(table, tmp_path / "run", log=["rain", "mass"], periodic=angles, missing="drop")
    table.loc[3, "mass"] = table.loc[5, "flat"] = np.nan
    assert_same(run, table, tmp_path / "model", rank=rank)


def test_the_command_writes_graphs_that_name_their_columns_and_take_any_rows(instant_run, tmp_path):
    assert cli("export", instant_run.path, "--tolerance", "1%", "--onnx", tmp_path).returncode == 0
    session = onnxruntime.InferenceSession(tmp_path / "encoder.onnx")
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["features"]) == dimscan.load(instant_run.path).summary["features"]
    assert json.loads(metadata["codes"]) == ["z1", "z2"]
    for rows in (0, 1, 1000):
        assert infer(tmp_path / "encoder.onnx", np.ones((rows, 20))).shape == (rows, 2)
        assert infer(tmp_path / "decoder.onnx", np.ones((rows, 2))).shape == (rows, 20)


def test_a_feature_too_fine_for_float32_is_named(rng, tmp_path):
    table = pd.DataFrame({"stamp": 1e9 + rng.normal(size=60), "size": rng.normal(size=60)})
    small_fit(table, tmp_path / "run").export(
        tmp_path / "m", rank=1, progress=(heard := Recorder())
    )
    assert "stamp" in heard.warnings[0]
    assert "size" not in heard.warnings[0]


@pytest.mark.parametrize(("log", "has_float64"), [((), False), (["size"], False), (["far"], True)])
def test_float64_is_only_for_a_logarithm_that_needs_it(rng, tmp_path, log, has_float64):
    table = pd.DataFrame({"far": 1e5 + rng.normal(size=60), "size": rng.lognormal(size=60)})
    assert_same(small_fit(table, tmp_path / "run", log=log), table, tmp_path, rank=2)
    for name in ("encoder.onnx", "decoder.onnx"):
        assert (onnx.TensorProto.DOUBLE in types_in(tmp_path / name)) == has_float64


@pytest.mark.parametrize("rank", [1, 2])
def test_projections_and_networks_are_all_float32(sheet_run, tmp_path, rank):
    for path in sheet_run.export(tmp_path, rank=rank, progress=Recorder()):
        assert onnx.TensorProto.DOUBLE not in types_in(path)


def types_in(path):
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    return {each.type.tensor_type.elem_type for each in graph.value_info}


def test_levels_are_exact_where_products_are_rounded_to_tf32(rng, tmp_path):
    """As on CUDA, where a product's factors keep 10 bits: 90210 would become 90240."""

    class MatMul(OpRun):
        def _run(self, *factors):
            left, right = (((x.view(np.int32) + 0x1000) & ~0x1FFF).view(x.dtype) for x in factors)
            return (left @ right,)

    codes = rng.choice([90210, 90211, 10001], 200)
    frame = pd.DataFrame({"a": rng.normal(size=200), "zip": codes})
    run = small_fit(frame, tmp_path / "run", categories="zip", encoder="pca")
    run.export(tmp_path / "onnx", rank=3, progress=Recorder())
    values = frame.to_numpy(np.float32)
    for name in ("encoder", "decoder"):
        graph = ReferenceEvaluator(onnx.load(tmp_path / f"onnx/{name}.onnx"), new_ops=[MatMul])
        (values,) = graph.run(None, {graph.input_names[0]: values})
    assert 1e-6 < np.abs(values[:, 0] - frame.a).max() < 0.01
    np.testing.assert_array_equal(values[:, 1], codes)
