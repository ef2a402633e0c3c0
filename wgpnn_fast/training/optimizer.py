"""AdamW, its learning rate, and what happens to gradients between the backward pass and the update."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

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
_MOMENTS = "exp_avg", "exp_avg_sq"
_OPTIONS = "lr", "weight_decay", "eps", "amsgrad", "maximize", "fused"


class AdamW(torch.optim.AdamW):
    """A parameter with a sparse gradient is updated only in that gradient's rows."""

    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None and parameter.grad.is_sparse:
                    self._step_rows(parameter, parameter.grad.coalesce(), group)
                    parameter.grad = None
        super().step()

    @torch.no_grad()
    def _step_rows(self, parameter: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state, rows = self.state[parameter], gradient.indices()[0]
        if not state:
            state.update({name: torch.zeros_like(parameter) for name in _MOMENTS})
            state["step"] = parameter.new_zeros((), dtype=torch.float32)
        wholes = parameter, *(state[name] for name in _MOMENTS)
        values, mean, square = parts = [whole.index_select(0, rows) for whole in wholes]
        (beta1, beta2), options = group["betas"], {key: group[key] for key in _OPTIONS}
        tensors = [values], [gradient.values()], [mean], [square], [], [state["step"]]
        adamw(*tensors, beta1=beta1, beta2=beta2, **options)
        for whole, part in zip(wholes, parts, strict=True):
            whole.index_copy_(0, rows, part)


def make_optimizer(model: Model) -> torch.optim.AdamW:
    """Biases and scalars have no weight decay."""
    settings = model.settings
    groups = [
        {"params": [p for p in model.parameters() if p.ndim >= 2], "weight_decay": settings.weight_decay},
        {"params": [p for p in model.parameters() if p.ndim < 2], "weight_decay": 0.0},
    ]
    # The fused kernel walks a parameter, its gradient and its moments as flat memory.
    fused = all(parameter.is_contiguous() for parameter in model.parameters())
    return AdamW(groups, lr=settings.learning_rate, fused=fused)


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
    gradients = [parameter.grad for parameter in parameters]
    users = processes.sum(
        *(g is not None for g in gradients), *(g is not None and g.is_sparse for g in gradients)
    )
    small = []
    for parameter, used, sparse in zip(parameters, users, users[len(parameters) :], strict=False):
        if sparse:
            parameter.grad = _sum_rows(parameter)
        elif used:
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


def _sum_rows(parameter: Tensor) -> Tensor:
    """The sum of the ranks' sparse gradients. Only the rows that some rank has are exchanged."""
    own = None if parameter.grad is None else parameter.grad.coalesce()
    used = torch.zeros(len(parameter), dtype=torch.uint8, device=parameter.device)
    if own is not None:
        used[own.indices()[0]] = 1
    all_reduce(used, torch.distributed.ReduceOp.MAX)
    rows = used.nonzero()[:, 0]
    values = parameter.new_zeros(len(rows), *parameter.shape[1:])
    if own is not None:
        values[torch.searchsorted(rows, own.indices()[0])] = own.values()
    all_reduce(values)
    return torch.sparse_coo_tensor(
        rows[None], values, parameter.shape, is_coalesced=True, check_invariants=False
    )


def clip_gradients(model: Model, processes: Processes) -> None:
    """Clip the norm of the whole model's gradient, of which a rank may hold only a shard."""
    whole: list[Tensor] = []
    sharded: list[Tensor] = []
    for name, parameter in model.named_parameters():
        if parameter.grad is not None:
            if parameter.grad.is_sparse:
                parameter.grad = parameter.grad.coalesce()
            gradient = parameter.grad.values() if parameter.grad.is_sparse else parameter.grad
            (sharded if name in model.sharded_parameters else whole).append(gradient)
    square = float(torch.nn.utils.get_total_norm(whole)) ** 2
    if model.sharded_parameters:
        square += processes.sum(float(torch.nn.utils.get_total_norm(sharded)) ** 2)[0]
    if math.sqrt(square) > model.settings.clip:
        for gradient in whole + sharded:
            gradient.mul_(model.settings.clip / math.sqrt(square))
