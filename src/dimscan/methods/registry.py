"""The table of methods, and loading any stored model through it."""

from dimscan.core.basis import Basis
from dimscan.core.cache import StoredModel
from dimscan.core.curve import PCA
from dimscan.core.method import Method
from dimscan.errors import InputError
from dimscan.methods.count_factors import CountFactorsMethod
from dimscan.methods.kernel.columns import ColumnsMethod
from dimscan.methods.kernel.linear import LinearMethod
from dimscan.methods.kernel.nested import NestedMethod
from dimscan.methods.kernel.projected import ProjectedMethod
from dimscan.methods.network.method import NetworkMethod
from dimscan.methods.pca import PCAMethod
from dimscan.methods.regression import ComponentRegressionMethod, RegressionMethod
from dimscan.models.base import Model
from dimscan.models.calibrated import CALIBRATION, Calibrated
from dimscan.models.codec import Codec
from dimscan.models.components import OnComponents
from dimscan.store import legacy as upgrade
from dimscan.store.folder import RunFolder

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


def load_model(folder: RunFolder, basis: Basis, name: str) -> Model:
    """As one that reads the scaled features, and gives the outputs that the distortion scores."""
    in_basis = name == PCA and basis.targets is None and not basis.distortion.has_shares
    stored = StoredModel({"family": PCA}, {}, {}) if in_basis else folder.read_model(name)
    if (method := upgrade.family_of(name, stored.facts)) not in METHODS:
        raise InputError(
            f'{folder.model_path(name)} is a model of the method "{method}", which this dimscan '
            "does not have. Upgrade dimscan."
        )
    model = METHODS[method].load(stored, basis)
    if "inputs" in stored.facts:
        model = OnComponents(model, basis.pca_axes[: stored.facts["inputs"]], basis.targets is None)
    if CALIBRATION in stored.weights:
        return Calibrated.of(model, basis.distortion, stored.weights)
    return model


def load_codec(folder: RunFolder, basis: Basis, name: str, rank: int) -> Codec:
    model = load_model(folder, basis, name).up_to(rank)
    return Codec(rank, basis.scaler, model, basis.distortion, basis.targets, basis.filler)
