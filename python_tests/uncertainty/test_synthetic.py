import numpy as np
import pytest

from wgpnn_fast.errors import InputError
from wgpnn_fast.events.synthetic import generate
from wgpnn_fast.history.queries import with_inverses


@pytest.mark.parametrize("drift", [0.0, 2.0])
def test_events_follow_the_stated_probabilities_in_both_directions(drift):
    generated = generate(entities=6, relations=1, steps=3000, partners=3, rates=(0.3, 0.9), drift=drift)
    facts = with_inverses(generated.events.part("train")[:5000], 1)
    surplus = np.zeros((6, 2, 6))
    for subject, relation, answer, step in facts:
        surplus[subject, relation] -= generated.probabilities(subject, relation, step)
        surplus[subject, relation, answer] += 1
    events = np.maximum(np.bincount(facts[:, 0] * 2 + facts[:, 1], minlength=12), 1).reshape(6, 2, 1)
    assert np.abs(surplus / np.sqrt(events / 4)).max() < 3.5  # standard deviations


def test_only_drift_changes_the_probabilities():
    for drift in (0.0, 2.0):
        generated = generate(drift=drift)
        early, late = (generated.probabilities(*generated.pairs[0], step) for step in (0, 100))
        assert early.sum() == pytest.approx(1)
        assert np.allclose(early, late) == (drift == 0)


def test_a_seed_gives_the_same_named_and_dated_events():
    first, again, other = (generate(entities=300, relations=10, seed=seed).events for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.facts, again.facts)
    assert not np.array_equal(first.facts, other.facts)
    assert (len(set(first.entities)), len(set(first.relations)), first.first) == (300, 10, "2020-01-01")
    assert (first.facts[:, 0] != first.facts[:, 2]).all()


def test_impossible_sizes_are_refused():
    with pytest.raises(InputError, match="two entities"):
        generate(entities=1)
