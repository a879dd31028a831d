"""What SA-PSO adds: the default search at budget 8, with each optimizer choosing the candidates.

python -m jobs.benchmarks.optimizers TABLE... [--seeds 1] [--budget 8]

A .parquet or .csv table has a column `target`; a third of it is held out. It needs the `peers`
extra. All optimizers have the same first swarm, folds, fitness, stack and cost per generation.
The rivals propose from the latest scores, and SA-PSO from delayed ones so that it can overlap them.
"""

import argparse
import time
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import optuna
import pandas as pd
from flaml import tune
from flaml.tune.searcher.blendsearch import BlendSearch
from joblib import Parallel, delayed
from sklearn.metrics import average_precision_score, cohen_kappa_score, log_loss

from jobs.benchmarks.timing import print_table
from smoteopt_ray.data.folds import make_holdout_split
from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.data.readers.sources import load_dataset
from smoteopt_ray.distributed.threads import InlineBackend
from smoteopt_ray.distributed.warm import list_kernels
from smoteopt_ray.search.config import SearchConfig
from smoteopt_ray.search.fold_runner import FoldRunner
from smoteopt_ray.search.job import SearchJob
from smoteopt_ray.search.stacked_problem import StackedProblem
from smoteopt_ray.search.workers import LocalReference
from smoteopt_ray.space import Categorical


class RandomProposer:
    """Proposes points of the unit cube of `space`, from `seed`. So do its subclasses."""

    def __init__(self, space, seed):
        self.space, self._rng = space, np.random.default_rng(seed)

    def add_results(self, points, fitnesses):
        """Learn from the first generation."""

    def ask(self):
        return None, self._rng.random(len(self.space.axes))

    def tell(self, trial, fitness, cost):
        pass

    def _convert_point(self, point):
        return dict(zip(self.space.parameters, point.tolist(), strict=True))

    def _fill_point(self, get_coordinate):
        """Ask for the selectors first, and then only for the parameters that they activate."""
        space, point = self.space, np.zeros(len(self.space.axes))
        for name in dict.fromkeys(["family", "sampler", *space.parameters]):
            if name in space.drop_inactive(space.get_params(space.decode(point[None])[0])):
                point[space.columns[name]] = get_coordinate(name, space.parameters[name])
        return point


class TPEProposer(RandomProposer):
    """Optuna's TPE on the conditional space, with its default median pruner."""

    def __init__(self, space, seed):
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
        self.space, self._study = space, optuna.create_study(direction="maximize", sampler=sampler)

    def add_results(self, points, fitnesses):
        for point, fitness in zip(points, fitnesses, strict=True):
            self._study.enqueue_trial(self._convert_point(point))
            self._study.tell(self.ask()[0], fitness)

    def ask(self):
        trial = self._study.ask()

        def suggest(name, parameter):
            if isinstance(parameter, Categorical):
                return trial.suggest_categorical(name, list(map(float, parameter.bin_centers)))
            return trial.suggest_float(name, 0, 1)

        return trial, self._fill_point(suggest)

    def tell(self, trial, fitness, cost):
        if trial.user_attrs.get("is_pruned"):
            self._study.tell(trial, state=optuna.trial.TrialState.PRUNED)
        else:
            self._study.tell(trial, fitness)


class FLAMLProposer(RandomProposer):
    """FLAML's BlendSearch, which is told each candidate's modelled cost."""

    def __init__(self, space, seed):
        super().__init__(space, seed)
        self._seed, self._trial_count = seed, 0

    def add_results(self, points, fitnesses):
        ranges = {
            name: tune.choice(list(map(float, parameter.bin_centers)))
            if isinstance(parameter, Categorical)
            else tune.uniform(0, 1)
            for name, parameter in self.space.parameters.items()
        }
        self._search = BlendSearch(
            "fitness",
            "max",
            ranges,
            points_to_evaluate=list(map(self._convert_point, points)),
            evaluated_rewards=fitnesses,
            cost_attr="cost",
            seed=self._seed,
        )

    def ask(self):
        for _ in range(20):  # it returns None while its threads wait for results
            self._trial_count += 1
            if config := self._search.suggest(str(self._trial_count)):
                point = self._fill_point(lambda name, _: config[name])
                return (str(self._trial_count), config), point
        return super().ask()

    def tell(self, trial, fitness, cost):
        if trial:
            result = {"fitness": fitness, "cost": cost, "config": trial[1]}
            self._search.on_trial_complete(trial[0], result)


PROPOSERS = {"random": RandomProposer, "tpe": TPEProposer, "flaml": FLAMLProposer}


