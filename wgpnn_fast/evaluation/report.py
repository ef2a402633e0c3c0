"""An evaluation as one HTML page."""

from pathlib import Path

from wgpnn_fast.evaluation import charts, presentation
from wgpnn_fast.events.time_axis import TimeAxis
from wgpnn_fast.output.pages import render_page


def render_report(metrics: presentation.Metrics, axis: TimeAxis) -> str:
    template = Path(__file__).with_name("report.html")
    return render_page(template, metrics=metrics, axis=axis, tables=presentation, charts=charts)
