"""Conversion of the target column's cells to classes in a fixed order."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from smoteopt_ray.data.dataset import Label
from smoteopt_ray.data.options import MAX_CLASSES, format_list, quote_value
from smoteopt_ray.data.readers.remedies import FILE_REMEDIES, Remedies
from smoteopt_ray.errors import InputError

_INTEGER_PATTERN = re.compile(r"-?(0|[1-9]\d{0,17})([.,]0+)?")
_REGION_CODES = {"AF", "ANZ", "APAC", "APJ", "AS", "ASIA", "EMEA", "EU", "LATAM", "MEA", "OC", "SA"}


def normalize_label(label: Label) -> str:
    """Return a key shared by the variants of `label`: `Yes` and `yes `, or `1`, `+1` and `1.0`."""
    text = " ".join(str(label).split()).casefold()
    return re.sub(r"^\+?(-?\d+)([.,]0+)?$", r"\1", text)


def choose_missing_token_classes(
    target: str, token_counts: Mapping[str, int], class_counts: Mapping[str, int]
) -> list[str]:
    """Return the missing-value tokens, such as `NA`, that are classes of the column `target`.

    `token_counts` and `class_counts` hold the row counts of the tokens and of the other labels.
    Raises InputError if the labels are ambiguous.
    """
    most_frequent = max(token_counts, key=token_counts.__getitem__)
    if "NA" in token_counts and not _REGION_CODES.isdisjoint(class_counts):
        return ["NA"]
    if len({normalize_label(label) for label in class_counts}) == 1:
        return [most_frequent]  # no second class exists otherwise
    if "NA" in token_counts and all(re.fullmatch("[A-Z]{2,5}", label) for label in class_counts):
        token = "NA"
    elif token_counts[most_frequent] > max(class_counts.values()):
        token = most_frequent
    else:
        return []
    raise InputError(
        f"The target {quote_value(target)} holds {quote_value(token)} in "
        f"{token_counts[token]:,} rows, beside {format_list(class_counts)}, and that may be a "
        f"class or a missing label. Keep it as a class with --categorical {quote_value(target)}, "
        f"or leave those rows out with --missing {token}."
    )


def read_classes(
    texts: Sequence[str], codes: np.ndarray, positive: Label | None
) -> tuple[tuple[Label, ...], np.ndarray, list[str]]:
    """Return the classes, each row's class index, and notes.

    `codes` are indices into `texts`; for `positive`, see `order_classes`.
    """
    counts = np.bincount(codes, minlength=len(texts))
    variants = defaultdict(list)
    present = np.flatnonzero(counts).tolist()
    for code in sorted(present, key=lambda code: (-counts[code], texts[code])):
        variants[normalize_label(texts[code])].append(code)
    merged = np.zeros(len(texts), np.int32)
    notes = []
    for index, variant_codes in enumerate(variants.values()):
        merged[variant_codes] = index
        if len(variant_codes) > 1:
            names = format_list(texts[code] for code in variant_codes)
            notes.append(f"Read the labels {names} as one class.")
    labels = _parse_labels([texts[variant_codes[0]] for variant_codes in variants.values()])
    return *order_classes(labels, merged[codes], positive, FILE_REMEDIES), notes


def _parse_labels(texts: list[str]) -> Sequence[Label]:
    """Convert `texts` to integers or booleans, if the conversion round-trips."""
    if all(_INTEGER_PATTERN.fullmatch(text) for text in texts):
        return [int(normalize_label(text)) for text in texts]
    if set(texts) <= {"True", "False"}:
        return [text == "True" for text in texts]
    return texts


def order_classes(
    labels: Sequence[Label], codes: np.ndarray, positive: Label | None, remedies: Remedies
) -> tuple[tuple[Label, ...], np.ndarray]:
    """Return `labels` by descending count, and `codes` remapped to that order.

    The second of two classes is the rarer one, or `positive` if that is set. Errors suggest
    `remedies`.
    """
    if len(labels) > MAX_CLASSES:
        raise InputError(
            f"The target has {len(labels):,} distinct values, and the limit is {MAX_CLASSES} "
            f"classes. {remedies.select_target}"
        )
    counts = np.bincount(codes, minlength=len(labels))
    keys = [normalize_label(label) for label in labels]
    order = sorted(range(len(labels)), key=lambda code: (-counts[code], keys[code]))
    if positive is not None:
        argument = remedies.positive + quote_value(positive)
        matches = [code for code in order if labels[code] == positive]
        matches += [code for code in order if keys[code] == normalize_label(positive)]
        if not matches:
            raise InputError(f"{argument} is none of the classes: {format_list(labels)}.")
        if len(labels) > 2:
            raise InputError(
                f"{argument} applies to two classes, and there are {len(labels)}: "
                f"{format_list(labels)}. Leave it out, or merge the other classes into one."
            )
        order.sort(key=lambda code: code == matches[0])
    return tuple(labels[code] for code in order), np.argsort(order).astype(np.int32)[codes]
