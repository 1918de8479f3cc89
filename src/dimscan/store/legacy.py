"""All that is known of earlier releases: how their folders and their pickles become today's.

Their files are never changed. Adding a key needs no new format version, but changing the meaning of
one does. `import dimscan` runs this, so it loads NumPy only when that is needed.
"""

import inspect
import json
import shutil
import sys
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from dimscan.messages import Message
from dimscan.settings import SETTINGS

Json = dict[str, Any]
FORMAT_VERSION = 1
EARLIER = "earlier"  # where a run's old files go
DEFAULTS = Message(
    "an earlier release began it, whose defaults were {--missing:drop}, {--outliers:keep}, "
    "{--nodata:none} and at times {--split:rows}"
)
_FILES = ["summary.json", "superseded.json", "fit.nc", "scan.nc", "report.html", "figures"]
_FILES += ["basis.safetensors", "excerpt.safetensors", "fits", "folds", "repeats", "explain"]
_SQUARED = {"losses": ["squared"], "error": "mean squared error", "total": "variance"}
_CLASSES = {"losses": ["categorical"], "error": "cross-entropy", "total": "entropy"}

# The modules that their pickles name, and that are gone. One that moves must be added here.
_PICKLED = {
    "apply": "novelty select",
    "data": "dataset scaling targets transforms",
    "distortion": "base losses shares",
    "models": "autoencoder calibrated components count_factors distortion kept_columns "
    "kernel_decoder linear_variables network projection regression residual_regression variables",
    "stats": "gaussian",
}
_LOSSES = {
    "Squared": ("squared", ""),
    "Categorical": ("categorical", "prior"),
    "Categories": ("categories", "mean scale prior sizes weights"),
    "Counts": ("poisson", "mean scale prior depth dispersion"),
    "DispersedCounts": ("negative_binomial", "mean scale prior depth dispersion"),
}
_OF_SCALER = "mean scale varying low high"


# What they meant by the keys that they did not write.


def settings(stored: Json) -> Json:
    """So the default of a new setting must be what the releases before it did."""
    return dict(json.loads(json.dumps(asdict(SETTINGS[stored["kind"]]())))) | stored


def model_facts(name: str, facts: Json) -> Json:
    method = "regression" if "penalty" in facts else "network"
    return {"family": "pca_regression" if name == "pca" else method} | facts


