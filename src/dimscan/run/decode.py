"""Variables back to features or targets, by whichever of a run's models made them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dimscan.columns.scaling import FLOAT32_SAFE
from dimscan.core.novelty import code_ends, count_strays, stray_codes
from dimscan.core.result import Result
from dimscan.core.summary import PREFIXES, Summary
from dimscan.core.summary_parts import COLUMNS, PCA
from dimscan.errors import InputError
from dimscan.intake.given import find_given
from dimscan.intake.roles import Roles
from dimscan.io.output import CODE_NAME, IN_OBS, TOTAL_COUNT, Output, Record, read_record
from dimscan.io.source import Block, Source
from dimscan.messages import Message, Option, joined
from dimscan.models.codec import Codec
from dimscan.names import Features, Numbered, normalised
from dimscan.progress import Progress
from dimscan.run.given import copied, fixed_values, given_screened, read_for, with_copies
from dimscan.run.stream import Request, as_predictions, carried_columns, rows_of
from dimscan.settings import VariableKind, not_valid
from dimscan.store.folder import RunFolder, read_superseded
from dimscan.store.legacy import EARLIER
from dimscan.wording import counted, listed, variables


class Codes(NamedTuple):
    result: Result
    columns: list[int]  # in the source, one for each variable


def decode(run: Result, source: Source, request: Request) -> Output:
    fixed = fixed_values(request.given, given := run.basis.given)
    if given and isinstance(source.names, Numbered):  # whose columns are all taken for codes
        find_given(source, given.names, range(len(source.names)), fixed)
    (result, chosen), progress = _codes_in(run, source, request), request.progress
    codec = result.codec(len(chosen))
    kept, categories = codec.kept_features, codec.scaler.transforms.categories
    names = codec.targets.outputs if codec.targets else result.summary.input_features
    depth, roles = _depth(codec, source, request.depth, progress)
    own = None if kept is None else codec.scaler.of_features(kept)
    carry = [at for at in carried_columns(source, chosen) if source.names[at] not in fixed]
    read = read_for(source, chosen, own, codec.given, fixed)
    copies = [len(chosen) + at for at in copied(source)]
    if request.probabilities and (codec.targets or not categories):
        raise InputError.of("These variables rebuild no category. Leave out {--probabilities}.")

    def blocks() -> Iterator[Block]:
        source.widest = len(names)
        rows = rows_of(source, [*read, *roles.numeric], carry, "Decoding", progress)
        rows = given_screened(rows, codec.given, len(chosen), progress.warning)
        if own and not roles.numeric:  # measurements, with all of their pitfalls
            rows = own.screened(rows, result.names(codec.rank), progress.warning)
        excerpt, strays = result.cache.stored_excerpt(), 0
        ends = code_ends(codec, excerpt.values) if excerpt else None
        for block in rows:
            codes, inputs = block.values[:, : len(chosen)], block.values[:, : len(read)]
            if kept is None and (np.abs(codes) > FLOAT32_SAFE).any():
                raise InputError(
                    f"{source.label} holds codes that are infinite or huge. Encode again."
                )
            values = codec.decode(inputs)
            strays += count_strays(codec, ends, codes, values)
            if roles.columns:
                values *= roles.of(replace(block, carried=()))["depth"][:, None]
            elif depth != 1:
                values *= depth
            if request.probabilities:
                values = np.hstack([values, codec.probabilities(inputs)])
            yield replace(
                block, values=np.hstack([values, inputs[:, copies]]) if copies else values
            )
        if strays:
            progress.warning(stray_codes(strays))

    rows = Output(source, [], blocks(), carry, progress.warning)
    if codec.targets:
        return with_copies(as_predictions(rows, codec.targets), codec.given)
    added = probability_names(names, codec) if request.probabilities else []
    rows = replace(
        rows,
        names=[*names, *added],
        precise=bool(codec.scaler.beyond_float32.any()),
        layout=None if added else result.basis.layout,  # which has no place for them
        categories={each.column: each.levels for each in categories},
    )
    return with_copies(rows, codec.given)


def _codes_in(run: Result, source: Source, request: Request) -> Codes:
    """Their record says which model it was. Without one, their names and number must leave one."""
    readings, set_aside = _readings_by_age(run, source, request.encoder)
    record = read_record(source.files[0]) if source.files and not source.origin else None
    if origin := source.origin or (record and record.origin):
        found = _made_by(origin, [*readings, *set_aside], source, record)
        result, rank = replace(found.result, pinned=None), len(found.columns)
        # A file that has changed since an older model made it may now hold today's codes.
        is_latest = result.cache is run.cache and found.result.pinned in _models(result, rank)[:1]
        if not record or record.is_current or is_latest:
            return found
    if len(readings) > 1:
        raise InputError.of(
            "{source} has columns that could be codes or the input's own. Say which with "
            "{--encoder}.",
            source=source.label,
        )
    (result, columns), asked = (readings or set_aside)[0], request.model
    rank = len(columns)
    if not (models := _by_name([*readings, *set_aside[:1]], run)):
        raise InputError(
            f"{source.label} has {rank:,} codes, and {run.cache} makes at most "
            f"{result.highest_rank:,}. Name the run that encoded them."
        )
    today, *earlier = models
    if asked not in models and (earlier or asked):
        before = joined(" or ", (Option("model", each) for each in earlier))
        raise InputError.of(
            "{run} has had {models} for {rank}, and {cause}. Pass {--model} if the codes are from "
            "its latest training{before}; or encode again.",
            run=run.cache,
            models=counted(len(models), "model"),
            rank=variables(rank),
            cause=f"{asked} is none of them" if asked else f"{source.label} does not say which",
            model=today,
            before=before and ", or " + before + " if earlier",
        )
    found = models[asked or today]
    if today != PCA and not found.result.nested and found.result.kind != "columns":
        request.progress.notice(
            Message(
                "Decoding with the model for {rank} variable(s). It suits the codes of {--rank}, "
                "and not the first columns of a larger set.",
                rank=rank,
            )
        )
    return found


def _readings_by_age(
    run: Result, source: Source, encoder: VariableKind | None
) -> tuple[list[Codes], list[Codes]]:
    """By today's run, and by any that was set aside in its folder. There is at least one."""
    assert isinstance(run.cache, RunFolder)
    folder, set_aside = run.cache.within(EARLIER), []
    if summary := folder.earlier_summary():
        with suppress(InputError):
            set_aside = list(_readings(Result(folder, summary, run.methods), source, encoder))
    try:
        return list(_readings(run, source, encoder)), set_aside
    except InputError:
        if set_aside:
            return [], set_aside
        raise


