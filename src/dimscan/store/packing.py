"""The two forms of a run's files: strict JSON, and arrays with their facts and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

RUN, _CHECKSUM = "run", "sha256"
Json = dict[str, Any]


def strict_json(content: Json) -> bytes:
    # `default` serves the NumPy scalars that a caller may give as settings.
    text = json.dumps(content, indent=1, allow_nan=False, default=lambda scalar: scalar.item())
    return f"{text}\n".encode()


def pack(arrays: dict[str, Any], facts: dict[str, Any], run: str | None = None) -> bytes:
    """`run` is the mark of the run that it belongs to."""
    facts = facts | {RUN: run} if run else facts
    # safetensors writes an array's memory as it lies, whatever its strides say.
    ordered = {name: np.array(value, order="C") for name, value in arrays.items()}
    checked = {**facts, _CHECKSUM: _checksum(ordered, facts)}
    return safetensors.numpy.save(ordered, {"facts": json.dumps(checked, allow_nan=False)})


def unpack(path: Path) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """The arrays and the facts, or None if the file is missing or damaged."""
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 - no mapping
            facts = json.loads((file.metadata() or {})["facts"])
    except (safetensors.SafetensorError, OSError, KeyError, ValueError):
        return None
    stored = facts.pop(_CHECKSUM, None)
    return (arrays, facts) if stored in (None, _checksum(arrays, facts)) else None


def _checksum(arrays: dict[str, Any], facts: dict[str, Any]) -> str:
    """A changed weight would otherwise give wrong codes, and no error."""
    digest = hashlib.sha256(json.dumps(facts).encode())
    for name in sorted(arrays):
        digest.update(name.encode())
        digest.update(arrays[name].reshape(-1).view(np.uint8).data)  # without a copy
    return digest.hexdigest()
