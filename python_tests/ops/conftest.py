import pytest
import torch

from wgpnn_fast.ops import native


@pytest.fixture(params=native.extension().instruction_sets())
def isa(request, monkeypatch):
    """Each instruction set of this CPU. `wide` is AVX-512's logic in instructions that any CPU has."""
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
