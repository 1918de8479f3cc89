"""Whatever the user points at, opened as a `Source`."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name

from dimscan.errors import InputError
from dimscan.io.formats import (
    FORMATS,
    UNREADABLE,
    UNREADABLE_SUFFIXES,
    Data,
    Format,
    format_of,
    format_of_folder,
    format_of_object,
    input_choices,
)
from dimscan.io.limits import LINE_CHARACTERS
from dimscan.io.raster.layers import data_file, is_raster
from dimscan.io.source import Source, reading, require_ending
from dimscan.messages import Option, joined
from dimscan.read_options import FORMAT_OPTIONS, ReadOptions
from dimscan.wording import word_list


@contextmanager
def opened(data: Data, read_options: ReadOptions, codes: bool = False) -> Iterator[Source]:
    """`codes` asks for what `encode` put in it."""
    paths = paths_in(data)
    form = _format_of_all(paths) if paths else format_of_object(data)
    if paths:
        data = paths if form.combines else paths[0]
    source = resolve_name((codes and form.codes_reader) or form.reader)(data, read_options)
    source.files = sorted({*source.files, *(path for path in paths if path.is_file())})
    with source.resources:
        if read_options.transpose and source.carries_columns:
            from dimscan.io.table.transposed import TransposedTable

            yield TransposedTable(source)
        else:
            yield source


def require_use(read_options: ReadOptions, source: Source) -> None:
    """Refuse an option that would otherwise be passed over in silence."""
    for name in FORMAT_OPTIONS:
        if (
            read_options.stated().get(name, False) is not False
            and name not in source.format_options
        ):
            own = joined(", ", map(Option, source.format_options))
            cause = ", which has no coordinates of a map" * (name == "bounds")
            said = f" has no meaning for {source.label}{cause}. Leave it out"
            raise InputError(Option(name), said, own and "; this format takes " + own, ".")


def paths_in(data: Data) -> list[Path]:
    """The paths that `data` names, or none if it is in memory."""
    items = data if isinstance(data, list | tuple) else [data]
    paths = [Path(item) for item in items if isinstance(item, str | os.PathLike)]
    return paths if len(paths) == len(items) else []


def suggested_suffix(path: Path, has_dims: bool = False) -> str:
    """For results from this input: a format that keeps their model or their shape, or else CSV."""
    form = (_checked_format(path) if path.exists() else format_of(path)) or FORMATS["text"]
    if form.records_model or form.combines:
        return FORMATS["geotiff"].suffixes[0] if form.combines else form.suffixes[0]
    return (".nc" if form is FORMATS["zarr"] else ".npy") if has_dims else ".csv"


def _format_of_all(paths: Sequence[Path]) -> Format:
    forms = [_checked_format(path) for path in paths]
    for path, form in zip(paths, forms, strict=True):
        if len(paths) > 1 and not form.combines:
            raise InputError(
                f"{path} is not a raster, and only rasters can be combined. Give {input_choices()}."
            )
    if forms[0] is FORMATS["text"] and format_of(paths[0]) is None and _is_one_line(paths[0]):
        raise InputError(f"{paths[0]} is not of a kind that dimscan reads. Give {input_choices()}.")
    return forms[0]


def _checked_format(path: Path) -> Format:
    """The one that its name promises, or else text, unless its first bytes are of another."""
    with reading(path, "a file"):
        if path.is_dir():
            return format_of_folder(path)
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a pipe or a device, and dimscan reads twice. Give a file.")
        with path.open("rb") as file:
            start = file.read(64)
    if not start:
        raise InputError(f"{path} is empty. Copy or export it again.")
    if kind := UNREADABLE_SUFFIXES.get(data_file(path).suffix.lower()):
        raise InputError(f"dimscan does not read {path}, which is {kind}.")
    form = format_of(path)
    if form and form.recogniser and not resolve_name(form.recogniser)(path):
        form = None
    if form in (None, FORMATS["text"]) and is_raster(path, start, could_be_table=bool(form)):
        return FORMATS["gdal"]
    form = form or FORMATS["text"]
    if form.packs and format_of(path.with_suffix("")) not in (form.packs, None):
        packed, inner = form.signatures[0].name, word_list(form.packs.suffixes)
        raise InputError(f"{path} is {packed}, and only {inner} is read so. Unpack it first.")
    known = (each for other in FORMATS.values() for each in other.signatures)
    for signature in (each for each in (*known, *UNREADABLE) if re.match(each.pattern, start)):
        if signature not in form.signatures:
            right = [each.suffixes[0] for each in FORMATS.values() if signature in each.signatures]
            others = [each for each in right if each != path.suffix.lower()]
            fix = signature.fix or f"End its name in {word_list(others)}"
            raise InputError(
                f"{path} is {signature.name}, not what dimscan reads under that name. {fix}."
            )
    require_ending(path, form)
    return form


def _is_one_line(path: Path) -> bool:
    with path.open(encoding="latin-1") as file:
        return not (file.readline(LINE_CHARACTERS) and file.read(1))