def basis(arrays: Json, facts: Json) -> tuple[Json, Json]:
    import numpy as np

    if "pca_errors" not in arrays:  # of wide rows, the later components are the sample's alone
        modes, columns = arrays["pca_axes"].shape
        weights = arrays["pca_weights"][: modes if modes == columns else modes // 2]
        arrays = arrays | {"pca_errors": columns * np.maximum(1 - np.cumsum([0, *weights]), 0)}
    loss: Json = {"loss": "squared", "parameters": {}, "columns": None}
    if "targets/prior" in arrays:
        loss |= {"loss": "categorical", "parameters": {"prior": arrays["targets/prior"].tolist()}}
    return arrays, {"transforms": {}, "distortion": [loss]} | facts


def summary(stored: Json) -> Json:
    """With every key of today's."""
    task = stored.get("task")
    labels = {"pca": "PCA", "best": "dimscan"}
    if task:
        labels["linear"] = "Logistic" if task["classes"] else "Linear"
    elif stored["chosen"].get("nested") not in (None, "pca"):
        labels["ordered"] = "Nested"
    if "depths" in stored:
        labels["vae"] = "VAE, all depths"
    distortion = _CLASSES if task and task["classes"] else _SQUARED
    absent: Json = {"curve_labels": labels, "distortion": distortion, "findings": []}
    absent |= {"neighbours": None, "folds": None, "repeats": None, "weighted_by_area": False}
    absent |= {"unfinished": False, "column_sets": [], "forced_columns": [], "repeatability": {}}
    absent |= {"outlier_rows": [], "caveats": [], "holes": None, "signal": None, "empty_rows": 0}
    absent |= {"given": None, "cycles": 0}
    absent["trained_rows"] = dict.fromkeys(("delivered", "tested"), stored["rows"]["train"])
    reading = stored["reading"]
    kept = bool(stored.get("holes")) or reading.get("options", {}).get("missing") == "keep"
    absent |= {"tolerance": stored["settings"].get("tolerance")}
    return absent | stored | {"reading": {"keeps_holes": kept} | reading}


# Repeating the command of one of their runs.


def is_earlier(manifest: Json | None) -> bool:
    return manifest is not None and "run" not in manifest


def is_same_command(found: Json, wanted: Json) -> bool:
    """Of the same files with the same options, though today's defaults may give other rows."""
    old, new = (each.get("data", {}).get("reading", {}) for each in (found, wanted))
    alike = all(old.get(key) == new.get(key) for key in ("files", "options"))
    return is_earlier(found) and alike and bool(new.get("files"))


def must_start_again(found: Json, wanted: Json) -> bool:
    """Their fits searched in other ways. A scan's networks are the same as today's."""
    same_rows = found["data"]["fingerprint"] == wanted["data"]["fingerprint"]
    return is_earlier(found) and not (same_rows and wanted["settings"]["kind"] == "scan")


def is_answered(
    path: Path, found: Json | None, wanted: Json, repeats: int, folds: int | None
) -> bool:
    """Whether this folder holds a fit of theirs that has all that is wanted."""
    if not (found and is_earlier(found) and (path / "excerpt.safetensors").exists()):
        return False
    try:
        stored = summary(json.loads((path / "summary.json").read_bytes()))
    except (OSError, ValueError, LookupError):
        return False
    return bool(
        not stored["unfinished"]
        and stored["fingerprint"] == wanted["data"]["fingerprint"]
        and stored["settings"]["effort"] == wanted["settings"]["effort"]
        and folds in (None, stored["folds"] and stored["folds"]["count"])
        and repeats in (1, stored["repeats"] and len(stored["repeats"]["seeds"]))
    )


def set_aside(path: Path) -> None:
    """The manifest stays until it is replaced, so a move that is cut short is finished later."""
    (path / EARLIER).mkdir(exist_ok=True)
    shutil.copyfile(path / "manifest.json", path / EARLIER / "manifest.json")
    for name in _FILES:
        if (path / name).exists():
            (path / name).replace(path / EARLIER / name)


# Their pickled estimators, which held objects where today's hold arrays.


class _Record:
    """An object of a class that is gone: its attributes, or the `items` of a named tuple."""

    items: tuple[Any, ...]

    def __new__(cls, *items: Any) -> Self:
        record = super().__new__(cls)
        record.items = items
        return record


class _Module(ModuleType):
    def __getattr__(self, name: str) -> type[_Record]:
        if not name[0].isupper():
            raise AttributeError(name)
        return type(name, (_Record,), {})


def register_pickled_modules() -> None:
    for package, modules in _PICKLED.items():
        for name in (f"dimscan.{package}.{each}" for each in modules.split()):
            sys.modules[name] = _Module(name)


def estimator_state(kind: type, state: Json) -> Json:
    """As `Estimator.__getstate__` gives it. A parameter that is newer gets its default."""
    parameters = inspect.signature(kind).parameters.values()
    state = {
        each.name: each.default for each in parameters if each.default is not each.empty
    } | state
    if (codec := state.pop("_codec", None)) is None:
        return state
    codec, promise, novelty = vars(codec), state.pop("_promise", None), state.pop("_novelty", None)
    facts, weights, axes = _model(codec["model"])
    if "axes" in codec:  # the first release kept those apart
        facts, axes = facts | ({"inputs": len(codec["axes"])} if weights else {}), codec["axes"]
    fitted = {
        "version": 1,
        "rank": codec["rank"],
        "basis": _basis(codec, axes),
        "model": (facts, weights),
        "filler": codec.get("filler") and _filler(codec["filler"]),
        "mix": None,
        "origin": "",
        "refinement": None,
        "promise": promise and promise.items,
        "novelty": novelty and _fields(novelty, "rows ends axes variances limits held_out"),
        "code_ends": None,
    }
    return {"_features": None, "_names": None} | state | {"_fitted_model": fitted}


def _fields(record: Any, names: str, prefix: str = "") -> Json:
    return {prefix + name: vars(record)[name] for name in names.split()}


def _basis(codec: Mapping[str, Any], axes: Any) -> tuple[Json, Json]:
    import numpy as np

    scaler, targets = codec["scaler"], codec["targets"]
    axes = np.zeros((0, 0)) if axes is None else axes
    arrays = _fields(scaler, _OF_SCALER) | {"pca_axes": axes, "pca_weights": np.zeros(len(axes))}
    names, own = list(map(str, range(len(scaler.low)))), vars(scaler.transforms)
    weights = dict(zip(names, own.get("weights", ()), strict=False))
    transforms: Json = {"weights": weights, "categories": {}}
    for column, levels, *pooling in (each.items for each in own.get("categories", ())):
        keys = "levels", "declared", "ordered", "unpooled", "commonest_pooled"
        transforms["categories"][names[column]] = dict(zip(keys, (*levels, *pooling), strict=True))
    if depth := own.get("depth"):
        transforms["counts"] = dict(zip(("depth", "shares"), depth.items, strict=True))
    facts: Json = {"input_features": names, "transforms": transforms}
    if targets:
        arrays |= _fields(targets.scaler, _OF_SCALER, "targets/")
        arrays |= {} if targets.prior is None else {"targets/prior": targets.prior}
        facts["task"] = targets.task.items
    for loss, columns in (each.items for each in getattr(codec.get("distortion"), "groups", ())):
        kind, parameters = _LOSSES[type(loss).__name__]
        group = {"loss": kind, "parameters": _fields(loss, parameters), "columns": columns}
        facts.setdefault("distortion", []).append(group)
    return basis(arrays, facts)


def _filler(filler: Any) -> Json:
    """As `Filler.to_arrays` gives it."""
    gaussian = "mean axes variances"
    arrays = _fields(filler.start, gaussian, "start/") | {"origin": filler.origin}
    if filler.refinement:
        model, rank, misses, steps = filler.refinement[:4]
        _, weights, axes = _model(model)
        weights |= {"axes": axes, "rank": rank, "steps": steps}
        arrays |= _fields(misses, gaussian, "misses/")
        arrays |= {f"model/{name}": each for name, each in weights.items()}
    return arrays


def _model(model: Any) -> tuple[Json, Json, Any]:
    """Its facts and its weights as a run stores them, and any principal axes that it reads."""
    import numpy as np

    if model is None:  # the first release had none for PCA
        return {"family": "pca"}, {}, None
    kind, own = type(model).__name__, vars(model)
    facts, weights, axes = _model(model.model) if "model" in own else ({}, {}, own.get("axes"))
    if "decoder" in own:
        weights |= _fields(model.decoder, "metric centres coefficients slopes")
    if "further" in own:
        weights |= _fields(model.further, "whitening axes", "residual_")
    match kind:
        case "PCAModel":
            facts["family"] = "pca"
        case "LinearVariables":
            facts["family"], weights["weights"] = "linear_encoder", model.weights
        case "KeptColumns":
            facts["family"], weights["features"] = "columns", model.features
        case "CountFactors":
            facts["family"] = "count_factors"
            weights |= _fields(model, "loadings weights")
        case "RegressionModel":
            facts["family"] = "regression"
            weights["encoder.0"] = np.pad(model.weights, ((0, 1), (0, model.weights.shape[1])))
            weights["decoder.0"] = np.vstack([model.patterns, model.intercept])
            weights |= {"input_scale": model.spread, "kept": np.arange(model.rank)}
        case "NetworkModel" | "Model":
            facts["family"] = "network"
            for part in ("encoder", "decoder", "skip"):
                weights |= {f"{part}.{n}": x for n, x in enumerate(vars(model.autoencoder)[part])}
            weights |= _fields(model, "kept centre mix") | _fields(model.autoencoder, "input_scale")
            weights |= {n: own.get(n, np.zeros(0)) for n in ("residual_axes", "residual_scale")}
        case "Projected":
            facts["family"] = "network" if facts["family"] == "network" else "projected"
            facts["rank"] = len(model.mix)
            weights["projection_steps"] = np.array([float(model.steps)])
            weights |= _fields(model, "preconditioner centre mix", "projection_")
        case "ResidualPCA":
            weights |= _fields(model, "axes scale", "residual_")
        case "OnComponents":
            facts["inputs"], axes = len(model.axes), model.axes
        case "Calibrated":
            weights |= {"calibration": model.coefficients, "calibration_ranks": model.ranks}
    return facts, weights, axes
