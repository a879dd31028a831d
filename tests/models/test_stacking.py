import numpy as np
import pytest
from scipy.special import expit

from smoteopt_ray.metrics.targets import Targets
from smoteopt_ray.models.family import LOGIT_SCALE
from smoteopt_ray.models.stacking import compute_gain, fit_stack


def make_scores(row_count):
    """Return labels, their true log-odds, and scores of two halves of the signal and of noise."""
    rng = np.random.default_rng(0)
    signals = rng.normal(size=(3, row_count, 1))
    logits = signals[0, :, 0] + signals[1, :, 0] - 2
    y = (rng.random(row_count) < expit(logits)).astype(np.int32)
    return y, logits, [(signals[0] / 5 + 0.3), signals[1] / 2, signals[2] / 4]


def test_the_stack_recovers_the_log_odds_and_drops_noise():
    y, logits, scores = make_scores(20_000)
    stack = fit_stack(Targets(y), scores, np.full(3, 1 / 3))
    combined = sum(map(np.multiply, stack.factors, scores, strict=True)) + stack.offsets
    assert np.abs(LOGIT_SCALE * combined[:, 0] - logits).mean() < 0.1
    assert stack.factors[2] < 0.01 * stack.factors[0]


def test_the_prior_decides_on_few_rows():
    y, _, scores = make_scores(40)
    prior = np.array([0.8, 0.1, 0.1])
    np.testing.assert_allclose(fit_stack(Targets(y), scores, prior).fractions, prior, atol=0.2)


def test_the_gain_is_standard_normal_for_noise_and_large_for_new_evidence():
    rng = np.random.default_rng(0)
    known, new = rng.normal(size=(2, 4_000, 1))
    y = (rng.logistic(size=4_000) < known[:, 0] + 0.5 * new[:, 0] - 2).astype(int)
    stacked = (known - 2) / 4
    gains = [
        compute_gain(Targets(y), stacked, known + rng.normal(size=known.shape)) for _ in range(200)
    ]
    assert abs(np.mean(gains)) < 0.2
    assert abs(np.std(gains) - 1) < 0.15
    assert compute_gain(Targets(y), stacked, known + new) > 6
    assert compute_gain(Targets(y), stacked, 7 * new + 3) == pytest.approx(
        compute_gain(Targets(y), stacked, new)
    )


def test_a_tall_table_is_stacked_on_all_its_minority_rows():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(400_000, 1)) - 8.5
    y = (rng.logistic(size=len(logits)) < logits[:, 0]).astype(int)
    y[::9] = 0  # a stride of the rows must not decide which positives are seen
    stack = fit_stack(Targets(y), [logits, rng.normal(size=logits.shape)], np.array([0.5, 0.5]))
    assert 4 * stack.factors[0] == pytest.approx(1, abs=0.07)
    assert 4 * (stack.factors[0] * -4 + stack.offsets[0]) == pytest.approx(-4.1, abs=0.2)
