"""How many variables does a data set need, at the error that you can tolerate?

The names in `__all__` and the command line are the public interface. The modules are internal.
"""

import importlib
import warnings
from typing import TYPE_CHECKING, Any

from dimscan.errors import DimscanError, InputError
from dimscan.progress import Progress
from dimscan.store.legacy import register_pickled_modules

if TYPE_CHECKING:
    from dimscan.cli.terminal import TerminalProgress
    from dimscan.estimator import EffectiveClassifier, EffectiveRegressor, EffectiveVariables
    from dimscan.explain.explanation import Explanation
    from dimscan.intake.inspection import inspect
    from dimscan.run.run import Run
    from dimscan.run.verbs import fit, load, merge, scan

# With AVX-512, OpenBLAS 0.3.31 lets stale stack memory into lanes that it then discards. So a right
# product of five float32 columns with a vector raises this flag now and then. A product that is
# truly invalid needs an infinity first, and the overflow that makes one still warns.
warnings.filterwarnings(
    "ignore", "invalid value encountered in matmul", RuntimeWarning, r"dimscan\."
)

register_pickled_modules()

__version__ = "0.1.0"
__all__ = [
    "DimscanError",
    "EffectiveClassifier",
    "EffectiveRegressor",
    "EffectiveVariables",
    "Explanation",
    "InputError",
    "Progress",
    "Run",
    "TerminalProgress",
    "fit",
    "inspect",
    "load",
    "merge",
    "scan",
]

_MODULES = {
    "EffectiveClassifier": "estimator",
    "EffectiveRegressor": "estimator",
    "EffectiveVariables": "estimator",
    "Explanation": "explain.explanation",
    "Run": "run.run",
    "TerminalProgress": "cli.terminal",
    "inspect": "intake.inspection",
}


def __getattr__(name: str) -> Any:
    """Import the verbs on first use, so that `dimscan --help` loads no numerical library."""
    if name not in __all__:
        raise AttributeError(f"module 'dimscan' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dimscan.{_MODULES.get(name, 'run.verbs')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
