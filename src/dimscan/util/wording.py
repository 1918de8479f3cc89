"""Shares, counts and lists as a sentence gives them."""

from collections.abc import Iterable, Mapping
from decimal import Decimal

_EXACT = 1e-10  # a smaller error is rounding


class Quoting(str):
    """A message that quotes lines or identifiers of the input. A run stores it without them."""

    unquoted: str

    @classmethod
    def of(cls, message: str, unquoted: str) -> "Quoting":
        found = cls(message)
        found.unquoted = unquoted
        return found


def storable(message: str) -> str:
    return message.unquoted if isinstance(message, Quoting) else message


def cautions(caveats: Iterable[Mapping[str, str]]) -> list[str]:
    """A fit's, for whatever uses its model later."""
    return [f"Caution from the fit: {each['text']} {each['fix']}" for each in caveats]


def percent(share: float) -> str:
    """0.001 as "0.1%", to three digits at most."""
    return f"{Decimal(f'{100 * share:.3g}'):f}%"


def is_exact(error: float) -> bool:
    return not abs(error) > _EXACT


def share(error: float) -> str:
    """As a percentage, to two digits; or three above 100%, which two would round to 100%."""
    return percent(0 if is_exact(error) else float(f"{error:.{3 if error > 1 else 2}g}"))


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def variables(count: int) -> str:
    return counted(count, "variable")


def word_list(items: Iterable[object], conjunction: str = "or") -> str:
    """Such as "a, b or c"."""
    *others, last = map(str, items)
    return f"{', '.join(others)} {conjunction} {last}" if others else last
