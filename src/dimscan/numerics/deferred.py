"""SciPy's functions, imported on their first call: that takes longer than to read a small table."""

from pkgutil import resolve_name
from typing import Any


def _deferred(name: str) -> Any:
    return lambda *args, **keywords: resolve_name(f"scipy.{name}")(*args, **keywords)


csr_array = _deferred("sparse:csr_array")
gammaln, xlogy = _deferred("special:gammaln"), _deferred("special:xlogy")
softmax, log_softmax = _deferred("special:softmax"), _deferred("special:log_softmax")
