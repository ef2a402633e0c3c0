"""An evaluation as one HTML page that needs no script, font or network."""

from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from wgpnn_fast.errors import InputError
from wgpnn_fast.evaluation import tables
from wgpnn_fast.evaluation.evaluate import Evaluation


def write_report(evaluation: Evaluation, path: str | Path) -> None:
    metrics, events, curve = evaluation.metrics, evaluation.events, evaluation.risk_curve
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string((files(__package__) / "report.html").read_text(encoding="utf-8"))
    page = template.render(
        metrics=metrics,
        tables=tables,
        period=[events.axis.label(int(step)) for step in evaluation.queries.time[[0, -1]]],
        risk_points=list(zip(curve.answered, curve.risk, strict=True)),
    )
    try:
        Path(path).write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write the report to {path}: {error.strerror}.") from error
