import numpy as np
import pytest

from smoteopt_ray.data.dataset import Feature, Schema
from smoteopt_ray.data.drift import DriftCheck, summarize_columns

DISTRIBUTIONS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "uniform": lambda rng, size: rng.random(size),
    "lognormal": lambda rng, size: rng.lognormal(0, 2, size),
    "cauchy": lambda rng, size: rng.standard_cauchy(size),
    "counts": lambda rng, size: rng.poisson(2, size),
    "mostly_zero": lambda rng, size: rng.exponential(size=size) * (rng.random(size) < 0.1),
    "half_missing": lambda rng, size: np.where(rng.random(size) < 0.4, np.nan, rng.random(size)),
}


def draw_rows(rng, row_count, repeats=1):
    columns = [draw(rng, (row_count, repeats)) for draw in DISTRIBUTIONS.values()]
    return np.hstack(columns)


def make_schema(column_count):
    return Schema(tuple(Feature(f"c{index}") for index in range(column_count)), "y", (0, 1))


def find_drift(schema, summaries, *batches):
    check = DriftCheck(schema, summaries)
    for batch in batches:
        check.add_batch(batch)
    return check.find_drift()


@pytest.mark.parametrize("repeats", [1, 10])
@pytest.mark.parametrize("training_size", [40, 600])
@pytest.mark.parametrize("batch_size", [1, 8, 60, 2_000])
def test_false_alarm_rate_is_low(repeats, training_size, batch_size):
    rng, schema, flagged = np.random.default_rng(0), make_schema(7 * repeats), []
    for _ in range(100):
        summaries = summarize_columns(schema, draw_rows(rng, training_size, repeats))
        flagged.append(bool(find_drift(schema, summaries, draw_rows(rng, batch_size, repeats))))
    assert np.mean(flagged) <= 0.05


@pytest.mark.parametrize(
    "perturb",
    [
        lambda values, deviation: values * 100,
        lambda values, deviation: values / 12,
        lambda values, deviation: values + deviation,
        lambda values, deviation: values - deviation,
        lambda values, deviation: np.nan,
    ],
)
def test_perturbed_columns_are_reported(perturb):
    rng, schema, detection_counts = np.random.default_rng(0), make_schema(7), np.zeros(7)
    for _ in range(40):
        training, batch = draw_rows(rng, 1_000), draw_rows(rng, 200)
        batch[:] = perturb(batch, np.nanstd(training, axis=0))
        findings = find_drift(schema, summarize_columns(schema, training), batch)
        detection_counts[[int(drift.column[1:]) for drift in findings]] += 1
    assert detection_counts.min() >= 38


def test_unseen_categories_are_reported_and_later_dates_are_not():
    schema = Schema((Feature("day", "date"), Feature("region", "category", ("a", "b"))), "y", ())
    training = np.column_stack((np.arange(200.0), np.arange(200) % 2))
    summaries, later = summarize_columns(schema, training), training + np.array([1e6, 0])
    assert not find_drift(schema, summaries, later)
    later[:160, 1] = -1
    [drift] = find_drift(schema, summaries, later)
    assert (
        drift.message == "Column 'region' has categories unseen in training in 80% of its values."
    )


def test_a_column_is_emptied_only_if_every_batch_is_empty():
    schema, empty = make_schema(1), np.full((100_000, 1), np.nan)
    summaries = summarize_columns(schema, np.arange(100.0)[:, None])
    assert find_drift(schema, summaries, *np.split(empty[:40], 40))[0].is_emptied
    assert not find_drift(schema, summaries, empty[:10])[0].is_emptied
    empty[77_777] = 1
    assert not find_drift(schema, summaries, empty, empty[:50])[0].is_emptied
