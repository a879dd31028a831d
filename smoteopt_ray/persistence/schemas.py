"""The keys of `run.json` and `result.json`. Changing one needs a new format and a migration."""

from typing import Any, Literal, NotRequired, TypedDict

type Identity = dict[str, Any]  # everything that must be equal for a search to be continued
type Scores = dict[str, float | None]  # by metric name; None where a metric is undefined
type Intervals = dict[str, Any]  # lower and upper bounds, by metric name


class SettingsRecord(TypedDict):
    """A run's settings. Default directory names depend on these keys and on their order."""

    method: str
    preset: str | None
    optimizer: str | None
    local_search: str | None
    particles: int | None
    generations: int | None
    param: list[str]
    metric: str
    classifier: str
    assess: str
    seed: int
    selection_metric: str | None
    auto_groups: NotRequired[bool]  # this and the following are absent in format 1
    sampler: NotRequired[str | None]
    budget: NotRequired[int | str | None]


class ReadOptionsRecord(TypedDict):
    """The options with which a table was read."""

    target: str | None
    positive: str | float | bool | None
    drop: list[str]
    groups: str | None
    time_column: str | None
    weight_column: NotRequired[str | None]
    encoding: str | None
    decimal: str | None
    date_order: str | None
    missing: list[str]
    categorical: NotRequired[list[str]]
    numeric: NotRequired[list[str]]
    sheet: str | None


class RequestRecord(TypedDict):
    """Everything needed to repeat a run."""

    source: str | list[str]
    settings: SettingsRecord
    reading: ReadOptionsRecord
    test: str | None


class DataSummary(TypedDict):
    """The size and classes of the training rows."""

    rows: int
    features: int
    class_counts: dict[str, int]
    positive: str | float | bool | None
    target: str


class CheckpointsRecord(TypedDict):
    """The subdirectory of the current checkpoints, and the identity stored in them."""

    directory: str
    identity: Identity


class ManifestHeader(TypedDict):
    """The keys of every `run.json`."""

    format: int
    kind: str
    identity: Identity


class CheckpointManifest(ManifestHeader):
    """The `run.json` of a `checkpoint_dir`."""

    seed: int
    version: int
    checkpoints: CheckpointsRecord


class RunManifest(ManifestHeader):
    """The `run.json` of `search` and `select`."""

    request: RequestRecord
    name: str
    data: DataSummary
    notes: list[str]
    searches: list[str]
    generations: int
    layout: dict[str, Any]  # by parameter: the name of its range type, or its choices
    version: int
    code: dict[str, str]
    source_digest: NotRequired[str]  # absent in format 1
    checkpoints: CheckpointsRecord
    command: NotRequired[str]  # of a search that was saved from Python
    applied_threshold: NotRequired[float | None]  # the one that was saved with that search


class SavedThreshold(TypedDict):
    """The `threshold.json` that `threshold --save` writes."""

    threshold: float
    checksum: int


class ModelScores(TypedDict):
    """A model's held-out scores. For a baseline, `gain` is the searched model's margin over it."""

    held_out: Scores
    intervals: Intervals
    gain: NotRequired[Any]
    gain_interval: NotRequired[Any]


class Assessment(TypedDict):
    """The evidence for a verdict."""

    protocol: str | None
    classes: list[Any]
    signal: bool
    confusion: list[list[int]]
    intervals: Intervals
    baselines: dict[str, ModelScores]
    without_leak: NotRequired[ModelScores]


class RunResult(TypedDict):
    """The `result.json` of `search` and `select`."""

    status: Literal["finished", "cut_short"]
    method: str
    verdict: str
    data: DataSummary
    settings: dict[str, Any]  # the items of `SettingsRecord` that are set, except `method`
    best_params: dict[str, Any]
    samplers: NotRequired[dict[str, Any]]  # a `SamplerSummary` by name
    sampler_scores: NotRequired[dict[str, float]]
    members: NotRequired[list[dict[str, Any]]]
    search_score: float | None
    budget_advice: NotRequired[str]
    selection: NotRequired[dict[str, dict[str, Any]]]
    search_score_note: str
    threshold: NotRequired[float | None]  # the saved one if any, and else `search_threshold`
    search_threshold: NotRequired[float | None]  # None for more than two classes
    feature_importances: NotRequired[dict[str, float]]
    feature_effects: NotRequired[dict[str, Any]]  # an `Effect` by column
    evaluations: int
    generations: int
    held_out: Scores | None
    assessment: Assessment | None
    leaks: NotRequired[list[str]]  # absent in format 1
    notes: list[str]
    timing: dict[str, float]
    environment: dict[str, Any]


def to_record(instance: object, schema: type) -> Any:
    """Return the attributes of `instance` under the keys of the TypedDict `schema`, in order."""
    values = {key: getattr(instance, key) for key in schema.__annotations__}
    return {key: list(v) if isinstance(v, tuple) else v for key, v in values.items()}
