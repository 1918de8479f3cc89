"""An array of any shape as a source, and the choice of one from a file that has several."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from dimscan.errors import InputError
from dimscan.io.numpy.reader import Matrix, Transposed
from dimscan.io.source import Source
from dimscan.read_options import ReadOptions
from dimscan.wording import choices, listed

Shapes = Mapping[str, Sequence[int]]


def array_source(
    label: str, array: Any, read_options: ReadOptions, names: Sequence[str] | None = None
) -> Source:
    """`array` has a shape and a dtype, and gives a part of itself for a tuple of slices."""
    if len(array.shape) > 2 and 0 not in array.shape:
        from dimscan.io.numpy.cube import Cube  # which imports xarray

        return Cube(label, array, read_options)
    if read_options.transpose:
        array, names = array.T if hasattr(array, "tocsr") else Transposed(array), None
    matrix = Matrix(label, array, read_options, names)
    matrix.format_options, matrix.transposed = ("transpose",), bool(read_options.transpose)
    return matrix


def chosen_array(label: object, shapes: Shapes, layer: str | None) -> str:
    """Its only matrix or cube, unless --layer names one."""
    if not shapes:
        raise InputError(f"{label} holds no array of numbers. Check that it is the right file.")
    found = [name for name, shape in shapes.items() if math.prod(shape) > max(shape, default=1)]
    found = found or [name for name, shape in shapes.items() if len(shape) == 2] or list(shapes)
    if (name := layer or (found[0] if len(found) == 1 else None)) not in shapes:
        offered = [f"{choices([each])} ({' × '.join(map(str, shapes[each]))})" for each in shapes]
        raise InputError(f"{label}: say which array to use, with --layer: {listed(offered)}.")
    return str(name)


def one_of_several(source: Source, name: str, names: Sequence[str]) -> Source:
    source.format_options = ("layer", *source.format_options)
    source.unusable = {other: "another array" for other in names if other != name}
    return source
