"""Presets: what a search covers and with what budget, as data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from smoteopt_ray.errors import make_unknown_name_error
from smoteopt_ray.samplers.registry import SAMPLERS
from smoteopt_ray.search.portfolios import LATER_PORTFOLIO, TIERS
from smoteopt_ray.space import Integer, Parameter, Real

DEFAULT_PRESET = "auto"
SINGLE_CLASSIFIER_PRESET = "joint"  # replaces the default for a search of one named classifier


@dataclass(frozen=True)
class Preset:
    """One version of a named search. The version rises whenever a stored score changes meaning.

    Attributes
    ----------
    families, samplers : names in their registries. Of several, the search also chooses one.
    particles, generations, inner_folds : the budget.
    stages : the number of stages at a budget of 1.
    odds : of drawing a family or a sampler, by name; 1 by default.
    ranges : the scale and the upper bound of some default ranges.
    max_members : the most candidates of one family that the model averages.
    search_rows, final_rows : a larger class is subsampled to this size in the search, and in the
        final fit.
    missing_indicators : whether the encoder adds a column for each feature with missing cells.
    tunes_threshold : whether every metric gets a tuned threshold, in the search too.
    prunes : whether the candidates of one classifier are promoted through the folds by halving.
    derives_features : whether to derive target statistics and calendar fields.
    space : ranges that replace those of the families.
    portfolio : the first particles; further ones are random members of the first family.
    family_prior : if given, the families are stacked, with these weights as the prior. The next
        four lines apply only then.
    has_learned_prior : whether, after the first stage, the families' scores give the prior.
    family_shares : each family's part of a generation's cost, before its results adjust that.
    first_cost, later_cost : per particle, of a further generation of the first stage, and of a
        later stage.
    later_space, later_portfolio : the ranges of later stages, and the particles that they add.
    tiers : (table size, fields): the first tier above the table's size overrides those fields.
    classifier : the name under which a user asks for the preset's own families.
    other_classifier : the fields that differ for any other classifier; None refuses one.
    """

    families: Sequence[str]
    particles: int
    generations: int
    inner_folds: int
    samplers: Sequence[str] = ("smote",)
    stages: int = 1
    odds: Mapping[str, float] = field(default_factory=dict)
    ranges: Mapping[str, Real] = field(default_factory=dict)
    max_members: int = 1
    search_rows: int | None = None
    final_rows: int | None = None
    missing_indicators: bool = True
    tunes_threshold: bool = True
    prunes: bool = False
    derives_features: bool = False
    space: Mapping[str, Parameter] = field(default_factory=dict)
    portfolio: Sequence[Mapping[str, Any]] = ()
    family_prior: Mapping[str, float] = field(default_factory=dict)
    has_learned_prior: bool = False
    family_shares: Mapping[str, float] = field(default_factory=dict)
    first_cost: float = 1.0
    later_cost: float = 1.0
    later_space: Mapping[str, Parameter] = field(default_factory=dict)
    later_portfolio: Sequence[Mapping[str, Any]] = ()
    tiers: Sequence[tuple[float, Mapping[str, Any]]] = ()
    classifier: str = "adarbfnn"
    other_classifier: Mapping[str, Any] | None = None


_RANGES = {"N": Integer(0, 20, log=True)}
_SINGLE_CLASSIFIER = {
    "particles": 6,
    "generations": 5,
    "max_members": 1,
    "prunes": True,
    "search_rows": None,
    "final_rows": None,
}
_AUTO = Preset(
    ["adarbfnn", "boosted-trees", "additive", "forest", "perceptron"],
    particles=12,
    generations=2,
    inner_folds=4,
    samplers=tuple(SAMPLERS),
    odds={"smote": 6.0, "none": 0.5, "smote-enn": 0.5},
    ranges=_RANGES,
    max_members=16,
    search_rows=7_500,
    final_rows=10_000,  # as likely to hold a row as a fold is, so that a forest's votes compare
    derives_features=True,
    later_portfolio=LATER_PORTFOLIO,
    tiers=TIERS,
)
PRESETS = {
    ("auto", 2): _AUTO,
    ("paper", 1): Preset(
        ["paper-network"],
        10,
        30,
        5,
        missing_indicators=False,
        tunes_threshold=False,
        other_classifier={},
    ),
    ("joint", 2): Preset(
        ["adarbfnn"],
        20,
        3,
        4,
        ranges=_RANGES,
        max_members=16,
        search_rows=5_000,
        final_rows=40_000,
        other_classifier=_SINGLE_CLASSIFIER,
    ),
    ("best", 3): replace(_AUTO, families=[*_AUTO.families, "svm"], inner_folds=5, stages=5),
}


def list_presets() -> list[str]:
    """Return the presets' names."""
    return list(dict.fromkeys(name for name, _ in PRESETS))


def get_preset_version(name: str) -> int:
    """Return the latest version of the preset `name`."""
    if name not in list_presets():
        raise make_unknown_name_error("preset", name, list_presets())
    return max(version for other, version in PRESETS if other == name)
