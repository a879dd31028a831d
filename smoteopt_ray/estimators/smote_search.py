"""`SMOTESearchCV`."""

import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from html import escape
from typing import Any, ClassVar, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.utils import get_tags

from smoteopt_ray.data.dataset import Label
from smoteopt_ray.distributed.threads import InlineBackend
from smoteopt_ray.estimators.classifier import AllowEmpty
from smoteopt_ray.estimators.estimator_problem import EstimatorConfig
from smoteopt_ray.estimators.identity import compute_fingerprint
from smoteopt_ray.estimators.inputs import check_X
from smoteopt_ray.estimators.notebook import track_notebook_progress
from smoteopt_ray.estimators.python_run import PythonRun
from smoteopt_ray.estimators.routing import create_router
from smoteopt_ray.estimators.saving import save_run
from smoteopt_ray.estimators.search_session import (
    ExecutionParams,
    Location,
    RandomState,
    open_search,
)
from smoteopt_ray.estimators.search_setup import SearchSetup
from smoteopt_ray.estimators.searched_classifier import SearchedClassifier
from smoteopt_ray.inference.evidence import Evidence
from smoteopt_ray.inference.stored_run import read_scored_rows
from smoteopt_ray.metrics.registry import parse_metric
from smoteopt_ray.persistence.migration import CHECKPOINTS, may_differ_from_format_1
from smoteopt_ray.persistence.run_directory import FINAL
from smoteopt_ray.report.run import render_run_report
from smoteopt_ray.report.run_directory import write_run_report
from smoteopt_ray.runs.outputs import RunOutputs, create_outputs
from smoteopt_ray.runs.searches import SearchOutcomes, run_searches
from smoteopt_ray.search.checkpoints import Checkpoints
from smoteopt_ray.search.presets import DEFAULT_PRESET
from smoteopt_ray.storage import Directory

type Names = str | Sequence[str] | None


