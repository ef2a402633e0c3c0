"""Figures keep users' text as text, whatever the caller's settings, and leave those settings alone."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from xml.etree import ElementTree

import matplotlib
import pytest

from wgpnn_fast.output import plots

NAMES = ["_$5 to $9^{", "<b>&amp;</b>", "$x$"]


def figure_of(names):
    figure = plots.new_figure(4, 2)
    axes = plots.add_panel(figure)
    days = [datetime(2020, 1, day) for day in (1, 9, 20)]
    axes.plot(days, [0, 1, 2])
    plots.mark_times(axes.xaxis, days)
    axes.set_yticks([0, 1, 2], names)
    axes.set_title(names[0])
    other = plots.add_panel(figure, 1, 1, 1)
    plots.mark_shares(other.xaxis)
    return figure


@pytest.mark.parametrize("settings", [{}, {"text.usetex": True, "axes.formatter.use_mathtext": True}])
def test_text_stays_text_under_any_settings(settings):
    with matplotlib.rc_context(settings):
        element = ElementTree.fromstring(plots.svg_element(figure_of(NAMES)))
    texts = ["".join(text.itertext()) for text in element.iterfind(".//{*}text")]
    assert set(texts) >= {*NAMES, "100%", "1.0"}
    assert not any("\\" in text for text in texts)


def test_threads_draw_without_writing_a_global_setting(tmp_path, monkeypatch):
    plots.save_figure(figure_of(NAMES), tmp_path / "alone.png")
    before, written = dict(dict.items(matplotlib.rcParams)), []
    monkeypatch.setattr(matplotlib.RcParams, "__setitem__", lambda _, key, value: written.append(key))
    paths = [tmp_path / f"plot{number}.{suffix}" for number in range(2) for suffix in ("png", "svg", "pdf")]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda path: plots.save_figure(figure_of(NAMES), path), paths))
    assert not written and dict(dict.items(matplotlib.rcParams)) == before
    assert paths[0].read_bytes() == paths[3].read_bytes() == (tmp_path / "alone.png").read_bytes()
