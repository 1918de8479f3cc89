"""What a user can choose, with each default written once and each limit checked on entry."""

import math
import re
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, ClassVar, Final, Literal, NamedTuple, get_args, get_origin

from dimscan.errors import InputError
from dimscan.messages import Message, Option
from dimscan.progress import Progress
from dimscan.wording import percent

Protocol = Literal["fast", "paper"]
Scale = Literal["standard", "center"]
Effort = Literal["instant", "quick", "standard", "thorough"]
Ranking = Literal["signal-fraction", "snr", "rate", "log-variance"]
Encoder = Literal["network", "linear", "columns", "pca", "angles"]  # what a fit may deliver
Rotation = Literal["varimax"]
ScanEncoder = Literal["network", "linear"]
VariableKind = Literal["pca", "columns", "linear", "angles"]  # to take in place of a run's best
Tolerance = float | Literal["auto"]  # a share of the variance, or the signal count
Device = Literal["auto", "cpu", "gpu"]
Resolution = Literal["10m", "5m", "2.5m", "30s"]

AUTO: Final = "auto"
EFFORTS: tuple[Effort, ...] = get_args(Effort)  # rising
RANKINGS: tuple[Ranking, ...] = get_args(Ranking)
TOLERANCES = (5e-2, 1e-2, 5e-3, 1e-3, 1e-4, 1e-5)  # the columns of the paper's Table 1
USUAL_TOLERANCE = 0.01
FEWEST_TO_TRAIN = 100  # rows; with fewer, validation could not tell a gain from luck

# Upper limits are far above real use. They turn a slip of the finger into a message, where it
# would otherwise exhaust memory.
_WHOLE_NUMBERS = {
    "width": (1, 4096),
    "latents": (1, 512),
    "points": (1, 10_000),
    "seed": (0, 2**32 - 1),
    "rank": (1, 100_000),
    "steps": (1, 10**9),  # the step counter is a 32-bit integer
    "repeats": (1, 100),
    "folds": (2, 100),
    "workers": (1, 4096),
}
_DEEPEST, _MOST_SHARDS = 64, 10_000
# In float32 a lower temperature's term is lost in the rounding of the error that it is added to.
_COLDEST, _HOTTEST = 1e-12, 1e3


class Point(NamedTuple):
    """A fit's place in a scan."""

    depth: int
    temperature: float

    @property
    def name(self) -> str:
        return f"depth{self.depth}_T{self.temperature:.5e}"


@dataclass(frozen=True)
class _Checked:
    """A field must be one of its `Literal`'s choices, or within any limits that its name has."""

    def __post_init__(self) -> None:
        for each in fields(self):
            name, value = each.name, getattr(self, each.name)
            if get_origin(each.type) is Literal:
                require_choice(name, value, get_args(each.type))
            elif name in _WHOLE_NUMBERS and value is not each.default:
                require_whole(name, value, *_WHOLE_NUMBERS[name])


@dataclass(frozen=True)
class ScanSettings(_Checked):
    """Everything, besides the data, that decides which fits a scan holds."""

    kind: ClassVar[str] = "scan"
    # It gives the networks' own variables, at every rank.
    rank: ClassVar[None] = None
    whiten: ClassVar[bool] = False
    rotate: ClassVar[None] = None

    protocol: Protocol = "fast"
    depths: tuple[int, ...] = (4,)
    width: int = 64
    latents: int = 32
    points: int = 121
    t_max: float = 1.0
    t_min: float = 1e-6
    temperature: float | None = None  # one operating point, in place of the grid
    steps: int | None = None  # in place of the protocol's own budget
    ranking: Ranking = "signal-fraction"
    scale: Scale = "standard"
    seed: int = 0
    encoder: ScanEncoder = "network"

    def __post_init__(self) -> None:
        super().__post_init__()
        for depth in self.depths:
            require_whole("depths", depth, 0, _DEEPEST)
        if not self.depths or len(set(self.depths)) < len(self.depths):
            raise InputError.of("{--depths} must list each depth once, as in {--depths:2,4,8,16}.")
        self._check_grid()

    def _check_grid(self) -> None:
        _require_temperature("t_max", self.t_max)
        _require_temperature("t_min", self.t_min)
        if self.temperature is not None:
            _require_temperature("temperature", self.temperature)
            grid = (self.points, self.t_max, self.t_min)
            if grid != (ScanSettings.points, ScanSettings.t_max, ScanSettings.t_min):
                raise InputError.of(
                    "{--temperature} trains one point, so it has no use for {--points}, "
                    "{--t-max} or {--t-min}. Give either it or those."
                )
        elif self.points < 2:
            raise InputError.of(
                "A grid needs {--points:2} or more. For one point, use {--temperature}."
            )
        elif self.t_min >= self.t_max:
            raise InputError.of(
                "{--t-min} must be below {--t-max}. Swap them, or use {--temperature} for "
                "one point.",
                t_min=self.t_min,
                t_max=self.t_max,
            )
        elif len(set(self.temperatures)) < self.points:
            raise InputError(
                f"{self.points} temperatures do not fit between {self.t_max} and {self.t_min}. ",
                Message("Widen the range, or lower {--points}."),
            )

    @property
    def grid(self) -> list[Point]:
        """Its points, in the order of its (depth, temperature) arrays when flattened."""
        return [Point(depth, each) for depth in self.depths for each in self.temperatures]

    @property
    def temperatures(self) -> tuple[float, ...]:
        """From high to low, to six digits: two grids that share a point then share its fit."""
        if self.temperature is not None:
            exact = [self.temperature]
        else:
            ratio = self.t_min / self.t_max
            exact = [self.t_max * ratio ** (i / (self.points - 1)) for i in range(self.points)]
        return tuple(float(f"{value:.5e}") for value in exact)


