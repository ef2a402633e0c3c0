"""Sums over the ranks, with a count of their bytes."""

from types import SimpleNamespace

import torch.distributed as dist
from torch import Tensor

traffic = SimpleNamespace(bytes=0)


def all_reduce(tensor: Tensor) -> None:
    traffic.bytes += tensor.nbytes
    dist.all_reduce(tensor)
