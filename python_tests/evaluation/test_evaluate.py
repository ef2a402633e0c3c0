import json
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from counting_model import counting_run

from wgpnn_fast.errors import InputError
from wgpnn_fast.evaluation.evaluate import evaluate, score_facts, validate
from wgpnn_fast.evaluation.presentation import summarize, write_report
from wgpnn_fast.events.events import Events, Split
from wgpnn_fast.events.synthetic import generate
from wgpnn_fast.uncertainty.calibration import Calibration, fit_calibration

MARKUP = ("<script>alert(1)</script>", '"><img src=x>', "{{ 7 * 7 }}", "R&D – Zürich")


@pytest.fixture(scope="module")
def run():
    model, history = counting_run(replace(generate(drift=2.0).events, relations=MARKUP))
    return model, history, fit_calibration(model, history)


def tiny_run():
    """Entity 0 sends to 1 twice, and then to 2 in both steps of the test split, once with 1."""
    facts = [[0, 0, 1, 0], [0, 0, 1, 1], [0, 0, 1, 2], [0, 0, 2, 2], [0, 0, 2, 3]]
    events = Events.from_facts(facts, ["a", "b", "c", "d"], ["sends"], split=Split(1, 2, 4))
    return *counting_run(events), Calibration.unfitted()


@pytest.mark.parametrize(
    ("steps", "filter", "objects", "subjects"),
    [
        ("single", "time", [1, 2, 2], [1, 2.5, 1]),
        ("single", "raw", [1, 3, 2], [1, 2.5, 1]),
        ("multi", "time", [1, 2, 3], [1, 2.5, 2.5]),
    ],
)
def test_worked_ranks(steps, filter, objects, subjects):
    evaluation = evaluate(*tiny_run(), steps=steps, filter=filter)
    table = evaluation.ranks()
    for direction, expected in (("object", objects), ("subject", subjects)):
        rows = table[table["direction"] == direction]
        assert rows["rank"].tolist() == expected
        assert rows[["subject", "object", "time"]].values.tolist() == [
            ["a", "b", 2],
            ["a", "c", 2],
            ["a", "c", 3],
        ]
    assert evaluation.metrics["mrr"] == pytest.approx(np.mean(1 / np.array(objects + subjects)))
    assert f"{steps}-step" in evaluation.metrics["protocol"]["text"]


def test_probabilities_are_scored_unfiltered():
    shares = [2.25 / 3, 0.25 / 3, 1.25 / 5, 2.25 / 3, 0.25, 1.25 / 2]
    for filter in ("time", "raw"):
        assert evaluate(*tiny_run(), filter=filter).metrics["log_loss"] == pytest.approx(
            -np.log(shares).mean()
        )


def test_groups_add_up_to_the_whole(run):
    metrics = evaluate(*run, steps="multi").metrics
    assert metrics["facts"] == 2 * len(run[1].events.part("test"))
    assert [(row["first"], row["last"]) for row in metrics["by_horizon"][:4]] == [
        (1, 1),
        (2, 2),
        (3, 4),
        (5, 8),
    ]
    for grouping in ("by_direction", "by_relation", "by_horizon"):
        for name in ("mrr", "log_loss", "set_size"):
            total = sum(row[name] * row["facts"] for row in metrics[grouping])
            assert total == pytest.approx(metrics[name] * metrics["facts"])


def test_validate_and_score_facts_agree_with_evaluate(run):
    model, history, _ = run
    metrics = evaluate(*run, split="valid").metrics
    assert validate(model, history).items() <= metrics.items()
    scores = score_facts(*run, history.events.part("valid"))
    for ours, theirs in zip(scores.pop("by_direction"), metrics["by_direction"], strict=True):
        assert ours.items() <= theirs.items()
    assert scores.items() <= metrics.items()
    assert "fitted on this split" in metrics["warnings"][-1]


def test_calibration_changes_no_rank(run):
    model, history, _ = run
    plain = evaluate(model, history, Calibration.unfitted())
    assert evaluate(*run).ranks()["rank"].equals(plain.ranks()["rank"])


def test_a_single_fact_gives_valid_json_and_both_reports(tmp_path):
    events = Events.from_facts([[0, 0, 1, step] for step in range(3)], split=Split(1, 2, 3))
    model, history = counting_run(events)
    evaluation = evaluate(model, history, fit_calibration(model, history))
    assert json.loads(json.dumps(evaluation.metrics, allow_nan=False))["auroc_probability"] is None
    write_report(evaluation, tmp_path / "report.html")
    for text in (summarize(evaluation.metrics), (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert "too little validation data" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "train"}, "valid or test"),
        ({"steps": "one"}, "single or multi"),
        ({"filter": "static"}, "time or raw"),
        ({"coverage": 90}, "between 0 and 1"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        evaluate(*tiny_run(), **options)


def test_empty_splits():
    model, history = counting_run(Events.from_facts([[0, 0, 1, 0]], split=Split(1, 1, 1)))
    assert validate(model, history) == {}
    with pytest.raises(InputError, match="test split has no events"):
        evaluate(model, history, fit_calibration(model, history))


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), set()
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.add(data)


def test_the_report_is_self_contained_and_keeps_names_as_text(run, tmp_path):
    evaluation = evaluate(*run, steps="multi")
    write_report(evaluation, tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert page.tags.count("svg") == 3
    assert "script" not in page.tags and not page.attributes & {"src", "href"}
    assert {
        *MARKUP,
        f"{evaluation.metrics['mrr']:.4f}",
        f"{evaluation.metrics['baseline']['mrr']:.4f}",
    } <= page.texts


def test_a_report_that_cannot_be_written_says_why(tmp_path):
    with pytest.raises(InputError, match="No such file or directory"):
        write_report(evaluate(*tiny_run()), tmp_path / "missing" / "report.html")
