import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dimscan.methods.network.engine.loop import DeviceRows, Draw, alias_table, bits_at, key_of
from dimscan.numerics.rows import Rows

SIZES = st.one_of(st.sampled_from([0.0, 0.1, 0.5, 1.0, 1.5, 2.0]), st.floats(1e-9, 1e3))


@given(st.lists(SIZES, min_size=1, max_size=40).filter(any))
def test_an_alias_table_gives_each_row_exactly_its_weight(sizes):
    weights = np.array(sizes) / sum(sizes)
    chances, aliases = alias_table(weights)
    assert np.all((chances >= 0) & (chances <= 1))
    shares = (chances + np.bincount(aliases, 1 - chances, len(weights))) / len(weights)
    np.testing.assert_allclose(shares, weights, atol=1e-12)


def draws(weights, steps):
    device_rows = DeviceRows.of(Rows(np.zeros((len(weights), 1), np.float32), np.array(weights)))
    return jax.vmap(lambda step: Draw.of(bits_at(step, key_of(0), 2), device_rows))(
        jnp.arange(steps)
    )


def test_rows_are_drawn_in_proportion_to_weight():
    weights = np.array([0.0, 0.5, 0.0, 0.3, 0.2])
    chosen = draws(weights, 200).chosen
    assert chosen.shape == (200, 256)
    shares = np.bincount(np.ravel(chosen)) / chosen.size
    assert np.all(np.abs(shares - weights) <= 4 * np.sqrt(weights / chosen.size))


def test_noise_is_normal_and_unrelated_to_other_steps_latents_and_rows():
    chosen, noise = map(np.asarray, draws([0.5, 0.5], 200))
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-3
    for first, second in [(noise[1:], noise[:-1]), noise.swapaxes(0, 1), (noise[:, 0], chosen)]:
        assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 4 / np.sqrt(first.size)
