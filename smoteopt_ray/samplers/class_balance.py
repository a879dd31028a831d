"""Quantities that follow from the class sizes."""

import numpy as np


def list_minority_classes(class_counts: np.ndarray) -> list[int]:
    """Return all classes of `class_counts` but the largest and those of a single row."""
    largest = int(np.argmax(class_counts))
    return [label for label, count in enumerate(class_counts) if label != largest and count > 1]


def compute_imbalance_ratio(class_counts: np.ndarray) -> float:
    """Return the largest of `class_counts` over the smallest minority class's; 1 if none."""
    minority_counts = class_counts[list_minority_classes(class_counts)]
    return float(class_counts.max() / minority_counts.min()) if len(minority_counts) else 1.0


def compute_balancing_N(class_counts: np.ndarray) -> int:
    """Return the SMOTE N that comes nearest to making `class_counts` equal."""
    return round(compute_imbalance_ratio(class_counts) - 1)
