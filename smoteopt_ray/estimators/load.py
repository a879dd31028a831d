"""`load`: the model of a command-line run."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from smoteopt_ray.errors import InputError
from smoteopt_ray.estimators.classifier import AllowEmpty
from smoteopt_ray.estimators.search_session import Location
from smoteopt_ray.estimators.searched_classifier import SearchedClassifier
from smoteopt_ray.inference.stored_run import StoredRun
from smoteopt_ray.persistence.results import read_saved_threshold
from smoteopt_ray.storage import Directory


class StoredClassifier(SearchedClassifier):
    """A run's fitted model, as `load` returns it. `allow_empty` is as in `load`."""

    _run: StoredRun

    def __init__(self, allow_empty: AllowEmpty = False) -> None:
        self.allow_empty = allow_empty

    def __getattr__(self, name: str) -> Any:
        """Read the run's other files on first use, so that predicting needs the model alone."""
        if name in ("_result", "_evidence", "_metric"):
            return getattr(self._run, name[1:])
        return object.__getattribute__(self, name)

    def fit(self, X: Any, y: Any) -> NoReturn:
        """Raise for any `X` and `y`: a no-op would let cross-validation score training rows."""
        raise InputError("A loaded model is already fitted. To fit another, use SMOTESearchCV.")


def load(
    run: Location, trust: Sequence[str] = (), *, allow_empty: AllowEmpty = False
) -> StoredClassifier:
    """Load the fitted model of a command-line run. No code from its directory is executed.

    Parameters
    ----------
    run : the run directory, as a path or a storage URI.
    trust : names of the types that a user-defined classifier in the model consists of.
    allow_empty : names of columns that may be entirely missing at prediction, or True for all.
    """
    import pandas as pd

    stored = StoredRun(Directory.from_location(run), [trust] if isinstance(trust, str) else trust)
    model = stored.model
    columns = pd.DataFrame(columns=[feature.name for feature in model.schema.features])
    classifier = StoredClassifier(allow_empty)
    classifier._set_fitted_model(model, np.unique(model.schema.classes), columns)
    classifier._run, classifier._applied_threshold = stored, read_saved_threshold(stored.directory)
    return classifier
