"""Whether there is a GPU, and the environment in which a worker meets JAX."""

import functools
import hashlib
import importlib.util
import os
import platform
import subprocess
import sys
from pathlib import Path

import platformdirs

from dimscan.errors import InputError
from dimscan.messages import Message
from dimscan.settings import Device

_ONE_THREAD = {
    "JAX_ENABLE_X64": "0",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
}
_ON_CPU = {"JAX_PLATFORMS": "cpu", "PJRT_NPROC": "1"}  # the second sizes XLA's thread pools
_ON_GPU = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # JAX would take three quarters of its memory
    # loky would restart a worker that grows by 300 MB, and this one holds the fits in training.
    "LOKY_MAX_MEMORY_LEAK_SIZE": str(1 << 50),
}
_CACHE_BYTES = 256 << 20


def uses_gpu(device: Device) -> bool:
    found = device != "cpu" and _has_gpu()
    if device == "gpu" and not found:
        raise InputError(Message("{--device:gpu} found no GPU that JAX can use. "), _gpu_advice())
    return found


def _gpu_advice() -> Message:
    if sys.platform == "darwin":
        return Message("JAX has no supported way to use a Mac's GPU. Give {--device:cpu}.")
    if sys.platform == "win32":
        return Message(
            "JAX uses an NVIDIA card only under Linux: run dimscan in WSL2, or give {--device:cpu}."
        )
    return Message(
        'For an NVIDIA card, add the extra dimscan[cuda] with: pip install "jax[cuda12]". Or give '
        "{--device:cpu}."
    )


def require_jax() -> None:
    if importlib.util.find_spec("jax") is not None:
        return
    cause = "which is not installed. Add it with: pip install jax optax"
    if (sys.platform, platform.machine()) == ("darwin", "x86_64"):
        cause = (
            "which has no version for an Intel Mac. Train on another machine, or on Apple silicon "
            "use a Python for arm64"
        )
    raise InputError.of(
        "Training networks needs JAX, {cause}. A fit with {--effort:instant} works without it.",
        cause=cause,
    )


def environment(gpu: bool) -> dict[str, str]:
    """What a worker adds to the environment that it inherits."""
    defaults = _cache() | (_ON_GPU if gpu else {})
    unset = {name: value for name, value in defaults.items() if name not in os.environ}
    return unset | _ONE_THREAD | ({} if gpu else _ON_CPU)


@functools.cache
def _has_gpu() -> bool:
    """Asked in a process of its own, so that this one holds neither JAX nor the card."""
    if importlib.util.find_spec("jax_plugins") is None:
        return False
    asked = [sys.executable, "-c", "import jax; jax.devices('gpu')"]
    return subprocess.run(asked, env=os.environ | _ON_GPU, capture_output=True).returncode == 0


def _cache() -> dict[str, str]:
    """Compiled code is kept between runs, by kind of processor: a cluster's nodes share a home."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ or os.environ.get("DIMSCAN_NO_CACHE"):
        return {}
    folder = platformdirs.user_cache_path("dimscan") / "compiled" / _processor()
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError:
        return {}
    if not os.access(folder, os.W_OK):
        return {}
    return {
        "JAX_COMPILATION_CACHE_DIR": str(folder),
        "JAX_COMPILATION_CACHE_MAX_SIZE": str(_CACHE_BYTES),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1",
    }


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    features = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    return hashlib.sha256(f"{platform.machine()} {features}".encode()).hexdigest()[:12]
