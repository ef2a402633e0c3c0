"""An evaluation as text for the terminal, and as one HTML page that needs no script, font or network."""

from importlib.resources import files
from pathlib import Path
from textwrap import fill
from typing import Any, NamedTuple

from jinja2 import Environment, StrictUndefined

from wgpnn_fast.errors import InputError
from wgpnn_fast.evaluation.evaluate import Evaluation
from wgpnn_fast.output.text import aligned

RANK_COLUMNS = {"mrr": "MRR", "hits@1": "Hits@1", "hits@3": "Hits@3", "hits@10": "Hits@10"}
UNCERTAINTY_COLUMNS = {
    "log_loss": "Log-loss",
    "ece": "ECE",
    "aurc": "AURC",
    "set_coverage": "Set coverage",
    "set_size": "Set size",
    "next_events_log_loss": "Next events",
    "auroc_probability": "AUROC p",
    "auroc_variance": "AUROC σ²",
}
FILTER_NAMES = {"time": "time-aware", "raw": "raw"}

Metrics = dict[str, Any]
MOST_RELATIONS = 10
WIDTH = 100


class Table(NamedTuple):
    """The first column holds labels and the rest numbers."""

    header: list[str]
    rows: list[list[str]]


def accuracy_table(metrics: Metrics) -> Table:
    """The model beside the baseline, then by direction and under the other filter."""
    other = next(name for name in FILTER_NAMES if name != metrics["protocol"]["filter"])
    rows = [
        (f"Model ({metrics['model']})", metrics),
        ("Recency baseline", metrics["baseline"]),
        *((f"Model, {row['direction']}s only", row) for row in metrics["by_direction"]),
        (f"Model, {FILTER_NAMES[other]}", metrics["filters"][other]),
    ]
    return Table(["", *RANK_COLUMNS.values()], [[label, *_cells(row, RANK_COLUMNS)] for label, row in rows])


def uncertainty_table(metrics: Metrics) -> Table:
    sets = f"{metrics['coverage'] * 100:g}% sets"
    labels = {
        "log_loss": "Log-loss",
        "ece": "Calibration error (ECE, 15 bins)",
        "aurc": "Area under the risk-coverage curve",
        "set_coverage": f"Coverage of the {sets}",
        "set_size": f"Mean size of the {sets}",
        "top_k_size": "Size of a fixed top-k with that coverage",
        "next_events_log_loss": "Log-loss of the next events",
        "next_events_log_loss_constant": "The same with the best constant variance",
        "auroc_probability": "AUROC of the top probability",
        "auroc_variance": "AUROC of the unscaled GP variance",
    }
    return Table(["Uncertainty", ""], [[label, _number(key, metrics[key])] for key, label in labels.items()])


def abstention_table(metrics: Metrics) -> Table:
    rows = [
        [f"{row['threshold']:.1f}", f"{row['answered']:.1%}", f"{row['risk']:.1%}"]
        for row in metrics["abstention"]
    ]
    return Table(["Top probability at least", "Facts answered", "Top answer wrong"], rows)


def horizon_table(metrics: Metrics) -> Table:
    rows = [(horizon_label(row), row) for row in metrics["by_horizon"]]
    return _group_table("Steps ahead", rows, UNCERTAINTY_COLUMNS)


def relation_table(metrics: Metrics, most: int | None = None) -> Table:
    """The relations with the most facts first."""
    rows = sorted(metrics["by_relation"], key=lambda row: -row["facts"])[:most]
    columns = {key: title for key, title in RANK_COLUMNS.items() if key != "mrr"} | {"log_loss": "Log-loss"}
    return _group_table("Relation", [(row["relation"], row) for row in rows], columns)


def horizon_label(row: Metrics) -> str:
    return str(row["first"]) if row["first"] == row["last"] else f"{row['first']}-{row['last']}"


def _group_table(title: str, groups: list[tuple[str, Metrics]], columns: dict[str, str]) -> Table:
    rows = [
        [
            label,
            *_cells(row, {"facts": "", "mrr": ""}),
            _number("mrr", row["baseline"]["mrr"]),
            *_cells(row, columns),
        ]
        for label, row in groups
    ]
    return Table([title, "Facts", "MRR", "Baseline MRR", *columns.values()], rows)


def _cells(row: Metrics, columns: dict[str, str]) -> list[str]:
    return [_number(key, row[key]) for key in columns]


def _number(key: str, value: float | None) -> str:
    if value is None:
        return "n/a"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.1f}" if key == "set_size" else f"{value:.4f}"


def summarize(metrics: Metrics) -> str:
    """The protocol, the main tables and the warnings."""
    parts = [
        fill(f"{metrics['protocol']['text']} That makes {metrics['facts']:,} answers.", WIDTH),
        _align(accuracy_table(metrics)),
        _align(uncertainty_table(metrics)),
        fill(metrics["set_assumption"], WIDTH),
    ]
    if metrics["abstention"]:
        parts.append(_align(abstention_table(metrics)))
    if len(metrics["by_horizon"]) > 1:
        parts.append(_align(horizon_table(metrics)))
    parts.append(_align(relation_table(metrics, MOST_RELATIONS)))
    if (more := len(metrics["by_relation"]) - MOST_RELATIONS) > 0:
        parts[-1] += f"\n... and {more:,} more, which --json and --report list."
    parts.extend(fill(f"Warning: {warning}", WIDTH) for warning in metrics["warnings"])
    return "\n\n".join(parts)


def _align(table: Table) -> str:
    return "\n".join(aligned([table.header, *table.rows]))


def write_report(evaluation: Evaluation, path: str | Path) -> None:
    metrics, events, curve = evaluation.metrics, evaluation.events, evaluation.risk_curve
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string((files(__package__) / "report.html").read_text(encoding="utf-8"))
    page = template.render(
        metrics=metrics,
        tables={
            "accuracy": accuracy_table,
            "uncertainty": uncertainty_table,
            "abstention": abstention_table,
            "horizon": horizon_table,
            "relation": relation_table,
        },
        horizon_label=horizon_label,
        period=[events.axis.label(int(step)) for step in evaluation.queries.time[[0, -1]]],
        risk_points=list(zip(curve.answered, curve.risk, strict=True)),
    )
    try:
        Path(path).write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write the report to {path}: {error.strerror}.") from error
