"""The warnings for columns that are no features, each with the option that would make them so."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dimscan.intake.counts import UNINFORMATIVE
from dimscan.io.source import CATEGORY_KINDS
from dimscan.messages import Message, Option, joined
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
                f"{len(names):,} others. "
                + Message("To use all, pass {--max-features}.", max_features=features + len(names))
            )
        elif "--" not in reason:
            own = {name: usable[name] for name in names if name in usable}
            if not own or options.get("counts"):
                yield said
                continue
            added = {"categories": [AUTO]} if reason in CATEGORY_KINDS else by_reason(own)
            offers = joined(" ", (_extended(each, options, added[each]) for each in added))
            them = listed(own, 6) if len(own) < len(names) else "them" if len(own) > 1 else "it"
            yield Message.of(f"{said} To use {them}, pass ", offers, ".")


def _extended(name: str, options: Mapping[str, Any], added: Sequence[str]) -> Option:
    """An option with what it has already, so that it can take that one's place."""
    words = [*options.get(name, ["*"] if name == "columns" else []), *added]
    return Option(name, words, quoted_list(words))
