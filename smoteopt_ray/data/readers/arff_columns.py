"""Data sets from files that declare their column types, so that none is inferred."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from smoteopt_ray.data.dataset import Dataset, Feature
from smoteopt_ray.data.options import ReadOptions, find_column
from smoteopt_ray.data.readers.assembly import Levels, TypedColumn, assemble_dataset
from smoteopt_ray.data.readers.keel import ArffTable
from smoteopt_ray.errors import InputError


@dataclass(frozen=True)
class ArffColumns:
    """A `ColumnSource` over an ARFF `table`. The `categorical` columns are read as categories."""

    table: ArffTable
    categorical: frozenset[str]
    missing: tuple[str, ...] = ()  # the --missing spellings

    @cached_property
    def names(self) -> list[str]:
        return [attribute.name for attribute in self.table.attributes]

    def _get_column(self, name: str) -> tuple[Feature, np.ndarray]:
        index = self.names.index(name)
        attribute, cells = self.table.attributes[index], self.table.values[:, index]
        if "?" in self.missing and "?" in attribute.categories:
            cells = np.where(cells == attribute.categories.index("?"), np.nan, cells)
        return attribute, cells

    def get_levels(self, name: str, rows: np.ndarray | None = None) -> Levels:
        attribute, cells = self._get_column(name)
        cells = cells if rows is None else cells[rows]
        if attribute.kind == "category":
            return attribute.categories, np.nan_to_num(cells, nan=-1).astype(np.int64)
        distinct, codes = np.unique(cells, return_inverse=True)
        texts = [repr(value).removesuffix(".0") for value in distinct[~np.isnan(distinct)].tolist()]
        return texts, np.where(np.isnan(cells), -1, codes)

    def read_labels(self, name: str) -> tuple[Levels, list[str]]:
        return self.get_levels(name), []

    def get_note(self, name: str) -> str | None:
        return None

    def get_numbers(self, name: str, rows: np.ndarray) -> np.ndarray:
        attribute, cells = self._get_column(name)
        if attribute.kind == "category":
            raise InputError(f"{name!r} is nominal, and weights or times must be numeric.")
        return cells[rows]

    get_timestamps = get_numbers

    def read_feature(self, name: str, rows: np.ndarray) -> TypedColumn | str:
        if name not in self.table.inputs and name != self.table.output:
            return "not listed in @inputs"
        if name in self.categorical:
            texts, codes = self.get_levels(name)
            return Feature(name, "category", tuple(texts)), np.where(codes < 0, np.nan, codes)[rows]
        attribute, cells = self._get_column(name)
        if attribute.kind == "integer" and (cells % 1 > 0).any():
            attribute = replace(attribute, kind="number")
        return attribute, cells[rows]

    def find_identifier_codes(self, name: str, rows: np.ndarray) -> np.ndarray | None:
        # Declared types are authoritative, so no column is an identifier.
        return None


def convert_arff_table(name: str, table: ArffTable, options: ReadOptions) -> Dataset:
    """Return `table` as a data set called `name`, with the column roles in `options`."""
    if options.target is None:
        options = replace(options, target=table.output)
    names = [attribute.name for attribute in table.attributes]
    categorical = frozenset(find_column(names, n, "--categorical") for n in options.categorical)
    columns = ArffColumns(table, categorical, options.missing)
    return assemble_dataset(name, columns, options, table.output)
