"""Each command at one size and at ten times that size, as a whole process."""

from jobs.benchmarks.speed_commands import INLINE, run_command, write_dataset
from jobs.benchmarks.tables import generate_table
from jobs.benchmarks.timing import Comparison, run_process
from smoteopt_ray.data.readers.frames import create_dataset
from tests.commands import COMMAND


def _measure_command(*arguments):
    return run_process([*COMMAND, *arguments], measure_memory=True)


def _measure_table_commands(scratch_directory, scale):
    def write_table(row_count, feature_count, prevalence):
        data = create_dataset(*generate_table(row_count * scale, feature_count, prevalence))
        return write_dataset(data, scratch_directory / f"{row_count}.csv")

    usage, _, run_directory = run_command(
        scratch_directory,
        "search",
        write_table(284_807, 30, 0.0017),
        measure_memory=True,
    )
    yield "search, 284,807 x 30", usage
    new_table = write_table(100_000, 30, 0.0017)
    yield (
        "predict, 100,000 rows",
        _measure_command("predict", run_directory, new_table, "--out", scratch_directory / "p.csv"),
    )
    resampled_file = scratch_directory / f"resampled-{scale}.parquet"
    yield (
        "resample, after that search",
        _measure_command("resample", run_directory, "--param", "N=5", "--out", resampled_file),
    )
    yield "evaluate, 100,000 rows", _measure_command("evaluate", run_directory, new_table)
    yield (
        "threshold, after that search",
        _measure_command("threshold", run_directory, "--min-precision", "0.5"),
    )
    yield (
        "export, after that search",
        _measure_command("export", run_directory, "--out", scratch_directory / "m.onnx"),
    )


def _measure_selection(scratch_directory, scale):
    data = create_dataset(*generate_table(10_000 * scale, 20, 0.05))
    table = write_dataset(data, scratch_directory / "selection.csv")
    usage = run_command(scratch_directory, "select", table, *INLINE, measure_memory=True)[0]
    yield "select, 10,000 x 20", usage


def _measure_suite_commands(scratch_directory, scale):
    suite_options = ("paper7", "--methods", "none,smote", "--seeds", 10 * scale, *INLINE)
    usage, _, suite_directory = run_command(
        scratch_directory, "suite", *suite_options, measure_memory=True
    )
    yield "suite, 700 cells", usage
    for name in ("status", "report"):
        yield f"{name}, 700 cells", _measure_command(name, suite_directory)


def _measure_long_search_commands(scratch_directory, scale):
    search_options = ("--param", "centres=8", "--param", "rounds=1", "--assess", "none", *INLINE)
    budget = ("--generations", 1_000 * scale, "--particles", 5)
    run_directory = run_command(
        scratch_directory, "search", "keel:glass6", *budget, *search_options
    )[2]
    (run_directory / "result.json").unlink()
    yield "resume, 1,000 generations", _measure_command("resume", run_directory, *INLINE)
    for name in ("status", "report"):
        yield f"{name}, 1,000 generations", _measure_command(name, run_directory)


def measure_long_runs(scratch_directory):
    """Yield the growth of a selection, a suite and a long search, in `scratch_directory`."""
    measures = _measure_selection, _measure_suite_commands, _measure_long_search_commands
    return measure_growth(scratch_directory, measures)


def measure_growth(scratch_directory, measures=(_measure_table_commands,)):
    """Yield the time and memory of `measures` at both sizes, working in `scratch_directory`."""
    for measure in measures:
        small, large = dict(measure(scratch_directory, 1)), dict(measure(scratch_directory, 10))
        for name, usage in small.items():
            remark = f"{usage.peak_bytes / 1e9:.2f} GB; at ten times the size, "
            remark += f"{large[name].seconds:.1f} s and {large[name].peak_bytes / 1e9:.2f} GB"
            yield Comparison("`{}`,{}".format(*name.split(",", 1)), usage.seconds, remark=remark)