class SMOTESearchCV(ExecutionParams, SearchedClassifier):
    """Tune SMOTE and a classifier together, then fit the best on all rows.

    SMOTE runs inside each training fold. Candidates are scored, the threshold is chosen and the
    probabilities are calibrated on out-of-fold predictions of real rows. `predict` uses that
    threshold, so it need not be the class with the larger probability.

    Parameters
    ----------
    estimator : any classifier or pipeline; None for the preset's model families.
    space : ranges for N, k and the classifier's parameters, by name.
    preset : auto, best, joint or paper. With an `estimator`, a `space` of SMOTE and the network
        alone, a grid, or a `checkpoint_dir` of a joint search, auto means joint.
    metric : kappa, g_mean, f_measure, mcc, balanced_accuracy, pr_auc, roc_auc or "cost:fn=10,fp=1".
    scoring : instead of `metric`, a scikit-learn scorer, its name, or a callable(estimator, X, y).
    cv : the inner folds: their number, a splitter or a list of (train, test).
    assess : auto, nested or holdout also scores the search on rows that it never saw.
    positive : the positive one of two classes; by default the minority class.
    optimizer : sapso, pso, grid or random.
    sampler : the samplers to search, as a name or a list; by default the preset's.
    budget : multiplies the effort; or "unlimited", with `time_limit`. With a `checkpoint_dir`,
        fitting again with a larger one extends the search.
    particles, generations : override those of the preset's first stage.
    categorical, numeric, drop : names of a DataFrame's columns to read as such, or to leave out.
    missing : further cells that mean a missing one, such as -999.
    auto_groups : keep copies, and rows that share an identifier, on one side of every split.
    allow_empty : names of columns that may be entirely missing at prediction, or True for all.
    time_limit : seconds; no generation starts that is expected to end later.
    random_state : an integer makes the result reproducible, on any backend.
    n_jobs : concurrent threads or Ray tasks; -1 for all. None is one thread, or all of Ray.
    backend : "inline" or "ray"; by default Ray only if it is connected.
    checkpoint_dir : a directory or storage URI; fitting again continues the search in it.

    Attributes
    ----------
    best_params_, best_index_, cv_results_ : as in scikit-learn's searches.
    best_score_ : the score that the search optimised. It is optimistic.
    best_estimator_ : the fitted `estimator`, if one was given, without threshold or calibration.
    held_out_, verdict_ : the metrics of the assessment, and what they say.
    threshold_ : the positive class's probability from which it is predicted.
    feature_importances_ : for each column, how much shuffling it raises the out-of-fold log loss.
    notes_ : messages on how the columns were read and where the data bounded the search.
    preset_ : the preset that ran.
    finished_ : False if the time limit ended the search early.
    """

    __metadata_request__fit: ClassVar = dict.fromkeys(("groups", "sample_weight", "times"), True)

    def __init__(
        self,
        estimator: Any = None,
        space: Mapping[str, Any] | None = None,
        *,
        preset: str = DEFAULT_PRESET,
        metric: str = "kappa",
        scoring: Any = None,
        cv: Any = None,
        assess: str = "none",
        positive: Label | None = None,
        optimizer: str = "sapso",
        sampler: str | Sequence[str] | None = None,
        budget: int | str = 1,
        particles: int | None = None,
        generations: int | None = None,
        categorical: Names = None,
        numeric: Names = None,
        drop: Names = None,
        missing: Any = None,
        auto_groups: bool = True,
        allow_empty: AllowEmpty = False,
        time_limit: float | None = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        backend: str | None = None,
        checkpoint_dir: Location | None = None,
    ) -> None:
        super().__init__(time_limit, random_state, n_jobs, backend, checkpoint_dir)
        self.estimator = estimator
        self.space = space
        self.preset = preset
        self.metric = metric
        self.scoring = scoring
        self.cv = cv
        self.assess = assess
        self.positive = positive
        self.optimizer = optimizer
        self.sampler = sampler
        self.budget = budget
        self.particles = particles
        self.generations = generations
        self.categorical = categorical
        self.numeric = numeric
        self.drop = drop
        self.missing = missing
        self.auto_groups = auto_groups
        self.allow_empty = allow_empty

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        sample_weight: Any = None,
        times: Any = None,
        **fit_params: Any,
    ) -> Self:
        """Search on `X` and `y`. `fit_params` go to the estimator's `fit`.

        Rows with equal `groups` stay on one side of every drawn split, and with `times` training
        rows precede test rows. `sample_weight` counts in fitting, scoring and calibration.
        """
        X, start_time = check_X(X), time.time()
        own = {"groups": groups, "sample_weight": sample_weight, "times": times}
        setup = SearchSetup.from_inputs(self, X, y, own, fit_params)
        if self.checkpoint_dir is not None or self.backend == "ray":  # fail before either is opened
            setup.create_run(InlineBackend(), 0).final_problem.create_optimizer()
        is_changed = partial(may_differ_from_format_1, setup.dataset)
        with ExitStack() as stack:
            arguments = setup.get_identity, setup.config.version, is_changed
            session = stack.enter_context(open_search(self, "SMOTESearchCV", *arguments))
            run, root = setup.create_run(session.backend, session.seed), session.checkpoints
            if not root and self.assess != "none" and self.time_limit is not None:
                root = Checkpoints(
                    Directory(stack.enter_context(tempfile.TemporaryDirectory())), {}
                )

            def open_checkpoints(name: str) -> Checkpoints | None:
                return (
                    root if name == FINAL else root and root.create_child(f"{self.assess}-{name}")
                )

            on_progress = stack.enter_context(track_notebook_progress())
            outcomes = run_searches(
                run, session.backend, open_checkpoints, session.limit, on_progress
            )
            outputs = create_outputs(run, outcomes, session.backend, start_time)
            self._set_results(run, outcomes, outputs)
        self.__dict__.pop("best_estimator_", None)
        if setup.table is not None:
            outputs = replace(outputs, model=outputs.model.add_training_profile(setup.table))
            self.best_estimator_ = outputs.model.fitted.classifier
        self._outputs, self._result, self._applied_threshold = outputs, outputs.result, None
        self._metric, self._evidence = (
            parse_metric(run.request.settings.metric),
            Evidence(outputs.model.validation),
        )
        if assessment := outputs.result["assessment"]:
            assessed = {
                "held_out": outputs.result["held_out"],
                "intervals": assessment["intervals"],
            }
            rows = read_scored_rows(outputs.held_out, assessment["classes"])
            self._evidence = Evidence(rows, assessed, inner_rows=outputs.model.validation)
        self._set_fitted_model(outputs.model, setup.classes, X)
        return self

    def save(self, directory: Location, overwrite: bool = False) -> None:
        """Write a run directory, with its report, that `load` and the command line accept.

        Another search that was saved in `directory` is replaced only with `overwrite`.
        """
        model = replace(self._get_stored_model(), decision=self._outputs.model.decision)
        location, threshold = Directory.from_location(directory), self._applied_threshold
        save_run(location, self._manifest, self._outputs, model, threshold, overwrite)
        write_run_report(location)

    def get_metadata_routing(self) -> Any:
        """Return the router of the keywords of `fit`."""
        return create_router(self)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "classes_"):
            return super()._repr_mimebundle_(**options)
        result, search = (
            self._result | {"threshold": self.threshold_},
            self._outputs.histories[FINAL],
        )
        arguments = (
            search,
            self._outputs.layouts[FINAL],
            self._evidence,
            repr(self),
            "notebook.html",
        )
        page = render_run_report(result, type(self).__name__, *arguments)
        # The frame keeps the page's styles apart from the notebook's.
        style = "width:100%;height:760px;border:0"
        frame = f'<iframe sandbox style="{style}" srcdoc="{escape(page)}"></iframe>'
        return {"text/plain": f"{self!r}\n{self.verdict_}", "text/html": frame}

    def _set_results(self, run: PythonRun, outcomes: SearchOutcomes, outputs: RunOutputs) -> None:
        problem: Any = outcomes.problems[FINAL]
        config, history = problem.config, outputs.histories[FINAL]
        params = [problem.space.get_params(candidate) for candidate in history.candidates]
        if isinstance(config, EstimatorConfig):
            params = list(map(config.resolve_choices, params))
        losses = np.where(np.isnan(history.scores), np.inf, -history.scores)
        columns: dict[str, Any] = {
            f"param_{key}": np.fromiter((row[key] for row in params), object) for key in params[0]
        }
        if config.preset.family_prior:  # most parameters belong to other families
            params = list(map(problem.get_reported_params, params))
        self.cv_results_ = columns | {
            "params": params,
            "mean_test_score": config.metric.sign * history.scores,
            "rank_test_score": rankdata(losses, method="min").astype(np.int32),
            "generation": history.generation_indices,
            "error": history.errors,
        }
        self.preset_ = config.preset_name
        self.best_index_ = int(problem.rank_evaluations(history)[0])
        self.best_params_, self.best_score_ = (
            params[self.best_index_],
            outputs.result["search_score"],
        )
        self.notes_ = outputs.result["notes"]
        self._manifest = run.describe({"directory": CHECKPOINTS, "identity": run.identity})
        # The outcome also tells apart fit parameters, splits and estimators that print alike.
        outcome = compute_fingerprint(history.scores, vars(outputs.model.decision))
        self._manifest["identity"] = run.identity | {"search": repr(self), "outcome": outcome}
        self._manifest["command"] = repr(self)
        self.finished_ = outputs.result["status"] == "finished"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__") and not isinstance(self.estimator, type):
            inner = get_tags(self.estimator).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = inner.allow_nan, inner.sparse
        return tags
