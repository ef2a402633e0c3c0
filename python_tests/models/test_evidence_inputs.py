"""The gathered evidence against a naive count, and its bounds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wgpnn_fast.events.events import Events
from wgpnn_fast.history.index import History
from wgpnn_fast.history.queries import Queries, with_inverses
from wgpnn_fast.models.evidence.description import EvidenceDescription
from wgpnn_fast.models.evidence.features import INPUTS, SERIES_NAMES, column_names
from wgpnn_fast.models.evidence.index import EvidenceIndex
from wgpnn_fast.models.evidence.words import shared_words

PATTERN = EvidenceDescription().word_pattern
COLUMNS = column_names(tuple(INPUTS))[1]


def gather(events, subject, relation, cutoff):
    description = EvidenceDescription(inputs=tuple(INPUTS), vocabulary=shared_words(events.entities, PATTERN))
    index = EvidenceIndex(History(events), description)
    return index.gather(Queries(*(np.array([x]) for x in (subject, relation, float(cutoff), cutoff))))


def naive_series(steps, cutoff):
    if not len(steps):
        return np.zeros(len(SERIES_NAMES))
    counts = [np.sum(0.5 ** ((cutoff - 1 - steps) / half_life)) for half_life in (1, 4, 16, 64, np.inf)]
    return np.log1p([*counts, 8 / np.sqrt(cutoff - steps.max()), (cutoff - steps.min()) / 8])


@given(seed=st.integers(0, 999), relation=st.integers(0, 3), cutoff=st.integers(0, 13))
def test_counts_equal_a_naive_count(seed, relation, cutoff):
    facts = np.random.default_rng(seed).integers(0, [6, 2, 6, 12], (50, 4))
    events = Events.from_facts(facts, list("abcdef"), ["p", "q"])
    evidence = gather(events, 0, relation, cutoff)
    past = with_inverses(events.facts, 2)
    s, p, o, steps = past[past[:, 3] < cutoff].T
    assert set(o[s == 0]) <= set(evidence.objects) and len(set(evidence.objects)) == len(evidence.objects)
    for entity, features in zip(evidence.objects, evidence.features, strict=True):
        linked = (s == 0) & (o == entity)
        for series, chosen in {
            "triple": linked & (p == relation),
            "link": linked,
            "inverse": linked & (p == (relation + 2) % 4),
            "popularity": (o == entity) & (p == relation),
            "activity": o == entity,
        }.items():
            expected = naive_series(steps[chosen], cutoff)
            columns = [COLUMNS.index(f"{series} {name}") for name in SERIES_NAMES]
            np.testing.assert_allclose(features[columns], expected, atol=1e-5)


def test_a_partners_partner_is_a_candidate_with_the_walks_probability():
    evidence = gather(Events.from_facts([[0, 0, 1, 0], [1, 1, 2, 0], [1, 1, 3, 0], [4, 1, 5, 0]]), 0, 0, 1)
    walked = dict(
        zip(evidence.objects, np.expm1(evidence.features[:, COLUMNS.index("s – x – o")]) / 300, strict=True)
    )
    assert walked == pytest.approx({0: 1 / 3, 1: 0, 2: 1 / 3, 3: 1 / 3}, rel=1e-5)


def test_a_hubs_evidence_is_bounded_and_has_its_latest_objects():
    steps = np.arange(100_000)
    evidence = gather(
        Events.from_facts(np.column_stack((0 * steps, 0 * steps, steps % 5000, steps))), 0, 0, 99_990
    )
    assert len(evidence.objects) <= 256 + 64 + 32 and evidence.objects[0] == 99_989 % 5000
    assert np.diff(evidence.links.offsets).max() == 16


def test_only_words_that_some_names_share_count():
    names = ["Police (India)", "india", "The Police 12", "The Army 12", "The End", "The Sea"]
    assert set(shared_words(names, PATTERN)) == {"police", "india"}
