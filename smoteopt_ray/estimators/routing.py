"""Where the keywords of `SMOTESearchCV.fit` go, with or without scikit-learn's metadata routing."""

import inspect
import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from smoteopt_ray.data.options import format_list
from smoteopt_ray.errors import InputError
from smoteopt_ray.models.sklearn_adapter import get_weight_arguments


class RoutedParams(NamedTuple):
    """The keywords for the estimator's `fit`, for the scorer and for the splitter."""

    fit: dict[str, Any]
    score: dict[str, Any]
    split: dict[str, Any]


def create_router(search: Any) -> MetadataRouter:
    """Return the router of `search`, which consumes groups, weights and times itself too."""
    router, scoring = MetadataRouter(owner=search).add_self_request(search), search.scoring
    is_scorer = callable(scoring) or scoring in get_scorer_names()
    for name, callee, child in (
        ("estimator", "fit", search.estimator),
        ("scorer", "score", get_scorer(scoring) if is_scorer else None),
        ("splitter", "split", search.cv if hasattr(search.cv, "split") else None),
    ):
        if child is not None:
            router.add(
                **{name: child}, method_mapping=MethodMapping().add(caller="fit", callee=callee)
            )
    return router


def route_params(
    search: Any, scorer: Any, own: dict[str, Any], others: dict[str, Any]
) -> RoutedParams:
    """Divide the keywords of `search`, which has `scorer`: its `own`, and the `others`."""
    own = {name: value for name, value in own.items() if value is not None}
    if get_config()["enable_metadata_routing"]:
        routed = process_routing(search, "fit", **own, **others)
        pairs = ("estimator", "fit"), ("scorer", "score"), ("splitter", "split")
        return RoutedParams(
            *(
                dict(routed[name][key]) if own | others and name in routed else {}
                for name, key in pairs
            )
        )
    if others and search.estimator is None:
        raise InputError(f"fit passes {format_list(others)} to estimator, and there is none.")
    score_params = {}
    if (weights := own.get("sample_weight")) is not None and scorer:
        if "sample_weight" in inspect.signature(scorer).parameters or hasattr(
            scorer, "get_metadata_routing"
        ):
            score_params["sample_weight"] = np.asarray(weights, float)
        else:
            warnings.warn("scoring takes no sample_weight, so its scores ignore it.", stacklevel=4)
    if weights is not None and search.estimator is not None:
        others = get_weight_arguments(search.estimator, np.asarray(weights, float)) | others
    return RoutedParams(others, score_params, {"groups": own["groups"]} if "groups" in own else {})
