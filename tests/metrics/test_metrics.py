import numpy as np
import pytest
from imblearn.metrics import geometric_mean_score, specificity_score
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression

from smoteopt_ray.errors import InputError
from smoteopt_ray.metrics.bootstrap import Bootstrap, compute_interval
from smoteopt_ray.metrics.registry import METRICS, parse_metric
from smoteopt_ray.metrics.scoring import compute_all_metrics
from smoteopt_ray.metrics.targets import Targets
from smoteopt_ray.models.calibration import fit_calibration
from smoteopt_ray.models.decision import fit_decision_rule

KAPPA = METRICS["kappa"]


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("seed", range(3))
def test_metrics_match_scikit_learn(classes, seed):
    rng = np.random.default_rng(seed)
    y_true = rng.choice(classes, 300, p=np.arange(classes, 0, -1) / sum(range(classes + 1)))
    scores = (np.eye(classes)[y_true] + rng.normal(size=(300, classes))).round(1)
    y_pred, one_hot = scores.argmax(axis=1), np.eye(classes)[y_true]
    if classes == 2:
        scores, one_hot = scores[:, 1:], one_hot[:, 1:]
    average = {"average": "binary" if classes == 2 else "macro"}
    assert compute_all_metrics(y_true, y_pred, scores, KAPPA) == pytest.approx(
        {
            "kappa": sk.cohen_kappa_score(y_true, y_pred),
            "g_mean": geometric_mean_score(y_true, y_pred),
            "f_measure": sk.f1_score(y_true, y_pred, **average),
            "accuracy": sk.accuracy_score(y_true, y_pred),
            "recall": sk.recall_score(y_true, y_pred, **average),
            "precision": sk.precision_score(y_true, y_pred, **average),
            "specificity": specificity_score(y_true, y_pred, **average),
            "mcc": sk.matthews_corrcoef(y_true, y_pred),
            "balanced_accuracy": sk.balanced_accuracy_score(y_true, y_pred),
            "roc_auc": sk.roc_auc_score(one_hot, scores),
            "pr_auc": sk.average_precision_score(one_hot, scores),
        }
    )


def test_all_one_class_gives_kappa_zero_and_no_nan():
    zeros = np.zeros(9, np.int32)
    values = compute_all_metrics(zeros, zeros, np.zeros((9, 1)), KAPPA)
    assert (values["kappa"], values["mcc"], values["roc_auc"]) == (0, 0, None)


def test_costs_are_parsed_and_charged_per_row():
    metric = parse_metric("cost:fp=2, fn=10")
    assert parse_metric(str(metric)) == metric
    y_true, y_pred = np.array([1, 1, 0, 0, 0]), np.array([0, 1, 1, 1, 0])
    assert compute_all_metrics(y_true, y_pred, y_pred[:, None], metric)["cost"] == pytest.approx(
        14 / 5
    )
    with pytest.raises(InputError, match="cost:fn=10,fp=1"):
        parse_metric("cost:fn=1,fn=2")


def make_scores(rows, prevalence, rng):
    y_true = (np.arange(rows) < rows * prevalence).astype(np.int32)
    return y_true, (0.8 * y_true - 0.6 + 0.4 * rng.normal(size=rows))[:, None]


def test_calibration_matches_logistic_regression():
    y_true, scores = make_scores(20_000, 0.1, np.random.default_rng(0))
    slope, intercepts = fit_calibration(y_true, scores)
    expected = LogisticRegression(C=1e9, tol=1e-8).fit(scores, y_true)
    assert slope == pytest.approx(expected.coef_.item(), rel=0.01)
    assert intercepts[1] - intercepts[0] == pytest.approx(expected.intercept_.item(), abs=0.02)


@pytest.mark.parametrize(
    ("metric", "odds"), [("g_mean", 1 / 19), ("cost:fn=4,fp=1", 1 / 4), ("cost:fn=1,fp=1", 1)]
)
def test_the_threshold_is_near_the_one_that_theory_gives(metric, odds):
    y_true, scores = make_scores(100_000, 0.05, np.random.default_rng(0))
    decision = fit_decision_rule(Targets(y_true), scores, parse_metric(metric))
    assert decision.thresholds[0] == pytest.approx(-0.2 + 0.2 * np.log(19 * odds), abs=0.07)


def test_the_kappa_threshold_does_not_depend_on_which_class_is_positive():
    y_true, scores = make_scores(400, 0.05, np.random.default_rng(0))
    threshold = fit_decision_rule(Targets(y_true), scores, KAPPA).thresholds[0]
    assert abs(threshold) > 0.05
    mirrored = fit_decision_rule(Targets(1 - y_true), -scores, KAPPA).thresholds[0]
    assert mirrored == pytest.approx(-threshold, abs=0.021)


def test_an_interval_has_width_when_every_row_is_right_and_widens_with_groups():
    def compute_width(y_true, y_pred, groups):
        bootstrap = Bootstrap(y_true, groups, np.random.default_rng(0))
        kappa = compute_all_metrics(y_true, y_pred, y_pred[:, None], KAPPA)["kappa"]
        return np.ptp(
            compute_interval(bootstrap.draw_metrics(y_pred, y_pred[:, None], KAPPA)["kappa"], kappa)
        )

    y_true, scores = make_scores(100, 0.1, np.random.default_rng(0))
    assert compute_width(y_true, y_true, None) > 0.1
    copies = np.repeat(np.arange(100), 16)
    y_true, y_pred = y_true[copies], (scores[copies, 0] > 0).astype(np.int32)
    assert compute_width(y_true, y_pred, copies) > 3 * compute_width(y_true, y_pred, None)
