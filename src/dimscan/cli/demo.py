"""dimscan demo"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import dimscan
from dimscan.cli.options import DeviceKind, Workers
from dimscan.cli.terminal import TerminalProgress, plain_console
from dimscan.settings import Compute, Effort, Scale

_ROWS, _DIMENSION, _FEATURES, _NOISE = 20_000, 3, 24, 0.01


def demo(
    data: Annotated[
        Literal["curved", "digits", "worldclim"],
        Argument(
            help="curved is generated here; digits comes with scikit-learn; worldclim is "
            "downloaded if it is not found."
        ),
    ] = "curved",
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="RUN",
            help="The run folder.",
            show_default="dimscan-demo-DATA",
        ),
    ] = None,
    effort: Annotated[Effort, Option(help="As for dimscan fit.")] = "quick",
    workers: Workers = None,
    device: DeviceKind = Compute.device,
) -> None:
    """Fit curved data of known dimension, handwritten digits, or the paper's climate data."""
    from dimscan.cli.results import show_run
    from dimscan.datasets import synthetic, worldclim
    from dimscan.io.formats import Data
    from dimscan.wording import share

    output = output or Path(f"dimscan-demo-{data}")
    progress = TerminalProgress()
    source: Data
    scale: Scale = "standard"
    if data == "worldclim":
        source = worldclim.obtain("10m", None, progress)
    elif data == "digits":
        from sklearn.datasets import load_digits

        progress.notice("Handwritten digits of 8 × 8 pixels (Alpaydin and Kaynak 1998).")
        # The pixels share one unit, and standardising would inflate those that are nearly blank.
        source, scale = load_digits(as_frame=True).data, "center"
    else:
        progress.notice(
            f"Generating {_FEATURES} noisy, curved functions of {_DIMENSION} variables."
        )
        source = synthetic.curved(_ROWS, _DIMENSION, _FEATURES, _NOISE, seed=0)
    run = dimscan.fit(
        source,
        output,
        effort=effort,
        scale=scale,
        workers=workers,
        device=device,
        progress=progress,
    )
    show_run(run, str(output))
    if data == "curved":
        found, by_pca = (run.effective_dimension("1%", curve) for curve in ("best", "pca"))
        own, linear = (share(run.summary["curves"][name][_DIMENSION]) for name in ("best", "pca"))
        plain_console().print(
            f"\nTrue dimension: {_DIMENSION}. At 1% error dimscan needs {found}; "
            f"PCA needs {by_pca}.\nWith {_DIMENSION} variables, dimscan's error is {own}, and "
            f"PCA's is {linear}."
        )
    if effort == "instant":
        plain_console().print("Curved variables may save some: repeat this with --effort quick.")
