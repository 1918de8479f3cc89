"""Tables in which some fold lacks what the whole has."""

import numpy as np
import pandas as pd
import pytest
from helpers import Recorder, instant

from dimscan.datasets.synthetic import curved


def table_of(group):
    """`local` varies in that one of ten groups, and is 0 in the others."""
    values = pd.DataFrame(curved(200, 2, 6, 0.02, seed=0), columns=list("abcdef"))
    groups, local = np.arange(200) // 20, np.random.default_rng(0).normal(size=200)
    return values.assign(local=local * (groups == group), site=[f"g{n}" for n in groups])


@pytest.mark.parametrize("group", [0, 4])
def test_a_kept_column_may_vary_in_one_group_alone(group, tmp_path):
    table = table_of(group)
    run = instant(table, tmp_path, group="site", scale="center", encoder="columns", keep="local")
    assert np.isfinite(run.summary["curves"]["best"]).all()
    codes = run.encode(table, rank=3, progress=Recorder())
    np.testing.assert_allclose(codes["local"], table["local"], atol=1e-5)


def test_a_target_that_varies_in_one_group_alone_gets_one_split(tmp_path):
    summary = instant(table_of(2)[:120], tmp_path, group="site", target=["local", "a"]).summary
    assert (summary["folds"], summary["trained_rows"]["delivered"]) == (None, 120)


def test_a_report_leaves_out_the_kinds_that_stop_short_of_the_rank(rng, tmp_path):
    run = instant(rng.normal(size=(24, 40)), tmp_path, rank=23)
    assert len(run.summary["curves"]["columns"]) <= 23
    assert "--encoder columns --rank" not in run.report().read_text()
