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
    Data,
    Format,
    format_of,
    format_of_folder,
    format_of_object,
    input_choices,
)
from dimscan.io.raster.layers import is_raster
from dimscan.io.source import Source, reading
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
            from dimscan.io.table.frames import TransposedTable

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
    first = forms[0]
    for path, form in zip(paths, forms, strict=True):
        combines = form and first and form.combines and form.reader == first.reader
        if len(paths) > 1 and not combines:
            raise InputError(
                f"{path} is not a raster, and only rasters can be combined. Give {input_choices()}."
            )
    if first is None:
        raise InputError(f"{paths[0]} is not of a kind that dimscan reads. Give {input_choices()}.")
    return first


def _checked_format(path: Path) -> Format | None:
    """The format that its name promises, unless its first bytes are plainly of another."""
    with reading(path, "a file"):
        if path.is_dir():
            return format_of_folder(path)
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a pipe or a device, and dimscan reads twice. Give a file.")
        with path.open("rb") as file:
            start = file.read(64)
    if not start:
        raise InputError(f"{path} is empty. Copy or export it again.")
    form = format_of(path)
    if form in (None, FORMATS["text"]) and is_raster(path, start, could_be_table=bool(form)):
        return FORMATS["gdal"]
    if form and form.packs and format_of(path.with_suffix("")) not in (form.packs, None):
        packed, inner = form.signatures[0].name, word_list(form.packs.suffixes)
        raise InputError(f"{path} is {packed}, and only {inner} is read so. Unpack it first.")
    known = (each for other in FORMATS.values() for each in other.signatures)
    # An unknown suffix has a message of its own.
    foreign = [each for each in known if each not in form.signatures] if form else []
    for signature in (*foreign, *UNREADABLE):
        if re.match(signature.pattern, start):
            right = (each.suffixes[0] for each in FORMATS.values() if signature in each.signatures)
            fix = signature.fix or f"End its name in {word_list(right)}"
            raise InputError(
                f"{path} is {signature.name}, not what dimscan reads under that name. {fix}."
            )
    return form
