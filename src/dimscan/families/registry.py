"""The table of families, and loading any stored model through it."""

from dimscan.errors import InputError
from dimscan.families.base import Family
from dimscan.families.count_factors import CountFactorsFamily
from dimscan.families.kernel.columns import ColumnsFamily
from dimscan.families.kernel.linear import LinearFamily
from dimscan.families.kernel.nested import NestedFamily
from dimscan.families.kernel.projected import ProjectedFamily
from dimscan.families.network.family import NetworkFamily
from dimscan.families.pca import PCAFamily
from dimscan.families.regression import ComponentRegressionFamily, RegressionFamily
from dimscan.models.base import Model
from dimscan.models.calibrated import CALIBRATION, Calibrated
from dimscan.models.codec import Codec
from dimscan.models.components import OnComponents
from dimscan.store import upgrade
from dimscan.store.basis import Basis
from dimscan.store.curve import PCA
from dimscan.store.folder import RunFolder
from dimscan.store.stored_model import StoredModel

# A fit trains those that support its problem in this order, so the baselines come first.
FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        PCAFamily,
        ComponentRegressionFamily,
        RegressionFamily,
        ColumnsFamily,
        LinearFamily,
        CountFactorsFamily,
        NestedFamily,
        ProjectedFamily,
        NetworkFamily,
    )
}


def load_model(folder: RunFolder, basis: Basis, name: str) -> Model:
    """As one that reads the scaled features, and gives the outputs that the distortion scores."""
    in_basis = name == PCA and basis.targets is None and not basis.distortion.has_shares
    stored = StoredModel({"family": PCA}, {}, {}) if in_basis else folder.read_model(name)
    if (family := upgrade.family_of(name, stored.facts)) not in FAMILIES:
        raise InputError(
            f'{folder.model_path(name)} is a model of the family "{family}", which this dimscan '
            "does not have. Upgrade dimscan."
        )
    model = FAMILIES[family].load(stored, basis)
    if "inputs" in stored.facts:
        model = OnComponents(model, basis.pca_axes[: stored.facts["inputs"]], basis.targets is None)
    if CALIBRATION in stored.weights:
        return Calibrated.of(model, basis.distortion, stored.weights)
    return model


def load_codec(folder: RunFolder, basis: Basis, name: str, rank: int) -> Codec:
    model = load_model(folder, basis, name).up_to(rank)
    return Codec(rank, basis.scaler, model, basis.distortion, basis.targets, basis.filler)
