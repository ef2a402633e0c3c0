"""AdamW, its learning rate, and what happens to gradients between the backward pass and the update."""

import math

import torch
from torch import Tensor

from wgpnn_fast.models.base import Model
from wgpnn_fast.ops.sharding import all_reduce
from wgpnn_fast.settings import Settings
from wgpnn_fast.training.processes import Processes

# One cycle as in torch's OneCycleLR, with a shorter rise; shares of the cycle and of the peak rate.
WARM_UP = 0.1
FIRST_RATE = 1 / 25
LAST_RATE = 1e-4
# Smaller gradients travel in one message, since each message costs a round trip.
_OWN_MESSAGE = 2**18


def make_optimizer(model: Model) -> torch.optim.AdamW:
    """Biases and scalars have no weight decay."""
    settings = model.settings
    groups = [
        {"params": [p for p in model.parameters() if p.ndim >= 2], "weight_decay": settings.weight_decay},
        {"params": [p for p in model.parameters() if p.ndim < 2], "weight_decay": 0.0},
    ]
    # The fused kernel walks a parameter, its gradient and its moments as flat memory.
    fused = all(parameter.is_contiguous() for parameter in model.parameters())
    return torch.optim.AdamW(groups, lr=settings.learning_rate, fused=fused)


def learning_rate(settings: Settings, epochs_done: float, cycle_start: float) -> float:
    """The rate after a fractional number of epochs. The cycle runs from `cycle_start` to the last epoch."""
    if settings.schedule == "constant":
        return settings.learning_rate
    return settings.learning_rate * one_cycle((epochs_done - cycle_start) / (settings.epochs - cycle_start))


def one_cycle(done: float) -> float:
    """The share of the peak rate after this share of the cycle."""
    if done < WARM_UP:
        floor, from_peak = FIRST_RATE, 1 - done / WARM_UP
    else:
        floor, from_peak = LAST_RATE, (done - WARM_UP) / (1 - WARM_UP)
    return floor + (1 - floor) * (1 + math.cos(math.pi * from_peak)) / 2


def sum_gradients(model: Model, processes: Processes) -> None:
    """Give every rank the gradient of the whole step.

    A parameter that no rank used keeps no gradient, so that AdamW skips it as it does in one process.
    """
    parameters = list(model.parameters())
    users = processes.sum(*(parameter.grad is not None for parameter in parameters))
    small = []
    for parameter, used in zip(parameters, users, strict=True):
        if used:
            parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            if parameter.numel() < _OWN_MESSAGE:
                small.append(parameter.grad)
            else:
                all_reduce(parameter.grad)
    if small:
        message = torch.cat([gradient.reshape(-1) for gradient in small])
        all_reduce(message)
        for gradient, total in zip(small, message.split([g.numel() for g in small]), strict=True):
            gradient.copy_(total.view_as(gradient))


def clip_gradients(model: Model, processes: Processes) -> None:
    """Clip the norm of the whole model's gradient, of which a rank may hold only a shard."""
    whole: list[Tensor] = []
    sharded: list[Tensor] = []
    for name, parameter in model.named_parameters():
        if parameter.grad is not None:
            (sharded if name in model.sharded_parameters else whole).append(parameter.grad)
    square = float(torch.nn.utils.get_total_norm(whole)) ** 2
    if model.sharded_parameters:
        square += processes.sum(float(torch.nn.utils.get_total_norm(sharded)) ** 2)[0]
    if math.sqrt(square) > model.settings.clip:
        for gradient in whole + sharded:
            gradient.mul_(model.settings.clip / math.sqrt(square))
