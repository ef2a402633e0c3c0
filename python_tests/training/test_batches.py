import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wgpnn_fast.arrays import rows_of
from wgpnn_fast.events.events import Events, Split
from wgpnn_fast.history.queries import with_inverses
from wgpnn_fast.settings import Settings
from wgpnn_fast.training.batches import Batches, Epoch, share_of


def events_with(sizes):
    """Step t has `sizes[t]` facts and twice as many queries, all for training."""
    facts = np.array([(i, 0, i + 1, step) for step, size in enumerate(sizes) for i in range(size)])
    return Events.from_facts(facts, split=Split(len(sizes), len(sizes), len(sizes)))


def steps_of(events, by_time, epoch=0, **settings):
    batches = Batches(events, Settings(**settings), by_time)
    plan = Epoch(batches, epoch)
    return [plan[step] for step in range(len(batches))]


def facts_of(batch):
    queries = batch.queries[rows_of(batch.targets.offsets)]
    return list(zip(queries.subject, queries.relation, batch.targets.objects, queries.time, strict=True))


@given(st.lists(st.integers(1, 20), min_size=1, max_size=12), st.integers(1, 25), st.booleans())
def test_an_epoch_asks_every_fact_once_in_each_direction(sizes, batch_size, by_time):
    events = events_with(sizes)
    steps = steps_of(events, by_time, batch_size=batch_size, horizon_share=0.5)
    assert sorted(fact for step in steps for fact in facts_of(step)) == sorted(
        map(tuple, with_inverses(events.facts, 1))
    )
    for step in steps:
        assert 1 <= step.size == len(step.queries) <= batch_size
        assert 0 <= step.earliest_cutoff == step.queries.cutoff.min()
        assert (step.queries.horizon >= 0).all()


def test_small_timestamps_are_joined_whole_and_a_large_one_is_split_evenly():
    steps = steps_of(events_with([1, 2, 1, 11, 3, 3]), by_time=True, batch_size=10)
    found = sorted((sorted(set(step.queries.cutoff)), step.size) for step in steps)
    assert found == [([0, 1, 2], 8), ([3], 7), ([3], 7), ([3], 8), ([4], 6), ([5], 6)]


@pytest.mark.parametrize("by_time", [False, True])
def test_the_plan_depends_on_the_seed_and_the_epoch_alone(by_time):
    def batches(**choice):
        steps = steps_of(events_with([30, 30]), by_time, batch_size=8, **choice)
        return {(step.seed, *facts_of(step)) for step in steps}, {tuple(facts_of(step)) for step in steps}

    assert batches(seed=1, epoch=2) == batches(seed=1, epoch=2)
    assert batches(seed=1, epoch=2)[1] != batches(seed=1, epoch=3)[1]
    assert batches(seed=1, epoch=2)[1] != batches(seed=2, epoch=2)[1]


def test_horizons_are_log_uniform_over_the_past():
    steps = steps_of(events_with([1] * 4000), by_time=True, batch_size=2, horizon_share=0.25)
    moved = [step.queries for step in steps if step.queries.horizon.any()]
    assert len(moved) / len(steps) == pytest.approx(0.25, abs=0.02)
    assert all(len(set(queries.horizon)) == 1 for queries in moved)
    reach = [np.log(queries.horizon[0] + 0.5) / np.log(queries.time[0] + 1) for queries in moved]
    assert np.quantile(reach, [0.25, 0.5, 0.75]) == pytest.approx([0.25, 0.5, 0.75], abs=0.05)


def test_the_shares_of_the_ranks_make_the_step_even_when_one_is_empty():
    (step,) = steps_of(events_with([1]), by_time=True)
    shares = [share_of(step, rank, 3) for rank in range(3)]
    assert [len(share.queries) for share in shares] == [0, 1, 1]
    assert [fact for share in shares for fact in facts_of(share)] == facts_of(step)


def test_steps_by_time_share_one_divisor():
    events = events_with([1, 5])
    by_time, at_random = (Batches(events, Settings(batch_size=10), flag) for flag in (True, False))
    assert [by_time.divisor(Epoch(by_time, 0)[step]) for step in (0, 1)] == [6, 6]
    for step in (Epoch(at_random, 0)[step] for step in (0, 1)):
        assert at_random.divisor(step) == len(step.targets.objects)
