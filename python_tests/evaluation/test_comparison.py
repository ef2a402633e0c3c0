import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from counting_model import Counts
from trainer_kit import small_events

import wgpnn_fast
from wgpnn_fast.evaluation import comparison, comparison_table
from wgpnn_fast.evaluation.comparison import paired_bootstrap
from wgpnn_fast.events.events import Split

QUICK = {"model": Counts, "progress": False, "threads": 1}
NOTE = r"\input{x} 5% <b>|*a*"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Two groups of two seeds, interleaved. The second group is far noisier."""
    folder = tmp_path_factory.mktemp("runs")
    for seed in (0, 1):
        wgpnn_fast.train(small_events(), folder / f"{seed}a", seed=seed, noise=0.3, **QUICK)
        other = {"noise": 9, "note": NOTE, "checkpoint_every": 5 + seed}
        wgpnn_fast.train(small_events(), folder / f"{seed}b", seed=seed, **other, **QUICK)
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def result(runs):
    return wgpnn_fast.compare(runs, models=[Counts], since=small_events().axis.label(18))


def test_groups_have_the_mean_and_spread_of_their_evaluations(runs, result):
    alone = [wgpnn_fast.load(run, model=Counts).evaluate(since=result["protocol"]["from"]) for run in runs]
    good, noisy = result["groups"]
    assert (good["name"], noisy["name"]) == ("Counts noise=0.3 note=", f"Counts noise=9.0 note={NOTE}")
    for group, (first, second) in ((good, alone[::2]), (noisy, alone[1::2])):
        assert [run["seed"] for run in group["runs"]] == [0, 1]
        for key in ("mrr", "hits@3", "log_loss"):
            assert group[key] == pytest.approx((first[key] + second[key]) / 2)
            assert group["sd"][key] == pytest.approx(abs(first[key] - second[key]) / 2**0.5)
    assert result["baseline"]["mrr"] == alone[0]["baseline"]["mrr"]
    gain = noisy["difference"]
    assert good["difference"] is None and gain["mrr"] == pytest.approx(noisy["mrr"] - good["mrr"])
    assert gain["low"] < gain["mrr"] < gain["high"] < 0 and gain["p"] < 0.001


def test_the_interval_holds_the_truth_95_times_in_100(monkeypatch):
    """The facts of a step share most of their luck, so an interval over facts would be too narrow."""
    monkeypatch.setattr(comparison, "RESAMPLES", 400)
    random, held = np.random.default_rng(0), []
    for _ in range(400):
        sizes = random.integers(20, 200, 80)
        found = paired_bootstrap(sizes * random.normal(0.01, 0.05, 80), sizes)
        held.append(found["low"] < 0.01 < found["high"])
    assert 0.92 < np.mean(held) < 0.975


def test_known_bootstraps():
    sizes = np.array([1, 3])
    assert paired_bootstrap(np.zeros(2), sizes) == {"mrr": 0, "low": 0, "high": 0, "p": 1}
    # A quarter of the draws take only the first step, and lie below zero.
    expected = {"mrr": 0.5, "low": -1, "high": 1, "p": 0.5}
    assert paired_bootstrap(np.array([-1.0, 3.0]), sizes) == pytest.approx(expected, abs=0.03)
    assert paired_bootstrap(np.array([1.0]), sizes[1:]) == {
        "mrr": 1 / 3,
        "low": None,
        "high": None,
        "p": None,
    }


def test_every_format_holds_the_same_table_and_keeps_text_as_text(result, tmp_path):
    noisy = result["groups"][1]
    mean, spread = f"{100 * noisy['mrr']:.2f}", f"{100 * noisy['sd']['mrr']:.2f}"
    for suffix in comparison_table.SUFFIXES * 2:  # each may replace itself
        comparison_table.write_comparison(result, tmp_path / f"table{suffix}")
    text, markdown, latex = ((tmp_path / f"table.{end}").read_text("utf-8") for end in ("txt", "md", "tex"))
    assert NOTE in text and f"{mean} ± {spread}" in text
    assert rf"note=\\input{{x}} 5% \<b\>\|\*a\* | 2 | {mean} ± {spread} |" in markdown
    escaped = r"\textbackslash{}input\{x\} 5\% \textless{}b\textgreater{}\textbar{}*a*"
    assert rf"{escaped} & 2 & {mean} $\pm$ {spread} &" in latex
    assert all(line.isascii() for line in latex.splitlines() if not line.startswith("%"))
    for frame in (pd.read_csv(tmp_path / "table.csv"), pd.read_parquet(tmp_path / "table.parquet")):
        assert frame["runs"].tolist() == [2, 2, 0]
        assert frame.loc[1, ["mrr", "difference_low"]].tolist() == pytest.approx(
            [noisy["mrr"], noisy["difference"]["low"]]
        )


def test_the_command_warns_of_few_steps_and_of_a_shared_seed(wgpnn, runs, tmp_path):
    copy, out = shutil.copytree(runs[0], tmp_path / "copy"), tmp_path / "table.md"
    out.write_text("mine")
    assert "--overwrite" in wgpnn("compare", runs[0], copy, "--out", out, status=2)
    text = " ".join(wgpnn("compare", runs[0], copy, "--out", out, "--overwrite").split())
    assert (
        "share a seed" in text and "too few to trust" in text and "| Counts | 2 |" in out.read_text("utf-8")
    )
    assert "named 2 times" in wgpnn("compare", runs[0], f"{runs[0]}/", status=2)
    with pytest.raises(wgpnn_fast.InputError, match="own class Counts"):
        wgpnn_fast.compare(runs)


def test_different_data_is_refused(wgpnn, runs, tmp_path):
    events = small_events()
    wgpnn_fast.train(events.select(slice(1, None)), tmp_path / "fewer", **QUICK)
    assert "hold different data" in wgpnn("compare", runs[0], tmp_path / "fewer", status=2)

    wgpnn_fast.train(replace(events, split=Split(20, 28, 30)), tmp_path / "later", noise=0.3, **QUICK)
    start = events.axis.label(28)
    assert f"Pass --from {start} for" in wgpnn("compare", runs[0], tmp_path / "later", status=2)
    found = wgpnn("compare", runs[0], tmp_path / "later", "--from", start, "--json")
    assert found["groups"][1]["name"] == f"Counts learned_until={events.axis.label(20)}"
    assert found["groups"][1]["difference"]["mrr"] == 0
