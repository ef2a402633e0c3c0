"""One rank's share of the objects, and the reductions that join the shares."""

from dataclasses import dataclass
from typing import Any, Self

import torch
import torch.distributed as dist
from torch import Tensor

from wgpnn_fast.errors import InputError


@dataclass
class Traffic:
    bytes: int = 0


# What this process has handed to `all_reduce` so far.
traffic = Traffic()


def all_reduce(tensor: Tensor, op: Any = dist.ReduceOp.SUM) -> None:
    """Reduces over the ranks in place. Every collective of a step goes through here, to be counted."""
    traffic.bytes += tensor.nbytes
    dist.all_reduce(tensor, op)


@dataclass(frozen=True)
class Shard:
    """Objects `start` to `stop - 1` of `total`. The shares of two ranks differ by at most one object."""

    rank: int
    ranks: int
    total: int

    def __post_init__(self) -> None:
        if self.total < self.ranks:
            raise InputError(
                f"{self.total} objects cannot be shared among {self.ranks} ranks. Use fewer ranks."
            )

    @classmethod
    def current(cls, total: int) -> Self:
        """This process's share: everything, unless torch.distributed is initialised."""
        if dist.is_available() and dist.is_initialized():
            return cls(dist.get_rank(), dist.get_world_size(), total)
        return cls(0, 1, total)

    @property
    def start(self) -> int:
        return self.total * self.rank // self.ranks

    @property
    def stop(self) -> int:
        return self.total * (self.rank + 1) // self.ranks

    def maximum(self, part: Tensor) -> Tensor:
        """The largest value over the ranks, without gradient."""
        return part.detach() if self.ranks == 1 else _reduced(part, dist.ReduceOp.MAX)

    def sum(self, part: Tensor) -> Tensor:
        """The sum over the ranks. All go on to compute the same loss, so the gradient passes unchanged."""
        return part if self.ranks == 1 else _Sum.apply(part)

    def replicated(self, whole: Tensor) -> Tensor:
        """An input that every rank uses for its own objects, so its gradient is summed over the ranks."""
        return whole if self.ranks == 1 else _Replicated.apply(whole)


def _reduced(part: Tensor, op: Any) -> Tensor:
    result = part.detach().clone(memory_format=torch.contiguous_format)
    all_reduce(result, op)
    return result


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, part: Tensor) -> Tensor:
        return _reduced(part, dist.ReduceOp.SUM)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient


class _Replicated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, whole: Tensor) -> Tensor:
        return whole.view_as(whole)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _reduced(gradient, dist.ReduceOp.SUM)
