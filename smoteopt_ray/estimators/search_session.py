"""The execution of every search from Python: its seed, backend, time limit and checkpoints."""

import os
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from smoteopt_ray.distributed.backends import open_backend, validate_backend_options
from smoteopt_ray.distributed.threads import InlineBackend, count_available_cores
from smoteopt_ray.errors import InputError
from smoteopt_ray.estimators.identity import describe_value, is_same_in_format_1
from smoteopt_ray.optimizers.protocol import Optimizer
from smoteopt_ray.persistence.migration import CHECKPOINTS, archive_results
from smoteopt_ray.persistence.run_directory import open_run_directory, write_manifest
from smoteopt_ray.search.checkpoints import Checkpoints, require_same_identity
from smoteopt_ray.search.job import SearchJob, SearchResult
from smoteopt_ray.search.loop import SearchLimit
from smoteopt_ray.search.objective import Objective
from smoteopt_ray.search.workers import Backend
from smoteopt_ray.storage import Directory

type RandomState = int | np.random.RandomState | np.random.Generator | None
type Location = str | os.PathLike[str]
_DATA_KEYS = ("fingerprint", "the splits' digest")  # stored keys of an identity


def resolve_seed(random_state: RandomState) -> int:
    """Return a seed from `random_state`. None draws from NumPy's global generator."""
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**31 - 1))
    raise InputError(f"random_state must be an integer, a generator or None, not {random_state!r}.")


def require_count(name: str, value: Any, minimum: int = 1, maximum: int = 1_000_000) -> int:
    """Return `value`, the parameter `name`, if it is an integer from `minimum` to `maximum`."""
    if isinstance(value, Integral) and minimum <= int(value) <= maximum:
        return int(value)
    raise InputError(f"{name} must be an integer from {minimum} to {maximum:,}, not {value!r}.")


def get_budget(estimator: Any) -> dict[str, Any]:
    """Return those of `particles` and `generations` that `estimator` sets, validated."""
    budget = {"particles": estimator.particles, "generations": estimator.generations}
    return {name: require_count(name, count) for name, count in budget.items() if count is not None}


def resolve_worker_count(n_jobs: int | None) -> int | None:
    """Return the worker count that `n_jobs` means; None for all workers of the backend."""
    if n_jobs is None or n_jobs == -1:
        return None
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a worker count, or -1 for all cores, not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, count_available_cores() + 1 + int(n_jobs))


class ExecutionParams:
    """The parameters that all searches share. The search estimators inherit them.

    Parameters
    ----------
    time_limit : seconds; no generation starts that is expected to end later.
    random_state : seeds the search.
    n_jobs : concurrent threads or Ray tasks; -1 for all. None is one thread, or all of Ray.
    backend : "inline" or "ray"; by default Ray only if it is connected.
    checkpoint_dir : a directory or storage URI that holds one search.
    """

    def __init__(
        self,
        time_limit: float | None,
        random_state: RandomState,
        n_jobs: int | None,
        backend: str | None,
        checkpoint_dir: Location | None,
    ) -> None:
        self.time_limit = time_limit
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.backend = backend
        self.checkpoint_dir = checkpoint_dir


@dataclass(frozen=True)
class SearchSession:
    """An open backend, with the seed, checkpoints and time limit of one search."""

    backend: Backend
    seed: int
    checkpoints: Checkpoints | None
    limit: SearchLimit

    def run(
        self, optimizer: Optimizer, objective: Objective, seed: int, finalize: Any = None
    ) -> SearchResult:
        """Run the `SearchJob` of `optimizer`, `objective`, `seed` and `finalize`."""
        job = SearchJob(optimizer, objective, seed, self.checkpoints, self.limit, finalize)
        [(_, result)] = self.backend.run([job])
        return result


