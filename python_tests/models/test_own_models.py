"""A user's own model: its settings, its neighbourhoods, the command line, and its mistakes."""

import json
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from trainer_kit import small_events

import wgpnn_fast
from wgpnn_fast.cli import main
from wgpnn_fast.events.events import Events
from wgpnn_fast.history.index import History
from wgpnn_fast.runs.manifest import read_manifest

QUICK = {"progress": False, "threads": 1}


class Partners(wgpnn_fast.Model):
    """No parameters, plain logits, and a setting of its own."""

    own_settings = {"most": 8, "weight": 1.0, "any_relation": True, "note": ""}

    def gather(self, history, queries):
        near = history.neighbours(queries.subject, queries.cutoff, self.settings.own["most"])
        counts = np.zeros((len(queries), history.entity_count))
        np.add.at(counts, (near.rows, near.objects), self.settings.own["weight"])
        return counts

    def forward(self, counts):
        return self.tensor(counts)


class Popular(wgpnn_fast.Model):
    def __init__(self, settings, shape):
        super().__init__(settings, shape)
        start = torch.randn(len(shape.entities))
        self.logits = nn.Parameter(start / start.std().item())  # `item` fails on the meta device

    def forward(self, inputs):
        return self.logits.expand(len(inputs[0]), -1)


def partner_counts(subject, cutoff, most):
    facts = [fact for fact in small_events().facts.tolist() if fact[3] < cutoff]
    partners = [b for s, _, o, _ in facts for a, b in ((s, o), (o, s)) if a == subject]
    return np.bincount(partners[-most:], minlength=23)


def test_a_model_without_parameters_keeps_its_own_settings(tmp_path):
    run, subject = tmp_path / "run", int(small_events().facts[0, 0])
    wgpnn_fast.train(small_events(), run, model=Partners, most=3, weight=2, **QUICK)
    forecaster = wgpnn_fast.load(run, model=Partners)
    scores = forecaster.score(np.array([[subject, 0, 29]]))
    assert scores[0].tolist() == (2 * partner_counts(subject, 29, 3)).tolist() and scores.sum() == 6
    assert forecaster.evaluate("valid")["mrr"] == read_manifest(run).progress.best_mrr
    assert [(line["steps"], line["loss"]) for line in read_manifest(run).log] == [(0, None)]
    forecaster.refit(tmp_path / "again", weight=5, **QUICK)
    assert read_manifest(tmp_path / "again").settings.own == Partners.own_settings | {"most": 3, "weight": 5}
    with pytest.raises(wgpnn_fast.InputError, match="started with most 3, not 4"):
        wgpnn_fast.train(None, run, model=Partners, resume=True, most=4, **QUICK)


def test_plain_logits_learn_by_cross_entropy(tmp_path):
    events = small_events()
    steps = {"epochs": 40, "patience": 40, "batch_size": 10_000, "learning_rate": 0.3}
    wgpnn_fast.train(events, tmp_path / "run", model=Popular, **steps, **QUICK)
    shares = np.unique(events.part("train")[:, [0, 2]], return_counts=True)[1] / len(events.part("train")) / 2
    entropy = -shares @ np.log(shares)
    assert entropy < read_manifest(tmp_path / "run").log[-1]["loss"] < entropy + 0.02


@given(st.integers(0, 2**31), st.integers(0, 6))
def test_neighbours_are_the_latest_events_before_the_cutoff(seed, most):
    random = np.random.default_rng(seed)
    events = Events.from_facts(
        random.integers([0, 0, 0, -3], [5, 2, 5, 6], (25, 4)), list("abcdef"), ["p", "q"]
    )
    entities, cutoffs = random.integers(6, size=9), random.integers(-6, 9, size=9)
    near = History(events).neighbours(entities, cutoffs, most)
    directed = [row for s, p, o, t in events.facts.tolist() for row in ((s, p, o, t), (o, p + 2, s, t))]
    expected = [
        [(row, p, o, t) for s, p, o, t in directed if s == entity and t < cutoff][::-1][:most][::-1]
        for row, (entity, cutoff) in enumerate(zip(entities, cutoffs, strict=True))
    ]
    assert list(zip(*near[1:], strict=True)) == sum(expected, [])
    assert np.diff(near.offsets).tolist() == list(map(len, expected))


def returning(make):
    return type("Faulty", (Popular,), {"forward": lambda self, inputs: make(Popular.forward(self, inputs))})


class NoSuper(Popular):
    def __init__(self, settings, shape):
        pass


