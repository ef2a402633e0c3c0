"""An evaluation as text for the terminal."""

from textwrap import fill

from wgpnn_fast.evaluation import tables
from wgpnn_fast.evaluation.tables import Metrics, Table

MOST_RELATIONS = 10
WIDTH = 100


def summarize(metrics: Metrics) -> str:
    """The protocol, the main tables and the warnings."""
    parts = [
        fill(f"{metrics['protocol']['text']} That makes {metrics['facts']:,} answers.", WIDTH),
        _align(tables.accuracy_table(metrics)),
        _align(tables.uncertainty_table(metrics)),
        fill(metrics["set_assumption"], WIDTH),
    ]
    if metrics["abstention"]:
        parts.append(_align(tables.abstention_table(metrics)))
    if len(metrics["by_horizon"]) > 1:
        parts.append(_align(tables.horizon_table(metrics)))
    parts.append(_align(tables.relation_table(metrics, MOST_RELATIONS)))
    if (more := len(metrics["by_relation"]) - MOST_RELATIONS) > 0:
        parts[-1] += f"\n... and {more:,} more, which --json and --report list."
    parts.extend(fill(f"Warning: {warning}", WIDTH) for warning in metrics["warnings"])
    return "\n\n".join(parts)


def _align(table: Table) -> str:
    lines = [table.header, *table.rows]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "  ".join((label.ljust(first), *map(str.rjust, numbers, widths))).rstrip()
        for label, *numbers in lines
    )