def _by_name(readings: Sequence[Codes], run: Result) -> dict[str, Codes]:
    """Each different model that these codes may be from, today's first, as --model names it."""
    found = {}
    for result, columns in readings:
        for name in _models(result, len(columns)):
            shown = name if result.cache is run.cache else f"{EARLIER}/{name}"
            found[shown] = Codes(replace(result, pinned=name), columns)
    if len(found) < 2:  # to tell models apart, each must be loaded
        return found
    first: dict[str, str] = {}
    for shown, (result, columns) in found.items():
        first.setdefault(result.origin(result.codec(len(columns))), shown)
    return {shown: found[shown] for shown in first.values()}


def _made_by(
    origin: str, readings: Sequence[Codes], source: Source, record: Record | None
) -> Codes:
    named = origin.partition(":")[0]
    for result, columns in readings:
        rank = len(columns)
        # Codes from an unfinished run came from a model that now leads only its own curve.
        curves = () if result.kind else result.summary.curves.values()
        others = [name for each in curves for name in each.models[rank:][:1]]
        if named in (*_models(result, rank), *others):
            pinned = replace(result, pinned=named)
            if pinned.origin(pinned.codec(rank)) == origin:
                return Codes(pinned, columns)
    result, columns = readings[0]
    stale = record and not record.is_current and f" If you made it anew, delete {record.path}."
    raise InputError(
        f"{source.label} was not made by the model that {result.cache} has for "
        f"{len(columns):,} variable(s). Give all the codes, and the run that encoded them. For "
        "fewer variables, encode again with ",
        Option("rank"),
        f".{stale or ''}",
    )


