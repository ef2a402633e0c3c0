"""Times the kernel and both models' steps at several thread counts, to find the best --threads here.

python benchmarks/threads.py [THREADS ...]
"""

import argparse
import statistics
import time
from itertools import islice

import pandas as pd
import torch
from workloads import FusedKernel, Steps, paper_steps

from wgpnn_fast.machine import usable_cpus
from wgpnn_fast.ops.native import instruction_set


def median_seconds(function, rounds, setup=lambda: None):
    seconds = []
    for _ in range(1 + rounds):
        setup()
        start = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])


def seconds_in_epoch(steps, count):
    """The mean of an epoch's middle steps, each gathered beside the one before it, as in training."""
    start = time.perf_counter()
    for gathered in islice(steps.stepper.gathered(0, len(steps.stepper.batches) // 2), count):
        steps.stepper.step(gathered, 1e-4)
    return (time.perf_counter() - start) / count


def main():
    cores = len(usable_cpus())
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    doubling = sorted({cores, *(2**power for power in range(cores.bit_length()))})
    parser.add_argument("threads", type=int, nargs="*", default=doubling)
    counts = parser.parse_args().threads
    kernel, paper, evidence = FusedKernel(100, 4), paper_steps(4), Steps()
    batch, rows = paper.first_targets(1000), {}
    seconds_in_epoch(evidence, 3)
    for threads in counts:
        torch.set_num_threads(threads)
        rows[threads] = {
            "kernel": median_seconds(kernel.both, 15, kernel.refill),
            "paper step": median_seconds(lambda: paper.run(batch), 3),
            "evidence step": seconds_in_epoch(evidence, 30),
        }
    seconds = pd.DataFrame.from_dict(rows, orient="index").rename_axis("threads")
    print(f"{paper.data} data, {instruction_set()}, {cores} usable CPUs")
    print(pd.concat({"ms": 1000 * seconds, "gain": seconds.iloc[0] / seconds}, axis=1).round(2).to_string())


if __name__ == "__main__":
    main()
