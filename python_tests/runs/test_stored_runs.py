"""Run folders that a release wrote must open whole in every later one. Never regenerate them."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import wgpnn_fast

STORED = Path(__file__).parent / "stored"
pytestmark = [
    pytest.mark.parametrize("name", ["v1-evidence", "v1-paper"]),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]


@pytest.fixture
def run(name, tmp_path):
    return shutil.copytree(STORED / name, tmp_path / "run")


@pytest.mark.parametrize("backend", ["fast", "torch"])
def test_it_forecasts_as_when_it_was_stored(name, run, backend):
    forecaster = wgpnn_fast.load(run, backend=backend)
    for case in json.loads((STORED / f"{name}.json").read_text(encoding="utf-8")):
        expected = pd.DataFrame(case["answers"])
        found = forecaster.forecast(**case["question"])[expected.columns]
        pd.testing.assert_frame_equal(found, expected, rtol=1e-3, check_dtype=False)


def test_it_takes_new_events_and_trains_on(run):
    stored = wgpnn_fast.load(run)
    event = [stored.entities[0], stored.relations[0], stored.entities[1], "2020-12-01"]
    frame = pd.DataFrame([event], columns=["subject", "relation", "object", "time"])
    assert stored.update(frame)["added"] == 1
    wgpnn_fast.train(None, run, resume=True, epochs=3, progress=False)
    assert [json.loads(line)["epoch"] for line in (run / "log.jsonl").read_text().splitlines()] == [1, 2, 3]