@contextmanager
def open_search(
    execution: ExecutionParams,
    kind: str,
    get_settings: Callable[[], Mapping[str, Any]],
    version: int = 1,
    differs_from_format_1: Callable[[], bool] = lambda: False,
) -> Iterator[SearchSession]:
    """Open the backend and the checkpoints of one search.

    Parameters
    ----------
    execution : the caller's execution parameters.
    kind : the caller's name, stored in a checkpoint directory.
    get_settings : returns all that decides the result, by stored key. It is called only if there
        is a checkpoint directory.
    version : the version of the method. Checkpoints of another version are not continued.
    differs_from_format_1 : whether format 1 read, grouped or encoded this data differently.
    """
    time_limit, random_state = execution.time_limit, execution.random_state
    if time_limit is not None and not time_limit >= 0:
        raise InputError(f"time_limit must be a number of seconds or None, not {time_limit!r}.")
    limit = SearchLimit.from_seconds(time.time(), time_limit)
    seed, checkpoints = resolve_seed(random_state), None
    worker_count = resolve_worker_count(execution.n_jobs)
    validate_backend_options(execution.backend, None, worker_count)
    with ExitStack() as stack:
        if execution.checkpoint_dir is not None:
            directory = Directory.from_location(execution.checkpoint_dir)
            fixed_seed = seed if isinstance(random_state, Integral) else None
            settings = {**get_settings(), "random_state": fixed_seed}
            identity = {key: describe_value(value) for key, value in settings.items()}

            def verify_manifest(stored: dict[str, Any]) -> None:
                expected = identity
                if stored["format"] == 1:
                    expected = _match_format_1(stored, identity, differs_from_format_1())
                require_same_identity(stored["identity"], expected, directory)

            try:
                opener = open_run_directory(directory, kind, verify_manifest, "checkpoint_dir")
                stored = stack.enter_context(opener)
            except InputError as error:
                raise InputError(
                    f"{error} A checkpoint_dir holds one search, so omit it where the search is "
                    "cloned, as in cross_val_score."
                ) from None
            record: Any = {"directory": CHECKPOINTS, "identity": identity}
            if stored is not None:
                seed = stored["seed"]  # with random_state=None, the seed that the first call drew
                is_stale = stored["version"] != version
                is_stale |= stored["format"] == 1 and differs_from_format_1()
                record = _continue_checkpoints(directory, stored, identity, is_stale)
            details = {"seed": seed, "version": version, "checkpoints": record}
            write_manifest(directory, kind, identity, previous=stored, **details)
            checkpoints = Checkpoints(directory / record["directory"], record["identity"])
        backend = stack.enter_context(open_backend(execution.backend, None, worker_count))
        if execution.n_jobs is None and isinstance(backend, InlineBackend):
            backend = InlineBackend(1)
        yield SearchSession(backend, seed, checkpoints, limit)


def _match_format_1(
    manifest: dict[str, Any], identity: dict[str, str], ignore_data: bool
) -> dict[str, str]:
    """Return `identity` with the text of `manifest` wherever format 1 may have meant the same."""
    stored = manifest["identity"]
    matched = {key: text for key, text in identity.items() if key in stored or key != "auto_groups"}
    for key, text in matched.items():
        if key in stored and (
            is_same_in_format_1(stored[key], text) or (ignore_data and key in _DATA_KEYS)
        ):
            matched[key] = stored[key]
    return matched


def _continue_checkpoints(
    directory: Directory, stored: dict[str, Any], identity: dict[str, str], is_stale: bool
) -> Mapping[str, Any]:
    """Return the manifest's `checkpoints` record; warn if it is stale or cannot be verified."""
    if is_stale:
        warnings.warn(
            f"The scores in {directory} are from an earlier version, which computed them "
            "differently. Searching again; nothing is deleted.",
            stacklevel=2,
        )
        return archive_results(directory, stored, identity)
    if keys := [key for key, text in stored["identity"].items() if identity[key] != text]:
        warnings.warn(
            f"{directory} is from an earlier version, which did not record the source of "
            f"{', '.join(keys)}. Continuing; use a new checkpoint_dir if that code has changed.",
            stacklevel=2,
        )
    return dict(stored["checkpoints"])
