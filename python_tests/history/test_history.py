import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wgpnn_fast.events.events import Events
from wgpnn_fast.history.index import History
from wgpnn_fast.history.queries import Queries, ask_both_ways, with_inverses

ENTITIES, RELATIONS = 5, 2
entity = st.integers(0, ENTITIES - 1)
fact_lists = st.lists(
    st.tuples(entity, st.integers(0, RELATIONS - 1), entity, st.integers(0, 12)), min_size=1, max_size=80
)
cutoffs = st.integers(-1, 40)


def history_of(facts):
    names = tuple(f"e{i}" for i in range(ENTITIES)), tuple(f"r{i}" for i in range(RELATIONS))
    return History(Events.from_facts(np.array(facts), *names))


def every_query(cutoff):
    subject, relation = np.divmod(np.arange(ENTITIES * 2 * RELATIONS), 2 * RELATIONS)
    return Queries(subject, relation, np.full(len(subject), float(cutoff)), np.full(len(subject), cutoff))


def matching(history, cutoff, subject, relation=None, object=None):
    return [
        (step, r, o)
        for s, r, o, step in with_inverses(history.events.facts, RELATIONS).tolist()
        if step < cutoff and s == subject and relation in (None, r) and object in (None, o)
    ]


def naive_counts(events, cutoff):
    ages = [cutoff - step for step, _, _ in events]
    return [
        *(sum(0.5 ** ((age - 1) / life) for age in ages) for life in (1, 4, 16, 64, math.inf)),
        min(ages, default=math.inf),
    ]


@given(fact_lists, cutoffs, st.integers(1, 5))
def test_windows_match_a_naive_scan(facts, cutoff, length):
    history, queries = history_of(facts), every_query(cutoff)
    windows = history.windows(queries, length)
    slots = [sorted(part) for part in np.split(windows.objects, windows.offsets[1:-1])]
    for row in range(len(queries)):
        events = matching(history, cutoff, queries.subject[row], queries.relation[row])
        steps = sorted({step for step, _, _ in events})[-length:]
        empty = length - len(steps)
        assert windows.steps[row].tolist() == [0] * empty + steps
        expected = [sorted(o for at, _, o in events if at == step) for step in steps]
        assert slots[row * length : (row + 1) * length] == [[]] * empty + expected


@given(fact_lists, cutoffs, entity)
def test_counts_match_a_naive_scan(facts, cutoff, other):
    history, queries = history_of(facts), every_query(cutoff)
    rows, objects = np.arange(len(queries)), np.full(len(queries), other)
    pairs = list(zip(queries.subject, queries.relation, strict=True))
    for actual, keys in [
        (history.entity_counts(queries.subject, cutoff), [(s,) for s, _ in pairs]),
        (history.pair_counts(queries), pairs),
        (history.link_counts(queries, rows, objects), [(s, None, other) for s, _ in pairs]),
        (history.triple_counts(queries, rows, objects), [(s, p, other) for s, p in pairs]),
    ]:
        expected = [naive_counts(matching(history, cutoff, *key), cutoff) for key in keys]
        np.testing.assert_allclose(np.column_stack(actual), expected, rtol=1e-5, atol=1e-7)


@given(fact_lists, cutoffs, entity, st.integers(0, 2 * RELATIONS - 1))
def test_event_lists_match_a_naive_scan(facts, cutoff, subject, key):
    history = history_of(facts)
    by_pair = sorted((step, o) for step, _, o in matching(history, cutoff, subject, relation=key))
    by_link = sorted((step, r) for step, r, _ in matching(history, cutoff, subject, object=key))
    assert sorted(zip(*history.pair_events(subject, key, cutoff), strict=True)) == by_pair
    assert sorted(zip(*history.link_events(subject, key, cutoff), strict=True)) == by_link


@given(fact_lists)
def test_each_fact_is_asked_once_in_each_direction(facts):
    distinct = history_of(facts).events.facts
    queries, targets = ask_both_ways(distinct, RELATIONS)
    keys = list(zip(queries.cutoff, queries.subject, queries.relation, strict=True))
    assert keys == sorted(set(keys))
    asked = [(s, p, o, t) for row, (t, s, p) in enumerate(keys) for o in targets[row : row + 1].objects]
    assert sorted(asked) == sorted(map(tuple, with_inverses(distinct, RELATIONS)))


@pytest.mark.parametrize("size", [31, 32, 33, 34, 100])
def test_long_slices_are_cut_where_their_step_ends(size):
    facts = [(0, 0, o, step) for step in (1, 2, 5) for o in range(1, size + 1)]
    history = History(Events.from_facts(np.array(facts), tuple(map(str, range(size + 1))), ("r",)))
    windows = history.windows(every_query(6)[:1], 4)
    assert windows.steps.tolist() == [[0, 1, 2, 5]]
    assert windows.offsets.tolist() == [0, 0, size, 2 * size, 3 * size]
    assert windows.objects.tolist() == 3 * list(range(1, size + 1))


def test_a_large_slice_gives_an_even_sample():
    history = history_of([(0, 0, o, 0) for o in range(1, 5)])
    assert history.windows(every_query(1)[:1], 1, most_objects=2).objects.tolist() == [1, 3]


def test_ids_out_of_range_are_refused():
    history = history_of([(0, 0, 1, 0)])
    query = Queries(np.array([ENTITIES]), np.array([0]), np.array([1.0]), np.array([1]))
    with pytest.raises(IndexError, match="subject ids"):
        history.windows(query, 2)
