"""Duplicate rows, and rows with the same identifier, stay on one side of every generated split."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import cohen_kappa_score
from sklearn.neighbors import KNeighborsClassifier

from smoteopt_ray import InputError, MemeticSelector, SAPSOSearchCV, SMOTESearchCV, load
from smoteopt_ray.data.copies import count_copies
from smoteopt_ray.data.grouping import add_auto_groups
from smoteopt_ray.data.leaks import find_unseen_rows
from smoteopt_ray.data.readers.frames import create_dataset
from tests.commands import invoke_cli_json

SMALL_BUDGET = {"particles": 8, "generations": 2}


def make_noise_table(rng, row_count=400):
    """Return `row_count` rows of noise from `rng`, with 10% random positives."""
    table = pd.DataFrame(rng.normal(size=(row_count, 6)).round(3), columns=list("abcdef"))
    return table.assign(y=np.where(rng.random(row_count) < 0.1, "yes", "no"))


def make_repeated_table(kind, seed=0):
    """Return rows from `seed` with random labels, repeated by the pattern `kind`.

    Any score above chance comes from a leak.
    """
    rng = np.random.default_rng(seed)
    noise = make_noise_table(rng)
    if kind == "identifiers":
        noise.insert(0, "customer_id", np.arange(1000, 1400))
    duplicates = noise[noise.y == "yes"] if kind == "oversampled" else noise
    table = pd.concat([noise, duplicates, duplicates]).sample(frac=1, random_state=seed)
    if kind == "identifiers":
        table.insert(1, "amount", rng.normal(size=len(table)))
    elif kind == "copies":
        table.insert(0, "order_id", rng.permutation(len(table)))  # ignored when detecting copies
    return table.reset_index(drop=True)


def make_low_cardinality_table(row_count, seed):
    """Return `row_count` rows from `seed`, with so few categories that rows repeat by chance."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.choice(["low", "mid", "high"], (row_count, 4)), columns=list("abcd"))
    risk = np.where((table == "high").sum(axis=1) >= 3, 0.85, 0.02)
    return table.assign(y=np.where(rng.random(row_count) < risk, "yes", "no"))


KINDS = ["copies", "oversampled", "identifiers"]


@pytest.mark.parametrize("method", [{}, {"method": "select", "classifier": "1nn"}])
@pytest.mark.parametrize("kind", KINDS)
def test_random_labels_give_no_signal_and_a_note(kind, method, execute_search):
    table = make_repeated_table(kind)
    result = execute_search(table, **method, **SMALL_BUDGET)
    assert result["verdict"].startswith("No signal")
    copy_count = len(table) - 400
    expected = "'customer_id' form 400 groups" if kind == "identifiers" else f"{copy_count} copies"
    assert any(expected in note for note in result["notes"])
    assert method or result["search_score"] < 0.3


def test_no_auto_groups_turns_grouping_off_and_is_inherited(tmp_path):
    make_repeated_table("copies").to_csv(tmp_path / "t.csv", index=False)
    command = ("search", "t.csv", "--backend", "inline", "--out", "run")
    result = invoke_cli_json(*command, "--no-auto-groups", "--particles", 8, cwd=tmp_path)
    assert result["held_out"]["kappa"] > 0.3
    assert invoke_cli_json(*command, cwd=tmp_path) == result


@pytest.mark.parametrize("estimator", [None, KNeighborsClassifier(1)])
@pytest.mark.parametrize("kind", KINDS)
def test_the_inner_score_in_python_is_near_zero(kind, estimator):
    X = make_repeated_table(kind)
    y = X.pop("y")
    if estimator:  # it receives every column, and the identifiers would dominate its distances
        X.iloc[:, 0] = X.iloc[:, 0] if kind != "copies" else 0
    options = {"estimator": estimator, "random_state": 0, **SMALL_BUDGET}
    assert SMOTESearchCV(**options).fit(X, y).best_score_ < 0.3
    assert SMOTESearchCV(**options, auto_groups=False).fit(X, y).best_score_ > 0.35


