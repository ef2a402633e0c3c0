"""Forecasts events in temporal knowledge graphs, and says how sure it is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wgpnn_fast.data.reading.read import read_events
    from wgpnn_fast.errors import InputError
    from wgpnn_fast.forecasting.forecaster import Forecaster, load, train
    from wgpnn_fast.models.base import Model
    from wgpnn_fast.runs.errors import RunError, Unfinished

__version__ = "0.1.0"
__all__ = ["Forecaster", "InputError", "Model", "RunError", "Unfinished", "load", "read_events", "train"]

# Imported on first use, so that `wgpnn --help` does not wait for torch.
_MODULE_OF = {
    "Forecaster": "forecasting.forecaster",
    "InputError": "errors",
    "Model": "models.base",
    "RunError": "runs.errors",
    "Unfinished": "runs.errors",
    "load": "forecasting.forecaster",
    "read_events": "data.reading.read",
    "train": "forecasting.forecaster",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
