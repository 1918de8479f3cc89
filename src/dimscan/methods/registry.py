"""The table of methods, and the goal of a fit that tries them."""

from dimscan.core.method import Method
from dimscan.core.search import Goal
from dimscan.methods.baselines import ComponentRegressionMethod, PCAMethod, RegressionMethod
from dimscan.methods.count_factors import CountFactorsMethod
from dimscan.methods.kernel.base import KernelMethod
from dimscan.methods.kernel.columns import ColumnsMethod
from dimscan.methods.kernel.linear import LinearMethod
from dimscan.methods.kernel.nested import NestedMethod
from dimscan.methods.kernel.projected import ProjectedMethod
from dimscan.methods.network.method import NetworkMethod
from dimscan.settings import FitSettings

# A fit trains those that support its problem in this order, so the baselines come first.
METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (
        PCAMethod,
        ComponentRegressionMethod,
        RegressionMethod,
        ColumnsMethod,
        LinearMethod,
        CountFactorsMethod,
        NestedMethod,
        ProjectedMethod,
        NetworkMethod,
    )
}


def fit_goal(settings: FitSettings, repeats: int = 1) -> Goal:
    is_pca = settings.encoder == "pca"
    methods = [each for each in METHODS.values() if not (is_pca and issubclass(each, KernelMethod))]
    return Goal(settings, methods, settings.tolerance, repeats)


def linear_goal(settings: FitSettings) -> Goal:
    """For rows too few to hold any out, on which nothing can be chosen or checked."""
    methods = [PCAMethod, ComponentRegressionMethod, RegressionMethod]
    own = [ColumnsMethod] * (settings.encoder == "columns")
    linear = [LinearMethod] * (settings.encoder == "linear")  # whose curve is then the baseline's
    return Goal(settings, [*methods, *own, *linear], settings.tolerance, checks=False)
