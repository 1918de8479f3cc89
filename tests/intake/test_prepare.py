"""Splits and scaling."""

import numpy as np
import pytest
from helpers import refused
from hypothesis import given
from hypothesis import strategies as st

from dimscan.columns.scaling import extremes, fit_scaler
from dimscan.columns.transforms import Transforms
from dimscan.intake.dataset import Dataset
from dimscan.intake.prepare import prepare
from dimscan.intake.splits import split
from dimscan.numerics.rows import Rows

seeds = st.integers(0, 2**32 - 1)


def dataset_of(values, **more):
    return Dataset(values, tuple("abcdefgh"[: values.shape[1]]), **more)


def parts_of(drawn):
    return drawn.train, drawn.validation, drawn.test


@given(seeds, st.integers(20, 60), st.integers(0, 300))
def test_a_split_is_a_partition_that_keeps_duplicates_together(seed, distinct, repeats):
    rng = np.random.default_rng(seed)
    identity = rng.permutation(np.append(np.arange(distinct), rng.integers(0, 3, repeats)))
    values = rng.normal(size=(distinct, 3))[identity]
    parts = parts_of(split(dataset_of(np.asfortranarray(values)), seed))
    assert sorted(np.concatenate(parts)) == list(range(len(values)))
    assert all(len(part) for part in parts)
    assert sum(len(set(identity[part])) for part in parts) == distinct


def test_the_seed_alone_decides_a_row_split(rng):
    values = rng.normal(size=(100, 2))
    test = split(dataset_of(values), 3).test.tolist()
    assert test == split(dataset_of(-7 * values), 3).test.tolist()
    assert test != split(dataset_of(values), 4).test.tolist()


@given(seeds)
def test_no_block_lies_on_both_sides_of_a_split(seed):
    rng = np.random.default_rng(seed)
    positions = rng.uniform(-2500, 2500, (3000, 2))
    drawn = split(dataset_of(rng.normal(size=(3000, 1)), positions=positions), seed)
    train, validation, test = ({*map(tuple, positions[part] // 500)} for part in parts_of(drawn))
    assert len(train) + len(validation) + len(test) == len(train | validation | test) == 100
    assert abs(len(validation) - len(test)) <= 1
    assert 2100 <= len(drawn.train) < 2100 + 60  # one block holds about 30


def test_too_few_distinct_rows_are_refused_with_the_minimum(rng):
    with refused(r"19 distinct.*at least 20"):
        split(dataset_of(np.repeat(rng.normal(size=(19, 2)), 5, axis=0)), 0)


def test_scaling_is_weighted_and_from_training_rows_alone(rng):
    values, weights = rng.normal(3, [1, 50], (400, 2)), rng.uniform(0.1, 1, 400)
    prepared = prepare(dataset_of(values, weights=weights), 0, standardise=True)
    train = prepared.data.parts.train
    np.testing.assert_allclose(train.weights @ train.values, 0, atol=1e-7)
    np.testing.assert_allclose(train.weights @ train.values**2, 1, rtol=1e-6)

    drawn = split(dataset_of(values), 0)
    values[np.append(drawn.validation, drawn.test)] += 100
    shifted = prepare(dataset_of(values, weights=weights), 0, standardise=True)
    np.testing.assert_array_equal(shifted.data.parts.train.values, train.values)


def test_centring_keeps_the_features_in_proportion(rng):
    values = rng.normal(0, [1e-9, 3e-9], (20_000, 2))
    train = prepare(dataset_of(values), 0, standardise=False).data.parts.train
    np.testing.assert_allclose(train.values.var(axis=0), [0.2, 1.8], rtol=0.05)


def test_a_large_offset_changes_nothing(rng):
    values = rng.normal(size=(200, 3))
    plain, offset = (
        prepare(dataset_of(v), 0, True).data.parts.test for v in (values, values + 1e7)
    )
    np.testing.assert_allclose(offset.values, plain.values, atol=1e-6)


@pytest.mark.parametrize(("level", "jitter"), [(0, 0), (0.1, 0), (1e8, 1e-8)])
def test_a_constant_column_is_left_out_with_a_notice(rng, level, jitter):
    constant = level + jitter * rng.choice([-1, 0, 1], (200, 1))
    prepared = prepare(dataset_of(np.hstack([rng.normal(size=(200, 2)), constant])), 0, True)
    assert prepared.data.describe()["features"] == ["a", "b"]
    assert prepared.provenance.warnings[0] == "Columns left out (constant in the training rows): c."
    assert prepared.data.basis.scaler.mean[2] == pytest.approx(level)


def test_a_held_out_value_beyond_float32_is_named(rng):
    values = rng.normal(size=(200, 2))
    values[split(dataset_of(values), 0).test[0], 1] = 1e25
    with refused(r'"b" has a value .* --nodata 1e\+25'):
        prepare(dataset_of(values), 0, True)


def test_a_bounded_sample_keeps_the_weighted_mean(rng):
    values = np.arange(1000.0)[:, None]
    rows = Rows(values, values[:, 0] / values.sum())
    sample = rows.sample(100, rng)
    assert len(sample.values) == 100
    assert sample.weights @ sample.values == pytest.approx(rows.weights @ values, rel=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_a_runs_own_rows_are_never_out_of_its_range(seed):
    values = np.random.default_rng(seed).standard_cauchy((60, 30))
    names = tuple(map(str, range(30)))
    scaler = prepare(Dataset(values, names), seed, True).data.basis.scaler
    assert not scaler.doubts(extremes(values), names)
    assert scaler.doubts(extremes(10 * values), names)


def test_a_long_table_is_scaled_by_the_weighted_moments_of_the_cells_that_it_has(rng):
    values, weights = 1e6 + rng.normal(size=(50_001, 9)).cumsum(axis=0), rng.random(50_001)
    values[rng.random(values.shape) < 0.1] = values[:20_000, 0] = np.nan
    scaler = fit_scaler(values, weights, np.arange(len(values)), Transforms(), True)
    cells = np.ma.masked_invalid(values)
    mean = np.ma.average(cells, 0, weights)
    np.testing.assert_allclose(scaler.mean, mean, 1e-12)
    np.testing.assert_allclose(scaler.scale**2, np.ma.average((cells - mean) ** 2, 0, weights))
    np.testing.assert_array_equal(scaler.ends, [cells.min(axis=0), cells.max(axis=0)])