def test_sparse_copies_are_grouped_for_a_users_estimator():
    table = make_repeated_table("copies")
    X = sparse.csr_array(table[list("abcdef")].to_numpy())
    search_cv = SMOTESearchCV(KNeighborsClassifier(1), random_state=0, **SMALL_BUDGET)
    assert search_cv.fit(X, table.y).best_score_ < 0.3


def test_sapso_search_groups_its_default_splits_and_warns_about_an_explicit_cv():
    table = make_repeated_table("copies")
    X, y = table[list("abcdef")], table.y
    arguments = KNeighborsClassifier(), {"n_neighbors": [1]}
    assert SAPSOSearchCV(*arguments, scoring="balanced_accuracy").fit(X, y).best_score_ < 0.6
    with pytest.warns(UserWarning, match="both sides"):
        search_cv = SAPSOSearchCV(*arguments, scoring="balanced_accuracy", cv=5).fit(X, y)
    assert search_cv.best_score_ > 0.9


def test_copies_do_not_validate_each_other_in_the_selector():
    table = make_repeated_table("copies")
    X, y = table[list("abcdef")], table.y
    grouped = MemeticSelector(random_state=0).fit(X, y)
    assert (
        grouped.best_score_
        < MemeticSelector(random_state=0, auto_groups=False).fit(X, y).best_score_
    )
    assert any("800 copies" in note for note in grouped.notes_)


def test_a_suite_groups_its_generated_folds(tmp_path):
    make_repeated_table("copies").to_csv(tmp_path / "t.csv", index=False)
    command = ("suite", "t.csv", "--methods", "none", "--classifier", "1nn", "--backend", "inline")
    assert invoke_cli_json(*command, cwd=tmp_path)["methods"][0]["mean"] < 0.15
    ungrouped = invoke_cli_json(*command, "--no-auto-groups", "--out", "other", cwd=tmp_path)
    assert ungrouped["methods"][0]["mean"] > 0.8


