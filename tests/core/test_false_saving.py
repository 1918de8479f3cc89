"""Mixtures of independent sources are linear, however skewed, and so must save no variable."""

import numpy as np
import pytest

import dimscan
from dimscan.core.data import SplitData
from dimscan.core.fit import fit
from dimscan.core.search import Goal
from dimscan.methods.network.method import NetworkMethod
from dimscan.methods.registry import METHODS
from dimscan.numerics.pca import unmixing
from dimscan.settings import FitSettings

SOURCES = {
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "gamma": lambda rng, shape: rng.gamma(0.5, size=shape),
    "pareto": lambda rng, shape: rng.pareto(3, shape),
    "student": lambda rng, shape: rng.standard_t(3, shape),
    "zero-inflated": lambda rng, shape: rng.exponential(size=shape) * (rng.random(shape) < 0.3),
    "uniform": lambda rng, shape: rng.random(shape),
}


def mixed(sources, rng, noise=0.0):
    values = sources @ rng.normal(size=(sources.shape[1], 2 * sources.shape[1]))
    return values + noise * values.std(axis=0) * rng.normal(size=values.shape)


def without_networks(values):
    rows = np.split(np.arange(len(values)), [len(values) * 6 // 10, len(values) * 8 // 10])
    methods = [each for each in METHODS.values() if each is not NetworkMethod]
    return fit(SplitData.of(values, rows), Goal(FitSettings(effort="quick"), methods, checks=()))


@pytest.mark.parametrize("kind", SOURCES)
def test_unmixing_finds_each_source(kind, rng):
    """Any consistent estimate errs by a few times 1/√n in each of a source's four other weights."""
    sources = SOURCES[kind](rng, (1000, 5))
    found = (values := mixed(sources, rng)) @ unmixing(values)
    assert found.shape == sources.shape
    assert np.abs(np.corrcoef(sources.T, found.T)[:5, 5:]).max(axis=1).min() > 0.98


def test_unmixing_copes_with_two_distinct_rows_and_with_one():
    assert np.isfinite(turn := unmixing(np.repeat(np.eye(2, 3), 5, axis=0))).all()
    assert turn.shape == (3, 1)
    assert unmixing(np.ones((10, 3))).shape == (3, 0)


@pytest.mark.parametrize(("count", "rows", "noise"), [(3, 600, 0.0), (5, 1500, 0.03)])
@pytest.mark.parametrize("kind", SOURCES)
def test_no_kind_of_variable_gains_on_a_mixture_of_sources(kind, count, rows, noise, rng):
    summary = without_networks(mixed(SOURCES[kind](rng, (rows, count)), rng, noise)).summary
    assert set(summary.best.models[:count]) == {summary.nested_model} == {"pca"}
    # On the training rows no linear decoder can beat PCA. On others it can, by a little luck.
    assert (summary.curves["columns"].errors[:count] > 0.8 * summary.pca.errors[:count]).all()


@pytest.mark.parametrize("kind", ["exponential", "uniform"])
def test_a_curve_through_such_sources_still_saves_variables(kind, rng):
    sources = SOURCES[kind](rng, (1500, 2))
    bent = np.column_stack([sources, np.sqrt(sources.prod(axis=1)), np.cos(2 * sources[:, 0])])
    summary = without_networks(mixed(bent / bent.std(axis=0), rng)).summary
    assert summary.best.count(0.01) == 2 < summary.pca.count(0.01)
    assert summary.curves["columns"].count(0.01) < summary.pca.count(0.01)


@pytest.mark.slow
def test_no_network_gains_on_a_mixture_of_sources(rng, tmp_path):
    run = dimscan.fit(mixed(rng.lognormal(size=(3000, 4)), rng), tmp_path / "run", effort="quick")
    assert run.summary["curves"]["best"][:4] == run.summary["curves"]["pca"][:4]
    assert any(each["fit"].startswith("network") for each in run.summary["rejected"])
