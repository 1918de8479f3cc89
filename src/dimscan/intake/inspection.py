"""`inspect`: what a fit would use of an input, and what it would leave out."""

from functools import partial
from typing import Any, Unpack, get_args

import numpy as np

from dimscan.columns.categories import Categories
from dimscan.columns.scaling import extremes, varies
from dimscan.errors import InputError
from dimscan.intake.read import left_out, read
from dimscan.intake.screening.leaks import with_split_tested
from dimscan.intake.splits import has_few_rows, split
from dimscan.io.formats import Data
from dimscan.messages import Message, spelt
from dimscan.numerics.arrays import row_slices, shares_of
from dimscan.numerics.rows import column_means, counts_of
from dimscan.progress import Progress
from dimscan.read_options import DataKeywords, ReadOptions
from dimscan.settings import Scale, ScanSettings, require_choice, require_seed


def inspect(
    data: Data,
    *,
    seed: int = ScanSettings.seed,
    scale: Scale = ScanSettings.scale,
    progress: Progress | None = None,
    **options: Unpack[DataKeywords],
) -> dict[str, Any]:
    """What `fit` would use of `data` with these options, as `dimscan inspect --json` prints it.

    The statistics are unweighted, over the rows that would be used, in the input's units. A
    category has None. Warnings and advice name options as Python does.
    """
    require_seed(seed)
    require_choice("scale", scale, get_args(Scale))
    progress = progress or Progress()
    dataset = read(data, ReadOptions.of(options, data=data), seed, progress, scale == "standard")
    values, names = dataset.values, np.array(dataset.features, object)
    low, high = extremes(values)
    varying = varies(low, high) | (np.isfinite(low) & (len(values) == 1))
    mean, present = column_means(values)
    squares = [np.nansum((values[rows] - mean) ** 2, axis=0) for rows in row_slices(values)]
    std = np.sqrt(shares_of(np.sum(squares, axis=0), present))
    parts, warnings, refusals = None, [], []
    try:
        is_few = has_few_rows(*values.shape)
        dataset, drawn = with_split_tested(
            dataset, split(dataset, seed), scale == "standard", is_few
        )
        sizes = {name: len(getattr(drawn, name)) for name in ("train", "validation", "test")}
        parts = {"method": drawn.method, **sizes, "cross_validated": is_few}
        warnings = list(drawn.warnings)
    except InputError as refusal:  # the rest is still worth seeing
        refusals.append(refusal.message)
    refusals += [each.message for each in dataset.stops]
    if not varying.any():
        refusals.append(Message("Every column is constant."))
    warnings += ["A fit would be refused. " + each for each in refusals]
    is_category = np.isin(range(len(names)), dataset.transforms.columns_of(Categories))
    statistics = {"mean": mean, "std": std, "min": low, "max": high}
    caveats = [*dataset.caveats, *(each._asdict() for each in dataset.stops)]
    say = partial(spelt, spelling=progress.spelling)
    task: dict[str, Any] = {}
    if dataset.task:
        numbers = dataset.class_numbers()
        counts = [] if numbers is None else np.bincount(numbers).tolist()
        more = {"class_rows": counts, "missing_rows": dataset.untargeted_rows}
        task = {"task": dataset.task.describe() | more}
    if given := dataset.given_columns:
        task["given"] = {
            "names": list(given.names),
            "transforms": given.transforms.describe(given.names),
        }
    return {
        **task,
        "rows": len(values),
        "features": names[varying].tolist(),
        **{key: np.where(is_category, None, x)[varying].tolist() for key, x in statistics.items()},
        "missing": (len(values) - present)[varying].tolist(),
        "holes": counts_of(values, varying),
        "transforms": dataset.transforms.describe(dataset.features),
        "split": parts,
        "dropped_rows": dataset.dropped_rows,
        "empty_rows": dataset.empty_rows,
        "outlier_rows": dataset.outlier_rows,
        "unsampled_rows": dataset.unsampled_rows,
        "dropped_columns": dataset.dropped_columns | dict.fromkeys(names[~varying], "constant"),
        "not_read": [say(each) for each in dataset.passed_over],
        "offers": [say(each) for each in left_out(dataset) if " To use " in each],
        "warnings": [say(each) for each in (*dataset.warnings, *warnings)],
        "caveats": [{key: say(text) for key, text in each.items()} for each in caveats],
    }
