"""Distinguish copied rows from rows that are equal by chance."""

import numpy as np

from smoteopt_ray.data.dataset import Dataset

# Rows are tested in bands of their expected number of equal rows. Above the last, they coincide.
EXPECTED_MATCH_BANDS = (1e-4, 1e-3, 1e-2, 0.1, 0.3)
LOW_CARDINALITY_LIMIT = 50
MIN_LABEL_AGREEMENT = 0.75
# A pattern with this many majority rows is a point mass, such as a row of default values.
POINT_MASS_FRACTION, POINT_MASS_MIN_ROWS = 0.01, 20
_HASH_BATCH_SIZE = 1 << 16
_SERIAL_SAMPLE_ROWS = 256


def hash_rows(values: np.ndarray) -> np.ndarray:
    """Return a 64-bit hash of each row of `values`, in which all NaNs and both zeros are equal."""
    multipliers = np.random.default_rng(0).integers(0, 2**64, values.shape[1], np.uint64) | 1
    hashes = np.empty(len(values), np.uint64)
    batch_size = max(1, _HASH_BATCH_SIZE // max(1, values.shape[1]))
    for start in range(0, len(values), batch_size):
        block = np.add(values[start : start + batch_size], 0.0, dtype=np.float64)
        bits = np.fmin(block, np.inf, out=block).view(np.uint64)
        for _ in range(2):
            bits ^= bits >> 32
            bits *= multipliers
        hashes[start : start + batch_size] = bits.sum(axis=1)
    return hashes


def find_copies(values: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Return a code per row of `values` that copies share; None if none repeats beyond chance.

    A copy has the features and the label `y` of another row. Rows with the same features and
    another label share the code too: testing on one label after training on the other is
    pessimistic.
    """
    values = drop_serial_columns(values)
    hashes = hash_rows(values)
    if np.diff(np.sort(hashes)).all():
        return None
    _, first_rows, patterns, sizes = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    class_counts = np.bincount(y)
    pairs, multiplicities = np.unique(patterns * len(class_counts) + y, return_counts=True)
    pair_patterns, pair_labels = np.divmod(pairs, len(class_counts))
    is_majority = pair_labels == class_counts.argmax()
    is_repeated = multiplicities > 1
    expected, is_low_cardinality = _estimate_matches(values, first_rows, sizes)
    # Copies inflate the row count, and with it the expectation: measure that on sparse patterns.
    is_sparse = expected * len(sizes) / len(y) <= EXPECTED_MATCH_BANDS[-1]
    expected = expected[pair_patterns] / (sizes[is_sparse].mean() if is_sparse.any() else 1)
    is_copied = _find_excess(expected, is_repeated)
    is_copied[~is_majority] |= _find_excess(expected[~is_majority], is_repeated[~is_majority])
    if is_low_cardinality:
        # Correlated columns also repeat improbable patterns, but only copies agree in label.
        minority_patterns = pair_patterns[is_copied & ~is_majority & (sizes[pair_patterns] > 1)]
        has_one_label = np.bincount(pair_patterns)[minority_patterns] == 1
        is_copied &= has_one_label.sum() >= MIN_LABEL_AGREEMENT * len(has_one_label)
    point_mass_size = max(POINT_MASS_MIN_ROWS, POINT_MASS_FRACTION * len(y))
    is_copied &= ~np.isin(
        pair_patterns, pair_patterns[is_majority & (multiplicities >= point_mass_size)]
    )
    if _is_replicated(multiplicities[~is_majority]):
        is_copied |= ~is_majority | _is_replicated(multiplicities[is_majority])
    is_grouped = np.isin(patterns, pair_patterns[is_copied & is_repeated])
    if not is_grouped.any():
        return None
    return np.where(is_grouped, first_rows[patterns], np.arange(len(y)))


def count_copies(dataset: Dataset) -> int:
    """Count the rows of `dataset` that are copies of an earlier row."""
    if dataset.copies is None:
        return 0
    return len(dataset) - len(np.unique(dataset.copies * len(dataset.schema.classes) + dataset.y))


def drop_serial_columns(values: np.ndarray) -> np.ndarray:
    """Return `values` without columns of unique integers, which are identifiers by any name."""
    head = np.sort(values[:_SERIAL_SAMPLE_ROWS], axis=0)
    is_serial = (head % 1 == 0).all(axis=0) & np.diff(head, axis=0).all(axis=0)
    for index in np.flatnonzero(is_serial):
        is_serial[index] = np.diff(np.sort(values[:, index])).all()
    return values[:, ~is_serial] if 0 < is_serial.sum() < len(is_serial) else values


def _estimate_matches(
    values: np.ndarray, first_rows: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Return each pattern's expected match count, and whether all cardinalities are low.

    Columns count as independent, except adjacent ones with few joint values, as in a one-hot code.
    """
    row_count = len(values)
    expected, is_low_cardinality = np.full(len(sizes), float(row_count)), True
    block = np.zeros(len(sizes), np.int64)

    def compute_probabilities(codes: np.ndarray) -> np.ndarray:
        return (np.bincount(codes, sizes)[codes] - sizes + 0.5) / row_count

    for column in values.T:
        levels, codes = np.unique(column[first_rows], return_inverse=True)
        is_low_cardinality &= len(levels) <= LOW_CARDINALITY_LIMIT
        if max(len(levels), int(block.max())) <= LOW_CARDINALITY_LIMIT:
            joint = block * len(levels) + codes
            occurs = np.bincount(joint) > 0
            if occurs.sum() <= block.max() + len(levels):
                block = (occurs.cumsum() - 1)[joint]
                continue
        expected, block = expected * compute_probabilities(block), codes
        if not is_low_cardinality and expected.sum() < EXPECTED_MATCH_BANDS[0]:
            break
    return expected * compute_probabilities(block), is_low_cardinality


def _find_excess(expected: np.ndarray, is_repeated: np.ndarray) -> np.ndarray:
    """Return a mask of the bands of `expected` matches in which too many patterns repeat."""
    bands, band_count = np.searchsorted(EXPECTED_MATCH_BANDS, expected), len(EXPECTED_MATCH_BANDS)
    baseline = np.bincount(bands, -np.expm1(-expected), band_count + 1)
    observed = np.bincount(bands, is_repeated, band_count + 1)
    is_significant = observed.cumsum() > 2 * baseline.cumsum() + 5 * np.sqrt(baseline.cumsum())
    return (is_significant & (observed > 2 * baseline))[bands] & (bands < band_count)


def _is_replicated(multiplicities: np.ndarray) -> bool:
    """Whether one multiplicity is more frequent than independent draws can make it.

    If n(k) patterns occur k times in draws from any distribution, k! n(k) is log-convex in k.
    """
    frequencies = np.append(np.bincount(multiplicities, minlength=3), 0)
    k = np.arange(2, len(frequencies) - 1)
    bounds = np.sqrt((k + 1) / k * (frequencies[k - 1] + 1) * (frequencies[k + 1] + 1))
    return bool((frequencies[k] > 2 * bounds + 4 * np.sqrt(bounds)).any())
