"""What `evaluate` does with a run: one task over one period, said with all that it takes to repeat it."""

from typing import Any

from wgpnn_fast import __version__
from wgpnn_fast.errors import InputError
from wgpnn_fast.evaluation.chances import evaluate_chances
from wgpnn_fast.evaluation.evaluate import COVERAGE, Evaluation, evaluate
from wgpnn_fast.evaluation.protocol import Protocol
from wgpnn_fast.evaluation.relations import evaluate_relations
from wgpnn_fast.output.files import (
    REPORT_SUFFIXES,
    AnyPath,
    Outputs,
    write_text,
)
from wgpnn_fast.output.tables import write_table
from wgpnn_fast.runs.run import Run
from wgpnn_fast.runs.stored_events import fingerprint

# The options that mean nothing to each task.
TASKS = {"answer": (), "chance": ("steps", "filter", "coverage", "ranks"), "relation": ("coverage",)}


def evaluate_run(
    run: Run,
    task: str,
    protocol: Protocol,
    coverage: float = COVERAGE,
    ranks: AnyPath | None = None,
    report: AnyPath | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """The metrics, ready for JSON. `ranks` and `report` name the files to write."""
    if task not in TASKS:
        raise InputError(f"task must be {' or '.join(TASKS)}, not {task!r}.")
    changed = {"steps": protocol.steps != "single", "filter": protocol.filter != "time"}
    changed |= {"coverage": coverage != COVERAGE, "ranks": ranks is not None}
    if idle := [f"--{name}" for name in TASKS[task] if changed[name]]:
        raise InputError(f"--task {task} does not take {' or '.join(idle)}. Leave that out.")
    Outputs(ranks, None, report, overwrite).check()
    protocol.facts(run.events)  # refuses an empty period before any work

    evaluation = _measure(run, task, protocol, coverage)
    metrics = evaluation.metrics | identity(run) | {"task": task, "time_unit": run.events.axis.unit}
    metrics |= {
        "learned_until": run.events.axis.label(run.learned_until),
        "already_learned": bool(protocol.facts(run.events)[0, 3] < run.learned_until),
        "updates": list(run.updates),
        "warnings": evaluation.metrics["warnings"] + doubts(run, protocol),
    }
    if ranks is not None and evaluation.ranks:
        write_table(evaluation.ranks(), ranks, overwrite)
    if report is not None:
        from wgpnn_fast.evaluation.report import render_report

        write_text(render_report(metrics, run.events.axis), report, REPORT_SUFFIXES, overwrite)
    return metrics


def identity(run: Run) -> dict[str, Any]:
    return {
        "model": run.settings.model,
        "model_version": run.model.shape.description.version,
        "seed": run.settings.seed,
        "settings": run.settings.to_dict(),
        "data_digest": fingerprint(run.events),
        "version": __version__,
    }


def doubts(run: Run, protocol: Protocol) -> list[str]:
    """Why this period's scores may not be what the run will score on new events."""
    events, sentences = run.events, []
    steps, label = protocol.facts(events)[:, 3], events.axis.label
    if learned := int((steps < run.learned_until).sum()):
        unseen = max(run.learned_until, events.split.test_start)
        advice = f" For a fair score, start --from {label(unseen)}." if steps[-1] >= unseen else ""
        sentences.append(
            f"The weights have already learned from the events before {label(run.learned_until)}, which are "
            f"{learned:,} of these {len(steps):,}. That flatters the model.{advice}"
        )
    if ((steps >= events.split.valid_start) & (steps < events.split.test_start)).any():
        where = "this split" if protocol.whole_split else "the validation split, which the period overlaps"
        sentences.append(f"The model was tuned and calibrated on {where}. That flatters it.")
    if not run.finished:
        sentences.append("The run's training is unfinished. To complete it, train again with --resume.")
    return sentences


def _measure(run: Run, task: str, protocol: Protocol, coverage: float) -> Evaluation:
    if task == "chance":
        scores, period = evaluate_chances(run, *protocol.bounds(run.events)), protocol.period(run.events)
        period["text"] += f". {scores['protocol']}"
        return Evaluation(scores | {"protocol": period, "warnings": scores.get("warnings", [])}, None)
    if task == "relation":
        return evaluate_relations(run, protocol)
    return evaluate(run.model, run.history, run.calibration, coverage=coverage, **vars(protocol))
