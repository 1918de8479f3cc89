"""Claim 2: how coordinates switch on, and whether the choice of score matters."""

import numpy as np

from benchmarks.paper.cells import Table, by_protocol, out_of, typical
from benchmarks.paper.results import Results
from dimscan.numerics.vae import ACTIVE_SIGNAL_FRACTION, Moments
from dimscan.settings import Protocol, Ranking

_SATURATED, _JUMP = 0.9, 0.5  # of M². On this grid, a linear mode starts below 0.2.
_SHORTLIST = 4  # the paper's head
_OTHERS: tuple[Ranking, ...] = ("rate", "log-variance")  # SNR is a function of M²


def switching(results: Results) -> Table:
    """Ranks are sorted within each fit, so their order is no evidence. The count's steps are."""

    def measure(protocol: Protocol) -> dict[str, str]:
        scan = results.scan(protocol)
        steps, decades = np.diff(scan.active_count), -np.log10(scan.temperature.values)
        resolved = np.isfinite(results.diagnosed(scan)["thresholds"])
        branches = [m2 for m2 in scan.signal_fraction.values.T[resolved] if max(m2) > _SATURATED]
        first = [np.argmax(m2 > ACTIVE_SIGNAL_FRACTION) for m2 in branches]
        widths = decades[[np.argmax(m2 > _SATURATED) for m2 in branches]] - decades[first]
        jumps = [m2[at] > _JUMP for m2, at in zip(branches, first, strict=True)]
        return {
            "Active at the lowest T": f"{scan.active_count.values[-1]:.0f}",
            "Steps down the grid at which the count rises by one": out_of(steps == 1),
            "… rises by more": out_of(steps > 1),
            "… falls": out_of(steps < 0),
            "Decades from M² = 0.1 to 0.9 (linear: 0.95)": typical(widths),
            "Ranks that switch on by a jump, to M² > 0.5": out_of(jumps),
        }

    return by_protocol(measure)


def rankings(results: Results) -> Table:
    def measure(protocol: Protocol) -> dict[str, str]:
        scan = results.scan(protocol)
        found: dict[str, str] = {}
        fits = [
            Moments(*values)
            for values in zip(*(scan[name].values for name in Moments._fields), strict=True)
        ]
        found |= _against_signal_fraction(fits, "rate")
        for ranking in ("snr", *_OTHERS):
            shifts = abs(scan.active_count_by.sel(ranking=ranking) - scan.active_count).values
            by = f", by at most {shifts.max():.0f}" if shifts.any() else ""
            found[f"Fits whose active count shifts, by {ranking}"] = out_of(shifts) + by
        return found

    return by_protocol(measure)


def _against_signal_fraction(fits: list[Moments], ranking: Ranking) -> dict[str, str]:
    """Over the fits with more active coordinates than the shortlist holds."""
    orders = []
    gaps: list[float] = []
    for fit in (fit for fit in fits if fit.active_count() > _SHORTLIST):
        own, other = (fit.order(r)[: fit.active_count()] for r in ("signal-fraction", ranking))
        orders.append((own, other))
        scores, rates = fit.score(ranking)[own], fit.rate[own]
        earlier, later = np.nonzero(np.triu(scores[:, None] < scores))
        gaps.extend(abs(rates[earlier] - rates[later]))
    return {
        f"By {ranking}: fits with the same order": out_of([(a == b).all() for a, b in orders]),
        f"By {ranking}: the same first coordinate": out_of([a[0] == b[0] for a, b in orders]),
        f"By {ranking}: the same first {_SHORTLIST}, in any order": out_of(
            [set(a[:_SHORTLIST]) == set(b[:_SHORTLIST]) for a, b in orders]
        ),
        f"By {ranking}: nats between two that swap": typical(gaps),
    }
