"""`evaluate` on whole runs: periods, updates, relations, advice and the report."""

import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from counting_model import Counts

import wgpnn_fast
from wgpnn_fast.evaluation import charts, relations
from wgpnn_fast.evaluation.protocol import Protocol
from wgpnn_fast.events.events import Events, Split
from wgpnn_fast.events.synthetic import generate
from wgpnn_fast.runs.relations import relation_shares
from wgpnn_fast.runs.run import open_run

MARKUP = ("<script>alert(1)</script>", '"><img src=x>', "{{ 7 * 7 }}", "R&D – Zürich")
QUICK = {"model": Counts, "progress": False, "threads": 1}
COLUMNS = ["subject", "relation", "object", "time"]


@pytest.fixture(scope="module")
def table():
    events = generate(entities=12, relations=4, pairs=30, steps=60, rates=(0.1, 0.8), drift=2.0).events
    rows = [(f"e{s}", MARKUP[p], f"e{o}", events.axis.label(t)) for s, p, o, t in events.facts.tolist()]
    return pd.DataFrame(rows, columns=COLUMNS)


@pytest.fixture(scope="module")
def live(table, tmp_path_factory):
    """Trained on January, then updated twice in February 2020."""
    path = tmp_path_factory.mktemp("live") / "run"
    forecaster = wgpnn_fast.train(table.query("time < '2020-02'"), path, seed=7, most=20, **QUICK)
    forecaster.update(table.query("'2020-02' < time < '2020-02-15'"))
    forecaster.update(table.query("time >= '2020-02-15'"))
    return path


def test_a_period_scores_updated_events_as_their_update_did(wgpnn, live, table):
    metrics = wgpnn("evaluate", live, "--from", "2020-02-01", "--until", "2020-02-14", "--json")
    first, second = metrics["updates"]
    assert metrics["facts"] == first["facts"] == 2 * len(table.query("'2020-02' < time < '2020-02-15'"))
    assert metrics["mrr"] == pytest.approx(first["mrr"]) != second["mrr"]
    assert metrics["baseline"] == pytest.approx(first["baseline"])
    assert not metrics["already_learned"] and "flatters" not in " ".join(metrics["warnings"])
    month = wgpnn_fast.load(live, model=Counts).evaluate(since="2020-02", until="2020-02")
    assert month["facts"] == first["facts"] + second["facts"]
    assert (month["protocol"]["split"], month["protocol"]["until"]) == (None, "2020-02-29")


def test_it_says_when_the_weights_have_learned_from_the_period(wgpnn, live):
    metrics = wgpnn("evaluate", live, "--from", "2020-01-10", "--json")
    (warning,) = (text for text in metrics["warnings"] if "already learned" in text)
    assert metrics["already_learned"] and metrics["learned_until"] in warning
    fair = wgpnn("evaluate", live, "--from", re.search(r"--from (\S+)\.", warning)[1], "--json")
    assert "flatters" not in " ".join(fair["warnings"])
    assert "calibrated on this split" in " ".join(wgpnn("evaluate", live, "--split", "valid").split())


def test_the_json_names_what_was_evaluated(wgpnn, live, table, tmp_path):
    metrics = wgpnn("evaluate", live, "--json")
    assert (metrics["seed"], metrics["settings"]["most"]) == (7, 20)
    assert metrics["version"] == wgpnn_fast.__version__
    earlier = wgpnn_fast.load(shutil.copytree(live, tmp_path / "run"), model=Counts)
    assert earlier.evaluate()["data_digest"] == metrics["data_digest"]
    earlier.update(table[-1:].assign(time="2020-03-01"))
    assert earlier.evaluate()["data_digest"] != metrics["data_digest"]


def test_each_direction_is_printed_with_its_baseline(wgpnn, live):
    lines = [line.split() for line in wgpnn("evaluate", live).splitlines()]
    for row in wgpnn("evaluate", live, "--json")["by_direction"]:
        at = [line[:2] for line in lines].index([row["direction"], "Model"])
        shown = lines[at][2], *lines[at][-2:], lines[at + 1][2]
        expected = row["mrr"], row["ece"], row["set_coverage"], row["baseline"]["mrr"]
        assert list(shown) == [f"{value:.4f}" for value in expected]


def test_advice_works_when_it_is_followed(wgpnn, table, tmp_path):
    run, days = tmp_path / "run", [table.query(f"time == '2020-01-0{day}'") for day in (1, 2, 3)]
    forecaster = wgpnn_fast.train(days[0], run, **QUICK)
    for split in ("valid", "test"):
        advice = wgpnn("evaluate", run, "--split", split, status=2)
        assert "--split" not in advice and "wgpnn update, then pass --from 2020-01-02." in advice
    forecaster.update(days[1])
    assert "Pass --from 2020-01-02 for" in wgpnn("evaluate", run, status=2)
    metrics = wgpnn("evaluate", run, "--from", "2020-01-02", "--report", tmp_path / "page.html", "--json")
    assert metrics["facts"] == 2 * len(days[1])
    assert "too little validation data" in (tmp_path / "page.html").read_text(encoding="utf-8")

    forecaster.refit(tmp_path / "again", progress=False, threads=1).update(days[2])
    ways = re.findall(r"--\w+ [\w-]+", wgpnn("evaluate", tmp_path / "again", status=2))
    counts = [wgpnn("evaluate", tmp_path / "again", *way.split(), "--json")["facts"] for way in ways]
    assert counts == [2 * len(days[2]), 2 * len(days[1])]


