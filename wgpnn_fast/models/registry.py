"""The built-in models, by the name that `--model` takes."""

from wgpnn_fast.models.base import Model
from wgpnn_fast.models.paper import PaperModel

MODELS: dict[str, type[Model]] = {"paper": PaperModel}