@dataclass
class RivalOptimizer:
    """Evaluates the first generation of `swarm`, and then spends its budget on `proposer`."""

    swarm: object
    proposer: RandomProposer
    trials: list = field(default_factory=list)
    distinct_candidates, state_type = np.inf, None

    @property
    def generations(self):
        return self.swarm.generations

    def init(self, evaluate, rng):
        state, space, count = self.swarm.init(evaluate, rng), self.swarm.space, self.swarm.particles
        points = [space.encode(space.get_params(row)) for row in space.decode(state.positions)]
        self.proposer.add_results(points[:count], state.personal_scores[:count].tolist())
        return 0

    def step(self, generation, evaluate, rng):
        swarm, self.trials, candidates, costs = self.swarm, [], [], []
        is_later = generation + 1 >= swarm.first_generations
        space = swarm.later_space if is_later else swarm.space
        budget = swarm.later_cost if is_later else swarm.first_cost
        while not costs or sum(costs) + np.mean(costs) / 2 < budget:
            trial, point = self.proposer.ask()
            self.trials.append(trial)
            candidates.append(space.decode(point[None])[0])
            costs.append(swarm.estimate_cost(space.get_params(candidates[-1])))
        self.params = list(map(space.get_params, candidates))
        scores = evaluate(np.array(candidates)).scores
        for trial, score, cost in zip(self.trials, scores.tolist(), costs, strict=True):
            self.proposer.tell(trial, score, cost)
        return generation + 1

    def describe(self, state):
        return {}


class OptunaPrunedRunner(FoldRunner):
    """Leaves the decision after the first fold to the pruner of the trials of `optimizer`."""

    def __init__(self, optimizer, *arguments):
        super().__init__(*arguments)
        self._optimizer = optimizer

    def _prune_proposals(self, evaluations):
        pruned = {}
        for index, (_, params, outputs) in enumerate(evaluations):
            trial = self._optimizer.trials[self._optimizer.params.index(params)]
            trial.report(outputs[0].gain, 0)
            trial.set_user_attr("is_pruned", is_pruned := bool(trial.should_prune()))
            pruned |= {index: outputs[0].gain} if is_pruned else {}
        return pruned


def run_optimizer(path, method, seed, budget):
    """Return a row for each generation of `method` on the table at `path`, with held-out scores."""
    for kernel in list_kernels():
        kernel.load()
    data = load_dataset(path, ReadOptions(target="target"))
    train, test = make_holdout_split(data, 1 / 3, seed)

    class Problem(StackedProblem):
        def create_evaluator(self, workers, generations):
            evaluator = super().create_evaluator(workers, generations)
            if method == "tpe":
                evaluator.runner_type = partial(OptunaPrunedRunner, optimizer)
            return evaluator

    problem = Problem(LocalReference(data), train, seed, SearchConfig(budget=budget))
    optimizer = problem.create_optimizer()
    if method in PROPOSERS:
        optimizer = RivalOptimizer(optimizer, PROPOSERS[method](problem.space, seed))
    job, start = (
        SearchJob(optimizer, problem, seed, finalize=Problem.fit_model),
        time.process_time(),
    )
    [(_, (history, model))] = InlineBackend(1).run([job])
    seconds, (y_pred, scores) = time.process_time() - start, model.predict(data.values[test])
    y_true, cumulative = data.y[test], np.cumsum([g.cpu_seconds for g in history.generations])
    result = {
        "table": path,
        "seed": seed,
        "method": method,
        "Kappa": cohen_kappa_score(y_true, y_pred),
        "PR AUC": average_precision_score(y_true, scores),
        "log loss": log_loss(y_true, scores),
    }
    return [
        result | {"generation": index, "CPU s": elapsed, "inner": summary["ensemble"]["score"]}
        for index, (elapsed, summary) in enumerate(
            zip(cumulative * seconds / cumulative[-1], history.summaries, strict=True)
        )
    ]


def print_results(results):
    """Print the means of `results`, and from when SA-PSO stays above the best rival's score."""
    curves = results.groupby(["method", "generation"]).mean(numeric_only=True)
    print_table(
        ["inner Kappa in generation", *results.generation.unique()],
        curves.inner.unstack().map("{:.4f}".format).itertuples(),
    )
    final = results[results.generation == results.generation.max()]
    final = final.drop(columns="generation").set_index(["method", "table", "seed"])
    rows = []
    for method in final.index.unique("method"):
        errors = (final.loc[method] - final.loc["sapso"]).sem()
        means = final.loc[method].mean()
        rows.append([method, *(f"{means[name]:.4f} ± {errors[name]:.4f}" for name in final)])
    print_table(["mean ± error of the difference from sapso", *final], rows)
    means = final.groupby("method").mean()
    rival = means.inner.drop("sapso").idxmax()
    curve = curves.loc["sapso"]
    reached = curve["CPU s"][curve.inner[::-1].cummin()[::-1] >= means.inner[rival]]
    outcome = (
        f"in {reached.iloc[0] / means['CPU s'][rival]:.0%} of its time" if len(reached) else ""
    )
    print(f"sapso reaches the inner score of {rival} {outcome or 'in no generation'}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--budget", type=int, default=8)
    arguments = parser.parse_args()
    runs = Parallel(-1)(
        delayed(run_optimizer)(path, method, seed, arguments.budget)
        for path in arguments.tables
        for seed in range(arguments.seeds)
        for method in ("sapso", *PROPOSERS)
    )
    print_results(pd.DataFrame([row for rows in runs for row in rows]))
