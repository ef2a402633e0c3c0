"""The memory that training will need, and the refusal of a run that cannot fit."""

import psutil
import torch

from wgpnn_fast.data.events import Events
from wgpnn_fast.errors import InputError
from wgpnn_fast.models.base import Model, Shape
from wgpnn_fast.runs.building import choose_model
from wgpnn_fast.settings import Settings
from wgpnn_fast.training.cgroups import memory_quota


class TooLarge(InputError):
    """The run would not fit in memory."""


def memory_limit() -> int:
    """Bytes of the machine, or of the container or job if that has fewer."""
    return int(min(psutil.virtual_memory().total, memory_quota()))


def estimate_memory(events: Events, settings: Settings, model_class: type[Model] | None = None) -> int:
    """Peak bytes of one training process."""
    with torch.random.fork_rng(devices=[]), torch.device("meta"):
        model = choose_model(settings.model, model_class)(settings, Shape.of(events))
    return 2**29 + 4 * sum(parameter.nbytes for parameter in model.parameters()) + 400 * len(events.facts)


def check_memory(events: Events, settings: Settings, model_class: type[Model], processes: int) -> None:
    needed, limit = processes * estimate_memory(events, settings, model_class), memory_limit()
    if needed > limit:
        raise TooLarge(
            f"Training needs about {needed / 1e9:.1f} GB of memory, but the limit is {limit / 1e9:.1f} GB."
        )
