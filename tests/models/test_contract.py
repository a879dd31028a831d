"""What every model family must do."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from smoteopt_ray.data.dataset import Dataset, Feature, Schema
from smoteopt_ray.models.decision import DecisionRule
from smoteopt_ray.models.ensemble import Model
from smoteopt_ray.models.members import fit_member
from smoteopt_ray.models.registry import CLASSIFIERS, FAMILIES
from smoteopt_ray.models.training_set import TrainingSet
from smoteopt_ray.persistence.model_file import load_model, serialize_model
from smoteopt_ray.space import Categorical, Space
from smoteopt_ray.storage import Directory

ALL_FAMILIES = FAMILIES | {f"--classifier {name}": family for name, family in CLASSIFIERS.items()}
pytestmark = pytest.mark.parametrize("family", ALL_FAMILIES.values(), ids=ALL_FAMILIES.keys())


def make_dataset(class_count, row_count=300, seed=0):
    """Return numbers, a category and missing cells, with well separated classes."""
    rng = np.random.default_rng(seed)
    y = rng.choice(class_count, row_count, p=[0.8, 0.2] if class_count == 2 else [0.6, 0.2, 0.2])
    values = np.column_stack(
        (
            4 * y + rng.normal(size=row_count),
            rng.normal(size=row_count),
            rng.integers(3, size=row_count),
        )
    )
    values[::9, 1:] = np.nan
    features = Feature("a"), Feature("b"), Feature("c", "category", ("u", "v", "w"))
    schema = Schema(features, "y", tuple(range(class_count)))
    return Dataset("generated", schema, values, y.astype(np.int32), np.arange(row_count) + 1)


def fit_model(family, dataset, unit_point=0.5):
    space = Space(family.get_search_space(dataset.class_counts))
    params = space.get_params(space.decode(np.full((1, len(space.parameters)), unit_point))[0])
    params = {"distance": "plain"} | params if family.input_kind == "transformed" else params
    training = TrainingSet.from_dataset(dataset, None, seed=0)
    for array in (dataset.values, training.X, training.y, training.weights):
        array.flags.writeable = False  # as in Ray's object store
    rule = DecisionRule.create_default(len(dataset.schema.classes))
    return Model(dataset.schema, training.encoder, [fit_member(training, family, params, 7)], rule)


@pytest.mark.parametrize("class_count", [2, 3])
def test_it_learns_repeats_and_survives_saving(family, class_count, tmp_path):
    training, test = make_dataset(class_count), make_dataset(class_count, seed=1)
    model = fit_model(family, training)
    scores = model.predict_scores(test.values)
    assert (scores.dtype, scores.shape) == (np.float32, (300, 1 if class_count == 2 else 3))
    assert roc_auc_score(test.y == class_count - 1, scores[:, -1]) > 0.75
    assert np.mean(model.predict(test.values).classes == test.y) > 0.75
    np.testing.assert_array_equal(fit_model(family, training).predict_scores(test.values), scores)
    np.testing.assert_allclose(model.predict_scores(test.values[:1]), scores[:1], atol=1e-5)
    (tmp_path / "model.npz").write_bytes(serialize_model(model))
    loaded = load_model(Directory.from_location(tmp_path))
    np.testing.assert_array_equal(loaded.predict_scores(test.values), scores)


@pytest.mark.parametrize("unit_point", [0.0, 1.0])
def test_the_bounds_of_its_space_give_finite_scores_on_unusual_rows(family, unit_point):
    unusual = np.array([[np.nan] * 3, [1e30, -1e30, -1]])  # -1 is an unseen category
    scores = fit_model(family, make_dataset(2, 40), unit_point).predict_scores(unusual)
    assert np.isfinite(scores).all()


@pytest.mark.parametrize("class_counts", [[20, 4], [1_000_000, 5_000]])
def test_its_default_ranges_lie_within_its_limits(family, class_counts):
    space = family.get_search_space(np.array(class_counts))
    assert space.keys() <= family.limits.keys()
    for name, default in space.items():
        limit = family.limits[name]
        if isinstance(default, Categorical):
            assert set(default.choices) <= set(limit.choices)
        else:
            assert limit.low <= default.low <= default.high <= limit.high
