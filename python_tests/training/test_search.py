import json
import signal
import tomllib
from itertools import product

import pytest
from trainer_kit import checksums, signal_at, small_events

from wgpnn_fast.errors import InputError, RunError, Unfinished
from wgpnn_fast.runs.run import open_run
from wgpnn_fast.training import memory
from wgpnn_fast.training.proposals import propose
from wgpnn_fast.training.search import GRID, search
from wgpnn_fast.training.stepper import Stepper
from wgpnn_fast.training.train import train_run

# Leaves only the points on the grid.
FIXED = {"dim": 8, "history": 2, "batch_size": 200, "epochs": 1, "threads": 1}


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    return folder, search(small_events(), folder, FIXED, progress=False)


def test_proposals_cover_the_papers_grid_once():
    done = []
    for _ in range(96):
        point = propose(GRID, done, seed=0)
        done.append({"settings": point, "mrr": point["points"] / 10})
    grid = product((4, 6, 8, 10), (1, 2, 4, 6), (200, 300), (600, 800, 1000))
    assert sorted(tuple(trial["settings"].values()) for trial in done) == sorted(grid)
    early, late = (sum(trial["mrr"] for trial in half) for half in (done[:48], done[48:]))
    assert early > 1.5 * late


def test_the_best_trial_is_kept_and_its_config_trains_it_again(searched, tmp_path):
    folder, result = searched
    assert sorted(trial["settings"]["points"] for trial in result["trials"]) == [1, 2, 4, 6]
    assert result["best_mrr"] == max(trial["mrr"] for trial in result["trials"])
    assert open_run(result["best_run"]).log[0]["valid_mrr"] == result["best_mrr"]
    assert sorted(path.name for path in folder.glob("[!.]*")) == ["best", "best.toml", "search.json"]
    config = tomllib.loads((folder / "best.toml").read_text())
    assert config == result["best_settings"]
    train_run(small_events(), tmp_path, {**config, "threads": 1}, progress=False)
    assert checksums(tmp_path) == checksums(folder / "best")


def test_an_interrupted_search_ends_as_an_unbroken_one(searched, tmp_path, monkeypatch):
    search(small_events(), tmp_path, FIXED, trials=1, progress=False)
    signal_at(Stepper, "step", 2, signal.SIGTERM, monkeypatch.setattr)
    with pytest.raises(Unfinished, match="SIGTERM after 1 of 4 trials"):
        search(small_events(), tmp_path, FIXED, progress=False)
    assert open_run(tmp_path / "trial-2").manifest.progress.step == 2
    assert search(small_events(), tmp_path, FIXED, progress=False)["trials"] == searched[1]["trials"]


def test_a_trial_that_does_not_fit_is_recorded(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 1)
    with pytest.raises(RunError, match="Every trial failed.*memory"):
        search(small_events(), tmp_path, FIXED, progress=False)
    assert [trial["mrr"] for trial in json.loads((tmp_path / "search.json").read_text())["trials"]] == [
        None
    ] * 4


def test_a_folder_serves_one_search(searched):
    folder, _ = searched
    with pytest.raises(InputError, match="other data"):
        search(small_events(seed=1), folder, FIXED)
    with pytest.raises(InputError, match="was started with"):
        search(small_events(), folder, {**FIXED, "dim": 4})
    with pytest.raises(InputError, match="holds no search"):
        search(small_events(), folder / "best", FIXED)
