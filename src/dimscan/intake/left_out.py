"""The warnings for columns that are no features, each with the option that would make them so."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dimscan.intake.counts import UNINFORMATIVE
from dimscan.io.source import CATEGORY_KINDS
from dimscan.names import by_reason
from dimscan.settings import AUTO
from dimscan.wording import listed, quoted_list


def left_out(
    dropped: Mapping[str, str], usable: Mapping[str, str], features: int, options: Mapping[str, Any]
) -> Iterator[str]:
    """A sentence for each reason, but for the `options` that the user gave.

    `usable` has the option, "columns" or "categories", that could name each of some columns.
    """
    for reason, names in by_reason(dropped).items():
        said = f"Columns left out ({reason}): {listed(names)}."
        if reason == UNINFORMATIVE:
            yield (
                f"Using the {features:,} features with the largest deviance, and leaving out "
                f"{len(names):,} others. To use all, pass --max-features {features + len(names)}."
            )
        elif "--" in reason:
            continue
        elif options.get("counts"):
            yield said
        elif reason in CATEGORY_KINDS:
            own = [name for name in names if name in usable]
            yield said + _offer(own, {"categories": [AUTO]}, options, len(names))
        else:
            kinds = by_reason({name: usable[name] for name in names if name in usable})
            yield said + _offer([n for n in names if n in usable], kinds, options, len(names))


def _offer(
    names: Sequence[str],
    added: Mapping[str, Sequence[str]],
    options: Mapping[str, Any],
    of: int,
) -> str:
    """Each option comes with what it has already, so that it can take that one's place."""
    if not names:
        return ""
    usual = {"columns": ("*",), "categories": ()}
    flags = [
        f"--{option} {quoted_list([*options.get(option, usual[option]), *words])}"
        for option, words in added.items()
    ]
    them = listed(names, 6) if len(names) < of else "them" if len(names) > 1 else "it"
    return f" To use {them}, pass {' '.join(flags)}."
