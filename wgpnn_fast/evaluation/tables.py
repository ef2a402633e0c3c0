"""An evaluation's metrics as tables of text, for the terminal and for the report."""

from typing import Any, NamedTuple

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
