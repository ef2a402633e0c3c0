"""Draws a forecast: curves with their bands over a period, or bands alone at one time."""

import math
import textwrap
from datetime import date
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from wgpnn_fast.forecasting.forecast import Forecast, headline
from wgpnn_fast.output.files import PLOT_SUFFIXES, writing_output
from wgpnn_fast.output.text import printable

MOST_PANELS = 12
MOST_BARS = 30
WIDTH = 10  # inches
INK = "#1f5fa8"
SHARE = "share of the pair's events"
_STYLE: dict = {
    # Names are text: "$5 to $9" is no formula.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "svg.fonttype": "none",
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "grid.color": "0.9",
    "font.size": 9,
}


def write_plot(forecast: Forecast, path: str | Path, overwrite: bool = False) -> None:
    with matplotlib.rc_context(_STYLE), writing_output(path, PLOT_SUFFIXES, overwrite) as draft:
        figure = Figure(layout="constrained", dpi=130)
        drawn = _draw_bands(figure, forecast) if len(forecast.steps) == 1 else _draw_curves(figure, forecast)
        figure.suptitle(_fitted(headline(forecast.context), 100, 3), fontsize=12)
        notes = [f"Probabilities with 90% bands, from the events before {forecast.context['cutoff']}."]
        if drawn < len(forecast.candidates):
            notes.append(f"These are the first {drawn} of {len(forecast.candidates):,} answers.")
        figure.supxlabel(
            _fitted(" ".join(notes + forecast.context["warnings"]), 150, 6), fontsize=8, color="0.3"
        )
        figure.savefig(draft)


def _draw_curves(figure: Figure, forecast: Forecast) -> int:
    """A panel for each answer, since overlapping bands cannot be told apart."""
    answers = forecast.candidates[:MOST_PANELS]
    rows = math.ceil(len(answers) / 4)
    columns = math.ceil(len(answers) / rows)
    figure.set_size_inches(WIDTH, 1.6 + 2 * rows)
    times = np.array([forecast.axis.moment(step) for step in forecast.steps.tolist()])
    ceiling = max(1.03 * forecast.curves["high"][:, : len(answers)].max(), 1e-6)
    for place, answer in enumerate(answers):
        axes = figure.add_subplot(rows, columns, place + 1)
        probability, low, high = (forecast.curves[name][:, place] for name in ("probability", "low", "high"))
        axes.fill_between(times, low, high, color=INK, alpha=0.18, linewidth=0)
        axes.plot(times, probability, color=INK)
        axes.set_title(_fitted(f"{place + 1}. {answer['entity']}", 110 // columns, 2), loc="left")
        axes.set(xlim=(times[0], times[-1]), ylim=(0, ceiling))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.tick_params(labelleft=place % columns == 0)
        axes.grid(axis="y")
        if isinstance(times[0], date):
            locator = AutoDateLocator(minticks=2, maxticks=5 if columns > 2 else 8)
            axes.xaxis.set_major_locator(locator)
            axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))
        else:
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    figure.supylabel(SHARE, fontsize=9)
    return len(answers)


def _draw_bands(figure: Figure, forecast: Forecast) -> int:
    answers = forecast.candidates[:MOST_BARS]
    figure.set_size_inches(WIDTH, 2 + 0.3 * len(answers))
    axes = figure.add_subplot()
    places = np.arange(len(answers))
    probability, low, high = ([answer[name] for answer in answers] for name in ("probability", "low", "high"))
    axes.hlines(places, low, high, color=INK, alpha=0.25, linewidth=9)
    axes.plot(probability, places, "o", color=INK, clip_on=False)
    axes.set_yticks(places, [_fitted(answer["entity"], 45, 2) for answer in answers])
    axes.set(xlim=(0, None if answers else 1), ylim=(max(len(answers), 1) - 0.5, -0.5), xlabel=SHARE)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x")
    return len(answers)


def _fitted(text: str, width: int, lines: int) -> str:
    return textwrap.fill(printable(text), width, max_lines=lines, placeholder="…")
