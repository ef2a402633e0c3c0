"""The built-in models, by the name that `--model` takes."""

from wgpnn_fast.models.base import Model
from wgpnn_fast.models.evidence import EvidenceModel
from wgpnn_fast.models.paper import PaperModel

MODELS: dict[str, type[Model]] = {"evidence": EvidenceModel, "paper": PaperModel}