def _models(result: Result, rank: int) -> list[str]:
    """All that the run has delivered at this rank, today's first."""
    assert isinstance(result.cache, RunFolder)
    names: list[str | None] = [result.model_name(rank)] if rank <= result.highest_rank else []
    if not result.kind:  # only the best and the nested change as a run is trained further
        for each in read_superseded(result.cache):
            names += [each["nested"]] if result.nested else each["best"][rank:][:1]
    return list(filter(None, dict.fromkeys(names)))


def _readings(run: Result, source: Source, encoder: VariableKind | None) -> Iterator[Codes]:
    """There is at least one."""
    found, summary, asked = source.names, run.summary, run.of_kind(encoder)
    if isinstance(found, Numbered):
        yield Codes(asked, list(range(len(found))))
        return
    by_kind = {
        p: [n for n in found if (m := CODE_NAME.fullmatch(n)) and m[1] == p] for p in PREFIXES
    }
    if by_kind["a"] and summary.cycles and encoder in (None, "angles") and not by_kind["pc"]:
        by_kind["a"] += by_kind["w"]
        by_kind["w"] = []
    else:
        by_kind["a"] = []
    # A column that was carried along can be named like any kind but these two.
    prefixes = [p for p in "zn" if by_kind[p]] or [p for p in PREFIXES if by_kind[p]]
    prefixes = [p for p in prefixes if encoder is None or PREFIXES[p] == encoder]
    names = [name for prefix in prefixes for name in by_kind[prefix]]
    wanted = summary.code_names(prefixes[0], len(names)) if names else []
    if whole := bool(names) and sorted(names) == sorted(wanted):
        result = run.of_kind(PREFIXES[prefixes[0]], nested=prefixes[0] == "n")
        if prefixes[0] == "z" and result.kind:
            raise InputError(
                f"{source.label} has the columns z1, z2, …, and {run.cache} makes no such codes. "
                "Name the run that encoded them."
            )
        yield Codes(result, [found.index(name) for name in wanted])
    kept = _largest_kept_set(summary, found) if encoder in (None, "columns") else []
    # Beside codes, kept columns are a second reading only if they are those very columns.
    if kept and (not names or {normalised(n) for n in names} <= {normalised(k) for k in kept}):
        columns = Features(tuple(kept)).among(found, source.label)
        yield Codes(run.of_kind("columns"), columns)
    elif not whole:
        raise InputError(
            f"{source.label} must have ",
            _expected(summary, encoder),
            f". It has {listed(names or list(found))}. Give what dimscan encode wrote.",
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
    series = " or ".join(", ".join([*summary.code_names(each, 2), "…"]) for each in prefixes)
    others = "" if encoder else Message("; or what {--encoder} gives")
    return f"the columns {series}, each once and with no gap" + others


def probability_names(features: list[str], codec: Codec) -> list[str]:
    """One for each category, unlike any feature's."""
    taken, found = set(features), []
    for each in codec.scaler.transforms.categories:
        name = f"{features[each.column]}_probability"
        while name in taken:
            name += "_"
        found.append(name)
    return found


def _depth(
    codec: Codec, source: Source, asked: float | str | None, progress: Progress
) -> tuple[float, Roles]:
    """What the shares of counts are multiplied by: one number, or else a column."""
    if codec.targets or not codec.scaler.transforms.is_relative:
        if asked is not None:
            raise InputError.of("These variables rebuild no counts. Leave out {--depth}.")
        return 1.0, Roles(source, {})
    known = source.all_names
    if asked is None:
        asked = next((name for name in (TOTAL_COUNT, IN_OBS[TOTAL_COUNT]) if name in known), None)
    if asked is None:
        progress.notice(
            Message("Giving each feature's expected share of its row. For counts, pass {--depth}.")
        )
        return 1.0, Roles(source, {})
    number = None
    with suppress(ValueError):
        number = float(asked) if asked not in known else None
    if number is None:
        progress.notice(f'Giving expected counts, which in each row add up to its "{asked}".')
        return 1.0, Roles(source, {"depth": str(asked)})
    if not 0 < number < math.inf:
        raise not_valid("depth", asked, "Give a positive number, or a column.")
    return number, Roles(source, {})
