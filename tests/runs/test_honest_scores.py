from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from smoteopt_ray.data.readers.catalog import load_bundled
from smoteopt_ray.errors import InputError
from smoteopt_ray.persistence.model_file import load_model
from smoteopt_ray.storage import Directory

SMALL_BUDGET = {"particles": 8, "generations": 2}


def read_output_table(result, name):
    """Return the Parquet file `name` from the output directory of `result`."""
    return pd.read_parquet(Path(result["environment"]["out"], name))


def test_yeast_scores_well_on_rows_that_were_each_held_out_once(execute_search):
    result = execute_search("keel:yeast-2_vs_4")
    held_out = read_output_table(result, "held_out.parquet")
    assert sorted(held_out.row) == list(range(1, 515))
    kappa = cohen_kappa_score(held_out.truth, held_out.prediction)
    assert result["held_out"]["kappa"] == pytest.approx(kappa)
    auc = roc_auc_score(held_out.truth == "positive", held_out.score)
    assert result["held_out"]["roc_auc"] == pytest.approx(auc)
    assert kappa > 0.65
    assert held_out.score.mean() == pytest.approx(51 / 514, abs=0.015)
    history = read_output_table(result, "history.parquet").query("search == 'final'")
    assert (len(history), history.score.max()) == (result["evaluations"], result["search_score"])


def test_shuffled_labels_score_near_zero_and_give_a_no_signal_verdict(execute_search):
    data = load_bundled("yeast-2_vs_4")
    results = [
        execute_search(
            pd.DataFrame(data.values, columns=list("abcdefgh")).assign(label=y), **SMALL_BUDGET
        )
        for y in (np.random.default_rng(seed).permutation(data.y) for seed in range(8))
    ]
    assert abs(np.mean([result["held_out"]["kappa"] for result in results])) < 0.05
    assert sum(result["verdict"].startswith("No signal was found") for result in results) >= 7
    assert any("Kappa gate" in note for note in results[0]["notes"])


def test_near_copies_score_near_zero_under_groups_inner_score_included(execute_search):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(300), 5)
    values = rng.normal(size=(300, 6))[patient] + 0.01 * rng.normal(size=(1500, 6))
    table = pd.DataFrame(values, columns=list("abcdef"))
    table = table.assign(patient=patient, ill=(rng.random(300) < 0.2)[patient])
    assert execute_search(table, auto_groups=False, classifier="1nn")["held_out"]["kappa"] > 0.7
    result = execute_search(table, {"groups": "patient"}, **SMALL_BUDGET)
    assert abs(result["held_out"]["kappa"]) < 0.12
    assert result["search_score"] < 0.2


