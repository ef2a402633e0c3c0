"""Calibration follows the latest scored events, and never those at or after a forecast's cut-off."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from counting_model import Counts, counting_run

import wgpnn_fast
from wgpnn_fast.evaluation.evaluate import evaluate
from wgpnn_fast.events.events import Events
from wgpnn_fast.events.splits import Split
from wgpnn_fast.events.synthetic import generate
from wgpnn_fast.history.queries import Queries
from wgpnn_fast.runs.run import open_run
from wgpnn_fast.uncertainty import observations
from wgpnn_fast.uncertainty.calibration import fit_calibration
from wgpnn_fast.uncertainty.observations import Shares, sample_queries

VALID, TEST, MIDDLE, END = 100, 120, 140, 160


@pytest.fixture(scope="module")
def facts():
    """From the test split on, a third of the events go to a neighbour of the usual object."""
    facts = generate(entities=60, relations=8, pairs=400, steps=END, rates=(0.1, 0.8)).events.facts.copy()
    moved = (facts[:, 3] >= TEST) & (np.random.default_rng(0).random(len(facts)) < 1 / 3)
    facts[moved, 2] = (facts[moved, 2] + 1) % 60
    return facts


def events_of(facts):
    return Events.from_facts(facts, split=Split(VALID, TEST, int(facts[:, 3].max()) + 1))


def fitted(facts):
    model, history = counting_run(events_of(facts))
    return model, history, fit_calibration(model, history)


@pytest.fixture(scope="module")
def run(facts):
    return fitted(facts)


def forecast(model, history, calibration, cutoff):
    """Probabilities and sets of every subject's first relation, in both directions."""
    subjects, relations = np.indices((60, 2)).reshape(2, -1)
    cutoffs = np.full(len(subjects), cutoff)
    queries = Queries(subjects, relations * history.relation_count, cutoffs + 2.0, cutoffs)
    ((_, outlook),) = calibration.predict(model, history, queries)
    return np.stack((outlook.probability, outlook.set_members(0.9)))


def test_following_restores_the_probabilities_and_sets_that_drift_broke(run):
    model, history, calibration = run
    frozen = replace(calibration, revisions=[[], []])
    before, after = (evaluate(model, history, fit).metrics["by_direction"] for fit in (frozen, calibration))
    for broken, restored in zip(before, after, strict=True):
        assert broken["set_coverage"] < 0.85 and 0.88 <= restored["set_coverage"] <= 0.93
        assert restored["ece"] < broken["ece"] / 2
        assert restored["mrr"] == broken["mrr"]


@pytest.mark.parametrize("most_scored", [4000, 700], ids=["all", "a sample"])
def test_a_forecast_ignores_the_events_from_its_cutoff_on(facts, most_scored, monkeypatch):
    monkeypatch.setattr(observations, "MOST_SCORED", most_scored)
    other = facts[facts[:, 3] <= MIDDLE].copy()
    other[other[:, 3] == MIDDLE, 2] = 0
    whole, altered = fitted(facts), fitted(other)
    np.testing.assert_array_equal(forecast(*whole, MIDDLE), forecast(*altered, MIDDLE))
    # The very next step's calibration does know them.
    assert (forecast(*whole, MIDDLE + 3) != forecast(*whole[:2], altered[2], MIDDLE + 3)).any()


def test_following_in_pieces_equals_following_at_once(facts, run):
    calibration = fitted(facts[facts[:, 3] < TEST + 1])[2]
    for since, end in ((TEST + 1, TEST + 2), (TEST + 2, MIDDLE), (MIDDLE, END)):
        calibration = calibration.followed(*counting_run(events_of(facts[facts[:, 3] < end])), since)
    np.testing.assert_allclose(forecast(*run[:2], calibration, END), forecast(*run, END), atol=1e-3)


def test_a_removal_is_forgotten_from_its_step_on(facts, run):
    shorter = counting_run(events_of(facts[facts[:, 3] < MIDDLE]))
    calibration = run[2].followed(*shorter, MIDDLE)
    assert [revisions[-1].start <= MIDDLE for revisions in calibration.revisions] == [True, True]
    np.testing.assert_array_equal(forecast(*shorter, calibration, MIDDLE), forecast(*run, MIDDLE))


def test_the_work_of_following_is_bounded(facts, run, monkeypatch):
    monkeypatch.setattr(observations, "MOST_SCORED", 50)
    monkeypatch.setattr(observations, "MOST_STEPS", 4)
    queries, _ = sample_queries(run[1], facts, Shares())
    assert (len(queries), len(np.unique(queries.cutoff))) == (300, 12)


def test_an_update_moves_the_calibration_from_then_on_and_undo_moves_it_back(facts, tmp_path):
    wgpnn_fast.train(events_of(facts[facts[:, 3] <= TEST]), tmp_path, model=Counts, progress=False)
    forecaster, before = wgpnn_fast.load(tmp_path, model=Counts), open_run(tmp_path, model_class=Counts)
    later = pd.DataFrame(facts[facts[:, 3] > TEST], columns=["subject", "relation", "object", "time"])
    scores = forecaster.update(later)["scores"]
    assert 0.87 <= scores["set_coverage"] <= 0.94
    after = open_run(tmp_path, model_class=Counts)
    old, new = (
        [forecast(after.model, after.history, run.calibration, cutoff) for cutoff in (TEST + 1, END)]
        for run in (before, after)
    )
    np.testing.assert_array_equal(new[0], old[0])
    assert new[1][0].max(axis=1).mean() < old[1][0].max(axis=1).mean() - 0.02
    forecaster.update(undo=True)
    assert open_run(tmp_path, model_class=Counts).calibration.to_dict() == before.calibration.to_dict()
