"""The records that a suite stores. Each field name is a stored key, and must not change."""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

from smoteopt_ray.persistence.schemas import ReadOptionsRecord


class SuiteIdentity(TypedDict):
    """The settings that all cells of a suite have in common."""

    classifier: str
    metric: str
    selection_metric: str | None
    particles: int | None
    generations: int | None
    budget: NotRequired[int]  # these two are absent at their defaults
    sampler: NotRequired[str]


class DatasetRecord(TypedDict):
    """How one data set was read and split. `format` is that of the manifest that first had it."""

    format: int
    source: str
    reading: ReadOptionsRecord
    auto_groups: bool
    fingerprint: str
    folds: Literal["official", "seeded"]
    notes: Sequence[str]
    fold_notes: Sequence[str]


class CodeVersions(TypedDict):
    """The code that produced the cells, by method name."""

    versions: dict[str, int]
    code: dict[str, dict[str, str]]  # the hash of each module of a custom factory
    code_notes: list[str]
    version_notes: NotRequired[list[str]]  # absent in format 1


class SuiteManifest(CodeVersions):
    """The `run.json` of a suite or a reproduction, after migration."""

    format: int
    kind: str
    identity: SuiteIdentity
    methods: list[str]
    seeds: list[int]
    cells: int
    commands: list[list[str]]
    notes: list[str]
    datasets: dict[str, DatasetRecord]
    rerun: NotRequired[list[str]]  # the methods that the last command scored anew


class CellRecord(TypedDict):
    """A row of `results.parquet`. A scored cell also has a float under each metric's name."""

    dataset: str
    method: str
    fold: int
    seed: int
    error: str | None
    note: str | None
    cpu_seconds: NotRequired[float]
    search: NotRequired[str]  # JSON: the best parameters and the progress of a search
