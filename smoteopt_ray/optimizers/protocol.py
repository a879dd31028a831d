"""The interface between the generation loop and an optimizer. Higher scores are better."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np


class ScoredCandidates(NamedTuple):
    """The result of one call of `evaluate`, with one row per proposed candidate."""

    candidates: np.ndarray  # as proposed, or as improved by the objective's local search
    scores: np.ndarray  # -inf where a candidate failed


Evaluate = Callable[[np.ndarray], ScoredCandidates]


class Optimizer(Protocol):
    """Immutable settings. All that changes is in the state, a dataclass of arrays and numbers.

    `init` and `step` may call `evaluate` any number of times.
    """

    @property
    def state_type(self) -> type:
        """The state class. Its `STORED_ORDER` names the fields in their order in checkpoints."""

    @property
    def generations(self) -> int:
        """The maximum number of generations."""

    @property
    def distinct_candidates(self) -> float:
        """The number of distinct evaluations after which the search ends."""

    def init(self, evaluate: Evaluate, rng: np.random.Generator) -> Any:
        """Draw generation 0 with `rng`, score it with `evaluate`, and return the state."""

    def step(self, state: Any, evaluate: Evaluate, rng: np.random.Generator) -> Any:
        """Run one generation with `evaluate` and `rng`. Return a new state; `state` is kept."""

    def describe(self, state: Any) -> dict[str, float | None]:
        """Return statistics of `state` for the history, such as the temperature."""


@runtime_checkable
class DelayedOptimizer(Protocol):
    """An `Optimizer` whose moves ignore the latest generations, so that generations can overlap."""

    @property
    def delay(self) -> int:
        """The number of generations after the next whose candidates a state already determines."""

    def propose(self, state: Any, generation: int, rng: np.random.Generator) -> np.ndarray:
        """Return what `step` will evaluate with `rng` in `generation`, which `state` determines."""
