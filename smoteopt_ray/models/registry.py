"""The model families by name."""

from smoteopt_ray.errors import make_unknown_name_error
from smoteopt_ray.models.additive import ADDITIVE_FAMILY
from smoteopt_ray.models.boosted_trees import BOOSTED_TREES_FAMILY
from smoteopt_ray.models.classifiers import SKLEARN_CLASSIFIERS
from smoteopt_ray.models.family import ModelFamily
from smoteopt_ray.models.forest import FOREST_FAMILY
from smoteopt_ray.models.network import NETWORK_FAMILY, PAPER_NETWORK_FAMILY
from smoteopt_ray.models.perceptron import PERCEPTRON_FAMILY
from smoteopt_ray.models.sklearn_adapter import create_sklearn_family
from smoteopt_ray.models.svm import SVM_FAMILY

# What presets are made of: the values of the parameter `family`.
FAMILIES = {
    "adarbfnn": NETWORK_FAMILY,
    "paper-network": PAPER_NETWORK_FAMILY,
    "svm": SVM_FAMILY,
    "forest": FOREST_FAMILY,
    "boosted-trees": BOOSTED_TREES_FAMILY,
    "additive": ADDITIVE_FAMILY,
    "perceptron": PERCEPTRON_FAMILY,
}
# What stands alone, as behind a resampler: the values of `--classifier`.
CLASSIFIERS = {
    "adarbfnn": PAPER_NETWORK_FAMILY,
    **{name: create_sklearn_family(name) for name in SKLEARN_CLASSIFIERS},
}


def get_classifier_family(name: str) -> ModelFamily:
    """Return the family that the classifier `name`, or `module:factory`, stands for."""
    if name not in CLASSIFIERS and ":" not in name:
        raise make_unknown_name_error("classifier", name, [*CLASSIFIERS, "module:factory"])
    return CLASSIFIERS.get(name) or create_sklearn_family(name)


def load_classifier(name: str) -> None:
    """Import and instantiate the classifier `name`, so that a wrong one fails before any work."""
    get_classifier_family(name).list_free_parameters("")
