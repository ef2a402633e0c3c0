"""How many threads a process uses."""

import math
import os

import torch

from wgpnn_fast.training.cgroups import cpu_quota


def usable_cpus() -> frozenset[int]:
    """The CPUs that this process may run on, as `taskset`, `numactl` or a scheduler left them."""
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))


def default_threads(sharing_ranks: int = 1) -> int:
    """This process's share of the usable CPUs, within the container's quota and OMP_NUM_THREADS."""
    threads = math.ceil(min(len(usable_cpus()), cpu_quota())) // sharing_ranks
    asked = os.environ.get("OMP_NUM_THREADS", "")
    # torchrun sets it to 1 when the user has not, which would leave a socket's other cores idle.
    if asked.isdecimal() and not (asked == "1" and "TORCHELASTIC_RUN_ID" in os.environ):
        threads = min(threads, int(asked))
    return max(1, threads)


def use_threads(threads: int, sharing_ranks: int = 1) -> int:
    """Set the threads of torch and of the kernels; 0 takes the default. Returns the count."""
    torch.set_num_threads(threads or default_threads(sharing_ranks))
    return torch.get_num_threads()