@pytest.mark.parametrize("role", ["groups", "time_column"])
def test_copies_that_cross_the_users_groups_or_periods_do_not_leak(role, execute_search):
    table = make_repeated_table("copies").drop(columns="order_id")
    table.insert(0, "batch", np.arange(len(table)) // 40)
    result = execute_search(table, {role: "batch"}, classifier="1nn", **SMALL_BUDGET)
    assert result["held_out"]["kappa"] < 0.2


def test_too_few_minority_groups_give_a_model_without_a_held_out_score(execute_search):
    noise = make_noise_table(np.random.default_rng(0))
    table = pd.concat([noise[noise.y == "no"], *[noise[noise.y == "yes"][:2]] * 10])
    result = execute_search(table, **SMALL_BUDGET)
    assert result["verdict"].startswith("No honest score is possible")
    assert result["held_out"] is None
    assert len(load(result["environment"]["out"]).predict(table)) == len(table)


@pytest.mark.parametrize("one_hot", [False, True])
def test_chance_duplicates_are_not_grouped_and_score_like_new_rows(one_hot, execute_search):
    tables = [make_low_cardinality_table(900, 0), make_low_cardinality_table(20_000, 1)]
    if one_hot:
        tables = [pd.get_dummies(t.drop(columns="y"), dtype=int).assign(y=t.y) for t in tables]
    result = execute_search(tables[0], **SMALL_BUDGET)
    assert not any("copies" in note for note in result["notes"])
    predicted = load(result["environment"]["out"]).predict(tables[1])
    low, high = result["assessment"]["intervals"]["kappa"]
    assert low < cohen_kappa_score(tables[1].y, predicted) < high


def test_a_low_cardinality_identifier_is_a_feature(execute_search, make_customer_table):
    table = make_customer_table()
    table.insert(0, "store_id", np.arange(len(table)) % 8)
    result = execute_search(table, assess="none", **SMALL_BUDGET)
    assert result["data"]["features"] == 5
    assert not any("groups" in note for note in result["notes"])


def test_copies_in_a_test_table_are_excluded_and_counted(execute_search, tmp_path):
    rng = np.random.default_rng(1)
    training, path = make_repeated_table("copies").drop(columns="order_id"), tmp_path / "test.csv"
    pd.concat([training.drop_duplicates()[:180], make_noise_table(rng, 220)]).to_csv(
        path, index=False
    )
    result = execute_search(training, test=str(path), **SMALL_BUDGET)
    assert any("left out 180 of 400 rows" in note for note in result["notes"])
    held_out = pd.read_parquet(Path(result["environment"]["out"], "held_out.parquet"))
    assert held_out.row.tolist() == list(range(181, 401))
    training.sample(frac=1, random_state=0).to_csv(path, index=False)
    with pytest.raises(InputError, match="1,200 of the 1,200 rows"):
        execute_search(training, test=str(path))


def test_chance_duplicates_in_a_test_table_are_scored(execute_search, tmp_path):
    make_low_cardinality_table(500, 1).to_csv(tmp_path / "test.csv", index=False)
    result = execute_search(
        make_low_cardinality_table(900, 0), test=str(tmp_path / "test.csv"), **SMALL_BUDGET
    )
    assert "500 rows" in json.dumps(result["assessment"]["protocol"])


def test_a_test_table_that_shares_an_identifier_is_noted(execute_search, tmp_path):
    table = make_repeated_table("identifiers")
    table[900:].to_csv(tmp_path / "test.csv", index=False)
    result = execute_search(table[:900], test=str(tmp_path / "test.csv"), **SMALL_BUDGET)
    common_id_count = len({*table.customer_id[:900]} & {*table.customer_id[900:]})
    assert any(
        f"shares {common_id_count} values of 'customer_id'" in note for note in result["notes"]
    )


@pytest.mark.parametrize("kind", ["join", "oversampled"])
def test_copies_of_varied_multiplicity_among_categories_give_no_signal(kind, execute_search):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.choice(["u", "v", "w"], (400, 8)), columns=list("abcdefgh"))
    table["y"] = rng.random(400) < 0.1
    counts = (
        rng.integers(1, 6, 400)
        if kind == "join"
        else np.where(table.y, rng.integers(1, 12, 400), 1)
    )
    assert (
        execute_search(table.loc[table.index.repeat(counts)], **SMALL_BUDGET)["held_out"]["kappa"]
        < 0.15
    )


@pytest.mark.parametrize("name", ["customerid", "patient_no", "email", "Customer"])
def test_identifiers_under_other_names_become_the_groups(name):
    X = make_repeated_table("identifiers").rename(columns={"customer_id": name})
    X[name] = X[name] if name == "patient_no" else "C" + X[name].astype(str)
    assert len(set(add_auto_groups(create_dataset(X, X.pop("y"))).groups)) == 400


def test_copies_are_detected_despite_a_unique_numeric_column():
    X = make_repeated_table("copies").drop(columns="order_id")
    X["invoice"] = np.random.default_rng(0).choice(10**9, len(X), replace=False)
    assert count_copies(add_auto_groups(create_dataset(X, X.pop("y")))) == 800


def test_a_consecutive_counter_is_dropped_and_a_store_code_is_kept(make_customer_table):
    X = make_customer_table().assign(ticket=np.arange(5000, 5400), store_id=np.arange(400) % 25)
    kinds = {
        feature.name: feature.kind for feature in create_dataset(X, X.pop("churn")).schema.features
    }
    assert "ticket" not in kinds
    assert kinds["store_id"] == "category"


@pytest.mark.parametrize("copy_count", [0, 10])
def test_copies_in_a_small_test_table_are_left_out(copy_count):
    X = np.random.default_rng(0).integers(6, size=(95, 6))
    rows = np.r_[:60, 60 : 95 - copy_count, :copy_count]
    combined = create_dataset(X[rows], (np.arange(95) % 4 == 0)[rows])
    assert find_unseen_rows(combined, 60, "test.csv").tolist() == [*range(60, 95 - copy_count)]