def test_a_time_column_prevents_leakage_from_future_rows(execute_search):
    rng = np.random.default_rng(0)
    day = np.arange(1200)
    table = pd.DataFrame({"day": day, "drift": day / 100 + rng.normal(0, 0.01, 1200)})
    table["event"] = (rng.random(120) < 0.3)[day // 10]
    assert execute_search(table, {"drop": ("day",)}, classifier="1nn")["held_out"]["kappa"] > 0.7
    result = execute_search(table, {"time_column": "day"}, classifier="1nn")
    assert result["held_out"]["kappa"] < 0.2
    assert result["search_score"] < 0.3


def test_the_labels_of_a_test_file_change_its_score_and_not_the_model(
    execute_search, make_customer_table, tmp_path
):
    models, kappas = [], []
    for name, order in (("true", slice(None)), ("wrong", slice(None, None, -1))):
        test = make_customer_table(300, seed=1)
        test.assign(churn=test.churn.to_numpy()[order]).to_csv(
            tmp_path / f"{name}.csv", index=False
        )
        result = execute_search(
            make_customer_table(), test=str(tmp_path / f"{name}.csv"), **SMALL_BUDGET
        )
        models.append(Path(result["environment"]["out"], "model.npz").read_bytes())
        kappas.append(result["held_out"]["kappa"])
    assert models[0] == models[1]
    assert kappas[0] > 0.55 > 0.15 > kappas[1]


def test_a_small_minority_limits_k_and_the_fold_count_with_notes(
    execute_search, make_customer_table
):
    table = make_customer_table()
    table = table.drop(table.index[table.churn == "yes"][5:])
    result = execute_search(table, preset="paper", param=["k=1:10"])
    assert read_output_table(result, "history.parquet").k.max() == 3
    assert any("k was at most 3" in note for note in result["notes"])
    four_row_result = execute_search(
        table.drop(table.index[table.churn == "yes"][:1]), preset="paper"
    )
    assert "4 outer folds" in four_row_result["assessment"]["protocol"]
    assert any("only 4 inner folds" in note for note in four_row_result["notes"])


@pytest.mark.parametrize(
    ("minority_count", "message"), [(3, "'yes' has only 3 rows"), (0, "one class")]
)
def test_too_few_minority_rows_are_refused_before_any_work(
    minority_count, message, execute_search, make_customer_table, tmp_path
):
    table = make_customer_table()
    with pytest.raises(InputError, match=message):
        execute_search(
            table.drop(table.index[table.churn == "yes"][minority_count:]), {"target": "churn"}
        )
    assert not (tmp_path / "run-0").exists()


def test_no_oversampling_wins_a_tie(execute_search):
    table = pd.DataFrame({"x": [0.5] * 60 + [1.5] * 20, "label": ["a"] * 60 + ["b"] * 20})
    result = execute_search(table, preset="paper", assess="none")
    assert (read_output_table(result, "history.parquet").score == 1).all()
    assert (result["search_score"], result["best_params"]["N"]) == (1.0, 0)
    assert "did not help" in execute_search("keel:iris0", **SMALL_BUDGET)["verdict"]


def test_values_near_1e12_give_the_result_of_the_centred_column(
    execute_search, make_customer_table
):
    table = make_customer_table().assign(spend=lambda table: (table.spend * 6.4).round() / 64)
    shifted = execute_search(table.assign(spend=table.spend + 1e12), **SMALL_BUDGET)
    assert shifted["held_out"] == execute_search(table, **SMALL_BUDGET)["held_out"]


def test_rows_sorted_by_class_score_like_shuffled_rows(execute_search, make_customer_table):
    table = make_customer_table(1000)
    kappas = [
        execute_search(table, **SMALL_BUDGET)["held_out"]["kappa"]
        for table in (table, table.sort_values("churn"))
    ]
    assert kappas[0] == pytest.approx(kappas[1], abs=0.06)


def test_only_categories_and_columns_that_are_empty_or_constant_in_a_fold(
    execute_search, make_customer_table
):
    assert (
        execute_search("keel:car-good", assess="holdout", **SMALL_BUDGET)["held_out"]["kappa"] > 0.6
    )
    table = make_customer_table()
    table.insert(0, "rare", np.where(table.index < 2, table.spend, np.nan))
    table.insert(0, "flat", np.where(table.index == 5, 1.5, 0.5))
    table.loc[::7, "calls"] = None
    assert execute_search(table, **SMALL_BUDGET)["held_out"]["kappa"] > 0.5


@pytest.mark.parametrize("metric", ["kappa", "g_mean", "roc_auc"])
def test_five_classes_one_of_them_a_single_row(metric, execute_search):
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(5), [200, 60, 30, 15, 1])
    table = pd.DataFrame(4 * np.eye(5)[y] + rng.normal(size=(len(y), 5)), columns=list("abcde"))
    result = execute_search(
        table.assign(kind=np.array(list("vwxyz"))[y]), metric=metric, **SMALL_BUDGET
    )
    held_out = read_output_table(result, "held_out.parquet")
    kappa = cohen_kappa_score(held_out.truth, held_out.prediction)
    assert result["held_out"]["kappa"] == pytest.approx(kappa)
    assert kappa > 0.8
    assert any("kept as it is: class 'z'" in note for note in result["notes"])


def test_the_threshold_follows_the_metric_and_scores_stay_calibrated(
    execute_search, make_customer_table
):
    table, recalls = make_customer_table(2000), {}
    for metric in ("cost:fn=1,fp=10", "mcc", "g_mean", "cost:fn=100,fp=1"):
        result = execute_search(table, metric=metric, assess="holdout", **SMALL_BUDGET)
        recalls[metric] = result["held_out"]["recall"]
        mean = read_output_table(result, "held_out.parquet").score.mean()
        assert mean == pytest.approx((table.churn == "yes").mean(), abs=0.025)
    assert list(recalls.values()) == sorted(recalls.values())
    assert recalls["cost:fn=100,fp=1"] - recalls["cost:fn=1,fp=10"] > 0.3


@pytest.mark.parametrize("classifier", ["1nn", "tree", "svm", "mlp", "logistic", "forest"])
def test_each_classifier_is_saved_and_loads_without_trust(classifier, execute_search):
    result = execute_search(
        "keel:iris0", classifier=classifier, assess="none", particles=1, generations=1
    )
    data = load_bundled("iris0")
    predicted, _ = load_model(Directory.from_location(result["environment"]["out"])).predict(
        data.values
    )
    assert (predicted == data.y).all()


def test_a_subsampled_large_table_stays_calibrated(execute_search, make_customer_table):
    table = make_customer_table(60_000)
    result = execute_search(table, **SMALL_BUDGET)
    assert "holdout of 15,000 rows" in result["assessment"]["protocol"]
    held_out = read_output_table(result, "held_out.parquet")
    assert held_out.score.mean() == pytest.approx((table.churn == "yes").mean(), abs=0.005)
    assert result["held_out"]["kappa"] > 0.7