@dataclass(frozen=True)
class FitSettings(_Checked):
    """Everything, besides the data, that decides which models a fit trains."""

    kind: ClassVar[str] = "fit"

    effort: Effort = "standard"
    tolerance: Tolerance | None = None  # where the effort goes; None spreads it over the usual six
    scale: Scale = ScanSettings.scale
    seed: int = ScanSettings.seed
    encoder: Encoder = ScanSettings.encoder
    keep: tuple[str, ...] = ()  # the features that every set of columns holds
    earlier_efforts: tuple[Effort, ...] = ()  # that the folder had, whose models this builds on
    rank: int | None = None  # the only number of variables that is wanted
    whiten: bool = False  # variance 1, in place of a scale that keeps distances
    rotate: Rotation | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rotate is not None:
            require_choice("rotate", self.rotate, get_args(Rotation))
        if self.rank and self.tolerance:
            raise InputError.of(
                "{--rank} and {--tolerance} each set the number of variables. Give one."
            )
        if self.rank and len(self.keep) > self.rank:
            raise InputError.of("{--keep} names more columns than {--rank} allows.", rank=self.rank)
        if self.encoder == "columns" and (self.whiten or self.rotate):
            raise InputError.of(
                "{--encoder:columns} gives the columns as they are, so it has no use for "
                "{--whiten} or {--rotate}."
            )
        if self.keep and self.encoder == "pca":
            raise InputError.of(
                "{--encoder:pca} chooses no columns, so it has no use for {--keep}."
            )

    @property
    def network_efforts(self) -> list[Effort]:
        """Each has a search for networks, in this order."""
        return [each for each in (*self.earlier_efforts, self.effort) if each != "instant"]

    def only_kind(self, predicts: bool) -> VariableKind | None:
        """None if networks may serve. For a target, they can have a linear encoder."""
        if self.encoder == "network" or (self.encoder == "linear" and predicts):
            return None
        return self.encoder

    @property
    def aim(self) -> float | None:
        """Its tolerance, if that is a number."""
        return None if self.tolerance == AUTO else self.tolerance

    @property
    def tolerances(self) -> tuple[float, ...]:
        return TOLERANCES if self.aim is None else (self.aim,)


SETTINGS: dict[str, type[FitSettings | ScanSettings]] = {"fit": FitSettings, "scan": ScanSettings}


@dataclass(frozen=True)
class ReportOptions:
    """How finished fits are read. These can change without any training."""

    tolerance: Tolerance | None = None  # reported beside the standard six
    power_window: tuple[int, int] | None = None  # None chooses it on validation data

    def __post_init__(self) -> None:
        window = self.power_window
        if window is not None and (len(window) != 2 or not 1 <= window[0] <= window[1] - 2):
            raise InputError.of(
                "{--power-window} takes a first and a last rank, from 1 up and at least two "
                "apart. For example: {--power-window:4,17}."
            )

    @property
    def tolerances(self) -> list[float]:
        own = [] if self.tolerance is None or self.tolerance == AUTO else [self.tolerance]
        return sorted({*TOLERANCES, *own}, reverse=True)


