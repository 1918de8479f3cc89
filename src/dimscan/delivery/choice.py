"""From a tolerance or a rank to the one model that serves it."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dimscan.arrays import FloatArray
from dimscan.errors import InputError
from dimscan.models.codec import Codec
from dimscan.progress import Progress
from dimscan.settings import parse_tolerance, percent, require_whole
from dimscan.spectrum.curves import effective_dimension
from dimscan.store.basis import Basis
from dimscan.store.fits import PCA
from dimscan.store.folder import RunFolder
from dimscan.store.summary import headline


@dataclass(frozen=True)
class Family:
    """A run's best model at each rank, or else its one nested model."""

    folder: RunFolder
    summary: dict[str, Any]
    nested: bool = False

    def __post_init__(self) -> None:
        if self.nested and self.summary["kind"] != "fit":
            raise InputError(
                f"{self.folder.path} is a scan, and only a fit has nested variables. "
                "Run dimscan fit on the same data."
            )

    @cached_property
    def basis(self) -> Basis:
        return self.folder.read_basis()

    def names(self, rank: int) -> list[str]:
        return [f"{'n' if self.nested else 'z'}{number}" for number in range(1, rank + 1)]

    @property
    def curve(self) -> FloatArray:
        """Test errors, with NaN at a rank where the nested model fills space."""
        name = "best"
        if self.nested:
            name = "pca" if self.summary["chosen"]["nested"] == PCA else "ordered"
        return np.array(self.summary["curves"][name], dtype=np.float64)

    @property
    def highest_rank(self) -> int:
        if self.nested and (name := self._name(1)) != PCA:
            return len(self.folder.read_fit(name).measurements["distortion"]) - 1
        return len(self.curve) - 1

    def rank_for(self, tolerance: float | str | None, rank: int | None) -> int:
        if (tolerance is None) == (rank is None):
            raise InputError("Give either --tolerance or --rank. For example: --tolerance 1%.")
        if tolerance is not None:
            share, curve = parse_tolerance(tolerance), self.curve
            if (rank := effective_dimension(curve, share)) is None:
                least = int(np.nanargmin(curve))
                other = ", or leave out --nested" if self.nested else ""
                raise InputError(
                    f"An error of {percent(share)} is out of reach. The floor is "
                    f"{percent(curve[least])}, with {least:,} variables. "
                    f"Give a larger --tolerance or --rank {max(1, least)}{other}."
                )
        require_whole("rank", rank, 1, self.highest_rank)
        return int(rank or 0)

    def rank_or_usual(self, tolerance: float | str | None, rank: int | None) -> int:
        """As `rank_for`, but given neither, the rank that the report opens with."""
        if tolerance is not None or rank is not None:
            return self.rank_for(tolerance, rank)
        usual = headline(self.summary)
        own = effective_dimension(self.curve, usual.tolerance)
        return own or min(usual.rank, self.highest_rank)

    def announce(self, rank: int, progress: Progress) -> None:
        if np.isnan(promised := self.curve[rank]):
            progress.warning(
                f"With {rank} variable(s) the nested model folds back and forth through the data, "
                "so near rows can get far codes. Use more of them, or leave out --nested."
            )
        else:
            error = percent(round(promised, 10))
            progress.notice(f"{rank} variable(s), with an error of {error} on held-out rows.")

    def codec(self, rank: int) -> Codec:
        return self.folder.read_codec(self.basis, self._name(rank), rank)

    def origin(self, codec: Codec) -> str:
        """Names the decoder that suits this codec's variables, and no other."""
        arrays = [codec.scaler.mean, codec.scaler.scale]
        if codec.model is not None:
            arrays += [codec.model.autoencoder.decoder[-1], codec.model.mix]
        elif codec.axes is not None:
            arrays.append(codec.axes[0])
        digest = hashlib.sha256(b"".join(array.tobytes() for array in arrays))
        return f"{self._name(codec.rank)}:{digest.hexdigest()[:16]}"

    def _name(self, rank: int) -> str:
        chosen = self.summary["chosen"]
        return str(chosen["nested"] if self.nested else chosen["best"][rank])
