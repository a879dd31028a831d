"""Inject seeded faults at random times. The exit status is 1 if any run's result differs.

python -m jobs.benchmarks.faults [--scale 1] [--seed 0] [--generations 150] [--budget 12]
"""

import argparse
import math
import os
import random
import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from jobs.benchmarks.timing import print_table
from smoteopt_ray.storage import Directory
from tests.support import fault_injection
from tests.support.fault_injection import FaultInjector
from tests.support.local_cluster import LocalCluster, enter_sandbox, mount_memory
from tests.support.local_s3 import BUCKET, LocalS3


class Fault(NamedTuple):
    """A fault type, its number of injections, and the user's action that recovers from it."""

    name: str
    count: int
    user_action: str
    inject: Callable[[FaultInjector], bool]
    storage: str | None = None  # the only storage type that it applies to


class Scenario(NamedTuple):
    """A `command` to inject faults into. It extends the finished run of `first_command`, if any."""

    name: str
    command: list[str]
    first_command: list[str] | None = None


def main() -> None:
    """Inject all faults and print the counts per fault type."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies each fault's count")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--generations", type=int, default=150, help="of the joint preset")
    parser.add_argument("--budget", type=int, default=12, help="of the default preset")
    options = parser.parse_args()
    scratch_directory, server, rng = enter_sandbox(), LocalS3(), random.Random(options.seed)
    os.environ.update(
        server.environment, SMOTEOPT_OUTAGE_SECONDS=str(fault_injection.OUTAGE_SECONDS)
    )
    mount_memory(disk := scratch_directory / "disk", "64m")
    resubmit = "submit again"
    faults = [
        Fault("SIGKILL of a worker", 27, "none", FaultInjector.kill_worker),
        Fault("a worker killed for memory", 6, "none", FaultInjector.kill_worker_for_memory),
        Fault("SIGKILL of the driver actor", 20, "none", FaultInjector.kill_driver_actor),
        Fault("SIGKILL of a node", 8, "none", FaultInjector.kill_node),
        Fault("SIGKILL of the entry point", 7, resubmit, FaultInjector.kill_entry_point),
        Fault("SIGKILL of the head", 4, f"start Ray, {resubmit}", FaultInjector.kill_head),
        Fault("`ray job stop`", 6, resubmit, FaultInjector.stop_job),
        Fault("cut-off checkpoint", 5, resubmit, FaultInjector.truncate_checkpoint),
        Fault(
            "short S3 outage",
            16,
            "none",
            lambda injector: injector.inject_short_outage(server),
            "s3",
        ),
        Fault(
            "long S3 outage",
            4,
            resubmit,
            lambda injector: injector.inject_long_outage(server),
            "s3",
        ),
        Fault(
            "full disk",
            4,
            f"free space, {resubmit}",
            lambda injector: injector.inject_full_disk(disk),
            "disk",
        ),
    ]
    default_command = fault_injection.create_default_preset_arguments(options.budget)
    scenarios = [
        Scenario("joint preset", fault_injection.create_search_arguments(options.generations)),
        Scenario("default preset", default_command),
        Scenario("extension", default_command, fault_injection.create_default_preset_arguments(1)),
    ]
    planned = [fault for fault in faults for _ in range(math.ceil(fault.count * options.scale))]
    # An extension must equal a run that had the larger budget from the start.
    commands = dict.fromkeys(tuple(scenario.command) for scenario in scenarios)
    expected = {
        command: fault_injection.run_inline([*command], scratch_directory / f"undisturbed-{index}")
        for index, command in enumerate(commands)
    }
    root_directories = {
        "disk": Directory.from_location(disk),
        "s3": Directory.from_location(f"s3://{BUCKET}"),
    }
    injected_counts, identical_counts, recomputed_counts = (
        Counter[str](),
        Counter[str](),
        Counter[str](),
    )
    started, run_count, cluster = time.monotonic(), 0, LocalCluster(1, [1])
    injector, scenario_counts = None, Counter[str]()
    try:
        for index, scenario in enumerate(scenarios):
            pending = planned[index :: len(scenarios)]  # an equal share of each fault type
            rng.shuffle(pending)
            while pending:
                run_count += 1
                storage = next((fault.storage for fault in pending if fault.storage), "disk")
                directory = root_directories[storage] / f"run-{run_count}"
                if scenario.first_command:
                    fault_injection.run_inline(scenario.first_command, directory.location)
                injector = FaultInjector(cluster, scenario.command, directory, rng)
                injected = _inject_faults(injector, pending, storage, rng)
                (actual, recomputed_count), cluster = injector.finish(), injector.cluster
                is_identical = actual == expected[tuple(scenario.command)]
                injected_counts.update(injected)
                identical_counts.update(injected if is_identical else [])
                recomputed_counts.update(dict.fromkeys(injected, recomputed_count))
                scenario_counts[scenario.name] += len(injected)
    finally:
        (injector.cluster if injector else cluster).close()
    print_table(
        ["fault", "struck", "undisturbed result", "saved generations repeated", "user's action"],
        [
            [
                fault.name,
                injected_counts[fault.name],
                identical_counts[fault.name],
                recomputed_counts[fault.name],
                fault.user_action,
            ]
            for fault in faults
        ],
    )
    seconds = time.monotonic() - started
    fault_count = injected_counts.total()
    print(f"{fault_count} faults in {run_count} runs and {seconds:.0f} s, seed {options.seed}.")
    print(", ".join(f"{name}: {count}" for name, count in scenario_counts.items()))
    sys.exit(identical_counts != injected_counts or any(recomputed_counts.values()))


def _inject_faults(
    injector: FaultInjector, pending: list[Fault], storage: str, rng: random.Random
) -> list[str]:
    """Inject faults until the job ends. Remove them from `pending` and return their names."""
    injected: list[str] = []
    while fault := next((fault for fault in pending if fault.storage in (None, storage)), None):
        if not injected or rng.random() < 0.8:  # the others occur in start-up or in a recovery
            injector.wait_for_progress()
        time.sleep(rng.uniform(0, 0.3))
        if injector.has_ended():
            break
        injector.record_saved_durations()
        if fault.inject(injector):
            pending.remove(fault)
            injected.append(fault.name)
            print(
                f"{injector.output_directory}: {fault.name}; {len(pending)} left", file=sys.stderr
            )
    return injected


if __name__ == "__main__":
    main()
