import numpy as np
import pytest

from smoteopt_ray.optimizers.bqigsa import BQIGSA
from smoteopt_ray.optimizers.protocol import ScoredCandidates
from tests.support.binary_problems import PROBLEMS, compare_optimizers


@pytest.mark.parametrize("problem", PROBLEMS)
def test_outperforms_random_masks_and_matches_binary_pso(problem):
    results = compare_optimizers(problem, particles=20, generations=100, seeds=4)
    scores = results.pop("BQIGSA")
    assert scores.mean() > results.pop("random").mean() + 0.03
    for pso_scores in results.values():
        assert scores.mean() > pso_scores.mean() - 2 * np.std(
            scores - pso_scores, ddof=1
        ) / np.sqrt(len(scores))


def test_agents_converge_to_improved_masks_despite_failed_evaluations():
    target, proposed = np.packbits(np.arange(203) % 3 == 0), []

    def evaluate(masks):
        proposed.append(masks)
        return ScoredCandidates(np.tile(target, (len(masks), 1)), np.array([1.0, 1.0, -np.inf]))

    optimizer, rng = BQIGSA(203, 3, 40), np.random.default_rng(0)
    state = optimizer.init(evaluate, rng)
    for _ in range(39):
        state = optimizer.step(state, evaluate, rng)
    initial_distance, final_distance = (
        np.bitwise_count(proposed[index] ^ target).sum() for index in (0, -1)
    )
    assert final_distance < initial_distance / 10
