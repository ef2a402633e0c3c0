"""The GP and its loss, without the head's products. Every peer must first give the kernel's numbers.

"forward" is the activations, the GP and the UCE. "both" adds the regulariser and all gradients.
"""

import jax
import numpy as np
import peers
import pytest
import torch
from workloads import OBJECTS, FusedKernel

from wgpnn_fast.ops import native, uce_loss, weighted_gp

ROWS = peers.CompiledHead.LOSS_ROWS
# The slow peers get fewer rows, which only helps their use of the cache.
FEW_ROWS = 4

points_and_passes = pytest.mark.parametrize(
    ("points", "passes"), [(points, passes) for points in (1, 2, 4, 6) for passes in ("forward", "both")]
)


def assert_same_numbers(found, expected):
    for value, truth in zip(found, expected, strict=True):
        value, truth = (x.detach().numpy() if torch.is_tensor(x) else np.asarray(x) for x in (value, truth))
        np.testing.assert_allclose(value, truth, rtol=2e-4, atol=2e-5)


def torch_peer(loss, kernel, passes):
    raw, gamma = kernel.raw.clone().requires_grad_(), kernel.gamma.clone().requires_grad_()
    query = kernel.times[:, :1].contiguous()

    @torch.no_grad()
    def forward():
        return [loss(raw, gamma, query, kernel.target)]

    def both():
        value = loss(raw, gamma, kernel.times, kernel.target)
        return value, *torch.autograd.grad(value, (raw, gamma))

    return forward if passes == "forward" else both


def jax_peer(kernel, passes):
    times = kernel.times[:, :1] if passes == "forward" else kernel.times
    inputs = [jax.numpy.asarray(x.numpy()) for x in (kernel.raw, kernel.gamma, times, kernel.target)]
    function = jax.jit(peers.jax_loss if passes == "forward" else jax.value_and_grad(peers.jax_loss, (0, 1)))
    return lambda: jax.tree.leaves(jax.block_until_ready(function(*inputs)))


@points_and_passes
@pytest.mark.parametrize("isa", ["avx512", "avx2", "baseline"])
def test_fused(measure, monkeypatch, isa, points, passes):
    if isa not in native.extension().instruction_sets():
        pytest.skip(f"this CPU has no {isa}")
    monkeypatch.setenv("WGPNN_ISA", isa)
    kernel = FusedKernel(ROWS, points)
    kernel.refill()
    measure(getattr(kernel, passes), setup=kernel.refill, rounds=25, pairs=kernel.pairs)


@points_and_passes
@pytest.mark.parametrize("peer", ["linalg", "gpytorch", "eager", "compile", "jax"])
def test_peer(measure, peer, points, passes):
    slow = peer in ("linalg", "gpytorch")
    kernel = FusedKernel(FEW_ROWS if slow else ROWS, points)
    if peer == "jax":
        run = jax_peer(kernel, passes)
    else:
        loss = peers.compiled_loss() if peer == "compile" else getattr(peers, f"{peer}_loss")
        run = torch_peer(loss, kernel, passes)
    kernel.refill()
    assert_same_numbers(run(), getattr(kernel, passes)())
    measure(run, rounds=3 if slow else 9, pairs=kernel.pairs)


@pytest.mark.parametrize("peer", ["fast", "linalg"])
def test_public_ops(measure, peer):
    """`weighted_gp` and `uce_loss` through autograd, at N = 4."""
    kernel = FusedKernel(ROWS if peer == "fast" else FEW_ROWS, 4)
    tau, y, w = kernel.raw.unbind(1)
    learned = [x.requires_grad_() for x in (tau.abs(), y.relu(), w.sigmoid(), kernel.gamma)]
    arguments = *learned[:3], kernel.times[:, :1], learned[3]

    def fast():
        mean, variance = weighted_gp(*arguments)
        loss = uce_loss(mean.squeeze(1), variance.squeeze(1), kernel.target).sum()
        return loss, *torch.autograd.grad(loss, learned)

    def linalg():
        loss = peers.uce(peers.TORCH, *peers.linalg_posterior(*arguments)[0], kernel.target)
        return loss, *torch.autograd.grad(loss, learned)

    if peer == "linalg":
        assert_same_numbers(linalg(), fast())
    measure(fast if peer == "fast" else linalg, rounds=25 if peer == "fast" else 3, pairs=kernel.pairs)


@pytest.mark.parametrize("objects", [OBJECTS, 10 * OBJECTS])
def test_kernel_by_objects(measure, objects):
    kernel = FusedKernel(ROWS, 4, objects)
    kernel.refill()
    measure(kernel.both, setup=kernel.refill, rounds=9, pairs=kernel.pairs)
