"""A search over the paper's grid, judged by validation MRR, that goes on wherever it was stopped.

The folder holds `search.json` (the finished trials), `best.toml`, the run `best`, and the trial in progress.
"""

import json
import math
import shutil
import sys
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from wgpnn_fast.errors import Diverged, InputError, RunError, Unfinished
from wgpnn_fast.events.events import Events
from wgpnn_fast.output.files import user_path
from wgpnn_fast.runs.disk import locked, replace_text, writing
from wgpnn_fast.runs.manifest import read_manifest
from wgpnn_fast.runs.stored_events import fingerprint
from wgpnn_fast.training.memory import TooLarge
from wgpnn_fast.training.processes import launched_ranks
from wgpnn_fast.training.proposals import Trial, propose, require_optuna
from wgpnn_fast.training.resolve import PLACEMENT, resolve_settings
from wgpnn_fast.training.stopping import StopRequest
from wgpnn_fast.training.train import Job

GRID = {"history": (4, 6, 8, 10), "points": (1, 2, 4, 6), "dim": (200, 300), "batch_size": (600, 800, 1000)}
# The paper judges each point after five epochs.
DEFAULTS = {"model": "paper", "epochs": 5}
RECORD = "search.json"
BEST = "best"


def search(
    events: Events,
    out: str | PathLike[str],
    given: Mapping[str, Any],
    *,
    reading: Mapping[str, str] | None = None,
    trials: int | None = None,
    max_time: float | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Try grid points until `trials` are done in all, or every one. A given setting leaves the grid.

    `reading` has the options that the events were read with, for `best.toml`.
    Returns `best_settings`, `best_mrr`, `best_run` and `trials`. Raises `Unfinished` as training does.
    """
    folder, fixed, stop = user_path(out), {**DEFAULTS, **given}, StopRequest(max_time)
    grid = {name: values for name, values in GRID.items() if name not in fixed}
    _check(events, folder, trials)
    seed = resolve_settings(events, fixed).seed
    total = math.prod(len(values) for values in grid.values())
    total = min(total, trials or total)
    identity = {
        "data": fingerprint(events),
        "settings": {k: v for k, v in fixed.items() if k not in PLACEMENT},
    }
    with stop.listening(), locked(folder):
        done = _read_record(folder, identity)
        _record(folder, identity, done, events, reading or {})
        while len(done) < total:
            point = propose(grid, done, seed)
            if progress:
                words = ", ".join(f"{name} {value}" for name, value in point.items())
                print(f"Trial {len(done) + 1} of {total}: {words}", file=sys.stderr)
            job = Job(
                _trial_run(folder, len(done) + 1),
                {**fixed, **point},
                resume=True,
                progress=progress,
                advises=False,
            )
            try:
                done.append({"trial": len(done) + 1, "settings": point, **_try(job, events, stop)})
            except Unfinished:
                break
            _record(folder, identity, done, events, reading or {})
            if stop.cause:
                break
    if len(done) < total:
        raise Unfinished(
            f"Stopped by {stop.cause} after {len(done)} of {total} trials. The same command goes on."
        )
    if (best := _best(done)) is None:
        raise RunError(f"Every trial failed. The last one: {done[-1]['error']}")
    settings = _settings_of(best, identity, events)
    return {
        "best_settings": settings,
        "best_mrr": best["mrr"],
        "best_run": str(folder / BEST),
        "trials": done,
    }


def _check(events: Events, folder: Path, trials: int | None) -> None:
    require_optuna()
    if trials is not None and trials < 1:
        raise InputError(f"trials must be at least 1, not {trials}.")
    if launched_ranks() > 1:
        raise InputError("A search runs in one process. Start it without torchrun.")
    if not len(events.part("valid")):
        raise InputError(
            "A search judges on the validation split, which is empty. Pass an earlier --valid-from."
        )
    if folder.is_dir() and not (folder / RECORD).exists() and any(folder.glob("[!.]*")):
        raise InputError(f"{folder} is not empty and holds no search. Pass another --out.")


def _try(job: Job, events: Events, stop: StopRequest) -> dict[str, Any]:
    """A point that diverges or does not fit is a result too. Any other failure ends the search."""
    try:
        job.train(events, stop)
    except (Diverged, TooLarge) as error:
        if job.progress:
            print(error, file=sys.stderr)
        return {"mrr": None, "error": str(error)}
    return {"mrr": read_manifest(job.run).progress.best_mrr}


def _read_record(folder: Path, identity: dict[str, Any]) -> list[Trial]:
    if not (folder / RECORD).exists():
        return []
    try:
        stored = json.loads((folder / RECORD).read_bytes())
        data, settings, trials = stored["data"], stored["settings"], stored["trials"]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{folder / RECORD} is damaged or another program's. Pass another --out.") from error
    if not trials and not _trial_run(folder, 1).exists():
        return []  # the first trial was refused, so nothing binds the folder to its settings
    if data != identity["data"]:
        raise InputError(f"The search in {folder} was started on other data. Pass another --out.")
    if settings != identity["settings"]:
        raise InputError(
            f"The search in {folder} was started with {settings}. Repeat those, or pass another --out."
        )
    return trials


def _record(
    folder: Path, identity: dict[str, Any], done: list[Trial], events: Events, reading: Mapping[str, str]
) -> None:
    """Commit the trials, then keep only the best one's run. After a kill, calling it again completes it."""
    with writing(folder):
        replace_text(folder / RECORD, json.dumps({**identity, "trials": done}, indent=1) + "\n")
        best, last_run = _best(done), _trial_run(folder, len(done))
        if last_run.exists():
            if best is done[-1]:
                shutil.rmtree(folder / BEST, ignore_errors=True)
                last_run.rename(folder / BEST)
            else:
                shutil.rmtree(last_run)
        if best:
            # These scalars are written alike in JSON and in TOML.
            config = {**_settings_of(best, identity, events), **reading}
            lines = (f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in config.items())
            replace_text(folder / "best.toml", "".join(lines))


def _best(done: list[Trial]) -> Trial | None:
    return max(
        (trial for trial in done if trial["mrr"] is not None), key=lambda trial: trial["mrr"], default=None
    )


def _settings_of(trial: Trial, identity: dict[str, Any], events: Events) -> dict[str, Any]:
    settings = resolve_settings(events, {**identity["settings"], **trial["settings"]}).to_dict()
    return {name: value for name, value in settings.items() if name not in PLACEMENT}


def _trial_run(folder: Path, number: int) -> Path:
    return folder / f"trial-{number}"
