"""Which of NumPy's warnings reach a user, and which fail a test."""

import ctypes
import subprocess
import sys

import numpy as np
import pytest

from dimscan.models.linear import pca_model

SIGNALLING_NAN = 0x7F800001  # in float32


class Filler(ctypes.Structure):
    _fields_ = [("words", ctypes.c_uint32 * 16384)]


def encode(rows, axis):
    return pca_model(np.array([axis], np.float32)).encode(np.array(rows, np.float32), 1)


def encode_over_stale_nans():
    """A structure that is passed by value stays on the C stack, where the next call finds it."""
    filler = Filler((SIGNALLING_NAN,) * 16384)
    ignore = ctypes.CFUNCTYPE(None, Filler)(lambda filler: None)
    for columns in range(1, 10):
        for rows in range(1, 10):
            ignore(filler)
            assert (encode(np.ones((rows, columns)), np.ones(columns)) == columns).all()


def test_stale_memory_under_a_product_fails_no_test():
    encode_over_stale_nans()


def test_a_product_that_overflows_still_fails_a_test():
    with pytest.raises(RuntimeWarning, match="overflow"):
        encode([[3e38, 3e38]], [2, 2])


def test_a_user_hears_of_their_own_invalid_products_and_not_of_ours():
    script = (
        f"import numpy, runpy; ours = runpy.run_path({__file__!r})\n"
        "ours['encode_over_stale_nans'](); ours['encode']([[numpy.inf, 1]], [0, 1])\n"
        "numpy.array([[numpy.inf, 1]]) @ numpy.array([0.0, 1])"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    heard = [line for line in ran.stderr.splitlines() if "RuntimeWarning" in line]
    assert heard == ["<string>:3: RuntimeWarning: invalid value encountered in matmul"]
