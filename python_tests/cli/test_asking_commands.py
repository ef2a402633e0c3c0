"""`wgpnn names`, and the flags of `wgpnn forecast` for relations and batches."""

import csv
import io

import pytest
from trade_run import LAST_DAY

MILL = ("--subject", "Mill", "--relation", "sells to")


def test_names_are_found_with_their_counts(wgpnn, shared_run, table):
    everything = wgpnn("names", shared_run, "--json").json()
    assert {name["name"]: name["events"] for name in everything["relations"]} == dict(
        table["relation"].value_counts()
    )
    counts = [name["events"] for name in everything["entities"]]
    assert len(counts) == 26 and counts == sorted(counts, reverse=True)
    assert wgpnn("names", shared_run, "BAK", "--json").json()["entities"] == [
        {
            "name": "Baker",
            "events": 96,
            "as_subject": 0,
            "as_object": 96,
            "first": "2020-01-02",
            "last": LAST_DAY,
        }
    ]
    assert "Côte, d'Or" in wgpnn("names", shared_run, "or", "cote").out
    assert "These are the closest.\nentity" in wgpnn("names", shared_run, "Bakre").out
    assert "24 more" in wgpnn("names", shared_run, "--top", 2).out


def test_a_pair_gets_its_relations(wgpnn, shared_run):
    pair = ("forecast", shared_run, "--subject", "Mill", "--object", "Baker")
    assert wgpnn(*pair, "--json").json()["candidates"][0]["relation"] == "sells to"
    assert wgpnn(*pair).out.splitlines()[3].startswith("sells to")


def test_relations_are_repeated_or_matched(wgpnn, shared_run, table):
    ships = sorted(name for name in set(table["relation"]) if name.startswith("ships"))
    command = ("forecast", shared_run, "--subject", "nan", "--json")
    listed = wgpnn(*command, "--relation", ships[0], "--relation", ships[1]).json()
    assert sorted(listed["relation"]) == ships
    assert wgpnn(*command, "--relation-pattern", "^SHIPS").json() == listed
    refusal = wgpnn(*command, "--relation-pattern", "*ships")
    assert refusal.status == 2 and "not a regular expression" in refusal.err


def test_every_subject_gets_its_new_answers(wgpnn, shared_run, table):
    printed = wgpnn("forecast", shared_run, "--every-subject", "--new", "--top", 1).out
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert len(rows) == table["subject"].nunique()
    assert all(row["past_events"] == "0" and row["support"] for row in rows)


def test_a_file_keeps_its_columns_and_reports_what_is_skipped(wgpnn, shared_run, tmp_path):
    queries = tmp_path / "queries.csv"
    queries.write_text('Case ID,Subject,Candidates\n007,Mill,"nan, Baker"\n008,Nobody,\n009,Mill,Noone\n')
    command = ("forecast", shared_run, "--queries", queries, "--relation", "sells to", "--skip-unknown")
    outcome = wgpnn(*command)
    rows = list(csv.DictReader(io.StringIO(outcome.out)))
    assert [(row["Case ID"], row["entity"]) for row in rows] == [("007", "Baker"), ("007", "nan")]
    assert '"Nobody"' in outcome.err and '"Noone"' in outcome.err
    result = wgpnn(*command, "--json").json()
    assert [row["query"] for row in result["skipped"]] == [2, 3]
    assert result["forecasts"][0]["columns"] == {"Case ID": "007"}


@pytest.mark.parametrize(("flag", "name"), [("--out", "mine.csv"), ("--plot", "mine.svg")])
def test_only_overwrite_replaces_a_file_of_the_users(wgpnn, shared_run, tmp_path, flag, name):
    path = tmp_path / name
    path.write_text("mine")
    command = ("forecast", shared_run, *MILL, flag, path)
    assert (wgpnn(*command).status, path.read_text()) == (2, "mine")
    assert wgpnn(*command, "--overwrite").status == wgpnn(*command).status == 0
    assert "Baker" in path.read_text(encoding="utf-8")


def test_other_columns_keep_their_numbers_and_hold_no_formula(wgpnn, shared_run, tmp_path):
    queries = tmp_path / "queries.csv"
    queries.write_text("subject,=1+1,balance,version,units\nMill,=A1,-5.50,1.10,3\nMill,x,2,2,\n")
    printed = wgpnn("forecast", shared_run, "--queries", queries, "--relation", "sells to", "--top", 1).out
    assert [row[-4:] for row in csv.reader(io.StringIO(printed))] == [
        ["'=1+1", "balance", "version", "units"],
        ["'=A1", "-5.5", "1.10", "3"],
        ["x", "2.0", "2", ""],
    ]
