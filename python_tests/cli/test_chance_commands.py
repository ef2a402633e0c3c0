"""`wgpnn chance`, `watch` and `surprises`."""

import io

import pandas as pd
import pytest
from trade_run import AWKWARD, LAST_DAY, NEXT_DAY

import wgpnn_fast

BAKER = ("--subject", "Mill", "--relation", "sells to", "--object", "Baker")
WEEK = ("--at", NEXT_DAY, "--until", "2020-05-06")
ANSWERS = ["chance", "expected_steps", "usual_chance", "next_early", "next_median", "next_late"]


def test_one_chance_comes_with_its_past_and_a_plot(wgpnn, shared_run, tmp_path):
    answer = wgpnn("chance", shared_run, *BAKER, *WEEK, "--plot", tmp_path / "a.png", "--json").json()
    row = {"subject": "Mill", "relation": "sells to", "object": "Baker", "time": NEXT_DAY, "until": WEEK[-1]}
    expected = wgpnn_fast.load(shared_run).chance(row).loc[0, ANSWERS].tolist()
    assert [answer[name] for name in ANSWERS] == expected
    assert (answer["past_steps"], answer["history_steps"], answer["last_seen"]) == (96, 120, LAST_DAY)
    assert [event["time"] for event in answer["support"]] == [LAST_DAY, "2020-04-28", "2020-04-27"]
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    text = wgpnn("chance", shared_run, *BAKER, *WEEK).out
    assert (
        "in 96 of 120 days" in text
        and f"80% range     {answer['next_early']} to {answer['next_late']}" in text
    )


def test_what_never_happened_is_later_than_the_curve_goes(wgpnn, shared_run):
    text = wgpnn("chance", shared_run, *BAKER[:-1], AWKWARD[6]).out
    assert "never happened before" in text and "later than 2020-06" in text
    assert "\x1b" not in text and "red\\x1b[31m" in text


def test_support_is_from_before_the_cut_off(wgpnn, shared_run):
    flags = "--subject", "Mill", "--subject", "nan", "--relation-pattern", "SELL", "--as-of", "2020-04-20"
    answer = wgpnn("chance", shared_run, *flags, *WEEK, "--json").json()
    assert (set(answer["subject"]), answer["relation"], answer["object"]) == (
        {"Mill", "nan"},
        "sells to",
        None,
    )
    assert (answer["past_steps"], answer["support"][0]["time"]) == (110, "2020-04-19")


def test_a_file_of_questions_takes_the_flags_for_its_gaps(wgpnn, shared_run, tmp_path):
    (tmp_path / "rows.csv").write_text(
        "subject,object,until,id\nMill,Baker,,7\nMill,,2020-05-01,8\nMil,,,9\n"
    )
    command = "chance", shared_run, "--queries", tmp_path / "rows.csv", *BAKER[2:4], *WEEK, "--skip-unknown"
    assert "rows.csv, row 4" in wgpnn(*command[:-1]).err
    printed, result = pd.read_csv(io.StringIO(wgpnn(*command).out)), wgpnn(*command, "--json").json()
    assert printed["until"].tolist() == ["2020-05-06", "2020-05-01", "2020-05-06"]
    assert [(row["id"], row["chance"] is None) for row in result["chances"]] == [(7, 0), (8, 0), (9, 1)]
    assert "Wrote 3 chances" in wgpnn(*command, "--out", tmp_path / "out.parquet").out
    assert pd.read_parquet(tmp_path / "out.parquet")["chance"][0] == pytest.approx(printed["chance"][0])


@pytest.mark.parametrize(
    ("command", "period"), [("watch", WEEK), ("surprises", ("--at", "2020-04-23", "--until", LAST_DAY))]
)
def test_a_list_is_the_same_as_text_as_json_and_in_python(wgpnn, shared_run, tmp_path, command, period):
    frame = getattr(wgpnn_fast.load(shared_run), command)(*period[1::2], 6)
    files = "--out", tmp_path / "a.csv", "--plot", tmp_path / "a.svg"
    facts = wgpnn(command, shared_run, *period, "--top", 6, *files, "--json").json()["facts"]
    columns = ["subject", "relation", "object", "chance"]
    assert [[fact[name] for name in columns] for fact in facts] == frame[columns].to_numpy().tolist()
    assert len(pd.read_csv(tmp_path / "a.csv")) == 6 and "usual" in (tmp_path / "a.svg").read_text("utf-8")
    rows = [
        line for line in wgpnn(command, shared_run, *period, "--top", 6).out.split("\n") if line[:1].isdigit()
    ]
    assert [row.split()[0] for row in rows] == [str(fact["rank"]) for fact in facts]
