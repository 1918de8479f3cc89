"""What a run's sentences say of its given columns."""

from collections.abc import Iterator

from dimscan.core.summary import Summary
from dimscan.core.summary_parts import LINEAR, LINEAR_ENCODER, PCA
from dimscan.methods.count_factors import CountFactorsMethod
from dimscan.numerics.curves import first_within
from dimscan.settings import Tolerance
from dimscan.wording import counted, kept_share, listed, share, shortened, word_list

_NUMBERS = ("No", "One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine", "Ten")
_INSTANT = (PCA, LINEAR, LINEAR_ENCODER, CountFactorsMethod.name)  # curves
_MOST_NAMED, _MOST_ADDING, _LEAST = 4, 8, 0.0005


def explained(summary: Summary) -> str:
    """Such as "phi and psi explain 89% of the variance on held-out data." """
    given = summary.given
    assert given
    names, task = [shortened(name, 30) for name in given["names"]], summary.task
    who = word_list(names, "and") if len(names) <= _MOST_NAMED else f"{len(names)} given columns"
    whole = summary.distortion.total
    whole += f" of {listed([shortened(name, 30) for name in task.targets], 3)}" if task else ""
    part = _part(given["explained"])
    return f"{who} explain{'s' * (len(names) == 1)} {part} of the {whole} on held-out data."


def _part(explained: float) -> str:
    if explained < _LEAST:
        return "none"
    return share(explained) if explained < 0.1 else kept_share(1 - explained)


def more(count: int, noun: str = "variable") -> str:
    """To begin a sentence."""
    number = _NUMBERS[count] if count < len(_NUMBERS) else f"{count:,}"
    return f"{number} more {counted(count, noun).partition(' ')[2]}"


def without(summary: Summary, tolerance: Tolerance) -> str:
    """The count with nothing given, to end a sentence on the best count for this tolerance.

    It is of the instant methods, so if slower ones did better here, it is set beside their own.
    """
    given = summary.given
    assert given
    found, count = given["without"], summary.best.count(tolerance)
    if not found or tolerance != summary.headline.tolerance or count is None:
        return "."
    them = "them" if len(given["names"]) > 1 else shortened(given["names"][0], 30)
    quick = (curve.errors for name, curve in summary.curves.items() if name in _INSTANT)
    counts = [k for each in quick if (k := first_within(each, found["error"])) is not None]
    if min(counts, default=count + 1) <= count or not count:
        takes = "that is out of reach" if found["count"] is None else f"it takes {found['count']:,}"
        return f"; without {them} {takes}."
    if not counts or found["count"] is None:
        return "."
    return f". The instant effort takes {min(counts):,}, and without {them} {found['count']:,}."


def remarks(summary: Summary) -> Iterator[str]:
    """To follow the headline."""
    if not ((given := summary.given) and summary.tells_of_given):
        return
    if len(given["names"]) > 1 and given["explained"] >= _LEAST:
        (first, part), *others = zip(given["names"], map(_part, given["added"]), strict=True)
        added = [f"{name} adds {each.replace('none', 'nothing')}" for name, each in others]
        yield f"Alone, {first} explains {part}. Then {listed(added, _MOST_ADDING)}."
    if given["aligned"]:
        yield (
            "Batches were aligned: the variables are shifted so that rows of one kind get like "
            "codes in every batch. That changes no error."
        )
