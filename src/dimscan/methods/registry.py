"""The table of methods, and the goal of a fit that tries them."""

from dataclasses import replace
from typing import get_args

from dimscan.core.method import Method
from dimscan.core.search import Check, Goal
from dimscan.methods.baselines import ComponentRegressionMethod, PCAMethod, RegressionMethod
from dimscan.methods.count_factors import CountFactorsMethod
from dimscan.methods.given import GivenMethod
from dimscan.methods.kernel.angles import AnglesMethod
from dimscan.methods.kernel.base import KernelMethod
from dimscan.methods.kernel.columns import ColumnsMethod
from dimscan.methods.kernel.linear import LinearMethod
from dimscan.methods.kernel.nested import NestedMethod
from dimscan.methods.kernel.projected import ProjectedMethod
from dimscan.methods.network.method import NetworkMethod
from dimscan.settings import AUTO, FitSettings

# A fit trains those that support its problem in this order, so the baselines come first.
METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (
        PCAMethod,
        GivenMethod,
        ComponentRegressionMethod,
        RegressionMethod,
        ColumnsMethod,
        LinearMethod,
        AnglesMethod,
        CountFactorsMethod,
        NestedMethod,
        ProjectedMethod,
        NetworkMethod,
    )
}


def fit_goal(settings: FitSettings, repeats: int = 1) -> Goal:
    """Every kind of variable, and every check. The signal count would take every rank too."""
    is_pca = settings.encoder == "pca"
    methods = [each for each in METHODS.values() if not (is_pca and issubclass(each, KernelMethod))]
    checks = [each for each in get_args(Check) if not (settings.rank and each == "signal")]
    return Goal(settings, methods, settings.tolerance, repeats, checks)


def one_model_goal(settings: FitSettings, predicts: bool) -> Goal:
    """Only what it takes to choose the model of its rank or its tolerance."""
    whole, kind = fit_goal(settings), settings.only_kind(predicts)
    checks: list[Check] = [] if settings.rank and not predicts else ["intervals"]
    if settings.tolerance == AUTO:  # linear variables show the signal, whatever the kind
        checks.append("signal")
    if kind == "angles":  # or else any cycle is only reported
        checks.append("angles")
    unwanted: list[type[Method]] = [NestedMethod]
    if kind != "columns":
        unwanted.append(ColumnsMethod)
    elif settings.tolerance != AUTO:
        unwanted.append(LinearMethod)
    # Networks build on all the ranks, and a prediction's tolerance is measured from the best.
    needs_all = predicts or settings.keep or (settings.network_efforts and not kind)
    methods = [each for each in whole.methods if each not in unwanted]
    return replace(
        whole, methods=methods, checks=checks, stops=bool(settings.aim and not needs_all)
    )


def linear_goal(settings: FitSettings) -> Goal:
    """For rows too few to hold any out, on which nothing can be chosen or checked."""
    methods = [GivenMethod, PCAMethod, ComponentRegressionMethod, RegressionMethod]
    own = [ColumnsMethod] * (settings.encoder == "columns")
    linear = [LinearMethod] * (settings.encoder == "linear")  # whose curve is then the baseline's
    return Goal(settings, [*methods, *own, *linear], settings.tolerance, checks=())
