"""One fold's training rows, with what all candidates share: neighbors and feature transforms."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.encoding import Encoder
from smoteopt_ray.models import transforms
from smoteopt_ray.models.distances import DISTANCES
from smoteopt_ray.models.family import encode_signed_labels, list_scored_classes
from smoteopt_ray.models.forest import fit_forest
from smoteopt_ray.models.network import Network, NetworkSettings, create_balanced_pools, fit_network
from smoteopt_ray.models.subsampling import sample_rows
from smoteopt_ray.models.transforms import FeatureTransform, compute_scale_factors
from smoteopt_ray.samplers.base import SamplerInput
from smoteopt_ray.samplers.smote import MAX_K
from smoteopt_ray.seeds import create_rng, derive_seed

AUXILIARY_NETWORK = NetworkSettings(rounds=1, centres=62, gamma=0.5, C=10.0)
AUXILIARY_FOREST = {"tries": 4.0, "tree_count": 24}
MAX_CACHED_ELEMENTS = 1 << 21  # a larger matrix is transformed again for each candidate
MAX_ENCODER_ROWS = 250_000  # of a table that is subsampled
_SCORING_BATCH_ELEMENTS = 1 << 19

type Steps = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Encoded rows to fit on. Encoding, imputation and scaling see training rows only."""

    dataset: Dataset
    rows: np.ndarray | None  # their indices in `dataset`; None if they are not rows of it
    encoder: Encoder
    X: np.ndarray
    y: np.ndarray
    class_counts: np.ndarray  # of the rows that these represent
    weights: np.ndarray  # how many rows each one represents
    seed: int
    family_cache: dict[Any, Any] = field(default_factory=dict, init=False)
    _transforms: dict[Steps, FeatureTransform] = field(default_factory=dict, init=False)
    _transformed: dict[Steps, np.ndarray] = field(default_factory=dict, init=False)

    @classmethod
    def from_dataset(
        cls,
        dataset: Dataset,
        rows: np.ndarray | None,
        seed: int,
        missing_indicators: bool = True,
        max_rows_per_class: int | None = None,
    ) -> Self:
        """Encode the `rows` of `dataset`, or all of them, with or without `missing_indicators`.

        A class of over `max_rows_per_class` rows becomes a weighted sample of about that size. A
        row's probability grows with an auxiliary network's loss, which preserves the boundary.
        `seed` drives the auxiliary models and the subsampling.
        """
        all_rows = np.arange(len(dataset)) if rows is None else rows
        y, limit = dataset.y[all_rows], max_rows_per_class or len(all_rows)
        counts = np.bincount(y, minlength=len(dataset.schema.classes))
        weights = (
            np.ones(len(y), np.float32)
            if dataset.weights is None
            else dataset.weights[all_rows].astype(np.float32)
        )
        is_sampled, encoder_rows = counts.max() > limit, rows
        if is_sampled and len(y) > MAX_ENCODER_ROWS:  # no copy of all rows is ever made
            encoder_rows = np.sort(
                create_rng(seed, "encoder").choice(all_rows, MAX_ENCODER_ROWS, replace=False)
            )
        values = dataset.values if encoder_rows is None else dataset.values[encoder_rows]
        encoder = Encoder.fit(dataset.schema, values, missing_indicators)
        if not is_sampled:
            return cls(
                dataset, all_rows, encoder, encoder.transform(values), y, counts, weights, seed
            )
        del values

        def encode_rows(indices: np.ndarray | slice) -> np.ndarray:
            return encoder.transform(dataset.values[all_rows[indices]])

        def draw_sample(importance: np.ndarray, size: int, purpose: str) -> Any:
            kept, factors = sample_rows(y, importance, size, create_rng(seed, purpose))
            return cls(
                dataset,
                all_rows[kept],
                encoder,
                encode_rows(kept),
                y[kept],
                counts,
                weights[kept] * factors,
                seed,
            )

        compute_losses = draw_sample(np.ones(len(y)), limit // 2, "pilot rows")._fit_loss_function()
        step = max(1_024, _SCORING_BATCH_ELEMENTS // len(encoder.is_discrete))
        batches = (slice(start, start + step) for start in range(0, len(y), step))
        losses = np.concatenate([compute_losses(encode_rows(batch), y[batch]) for batch in batches])
        return draw_sample(losses**2, limit, "thinning")

    def replace_rows(self, X: np.ndarray, y: np.ndarray) -> Self:
        """Return a set of the encoded rows `X` and labels `y`, under the same encoder."""
        counts, weights = (
            np.bincount(y, minlength=len(self.class_counts)),
            np.ones(len(y), np.float32),
        )
        return replace(self, rows=None, X=X, y=y, class_counts=counts, weights=weights)

    @cached_property
    def sampler_input(self) -> SamplerInput:
        return SamplerInput(self.X, self.y, self.class_counts, MAX_K, self.encoder.is_discrete)

    @property
    def _scored_classes(self) -> range:
        return list_scored_classes(len(self.class_counts))

    def apply_distance(self, distance: str) -> tuple[FeatureTransform, np.ndarray]:
        """Return the transform of `distance`, with a total variance of 1, and the rows under it."""
        return self._apply_steps(DISTANCES[distance])

    def _apply_steps(self, steps: Steps) -> tuple[FeatureTransform, np.ndarray]:
        if steps not in self._transforms:
            transform = self._fit_transform(steps)
            sample = transform.apply(self.X[:: 1 + len(self.X) // 4096].copy())
            variance = max(float(sample.var(axis=0).sum()), 1e-12)
            self._transforms[steps] = transform.multiply_scale(variance**-0.5)
        if (X := self._transformed.get(steps)) is None:
            X = self._transforms[steps].apply(self.X)
            if X.size <= MAX_CACHED_ELEMENTS:
                self._transformed[steps] = X
        return self._transforms[steps], X

    def _fit_transform(self, steps: Steps) -> FeatureTransform:
        continuous_count, feature_count = len(self.encoder.continuous), self.X.shape[1]
        if not steps:
            return FeatureTransform()
        if steps[-1] == "arcsinh":
            return transforms.fit_arcsinh_transform(self.X, continuous_count)
        if steps[-1] == "piecewise":
            seed, targets = (
                derive_seed(self.seed, "pilot"),
                map(self._balance_classes, self._scored_classes),
            )
            forests = [fit_forest(self.X, *target, AUXILIARY_FOREST, seed) for target in targets]
            return transforms.fit_piecewise_linear_transform(forests, feature_count)
        transform, X = self._apply_steps(steps[:-1])
        networks = (self._fit_auxiliary_network(X, label) for label in self._scored_classes)
        gradients = np.vstack([transforms.compute_gradients(network) for network in networks])
        magnitudes = (gradients**2).sum(axis=0)
        is_rotation = steps[-1] == "rotate"
        scale = compute_scale_factors(magnitudes, magnitudes.mean(), 0.25 if is_rotation else 0.5)
        if (
            not is_rotation
            or continuous_count < 2
            or feature_count > transforms.MAX_ROTATED_COLUMNS
        ):
            return transform.multiply_scale(scale)
        # Scale each eigenvector of the gradient outer product, as in recursive feature machines.
        gradients = gradients[:, :continuous_count]
        eigenvalues, eigenvectors = np.linalg.eigh(gradients.T @ gradients)
        scale[:continuous_count] = 1
        matrix = eigenvectors * compute_scale_factors(eigenvalues, magnitudes.mean(), 0.25)
        return transform.multiply_scale(scale).add_rotation(matrix, feature_count)

    def _balance_classes(self, label: int) -> tuple[np.ndarray, np.ndarray]:
        """Return signs for `label` against the rest, and weights that halve the log imbalance."""
        signs, class_size = encode_signed_labels(self.y, label), max(self.class_counts[label], 1)
        factor = np.float32(((self.class_counts.sum() - class_size + 1) / class_size) ** 0.5)
        return signs, np.where(signs > 0, factor * self.weights, self.weights)

    def _fit_auxiliary_network(self, X: np.ndarray, label: int) -> Network:
        (signs, weights), seed = self._balance_classes(label), derive_seed(self.seed, "pilot")
        return fit_network(X, signs, weights, AUXILIARY_NETWORK, seed, create_balanced_pools(signs))

    def _fit_loss_function(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """Return the hinge loss of auxiliary networks, as a function of encoded rows and labels."""
        transform, X = self.apply_distance("weighted")
        networks = {label: self._fit_auxiliary_network(X, label) for label in self._scored_classes}

        def compute_losses(encoded: np.ndarray, y: np.ndarray) -> np.ndarray:
            X, losses = transform.apply(encoded), np.zeros(len(y))
            for label, network in networks.items():
                losses = np.maximum(
                    losses, 1 - encode_signed_labels(y, label) * network.predict_scores(X)
                )
            return losses

        return compute_losses
