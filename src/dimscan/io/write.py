"""Results in the format that a file's suffix names."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

from dimscan.errors import InputError
from dimscan.io.atomic import atomically
from dimscan.io.formats import Format, format_of, format_of_folder, output_choices, output_suffixes
from dimscan.io.output import Output, unwritable
from dimscan.io.record import write_record


def check_output(path: Path, inputs: Iterable[Path], fitted_on: Mapping[str, int]) -> None:
    """Refuse a file that cannot or must not be written. `fitted_on` has files' names and sizes."""
    form = _output_format(path)
    if path.exists() and not path.is_file():
        raise unwritable(f"{path} is a pipe or a device", "the name of a file")
    for each in (each for each in inputs if each.exists()):
        if path.exists() and path.samefile(each):
            raise unwritable(f"{path} is an input, and is never replaced", "another name")
        if form.folders and path.parent.exists() and _lies_in(path, each, form):
            raise unwritable(
                f"{path} would become a part of the input {each}", "a place outside it"
            )
    if path.exists() and fitted_on.get(path.name) == path.stat().st_size:
        cause = f"{path} has the name and size of the run's own input, which is never replaced"
        raise unwritable(cause, "another name")


def _lies_in(path: Path, folder: Path, form: Format) -> bool:
    """Where a reader of that folder would find it."""
    parents = path.resolve().parents
    at_any_depth = any("**" in pattern for pattern in form.folders)
    within = folder.resolve() in (parents if at_any_depth else parents[:1])
    return within and (form.combines or format_of_folder(folder) is form)


def has_names(path: Path) -> bool:
    form = format_of(path)
    return form is None or form.has_names


def write(path: Path, output: Output) -> None:
    """Whole or not at all."""
    form = _output_format(path)
    if form.own_rows_only and not isinstance(output.source, resolve_name(form.reader)):
        raise InputError(
            f"{output.source.label} is not {form.holds}, so its rows have no place in {path}. "
            f"End that in {output_suffixes()}."
        )
    assert form.writer
    with atomically(path, form.sidecars) as unfinished:
        resolve_name(form.writer)(unfinished, replace(output, file_name=path.name))
        if output.origin and not form.records_model:
            write_record(unfinished, output.origin)


def _output_format(path: Path) -> Format:
    form = format_of(path)
    packs_another = form and form.packs and form.packs is not format_of(path.with_suffix(""))
    if not (form and form.writer) or packs_another or path.is_dir():
        raise InputError(f"{path} is not a file that dimscan writes. End it in {output_choices()}.")
    return form
