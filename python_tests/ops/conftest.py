import os
import shlex
import subprocess

import pytest
import torch
from emulation import EmulatedRuntime

from wgpnn_fast.ops import native

EMULATOR = shlex.split(os.environ.get("WGPNN_EMULATOR", ""))  # set by `make test-neon`


@pytest.fixture(scope="session")
def emulated_runtime():
    with subprocess.Popen(EMULATOR, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield EmulatedRuntime(process)


@pytest.fixture(params=["emulated"] if EMULATOR else native.extension().instruction_sets())
def isa(request, monkeypatch):
    """Each instruction set of this CPU. `wide` is AVX-512's logic in instructions that any CPU has."""
    if EMULATOR:
        runtime = request.getfixturevalue("emulated_runtime")
        monkeypatch.setattr(native, "runtime", lambda: runtime)
    else:
        monkeypatch.setenv("WGPNN_ISA", request.param)
    return request.param


@pytest.fixture(params=["fast", "torch"])
def backend(request):
    return request.param


@pytest.fixture(autouse=True)
def restored_threads():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)
