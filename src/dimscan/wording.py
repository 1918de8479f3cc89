"""Shares, counts and lists as a sentence gives them.

Text is put together with `+`, which keeps a `Message` whole.
"""

import csv
import io
import math
import re
import shlex
import sys
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from functools import reduce
from typing import Any

_EXACT = 1e-10  # a smaller error is rounding


def cautions(caveats: Iterable[Mapping[str, str]]) -> list[str]:
    """A fit's, for whatever uses its model later."""
    return ["Caution from the fit: " + each["text"] + " " + each["fix"] for each in caveats]


def percent(share: float) -> str:
    """0.001 as "0.1%", to three digits at most."""
    return f"{Decimal(f'{100 * share:.3g}'):f}%"


def is_exact(error: float) -> bool:
    return not abs(error) > _EXACT


def share(error: float) -> str:
    """As a percentage, to two digits; or three above 100%, which two would round to 100%."""
    return percent(0 if is_exact(error) else float(f"{error:.{3 if error > 1 else 2}g}"))


def kept_share(error: float) -> str:
    """The rest, with digits enough to show what is lost."""
    return f"{1 - error:z.{min(max(0, int(-math.log10(error + 1e-12) - 1)), 3)}%}"


def capitalised(name: str) -> str:
    return name[0].upper() + name[1:]


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def variables(count: int) -> str:
    return counted(count, "variable")


def word_list(items: Iterable[object], conjunction: str = "or") -> str:
    """Such as "a, b or c"."""
    *others, last = (each if isinstance(each, str) else str(each) for each in items)
    return listed(others, len(others)) + f" {conjunction} " + last if others else last


def listed(names: Collection[str], most: int = 12, separator: str = ", ") -> str:
    """Names for a sentence."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    shown = list(names)[:most] or [""]
    return reduce(lambda text, name: text + separator + name, shown) + more


def with_kinds(names: Iterable[str], transforms: Mapping[str, Any], plain: str = "") -> list[str]:
    """Such as "batch (3 levels)", by what `Transforms.describe` gave. The others are `plain`."""
    kinds = {name: kind for kind in ("log", "periodic") for name in transforms[kind]}
    kinds |= {
        n: f"{len(x['levels']):,} levels" for n, x in transforms.get("categories", {}).items()
    }
    return [f"{name} ({kind})" if (kind := kinds.get(name, plain)) else name for name in names]


def listed_in_quotes(names: Iterable[object], most: int = 12) -> str:
    return listed([f'"{name}"' for name in names], most)


def quoted(text: object) -> str:
    """As one word that this platform's shell takes as it is. On Windows that is PowerShell."""
    word = str(text)
    if sys.platform != "win32":
        return shlex.quote(word) if re.search(r'["$`\\!]', word) else f'"{word}"'
    if re.search('["$`%“”„]', word):
        return "'" + re.sub("(['‘’‚‛])", r"\1\1", word) + "'"
    return f'"{word}"'


def shell_word(text: object) -> str:
    """In quotes only if it needs them."""
    if sys.platform != "win32":
        return shlex.quote(str(text))
    return str(text) if re.fullmatch(r"[\w.:/\\=-]+", str(text)) else quoted(text)


def quoted_item(name: str) -> str:
    """As the value of an option that takes a list, ready to paste."""
    return quoted(_as_list([name]))


def quoted_list(names: Iterable[str]) -> str:
    """Likewise for several names."""
    return shell_word(_as_list(names))


def choices(names: Iterable[str]) -> str:
    """For a sentence, from which any one can be pasted."""
    return listed([name if re.fullmatch(r"[\w./-]+", name) else quoted(name) for name in names])


def _as_list(names: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return line.getvalue()


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1]}…"
