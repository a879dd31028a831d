"""The interface between the generation loop and the function that it maximizes."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np


class EvaluationResult(NamedTuple):
    """The result of evaluating one candidate."""

    score: float  # higher is better; NaN if the candidate failed
    error: str | None = None
    improved: np.ndarray | None = None  # the scored candidate, if a local search changed it
    details: Any = None  # plain JSON values stored with the score, such as per-split scores


class Objective(Protocol):
    """A picklable, pure function of a candidate. It may cache shared data once per process.

    An exception ends the search. Use `evaluate_with_error_capture` for code that may fail on some
    candidates.
    """

    def __call__(self, candidate: np.ndarray) -> EvaluationResult: ...


def describe_error(error: BaseException) -> str:
    """Return the type and message of `error`."""
    return f"{type(error).__name__}: {error}".strip()


def evaluate_with_error_capture(compute_score: Callable[[], float]) -> EvaluationResult:
    """Call `compute_score`; an exception or a non-finite score fails only this candidate."""
    try:
        value = float(compute_score())
    except MemoryError:  # depends on the machine, so it must not enter the history
        raise
    except Exception as error:
        return EvaluationResult(math.nan, describe_error(error))
    if math.isfinite(value):
        return EvaluationResult(value)
    return EvaluationResult(math.nan, f"The score was {value}.")
