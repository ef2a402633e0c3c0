"""From the settings that a user gave to those that a run trains with."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from wgpnn_fast.errors import InputError
from wgpnn_fast.events.events import Events
from wgpnn_fast.models.base import Model
from wgpnn_fast.runs.building import choose_model, model_name
from wgpnn_fast.runs.manifest import Manifest
from wgpnn_fast.settings import Settings

# These say where a run trains, not what it is.
PLACEMENT = ("backend", "device", "threads", "checkpoint_every")
CHANGEABLE = (*PLACEMENT, "epochs", "patience")


def resolve_settings(
    events: Events, given: Mapping[str, Any], model_class: type[Model] | None = None
) -> Settings:
    """The given settings, then the model's defaults for these events, then the general defaults."""
    named = {} if model_class is None else {"model": model_name(model_class)}
    chosen = choose_model(Settings.from_mapping({**named, **given}).model, model_class)
    return Settings.from_mapping({**chosen.default_settings(events), **named, **given})


def resumed(manifest: Manifest, settings: Settings, steps_in_epoch: int) -> Manifest:
    """The manifest that a resume goes on from. More epochs or more patience reopen a finished run."""
    old, progress = manifest.settings, replace(manifest.progress)
    if settings.epochs != old.epochs:
        progress.cycle_start = progress.epoch + min(progress.step, steps_in_epoch - 1) / steps_in_epoch
        if settings.epochs > old.epochs and progress.stale_epochs >= old.patience:
            progress.stale_epochs = 0
    if progress.epoch < settings.epochs and progress.stale_epochs < settings.patience:
        progress.finished = False
    return replace(manifest, settings=settings, progress=progress, files=manifest.current_files())


def resumed_settings(manifest: Manifest, given: Mapping[str, Any]) -> Settings:
    """The run's settings with the given ones, which may not contradict them."""
    stored = asdict(manifest.settings)
    settings = Settings.from_mapping({**stored, **given})
    conflicts = [
        f"{name} {stored[name]}, not {value}"
        for name, value in given.items()
        if value != stored[name] and name not in CHANGEABLE
    ]
    if conflicts:
        raise InputError(
            f"The run was started with {'; '.join(conflicts)}. A resume can change only "
            f"{', '.join(CHANGEABLE)}. Leave the others out, or train into another --out."
        )
    begun = manifest.progress.epoch + bool(manifest.progress.step)
    if settings.epochs < begun:
        raise InputError(f"The run has reached epoch {begun}, so epochs cannot be {settings.epochs}.")
    return settings
