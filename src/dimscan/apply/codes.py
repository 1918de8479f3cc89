"""Which of a run's models made a table of codes, and which of its columns those are."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dimscan.apply.select import Selector
from dimscan.errors import InputError
from dimscan.io.names import Features, Numbered, listed, normalised
from dimscan.io.output import CODE_NAME
from dimscan.io.source import Source
from dimscan.progress import Progress
from dimscan.settings import VariableKind
from dimscan.store.curve import COLUMNS, PCA
from dimscan.store.folder import RunFolder
from dimscan.store.summary import PREFIXES, Summary
from dimscan.store.superseded import read_superseded


class Codes(NamedTuple):
    selector: Selector
    columns: list[int]  # in the source, one for each variable


def codes_in(
    folder: RunFolder,
    summary: Summary,
    source: Source,
    encoder: VariableKind | None,
    progress: Progress,
) -> Codes:
    """Their names and their number say which model it was. Any tag must agree."""
    readings = list(_readings(folder, summary, source, encoder))
    if source.origin is not None:
        return _tagged(readings, source)
    if len(readings) > 1:
        raise InputError(
            f"{source.label} has columns that could be codes or the input's own. Say which with "
            "--encoder."
        )
    selector, columns = readings[0]
    if (rank := len(columns)) > selector.highest_rank:
        raise InputError(
            f"{source.label} has {rank:,} codes, and {folder.path} makes at most "
            f"{selector.highest_rank:,}. Name the run that encoded them."
        )
    if set(_earlier_models(selector, rank)) - {selector.model_name(rank)}:
        progress.warning(
            f"The model for {rank} variable(s) changed when this run was trained further, and "
            f"{source.label} does not say which made it. If it is from before then, the result is "
            "wrong: encode again."
        )
    if selector.model_name(rank) != PCA and not selector.nested and selector.kind != "columns":
        progress.notice(
            f"Decoding with the model for {rank} variable(s). It suits the codes of --rank {rank}, "
            "and not the first columns of a larger set."
        )
    return readings[0]


def _tagged(readings: Sequence[Codes], source: Source) -> Codes:
    for selector, columns in readings:
        rank = len(columns)
        own = [selector.model_name(rank)] if rank <= selector.highest_rank else []
        for name in (*own, *_earlier_models(selector, rank)):
            pinned = replace(selector, pinned=name)
            if pinned.origin(pinned.codec(rank)) == source.origin:
                return Codes(pinned, columns)
    selector, columns = readings[0]
    raise InputError(
        f"{source.label} was not made by the model that {selector.folder.path} has for "
        f"{len(columns):,} variable(s). Give all the codes, and the run that encoded them. For "
        "fewer variables, encode again with --rank."
    )


def _earlier_models(selector: Selector, rank: int) -> Iterator[str]:
    """Only the best and the nested change as a run is trained further."""
    for each in () if selector.kind else read_superseded(selector.folder):
        yield from filter(None, [each["nested"]] if selector.nested else each["best"][rank:][:1])


def _readings(
    folder: RunFolder, summary: Summary, source: Source, encoder: VariableKind | None
) -> Iterator[Codes]:
    """There is at least one."""
    found, asked = source.names, Selector(folder, summary, encoder=encoder)
    if isinstance(found, Numbered):
        yield Codes(asked, list(range(len(found))))
        return
    by_kind = {
        p: [n for n in found if (m := CODE_NAME.fullmatch(n)) and m[1] == p] for p in PREFIXES
    }
    # A column that was carried along can be named like any kind but these two.
    prefixes = [p for p in "zn" if by_kind[p]] or [p for p in PREFIXES if by_kind[p]]
    prefixes = [p for p in prefixes if encoder is None or PREFIXES[p] == encoder]
    names = [name for prefix in prefixes for name in by_kind[prefix]]
    wanted = [f"{prefixes[0]}{number}" for number in range(1, len(names) + 1)] if names else []
    if whole := bool(names) and sorted(names) == sorted(wanted):
        selector = Selector(folder, summary, prefixes[0] == "n", PREFIXES[prefixes[0]])
        if prefixes[0] == "z" and selector.kind:
            raise InputError(
                f"{source.label} has the columns z1, z2, …, and {folder.path} makes no such codes. "
                "Name the run that encoded them."
            )
        yield Codes(selector, [found.index(name) for name in wanted])
    kept = _largest_kept_set(summary, found) if encoder in (None, "columns") else []
    # Beside codes, kept columns are a second reading only if they are those very columns.
    if kept and (not names or {normalised(n) for n in names} <= {normalised(k) for k in kept}):
        columns = Features(tuple(kept)).among(found, source.label)
        yield Codes(Selector(folder, summary, encoder="columns"), columns)
    elif not whole:
        raise InputError(
            f"{source.label} must have {_expected(summary, encoder)}. "
            f"It has {listed(names or list(found))}. Give what dimscan encode wrote."
        )


def _largest_kept_set(summary: Summary, found: Sequence[str]) -> list[str]:
    present = {normalised(name) for name in found}
    ranks = range(summary.curves[COLUMNS].highest_rank, 0, -1) if COLUMNS in summary.curves else ()
    sets = map(summary.kept_columns, ranks)
    return next((each for each in sets if present.issuperset(map(normalised, each))), [])


def _expected(summary: Summary, encoder: VariableKind | None) -> str:
    if encoder == "columns":
        return f"one of the run's sets of columns, such as {listed(summary.kept_columns(1))}"
    prefixes = [prefix for prefix, kind in PREFIXES.items() if kind == encoder]
    series = " or ".join(f"{prefix}1, {prefix}2, …" for prefix in prefixes)
    others = "" if encoder else "; or what --encoder gives"
    return f"the columns {series}, each once and with no gap{others}"
