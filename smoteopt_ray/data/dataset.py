"""A labelled table as typed columns: what every reader produces and every method consumes."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Literal

import numpy as np

Label = str | int | float | bool
Kind = Literal["number", "integer", "boolean", "category", "date"]


@dataclass(frozen=True)
class Feature:
    """The `name` and type of one input column."""

    name: str
    kind: Kind = "number"
    categories: tuple[str, ...] = ()  # `Dataset.values` holds indices into this
    # The notation in the source, which changes no result: a boolean's literals, as "no/yes", or
    # the order of day and month in a date, as "dmy".
    source_format: str = field(default="", compare=False)
    has_time: bool = False  # dates are seconds since 1970, UTC; whether this one has times of day
    decimal: str = field(default="", compare=False)  # the decimal mark in training, if it was known
    # The training table's other columns with this name, such as "age.1" for a second "age".
    duplicate_names: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Schema:
    """The columns and classes, by name. With two classes, the second is the positive one."""

    features: tuple[Feature, ...]
    target: str
    classes: tuple[Label, ...]
    # How the training table was read: the --missing spellings, and the decimal mark that the
    # whole table indicated, which --decimal or a single column may have overridden.
    missing: tuple[str, ...] = field(default=(), compare=False)
    detected_decimal: str = field(default="", compare=False)

    @property
    def is_discrete(self) -> np.ndarray:
        """For each feature, whether it is a category or a boolean, which cannot be interpolated."""
        return np.array([feature.kind in ("category", "boolean") for feature in self.features])

    def to_json(self) -> dict[str, Any]:
        """Return the schema as JSON values. The keys are part of the stored formats."""
        return {
            "features": [
                {
                    "name": feature.name,
                    "kind": feature.kind,
                    "categories": list(feature.categories),
                    "written": feature.source_format,
                    "with_clock": feature.has_time,
                    "decimal": feature.decimal,
                    "namesakes": list(feature.duplicate_names),
                }
                for feature in self.features
            ],
            "target": self.target,
            "classes": list(self.classes),
            "missing": list(self.missing),
            "shown_decimal": self.detected_decimal,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Schema:
        """Rebuild a schema from the `stored` output of `to_json`, of this or an earlier version."""
        features = tuple(
            Feature(
                name=feature["name"],
                kind=feature["kind"],
                categories=tuple(feature["categories"]),
                source_format=feature.get("written", ""),
                has_time=feature.get("with_clock", False),
                decimal=feature.get("decimal", ""),
                duplicate_names=tuple(feature.get("namesakes", ())),
            )
            for feature in stored["features"]
        )
        missing, decimal = tuple(stored.get("missing", ())), stored.get("shown_decimal", "")
        return cls(features, stored["target"], tuple(stored["classes"]), missing, decimal)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows in the user's units. Nothing here is fitted, so any subset can be held out."""

    name: str
    schema: Schema
    values: np.ndarray  # float64, rows x features; NaN where missing
    y: np.ndarray  # int32 indices into `schema.classes`
    row_numbers: np.ndarray  # int64: each row's number among the source's data rows, from 1
    groups: np.ndarray | None = None  # int64 codes; rows that share one stay on one side of a split
    times: np.ndarray | None = None  # float64; training rows precede the rows that they predict
    notes: tuple[str, ...] = ()  # messages for the user about how the table was read
    # Identifier columns that are not features and that repeat: int64 codes, -1 where missing.
    identifiers: Mapping[str, np.ndarray] = field(default_factory=dict)
    copies: np.ndarray | None = None  # int64 codes that a row shares with its copies
    missing_indicators: bool = True  # whether methods without a preset encode missingness
    weights: np.ndarray | None = None  # positive float64 with a mean of 1; None if all are equal

    def __len__(self) -> int:
        return len(self.y)

    @property
    def class_counts(self) -> np.ndarray:
        """The number of rows of each class."""
        return np.bincount(self.y, minlength=len(self.schema.classes))

    @property
    def split_groups(self) -> np.ndarray | None:
        """The codes by which rows are assigned to folds."""
        return self.copies if self.groups is None else self.groups

    def take(self, rows: np.ndarray) -> Dataset:
        """Return the subset of `rows`, given as indices or as a mask."""
        return replace(
            self,
            values=self.values[rows],
            y=self.y[rows],
            row_numbers=self.row_numbers[rows],
            groups=None if self.groups is None else self.groups[rows],
            times=None if self.times is None else self.times[rows],
            copies=None if self.copies is None else self.copies[rows],
            weights=None if self.weights is None else self.weights[rows],
            identifiers={name: codes[rows] for name, codes in self.identifiers.items()},
        )

    def drop_features(self, names: Collection[str]) -> Dataset:
        """Return the same rows without the features called `names`."""
        is_kept = [feature.name not in names for feature in self.schema.features]
        schema = replace(self.schema, features=tuple(compress(self.schema.features, is_kept)))
        return replace(self, schema=schema, values=np.ascontiguousarray(self.values[:, is_kept]))

    def compute_fingerprint(self) -> str:
        """Return a hash of all that can change a result. It is independent of the file format."""
        features = [(f.name, f.kind, f.categories) for f in self.schema.features]
        classes = [str(label).casefold() for label in self.schema.classes]  # TRUE is true
        digest = hashlib.sha256(json.dumps([features, self.schema.target, classes]).encode())
        for array in (self.values, self.y, self.groups, self.times):
            digest.update(b"-" if array is None else np.ascontiguousarray(array).data)
        if self.copies is not None:
            digest.update(np.ascontiguousarray(self.copies).data)
        if self.weights is not None:
            digest.update(b"weights" + self.weights.tobytes())
        return digest.hexdigest()[:32]


def normalize_weights(weights: np.ndarray | None) -> np.ndarray | None:
    """Return positive `weights` as `Dataset.weights` holds them."""
    if weights is None or (weights == weights[0]).all():
        return None
    scaled = weights / weights.max()
    return scaled / scaled.mean()
