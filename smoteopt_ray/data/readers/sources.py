"""Entry points that load a data set from a name, path or storage URI."""

from dataclasses import replace

from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.leaks import describe_leaks
from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.data.readers.arff_columns import convert_arff_table
from smoteopt_ray.data.readers.catalog import read_arff_table
from smoteopt_ray.data.readers.formats import (
    BUNDLED_PREFIX,
    Source,
    detect_file_format,
    get_dataset_name,
)


def load_dataset(source: Source, options: ReadOptions = ReadOptions()) -> Dataset:
    """Load `source`, which is `keel:NAME`, one or more paths or storage URIs, with `options`."""
    if isinstance(source, str) and detect_file_format(source, default="delimited") == "keel":
        table = read_arff_table(source, options.encoding)
        dataset = convert_arff_table(get_dataset_name(source), table, options)
        leaks = [] if source.startswith(BUNDLED_PREFIX) else describe_leaks(dataset)
        return replace(dataset, notes=(*dataset.notes, *leaks))
    # Arrow's kernels are slow to import.
    from smoteopt_ray.data.readers.table_loader import load_table

    return load_table(source, options)


def load_with_test(
    source: Source, test_source: str, options: ReadOptions = ReadOptions()
) -> tuple[Dataset, Dataset]:
    """Return the training table `source`, and its concatenation with `test_source`.

    Both are read with `options`, under the training table's schema.
    """
    from smoteopt_ray.data.readers.test_table import append_test

    training = load_dataset(source, options)
    return training, append_test(training, source, test_source, options)
