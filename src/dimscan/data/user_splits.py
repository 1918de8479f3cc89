"""--validation and --test: a split in which the user holds out rows of their own."""

from dataclasses import replace

import numpy as np

from dimscan.data.dataset import Dataset, distinct_rows
from dimscan.data.split_units import units_within
from dimscan.data.splits import Split, require_rows, split
from dimscan.errors import InputError
from dimscan.read_options import FEWEST_ROWS
from dimscan.util.arrays import FloatArray


def split_with(
    dataset: Dataset, seed: int, validation: Dataset | None, test: Dataset | None
) -> tuple[Dataset, Split]:
    """All the rows as one dataset, and its split. A part that is not given is drawn as usual."""
    given = {name: rows for name, rows in (("validation", validation), ("test", test)) if rows}
    if not given:
        return dataset, split(dataset, seed)
    sources = [dataset, *given.values()]
    values = np.vstack([source.values for source in sources])
    identity = distinct_rows(values)
    whole = replace(
        dataset,
        values=values,
        targets=dataset.task and np.vstack([np.asarray(source.targets) for source in sources]),
        weights=_joined([source.weights for source in sources], sources),
        areas=_joined([source.areas for source in sources], sources),
        index=np.concatenate([source.places() for source in sources]),
        inputs=np.repeat(np.arange(len(sources), dtype=np.int8), [len(s.values) for s in sources]),
        groups=None,
        positions=None,
        times=None,
        labels={},
        named_by=(),
        points=None,
        distinct=identity,
        copies=None,
        extreme=None,
        outlier_rows=tuple(row for source in sources for row in source.outlier_rows),
        caveats=tuple(dict.fromkeys(each for source in sources for each in source.caveats)),
        stops=tuple(each for source in sources for each in source.stops),
        unsampled_rows=sum(source.unsampled_rows for source in sources),
        dropped_rows=sum(source.dropped_rows for source in sources),
        untargeted_rows=sum(source.untargeted_rows for source in sources),
        warnings=tuple(warning for source in sources for warning in source.warnings),
    )
    ends = np.cumsum([len(source.values) for source in sources])
    own, *others = np.split(np.arange(ends[-1]), ends[:-1])
    parts = dict(zip(given, others, strict=True))
    method, notes = f"your own {' and '.join(given)} rows", []

    # The user's held-out rows stay whole; their duplicates in the input are left out.
    duplicates = np.isin(identity[own], identity[ends[0] :])
    if duplicates.any():
        note = f"{duplicates.sum():,} of the input's {len(own):,} rows are also among {method}"
        if len(np.unique(identity[own[~duplicates]])) < FEWEST_ROWS:
            raise InputError(f"{note}, which leaves too few to train on. Hold out other rows.")
        notes.append(f"{note}, and were left out of training.")
        whole = replace(whole, dropped_rows=whole.dropped_rows + int(duplicates.sum()))
    own = own[~duplicates]
    require_rows(len(own))

    if lacking := {"validation", "test"} - set(given):
        drawn = split(dataset.take(own), seed)
        (name,) = lacking
        parts[name] = own[getattr(drawn, name)]
        own = np.setdiff1d(own, parts[name])
        method = f"{drawn.method} and {method}"
        notes += drawn.warnings
    elif shared := np.isin(identity[parts["test"]], identity[parts["validation"]]).sum():
        notes.append(
            f"{shared:,} test rows are also validation rows. Models are chosen on those, so the "
            "reported errors may be too low."
        )
    if test is None:
        units, kind = drawn.test_units, drawn.unit
    else:
        within = units_within(test)
        units, kind = within.of_row, within.kind
    checked = drawn.validation_units if validation is None else units_within(validation).of_row
    held_out = parts["validation"], parts["test"], checked, units
    trained = units_within(dataset).of_row[own]
    return whole, Split(own, *held_out, kind, method, tuple(notes), trained)


def _joined(factors: list[FloatArray | None], sources: list[Dataset]) -> FloatArray | None:
    if all(factor is None for factor in factors):
        return None
    pairs = zip(factors, sources, strict=True)
    return np.concatenate([np.ones(len(each.values)) if f is None else f for f, each in pairs])
