import numpy as np
import pytest

from wgpnn_fast.evaluation.baseline import baseline_ranks, recency_ranks
from wgpnn_fast.evaluation.protocol import Protocol
from wgpnn_fast.evaluation.ranks import rank_answers
from wgpnn_fast.events.synthetic import generate
from wgpnn_fast.history.index import History
from wgpnn_fast.history.queries import with_inverses
from wgpnn_fast.reading.read import read_events


@pytest.mark.parametrize("steps", ["single", "multi"])
@pytest.mark.parametrize(("rate", "weight"), [(0.1, 0.99), (0.37, 0.3)])
def test_ranks_match_the_formula(steps, rate, weight):
    events = generate(entities=15, relations=2, pairs=20, steps=40, rates=(0.05, 0.9)).events
    history, facts = History(events), with_inverses(events.facts, 2)
    queries, targets = Protocol("test", steps, "time").ask(history)
    scores = np.zeros((len(queries), 15))
    for row, cutoff in enumerate(queries.cutoff):
        past = facts[(facts[:, 3] < cutoff) & (facts[:, 1] == queries.relation[row])]
        own = past[past[:, 0] == queries.subject[row]]
        recency = np.bincount(own[:, 2], 2 ** (rate * (own[:, 3] - cutoff)), 15)
        recency = recency / np.sum(2 ** (rate * (np.arange(facts[0, 3], cutoff) - cutoff)))
        scores[row] = weight * recency + (1 - weight) * np.bincount(past[:, 2], minlength=15) / len(past)
    ranks = recency_ranks(history, queries, targets, rate, weight)
    np.testing.assert_array_equal(ranks, rank_answers(scores, targets))


def baseline_mrr(history, steps="single"):
    protocol = Protocol("test", steps, "time")
    return np.mean(1 / baseline_ranks(history, *protocol.ask(history), protocol).time)


def test_tuning_prefers_recent_events_under_drift():
    history = History(generate(drift=4.0).events)
    never_forgetting = recency_ranks(history, *Protocol("test", "single", "time").ask(history), 0.0, 0.99999)
    assert baseline_mrr(history) > np.mean(1 / never_forgetting.time) + 0.05


def test_yago_gives_the_published_scores(data_dir):
    history = History(read_events(data_dir / "YAGO"))
    assert baseline_mrr(history) == pytest.approx(0.909, abs=0.001)
    assert baseline_mrr(history, steps="multi") == pytest.approx(0.817, abs=0.002)
