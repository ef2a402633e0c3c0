"""Adds events to a run, after scoring the model on them."""

from dataclasses import asdict
from typing import Any

import numpy as np

from wgpnn_fast.evaluation.evaluate import score_facts
from wgpnn_fast.history.index import History
from wgpnn_fast.reading.additions import Change, read_additions
from wgpnn_fast.runs.run import Run, edit_run
from wgpnn_fast.uncertainty.calibration import Calibration


def update_run(
    run: Run, source: Any, replace_from: Any, dry_run: bool, options: dict[str, Any]
) -> tuple[Run, dict[str, Any]]:
    """The run with the events added, and what changed. It starts from the folder as it is now."""
    settings = run.settings
    with edit_run(
        run.path, model_class=type(run.model), backend=settings.backend, device=settings.device
    ) as editor:
        change = read_additions(editor.run.events, source, replace_from=replace_from, **options)
        editor.run.check_names(change.events)
        history, calibration = editor.run.model.history_of(change.events), editor.run.calibration
        changed = np.concatenate((change.added[:, 3], change.removed[:, 3]))
        if len(changed):
            calibration = calibration.followed(editor.run.model, history, since=int(changed.min()))
        summary = _summarize(editor.run, change, history, calibration) | {"dry_run": dry_run}
        if not dry_run and len(changed):
            updates = [*editor.run.updates, *_record(editor.run, change, summary["scores"])]
            editor.replace_events(change.events, calibration, updates)
        return editor.run, summary


def _summarize(run: Run, change: Change, history: History, calibration: Calibration) -> dict[str, Any]:
    events = change.events
    # Each new event is forecast from those before it, so this is the score that the user would have seen.
    scores = score_facts(run.model, history, calibration, change.added) if len(change.added) else None
    return {
        "added": len(change.added),
        "removed": len(change.removed),
        "new_entities": list(change.new_entities),
        "new_relations": list(change.new_relations),
        "events": len(events.facts),
        "last": events.axis.label(int(events.facts[-1, 3])),
        "scores": scores,
        "valid_mrr": run.manifest.progress.best_mrr,
        "reading": asdict(change.report),
    }


def _record(run: Run, change: Change, scores: dict[str, Any] | None) -> list[dict[str, Any]]:
    """What the run keeps of an update that added events."""
    if scores is None:
        return []
    axis, (first, last) = run.events.axis, change.added[[0, -1], 3].tolist()
    record = {
        "first": axis.label(first),
        "last": axis.label(last),
        "first_step": first,
        "last_step": last,
        "added": len(change.added),
        "removed": len(change.removed),
        "learned_until": axis.label(run.learned_until),
        "already_learned": bool(first < run.learned_until),
    }
    return [record | scores]
