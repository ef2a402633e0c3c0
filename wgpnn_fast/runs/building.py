"""From a run's settings to its model. A class is never imported by a name that a run folder gives."""

import torch

from wgpnn_fast.data.events import Events
from wgpnn_fast.errors import InputError
from wgpnn_fast.models.base import Model, Shape
from wgpnn_fast.models.registry import MODELS
from wgpnn_fast.runs.manifest import SHAPE
from wgpnn_fast.settings import Settings

_OWN = "custom:"


def model_name(model_class: type[Model]) -> str:
    """The `model` setting of a run that is trained with this class."""
    if not (isinstance(model_class, type) and issubclass(model_class, Model)):
        raise InputError(f"A model of your own must be a subclass of wgpnn_fast.Model, not {model_class!r}.")
    built_in = (name for name, known in MODELS.items() if known is model_class)
    return next(built_in, _OWN + model_class.__name__)


def choose_model(name: str, model_class: type[Model] | None) -> type[Model]:
    """The class of the model with this name: a built-in one, or the caller's own."""
    if model_class is not None:
        if model_name(model_class) != name:
            wanted = name.removeprefix(_OWN)
            raise InputError(f"The model is {wanted}, but the class {model_class.__name__} was passed.")
        return model_class
    if name.startswith(_OWN):
        own = name.removeprefix(_OWN)
        raise InputError(
            f"The model is your own class {own}, and a run folder holds no code. "
            f"Pass it again from Python, as in wgpnn_fast.load(path, model={own})."
        )
    if name not in MODELS:
        raise InputError(f"model must be {' or '.join(MODELS)}, not {name!r}.")
    return MODELS[name]


def check_device(name: str) -> None:
    try:
        torch.zeros((), device=name).item()
    except (AssertionError, ImportError, RuntimeError) as error:
        cause = str(error).splitlines()[0].partition(". ")[0]
        raise InputError(f"The device {name!r} cannot be used here ({cause}). Pass --device cpu.") from error


def describe_shape(shape: Shape) -> dict[str, int]:
    numbers = len(shape.entities), shape.relation_count, shape.first_step, shape.training_span
    return dict(zip(SHAPE, map(int, numbers), strict=True))


def restore_shape(described: dict[str, int], events: Events) -> Shape:
    entity_count, *numbers = (described[name] for name in SHAPE)
    return Shape(events.entities[:entity_count], *numbers)


def build_model(model_class: type[Model], settings: Settings, shape: Shape) -> Model:
    """The untrained model of this seed, the same on any device. The caller's random state is left alone."""
    check_device(settings.device)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        return model_class(settings, shape).to(settings.device)