def test_a_single_fact_gives_valid_json_and_a_report(wgpnn, tmp_path):
    events = Events.from_facts([[0, 0, 1, step] for step in range(3)], split=Split(1, 2, 3))
    wgpnn_fast.train(events, tmp_path / "run", **QUICK)
    metrics = wgpnn("evaluate", tmp_path / "run", "--report", tmp_path / "page.html", "--json")
    assert metrics["auroc_probability"] is None and "n/a" in wgpnn("evaluate", tmp_path / "run")
    assert "only one relation" in wgpnn("evaluate", tmp_path / "run", "--task", "relation", status=2)


@pytest.mark.parametrize("steps", ["single", "multi"])
@pytest.mark.parametrize("filter", ["time", "raw"])
def test_relations_are_ranked_as_a_plain_loop_ranks_them(live, steps, filter, monkeypatch):
    monkeypatch.setattr(relations, "_SCORES_AT_ONCE", 50)
    run = open_run(live, model_class=Counts)
    facts, start = run.events.facts.tolist(), run.events.axis.step_of("2020-02-20")
    expected = {"model": [], "counts": []}
    for s, p, o, t in (fact for fact in facts if fact[3] >= start):
        cutoff = t if steps == "single" else start
        shares = relation_shares(run, *np.array([[s], [o], [t], [cutoff]]))[0]
        counts = [sum(fact[:3] == [s, q, o] and fact[3] < cutoff for fact in facts) for q in range(4)]
        counts += np.bincount([fact[1] for fact in facts if fact[3] < cutoff], minlength=4) / len(facts)
        rivals = [q for q in range(4) if q != p and (filter == "raw" or [s, q, o, t] not in facts)]
        for name, scores in (("model", shares), ("counts", counts)):
            expected[name].append(1 + sum((np.sign(scores[q] - scores[p]) + 1) / 2 for q in rivals))
    evaluation = relations.evaluate_relations(run, Protocol("test", steps, filter, since="2020-02-20"))
    assert sorted(evaluation.ranks()["rank"]) == sorted(expected["model"])
    baseline = evaluation.metrics["baselines"]["pair_counts"]
    assert baseline["mrr"] == pytest.approx(np.mean(1 / np.array(expected["counts"])))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = [], set(), set()
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links.update(value for name, value in attributes if name.endswith(("src", "href")))

    def handle_data(self, data):
        self.texts.add(data)


@pytest.mark.parametrize(("task", "figures"), [("answer", 5), ("relation", 0)])
def test_the_report_is_self_contained_and_keeps_names_as_text(wgpnn, live, task, figures, tmp_path):
    options = "--task", task, "--steps", "multi", "--from", "2020-02-10"
    metrics = wgpnn("evaluate", live, *options, "--report", tmp_path / "page.html", "--json")
    page = Page(tmp_path / "page.html")
    assert page.tags.count("svg") == figures
    assert not {"script", "img"} & {*page.tags} and all(link.startswith("#") for link in page.links)
    assert {*MARKUP, f"{metrics['mrr']:.4f}"} <= page.texts
    assert f"{metrics['mrr']:.4f}" in wgpnn("evaluate", live, *options)


def test_the_updates_are_drawn_beside_the_baseline(live):
    metrics, axis = (
        wgpnn_fast.load(live, model=Counts).evaluate(),
        open_run(live, model_class=Counts).events.axis,
    )
    for side, panel in enumerate(charts.updates_chart(metrics, axis).axes):
        rows = [update["by_direction"][side] for update in metrics["updates"]]
        model, baseline = panel.lines
        assert [f"{moment:%m-%d}" for moment in model.get_xdata()] == ["02-14", "02-29"]
        assert list(model.get_ydata()) == [row["mrr"] for row in rows]
        assert list(baseline.get_ydata()) == [row["baseline"]["mrr"] for row in rows]
    assert side == 1


@pytest.mark.parametrize(("flag", "name"), [("--ranks", "events.csv"), ("--report", "notes.html")])
def test_an_output_replaces_only_an_earlier_one(wgpnn, live, flag, name, tmp_path):
    (tmp_path / name).write_text("mine")
    command = "evaluate", live, "--task", "relation", flag, tmp_path / name
    assert "--overwrite" in wgpnn(*command, status=2) and (tmp_path / name).read_text() == "mine"
    wgpnn(*command, "--overwrite")
    wgpnn(*command)
    assert "Zürich" in (tmp_path / name).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--split test --from 2020-02-01", "Leave one out"),
        ("--from 2021-01-01", "Its events run from 2020-01-01 to 2020-02-29"),
        ("--from soon", "is not a date"),
        ("--task relation --coverage 0.5", "does not take --coverage"),
        ("--task chance --steps multi --ranks r.csv", "does not take --steps or --ranks"),
        ("--task chance", "gives no chances"),
        ("--report absent/page.html", "does not exist"),
    ],
)
def test_a_mistake_is_named(wgpnn, live, flags, message):
    assert message in wgpnn("evaluate", live, *flags.split(), status=2)
