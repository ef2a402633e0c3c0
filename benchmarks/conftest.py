"""Shared set-up of the speed benchmarks. Restrict their cores with `taskset`, which JAX obeys too."""

import ctypes
import gc
import os
import re
from pathlib import Path

import pytest
import torch

from wgpnn_fast.machine import usable_cpus
from wgpnn_fast.ops.native import instruction_set

# The peers are compared on the CPU, also where JAX could find an accelerator.
os.environ["JAX_PLATFORMS"] = "cpu"


def pytest_benchmark_update_machine_info(machine_info):
    machine_info["wgpnn"] = {
        "isa": instruction_set(),
        "threads": len(usable_cpus()),
        "torch": torch.__version__,
    }


@pytest.fixture(autouse=True)
def all_cores():
    torch.set_num_threads(len(usable_cpus()))
    torch.manual_seed(0)


@pytest.fixture
def measure(benchmark):
    """Times a function that has been warmed up, and records the memory that it takes at its peak."""

    def run(function, *, rounds, setup=None, held_bytes=0, **facts):
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # restarts the peak
        before = resident_bytes("VmRSS")
        benchmark.pedantic(function, setup=setup, rounds=rounds)
        benchmark.extra_info.update(facts, peak_bytes=resident_bytes("VmHWM") - before - held_bytes)

    return run


def resident_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])
