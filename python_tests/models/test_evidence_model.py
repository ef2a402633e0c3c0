"""The default model, with its default settings, on data whose right answers are known."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from trainer_kit import small_events

import wgpnn_fast
from wgpnn_fast.arrays import rows_of
from wgpnn_fast.events.events import Events
from wgpnn_fast.events.synthetic import generate
from wgpnn_fast.models.base import Model
from wgpnn_fast.models.evidence.inputs import sample_objects
from wgpnn_fast.models.evidence.model import EvidenceModel
from wgpnn_fast.runs.building import build_model
from wgpnn_fast.settings import Settings
from wgpnn_fast.training.batches import Batches, Epoch

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def trained(events, folder):
    return wgpnn_fast.train(events, folder / "run", threads=1, progress=False)


@pytest.fixture(scope="module")
def habits(tmp_path_factory):
    """Each day a shop buys from its favourite with probability 0.7. Odd shops change favourites once."""
    random, rows = np.random.default_rng(0), []
    for shop in range(30):
        first, second, *others = random.permutation(25)[:5]
        change = 215 if shop == 1 else random.integers(30, 230) if shop % 2 else 999
        for day in range(240):
            favourite = first if day < change else second
            mill = favourite if random.random() < 0.7 else random.choice(others)
            rows.append((f"s{shop}", "buys from", f"m{mill}", day))
    table = pd.DataFrame(rows, columns=["subject", "relation", "object", "time"])
    folder = tmp_path_factory.mktemp("habits")
    return table, trained(table, folder), folder / "run"


def share(habits, shop, day, **options):
    """The probability of the mill that the shop has bought from most."""
    table, forecaster, _ = habits
    mill = table[table["subject"] == shop]["object"].mode()[0]
    return forecaster.forecast(shop, "buys from", day, candidates=[mill], **options).iloc[0]


@pytest.mark.parametrize("day", [240, 270, 330])
def test_a_steady_habit_keeps_its_probability_months_ahead(habits, day):
    shares = [share(habits, f"s{shop}", day)["probability"] for shop in range(0, 30, 2)]
    assert np.mean(shares) == pytest.approx(0.7, abs=0.1)


def test_a_habit_that_ended_fades(habits):
    before, soon, later = (share(habits, "s1", day)["probability"] for day in (215, 221, 240))
    assert before > 0.55 and before > soon > later and later < 0.1


def test_the_variance_grows_with_the_horizon(habits):
    near, middle, far = (share(habits, "s0", day)["variance"] for day in (240, 260, 330))
    assert near < middle < far


def test_new_entities_are_forecast_from_their_events(habits, tmp_path):
    forecaster = wgpnn_fast.load(shutil.copytree(habits[2], tmp_path / "run"))
    rows = [("new shop", "buys from", "new mill" if day % 4 else "m3", day) for day in range(240, 260)]
    forecaster.update(pd.DataFrame(rows, columns=habits[0].columns))
    objects = forecaster.forecast("new shop", "buys from")
    assert list(objects["entity"][:2]) == ["new mill", "m3"] and objects["probability"][0] > 0.5
    assert forecaster.forecast(object="new mill", relation="buys from")["entity"][0] == "new shop"


def few_hundred_events(seed):
    return generate(entities=30, relations=2, pairs=40, steps=60, rates=(0.05, 0.5), seed=seed).events


def seldom_repeating_events(seed):
    """Some objects are more popular than others, and nothing else can be known."""
    random = np.random.default_rng(seed)
    facts = random.integers(0, [500, 3, 1, 50], (2000, 4))
    facts[:, 2] = 500 * random.random(2000) ** 3
    return Events.from_facts(facts)


@pytest.mark.parametrize(
    ("make", "seeds", "noise"), [(few_hundred_events, 8, 0.009), (seldom_repeating_events, 3, 0.005)]
)
def test_thin_data_does_as_well_as_the_recency_baseline(make, seeds, noise, tmp_path):
    """One small test split is noisy, so this is the mean of several, to within its standard error."""
    results = [trained(make(seed), tmp_path / str(seed)).evaluate() for seed in range(seeds)]
    assert np.mean([result["mrr"] - result["baseline"]["mrr"] for result in results]) > -noise


@pytest.mark.parametrize("gp", [True, False])
def test_the_sparse_loss_is_the_uce_of_the_scores_that_forecast(gp, monkeypatch):
    monkeypatch.setattr("wgpnn_fast.models.evidence.model.OCCURRENCE_WEIGHT", 0)
    events, settings = small_events(), Settings(dim=8, gp=gp)
    model = build_model(EvidenceModel, settings, EvidenceModel.shape_for(events, settings)).double()
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    history, batch = model.history_of(events), Epoch(Batches(events, settings, by_time=True), 0)[0]
    dense = Model.loss(model, model.gather(history, batch.queries), batch)
    torch.testing.assert_close(model.loss(model.gather_batch(history, batch), batch), dense)


def test_candidates_are_marked_where_they_answer_their_own_query():
    events, settings = small_events(), Settings(dim=8)
    model = build_model(EvidenceModel, settings, EvidenceModel.shape_for(events, settings))
    batch = Epoch(Batches(events, settings, by_time=True), 0)[0]
    inputs = model.gather_batch(model.history_of(events), batch)
    evidence = inputs.queries.evidence
    pairs = zip(rows_of(evidence.offsets), evidence.objects, strict=True)
    expected = [candidate in batch.targets[row : row + 1].objects for row, candidate in pairs]
    assert list(inputs.occurs) == expected and any(expected) and not all(expected)


def test_sampled_objects_estimate_a_sum_over_all_without_bias():
    values, needed = np.random.default_rng(0).random(200), np.array([3, 3, 150, 7])
    samples = [sample_objects(needed, 200, 20, seed) for seed in range(2000)]
    assert all({3, 7, 150} <= set(objects) for objects, _ in samples)
    estimates = [values[objects] @ np.exp(log_weights) for objects, log_weights in samples]
    assert np.mean(estimates) == pytest.approx(values.sum(), rel=0.01)
