"""Opening a run, and replacing its events."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from wgpnn_fast.errors import InputError, RunError
from wgpnn_fast.events.events import Events
from wgpnn_fast.history.index import History
from wgpnn_fast.models.base import Model
from wgpnn_fast.runs.building import build_model, choose_model, restore_shape
from wgpnn_fast.runs.disk import locked
from wgpnn_fast.runs.generations import commit, last_generation, store_json, tidy
from wgpnn_fast.runs.manifest import Manifest, damaged, read_manifest
from wgpnn_fast.runs.stored_events import load_events, store_events
from wgpnn_fast.runs.stored_tensors import load_weights
from wgpnn_fast.settings import Settings
from wgpnn_fast.uncertainty.calibration import Calibration, fit_calibration

T = TypeVar("T")


@dataclass(frozen=True)
class Run:
    """A run in memory. Its model has the best epoch's weights, and is in evaluation mode."""

    path: Path
    manifest: Manifest
    events: Events
    model: Model
    stored_calibration: Calibration | None

    @property
    def settings(self) -> Settings:
        """The stored settings, with the backend and device in use."""
        return self.model.settings

    @property
    def finished(self) -> bool:
        return self.manifest.progress.finished

    @property
    def log(self) -> list[dict[str, Any]]:
        return self.manifest.log

    @cached_property
    def history(self) -> History:
        return self.model.history_of(self.events)

    @cached_property
    def calibration(self) -> Calibration:
        """An unfinished run has none on disk, so it is fitted on first use."""
        return self.stored_calibration or fit_calibration(self.model, self.history)

    def check_names(self, events: Events) -> None:
        """Refuse events with names that the model cannot take."""
        for kind, names, known in (
            ("entities", events.entities, self.events.entities),
            ("relations", events.relations, self.events.relations),
        ):
            if names[: len(known)] != known:
                raise ValueError(f"The new events must keep the run's {kind} in their order.")
            if len(names) > len(known) and not self.model.accepts_new_names:
                raise InputError(
                    f"The {self.settings.model} model cannot take new {kind}, such as {names[len(known)]!r}. "
                    "Train a new run on all the events, or use --model evidence."
                )


def open_run(
    path: str | PathLike[str],
    *,
    model_class: type[Model] | None = None,
    backend: str | None = None,
    device: str | None = None,
) -> Run:
    """Open a run, also while it trains. It opens on the CPU by default, wherever it was trained."""
    run = Path(path)

    def load(manifest: Manifest) -> Run:
        settings = replace(
            manifest.settings, backend=backend or manifest.settings.backend, device=device or "cpu"
        )
        chosen = choose_model(settings.model, model_class)
        if "weights" not in manifest.files:
            raise InputError(f"The run {run} has no checkpoint yet. Train it with --resume.")
        events = load_events(run, manifest)
        model = build_model(chosen, settings, restore_shape(run, manifest, events, chosen))
        load_weights(run, manifest, "best" if "best" in manifest.files else "weights", model)
        return Run(run, manifest, events, model.eval(), _load_calibration(run, manifest))

    return _read_generation(run, load)


def read_run_events(path: str | PathLike[str]) -> Events:
    """A run's events, without its model."""
    return _read_generation(Path(path), lambda manifest: load_events(Path(path), manifest))


@dataclass
class RunEditor:
    """A run whose lock is held, so that it stays as it is on disk."""

    run: Run

    def replace_events(self, events: Events, calibration: Calibration | None = None) -> Run:
        """Commit these events as the run's history, with the calibration that has followed them.

        They may only append to its names.
        """
        run = self.run
        run.check_names(events)
        generation = last_generation(run.path) + 1
        files = run.manifest.files | store_events(run.path, generation, events)
        stored = run.stored_calibration
        if stored and calibration and calibration is not stored:
            files["calibration"] = [store_json(run.path, generation, "calibration", calibration.to_dict())]
            stored = calibration
        manifest = replace(run.manifest, generation=generation, files=files)
        commit(run.path, manifest)
        self.run = replace(run, manifest=manifest, events=events, stored_calibration=stored)
        return self.run


@contextmanager
def edit_run(
    path: str | PathLike[str],
    *,
    model_class: type[Model] | None = None,
    backend: str | None = None,
    device: str | None = None,
) -> Iterator[RunEditor]:
    """Lock a run and open it."""
    run = Path(path)
    read_manifest(run)  # leaves no lock file in a folder that is not a run
    with locked(run), kept_tidy(run):
        yield RunEditor(open_run(run, model_class=model_class, backend=backend, device=device))


@contextmanager
def kept_tidy(run: Path) -> Iterator[None]:
    """Clear up after a killed writer on entry, and after a failed write on exit. Hold the lock."""

    def clear_up() -> None:
        with suppress(InputError, RunError):  # whoever reads or writes next reports these
            tidy(run, read_manifest(run))

    clear_up()
    try:
        yield
    finally:
        clear_up()


def _read_generation(run: Path, load: Callable[[Manifest], T]) -> T:
    """Readers take no lock, so one that a writer overtakes finds files gone, and starts again."""
    while True:
        generation = last_generation(run)
        try:
            return load(read_manifest(run))
        except (InputError, OSError) as error:
            if last_generation(run) != generation:
                continue
            if isinstance(error, OSError):
                raise InputError(f"Cannot read the run {run}: {error}.") from error
            raise


def _load_calibration(run: Path, manifest: Manifest) -> Calibration | None:
    if not manifest.progress.finished:
        return None
    path = manifest.paths(run, "calibration")[0]
    try:
        return Calibration.from_dict(json.loads(path.read_bytes()))
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(run, f"its calibration cannot be read ({error})") from error