class Extra(Popular):
    def __init__(self, settings, shape, layers):
        pass


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (returning(lambda x: x[:, :-1]), {}, r"\(queries, entities\) = \(\d+, 23\). It returned \(\d+, 22\)"),
        (returning(lambda x: (x, x[:1].exp())), {}, r"It returned \(\d+, 23\) and \(1, 23\)"),
        (returning(lambda x: (x, x.exp(), x)), {}, "must return logits, or their mean and variance"),
        (returning(lambda x: None), {}, "It returned NoneType"),
        (returning(lambda x: (x, -x.exp())), {}, "negative variance"),
        (returning(lambda x: x.detach()), {}, "does not depend on its parameters"),
        (returning(lambda x: x[:, 99]), {}, r"failed in .*test_own_models.py, line \d+\): IndexError"),
        (type("Bare", (wgpnn_fast.Model,), {}), {}, "must define forward"),
        (NoSuper, {}, r"must call super\(\).__init__"),
        (Extra, {}, "must take .*layers"),
        (nn.Linear, {}, "must be a subclass"),
        (type("Clash", (Popular,), {"own_settings": {"dim": 3}}), {}, "cannot have 'dim'"),
        (type("Lists", (Popular,), {"own_settings": {"sizes": [3]}}), {}, r"sizes is \[3\]"),
        (Partners, {"mosst": 3}, "Did you mean most"),
        (Partners, {"most": 2.5}, "most must be of type int"),
    ],
)
def test_a_mistake_gets_a_message(model, settings, message, tmp_path):
    with pytest.raises(wgpnn_fast.InputError, match=message):
        wgpnn_fast.train(small_events(), tmp_path / "run", model=model, **settings, **QUICK)


def test_the_wrong_shape_is_refused_in_a_forecast_too(tmp_path, monkeypatch):
    forecaster = wgpnn_fast.train(small_events(), tmp_path / "run", model=Partners, **QUICK)
    monkeypatch.setattr(Partners, "forward", lambda self, counts: self.tensor(counts)[:, :5])
    with pytest.raises(wgpnn_fast.InputError, match=r"It returned \(\d+, 5\)"):
        forecaster.evaluate()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The user's folder. Their module is called as a stored run's model begins, and is still not imported."""
    rows = "".join(f"e{s},r{p},e{o},{t}\n" for s, p, o, t in small_events().facts)
    (tmp_path / "events.csv").write_text("subject,relation,object,time\n" + rows)
    (tmp_path / "custom.py").write_text(f"from {__name__} import Partners\n")
    (tmp_path / "broken.py").write_text("import math\nmath.nothing\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    sys.modules.pop("custom", None)


def test_the_command_line_imports_only_what_it_is_told_to(folder, capsys):
    (folder / "own.toml").write_text('model = "custom:Partners"\nmost = 5\nweight = 3\n')
    training = (
        "train events.csv --out run --config own.toml --set most=2 --set any-relation=false --set note=7"
    )
    assert main([*training.split(), "--threads", "1"]) == 0
    own = {"most": 2, "weight": 3.0, "any_relation": False, "note": "7"}
    assert read_manifest(folder / "run").settings.own == own
    del sys.modules["custom"]
    for command in ("evaluate run", "refit run --out again", "train --out run --resume"):
        assert main(command.split()) == 2
        assert "--model my_module:Partners" in capsys.readouterr().err and "custom" not in sys.modules
    assert main(["evaluate", "run", "--model", "custom.py:Partners", "--json", "--threads", "1"]) == 0
    assert json.loads(capsys.readouterr().out)["model"] == "custom:Partners"
    assert main(["inspect", "events.csv", "--config", "own.toml", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["settings"]["most"] == 5


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model absent:Partners", "No module named 'absent'"),
        ("--model absent.py:Partners", "no such file"),
        ("--model custom:Absent", "has no class Absent"),
        ("--model custom:", "module:Class"),
        ("--model broken:Partners", "broken.py, line 2): AttributeError"),
        ("--model json:JSONDecoder", "must be a subclass"),
        ("--model custom:Partners --set most=many", "most must be of type int"),
        ("--model custom:Partners --set least=1", "no own setting 'least'"),
        ("--set most=1", "own_settings of a --model"),
    ],
)
def test_a_mistake_on_the_command_line_is_named(flags, message, folder, capsys):
    assert main(["train", "events.csv", "--out", "run", *flags.split()]) == 2
    assert message in capsys.readouterr().err and not (folder / "run").exists()
