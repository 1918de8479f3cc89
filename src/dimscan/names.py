"""Finding columns by the names that a user or a model gives."""

import difflib
import fnmatch
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dimscan.errors import InputError
from dimscan.messages import Message, Option
from dimscan.wording import choices, listed

# Why a column was left out.
EXCLUDED, NOT_SELECTED, GIVEN = "--exclude", "not in --columns", "--given"

_LONGITUDE = re.compile(r"(?<=[\[ ])(lon|long|longitude)=(-?\d+\.?\d*(?:e-?\d+)?)(?=[] ])")


class Numbered(list[str]):
    """x1, x2, …: what the columns of an array are called, having no names of their own."""

    @classmethod
    def of(cls, count: int) -> "Numbered":
        return cls(f"x{number}" for number in range(1, count + 1))


def require_distinct(names: Sequence[str], source: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f'{source}: "{repeated[0]}" names more than one column or layer. '
            "Give each its own name."
        )


def made_unique(names: Sequence[str]) -> list[str]:
    """The second "TBCE" becomes "TBCE-1", as in scanpy."""
    taken, found, repeats = set(names), [], Counter[str]()
    for name in names:
        new = name
        while repeats[name] and new in taken:
            new = f"{name}-{repeats[name]}"
            repeats[name] += new in taken
        repeats[name] += 1
        taken.add(new)
        found.append(new)
    return found


def matching(asked: Iterable[str], names: Sequence[str], option: str, source: str) -> list[str]:
    """The names that were asked for. Each word must have some `matches`."""
    known, found = dict.fromkeys(names), []
    for word in asked:
        if not (own := matches(word, known)):
            raise unknown_column(word, names, option, source)
        found += own
    return list(dict.fromkeys(found))


def matches(word: str, names: Collection[str]) -> list[str]:
    """The names that it stands for: as it is, as a pattern with *, or as a NetCDF variable."""
    if word in names:
        return [word]
    # Brackets are a pattern's sets of characters, and here stand only for themselves.
    patterns = (word.replace("[", "[[]"), f"{word.replace('[', '[[]')}[[]*=*]")
    return [name for name in names if any(fnmatch.fnmatchcase(name, p) for p in patterns)]


def with_number(word: str, names: Collection[str]) -> tuple[str, str | None]:
    """The two sides of "hour=24", unless that is a column's own name."""
    pattern, equals, number = word.rpartition("=")
    return (pattern, number) if equals and word not in names else (word, None)


def unknown_column(word: str, names: Sequence[str], option: str, source: str) -> InputError:
    near = _nearest(word, names, 3) or names[:5]
    said = f'{source} has no column "{word}". Give '
    return InputError(said, Option(option), f" one of its names, such as {choices(near)}.")


@dataclass(frozen=True)
class Features:
    """Chooses a model's features: by name, whatever their order and case, or else by position."""

    names: tuple[str, ...]
    left_out: int = 0  # the other columns that the model's own input had

    def among(self, found: Sequence[str], source: str, otherwise: str = "") -> list[int]:
        """Each feature's position in `found`. `otherwise` is one more way out of a mismatch."""
        if isinstance(found, Numbered):
            if len(found) == len(self.names):
                return list(range(len(found)))
            if len(found) != len(self.names) + self.left_out or set(self.names) - set(found):
                raise InputError(
                    f"{source} has {len(found):,} column(s), and the model has {len(self.names):,} "
                    f"features. The columns have no names, so give just those, in order: "
                    f"{listed(self.names)}.",
                    otherwise,
                )
        exact, loose = defaultdict(list), defaultdict(list)
        own = set(self.names)
        for index, name in enumerate(found):
            exact[name].append(index)
            if name not in own:  # with features "T" and "t", neither may stand in for the other
                loose[normalised(name)].append(index)
        places = [exact[name] or loose[normalised(name)] for name in self.names]
        if missing := [name for name, at in zip(self.names, places, strict=True) if not at]:
            near = _nearest(missing[0], [name for name in found if name not in own], 1)
            fix = f'Add or rename: is "{near[0]}" meant?' if near else "Add or rename them."
            said = f"{source} lacks features of the model: {listed(missing)}."
            raise InputError(f"{said} {fix}", otherwise)
        taken: set[int] = set()
        for name, at in zip(self.names, places, strict=True):
            if len(at) > 1 or at[0] in taken:
                raise InputError(
                    f'{source}: it is not clear which column is "{name}". Give that one this very '
                    "name, and the others their own."
                )
            taken.add(at[0])
        return [at[0] for at in places]


def by_reason(dropped: Mapping[str, str]) -> dict[str, list[str]]:
    """The columns that were left out, under each reason."""
    grouped = defaultdict(list)
    for name, reason in dropped.items():
        grouped[reason].append(name)
    return dict(grouped)


def reason_as_message(reason: str) -> Message:
    """A run stores why a column was left out in the command line's words, as "not in --columns"."""
    before, _, typed = reason.partition("--")
    name, _, value = typed.partition(" ")
    return Message.of(before, Option(name, value or None) if name else "")


def look_alikes(labels: Collection[Any], plain: Callable[[Any], object]) -> list[Any]:
    """Those whose `plain` form is another's too."""
    forms = Counter(map(plain, labels))
    return [label for label in labels if forms[plain(label)] > 1]


def label_order(label: object) -> tuple[bool, object]:
    """A key that sorts numbers first, and then text in its `natural` order."""
    return (True, natural(label)) if isinstance(label, str) else (False, label)


def natural(name: str) -> list[str | int]:
    """A key that sorts "band 2" before "band 10"."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def normalised(name: str) -> str:
    """Without case, the form of accents and spaces, or the quote that guards a formula in CSV.

    A NetCDF feature's longitude is put between 0 and 360, so that it names a place.
    """
    plain = " ".join(unicodedata.normalize("NFKC", name).casefold().removeprefix("'").split())
    return _LONGITUDE.sub(lambda found: f"{found[1]}={round(float(found[2]), 4) % 360:.4f}", plain)


def _nearest(word: str, names: Sequence[str], count: int) -> list[str]:
    return difflib.get_close_matches(word, names[:5000], count)  # it is slow on a whole genome
