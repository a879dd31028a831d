import numpy as np
import pytest

from smoteopt_ray.data.dataset import Dataset, Feature, Schema
from smoteopt_ray.data.folds import make_cv_splits, make_holdout_split, require_learnable
from smoteopt_ray.errors import InputError


def make_dataset(y, **keys):
    y = np.asarray(y, np.int32)
    schema = Schema((Feature("x"),), "y", tuple("abcde"[: max(2, y.max(initial=0) + 1)]))
    return Dataset("set", schema, np.zeros((len(y), 1)), y, np.arange(len(y)) + 1, **keys)


def make_dataset_from_counts(*counts):
    return make_dataset(np.repeat(np.arange(len(counts)), counts))


def test_sorted_rows_give_a_shuffled_stratified_partition():
    dataset = make_dataset_from_counts(90, 10)
    splits = make_cv_splits(dataset, 5, 0)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(100))
    for train, test in splits:
        assert dataset.take(test).class_counts.tolist() == [18, 2]
        assert sorted([*train, *test]) == list(range(100))
    assert np.array_equal(splits[0][1], make_cv_splits(dataset, 5, 0)[0][1])
    assert not np.array_equal(splits[0][1], make_cv_splits(dataset, 5, 1)[0][1])


@pytest.mark.parametrize(("counts", "folds"), [((50, 2), 2), ((50, 4), 4), ((50, 20, 9, 6, 1), 5)])
def test_class_counts_limit_the_fold_count(counts, folds):
    assert len(make_cv_splits(make_dataset_from_counts(*counts), 5, 0)) == folds


@pytest.mark.parametrize(
    ("counts", "message"),
    [((), "no labelled rows"), ((9,), "one class: 'a', with 9"), ((9, 3), "'b' has only 3")],
)
def test_unlearnable_tables_are_refused(counts, message):
    dataset = make_dataset([label for label, count in enumerate(counts) for _ in range(count)])
    with pytest.raises(InputError, match=message) as raised:
        require_learnable(dataset)
    assert "--" not in str(raised.value)


def test_holdout_keeps_a_single_row_class_for_training():
    dataset = make_dataset_from_counts(80, 4, 1)
    require_learnable(dataset)
    assert dataset.take(make_holdout_split(dataset, 0.25, 0)[1]).class_counts.tolist() == [20, 1, 0]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("keys", [("groups",), ("times",), ("groups", "times")])
def test_neither_groups_nor_time_leak_in_outer_or_inner_splits(keys, seed):
    rng = np.random.default_rng(seed)
    available = {"groups": rng.integers(0, 60, 400), "times": rng.integers(0, 40, 400) * 1.0}
    dataset = make_dataset(rng.random(400) < 0.06, **{key: available[key] for key in keys})
    outer = [*make_cv_splits(dataset, 5, seed), make_holdout_split(dataset, 0.25, seed)]
    training_sets = [dataset.take(train) for train, _ in outer]
    inner = [
        (training, split)
        for training in training_sets
        for split in make_cv_splits(training, 3, seed)
    ]
    for parent, (train, test) in [*((dataset, split) for split in outer), *inner]:
        assert parent.take(train).class_counts.min() >= 1
        if "groups" in keys:
            assert not set(parent.groups[train]) & set(parent.groups[test])
        if "times" in keys:
            assert parent.times[train].max() < parent.times[test].min()


def test_many_groups_are_balanced_by_class():
    groups = np.arange(30_000) // 3
    dataset = make_dataset(groups % 50 == 0, groups=groups)
    for _, test in [*make_cv_splits(dataset, 5, 0), make_holdout_split(dataset, 0.2, 0)]:
        np.testing.assert_allclose(
            dataset.take(test).class_counts, dataset.class_counts / 5, rtol=0.03
        )


@pytest.mark.parametrize("key", ["groups", "times"])
def test_a_class_with_one_group_or_timestamp_cannot_be_split(key):
    dataset = make_dataset([0] * 20 + [1] * 5, **{key: np.minimum(np.arange(25), 20)})
    with pytest.raises(InputError, match="different"):
        make_cv_splits(dataset, 5, 0)