@dataclass(frozen=True)
class ResamplingOptions(_Checked):
    """Further training that shows how sure the answer is. It leaves the run's own models alone."""

    repeats: int = 1  # trainings in all, each with its own seed
    folds: int | None = None


@dataclass(frozen=True)
class Compute(_Checked):
    """Where the fits are trained. A run may be resumed anywhere."""

    workers: int | None = None  # None is one a core
    device: Device = "auto"
    scheduler: Any = None  # a Dask address or client

    def __post_init__(self) -> None:
        if isinstance(self.workers, Integral) and self.workers < 0:  # as scikit-learn's n_jobs
            from loky import cpu_count

            count = None if self.workers == -1 else max(1, cpu_count() + 1 + self.workers)
            object.__setattr__(self, "workers", count)
        super().__post_init__()

    def for_effort(self, effort: Effort) -> "Compute":
        """An instant fit trains no network, so it looks for no GPU and no cluster."""
        return Compute(self.workers, "cpu") if effort == "instant" else self


@dataclass(frozen=True)
class Shard:
    """One of `count` shares of a scan, numbered from 1."""

    number: int
    count: int

    @classmethod
    def of(cls, text: object) -> "Shard":
        found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(text))
        if not found or not 1 <= int(found[1]) <= int(found[2]) <= _MOST_SHARDS:
            fix = f"I counts from 1 to N, and N is at most {_MOST_SHARDS:,}."
            raise not_valid("shard", str(text), f"Give I/N, such as 1/8: {fix}")
        return cls(int(found[1]), int(found[2]))

    def of_grid(self, settings: ScanSettings) -> list[Point]:
        """Every Nth point, so that each shard has its part of the low T and of the deep fits."""
        return settings.grid[self.number - 1 :: self.count]

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"


def parse_tolerance(tolerance: float | str) -> Tolerance:
    """From 0.01, "1%" or "auto"."""
    if (text := str(tolerance).strip()).lower() == AUTO:
        return AUTO
    try:
        value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < 1:
        number = (
            Message(" For a number of variables, pass {--rank}.", rank=int(value))
            if value in range(1, 1000)
            else ""
        )
        raise InputError(
            f'The tolerance "{text}" is not a share of the variance between 0 and 1. '
            "Write it as 0.01 or as 1%, or give auto.",
            number,
        )
    return float(f"{value:.12g}")  # so that 0.001% is the same number as 1e-5


def warn_if_inverted(tolerance: Tolerance | None, progress: Progress) -> None:
    """PCA is usually told the share of the variance to keep."""
    if tolerance and tolerance != AUTO and tolerance > 0.5:
        progress.warning(
            Message(
                "A tolerance is the share that may be lost, so {--tolerance} keeps only {kept}. "
                "PCA's {lost:g} is a tolerance of {kept_share:g}.",
                tolerance=tolerance,
                kept=percent(round(1 - tolerance, 12)),
                lost=tolerance,
                kept_share=1 - tolerance,
            )
        )


def label(tolerance: Tolerance) -> str:
    """As a user would type it."""
    return tolerance if tolerance == AUTO else percent(tolerance)


def settings_of(kind: str, stored: dict[str, Any]) -> Any:
    """From JSON. One that it does not name has its default."""
    known = {each.name for each in fields(SETTINGS[kind])}
    return SETTINGS[kind](**{name: x for name, x in with_tuples(stored).items() if name in known})


def with_tuples(stored: dict[str, Any]) -> dict[str, Any]:
    """Settings as they were before JSON made lists of their tuples."""
    return {name: tuple(each) if isinstance(each, list) else each for name, each in stored.items()}


def require_choice(option: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise not_valid(option, value, f"Choose from: {', '.join(choices)}.")


def not_valid(option: str, value: object, fix: str) -> InputError:
    return InputError(Option(option, "None" if value is None else value), " is not valid. ", fix)


def require_whole(option: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise not_valid(option, value, f"Give a whole number from {least} to {most:,}.")


def require_seed(seed: object) -> None:
    require_whole("seed", seed, *_WHOLE_NUMBERS["seed"])


def _require_temperature(option: str, value: object) -> None:
    if not isinstance(value, Real) or not _COLDEST <= float(value) <= _HOTTEST:
        why = "it is β in shares of the total variance, so 1 to 1e-6 is the useful range."
        raise not_valid(option, value, f"Give a number from {_COLDEST:g} to {_HOTTEST:g}; {why}")
