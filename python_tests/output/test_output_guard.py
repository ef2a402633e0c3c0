"""A result replaces an earlier result, and nothing of the user's."""

import csv
import errno
import os
import resource
import signal
from datetime import date
from xml.etree import ElementTree

import duckdb
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image

from wgpnn_fast import InputError
from wgpnn_fast.output.files import PLOT_SUFFIXES, TABLE_SUFFIXES, check_output, write_text, writing_output
from wgpnn_fast.output.tables import write_table

TEXTS = (".html", ".md", ".tex", ".txt")
EVERY_KIND = (*TABLE_SUFFIXES, *PLOT_SUFFIXES, *TEXTS)
EVENTS = pd.DataFrame({"subject": ["a"], "relation": ["r"], "object": ["b"], "time": [3]})
RANKS = EVENTS.assign(direction="object", steps_ahead=1, rank=1.0, raw_rank=1.0, probability=0.5)


def write(path, number=1, overwrite=False):
    if path.suffix in TABLE_SUFFIXES:
        write_table(RANKS.assign(**{'my "own",\ncolumn': number}), path, overwrite)
    elif path.suffix in PLOT_SUFFIXES:
        with writing_output(path, PLOT_SUFFIXES, overwrite) as draft:
            Figure(figsize=(number, 1)).savefig(draft)
    else:
        write_text(f"result {number}\n", path, TEXTS, overwrite)


def assert_kept(path, cause="not a result"):
    before = path.read_bytes()
    with pytest.raises(InputError, match=f"{cause}.*--overwrite"):
        write(path, 2)
    assert path.read_bytes() == before
    write(path, 2, overwrite=True)
    assert path.read_bytes() != before


@pytest.mark.parametrize("suffix", EVERY_KIND)
def test_an_empty_file_and_an_earlier_result_are_replaced_and_stay_private(tmp_path, suffix):
    path = tmp_path / f"it's [1]*{suffix}"
    path.touch(0o600)
    write(path)
    first = path.read_bytes()
    write(path, 2)
    assert path.read_bytes() not in (first, b"")
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("suffix", EVERY_KIND)
def test_a_file_of_the_users_needs_overwrite(tmp_path, suffix):
    path = tmp_path / f"mine{suffix}"
    if suffix in PLOT_SUFFIXES:
        Figure().savefig(path)
    else:
        path.write_text("my notes")
    assert_kept(path)


@pytest.mark.parametrize(
    "save",
    [
        lambda path: RANKS.to_csv(path, index=False),
        lambda path: RANKS.to_csv(path, index=False, encoding="utf-8-sig"),
        lambda path: RANKS.to_csv(path, index=False, quoting=csv.QUOTE_NONNUMERIC),
        lambda path: EVENTS.assign(rank=1, probability=0.5, chance=0.5, direction="in").to_csv(
            path, index=False, encoding="utf-8-sig", quoting=csv.QUOTE_NONNUMERIC
        ),
    ],
    ids=["pandas", "Excel", "R", "similar columns"],
)
def test_a_table_that_looks_like_a_result_is_kept(tmp_path, save):
    save(tmp_path / "events.csv")
    assert_kept(tmp_path / "events.csv")


def test_only_our_own_parquet_is_replaced(tmp_path):
    RANKS.to_parquet(tmp_path / "pandas.parquet")
    assert_kept(tmp_path / "pandas.parquet")
    duckdb.from_df(EVENTS).write_parquet(str(tmp_path / "events.parquet"))
    assert_kept(tmp_path / "events.parquet")
    duckdb.from_df(RANKS).write_parquet(str(tmp_path / "unmarked.parquet"))  # as version 0.1 did
    write(tmp_path / "unmarked.parquet")


@pytest.mark.parametrize("edit", [lambda text: text + "My remark.\n", lambda text: "My paper.\n" + text])
def test_a_result_that_the_user_wrote_in_is_kept(tmp_path, edit):
    path = tmp_path / "table.tex"
    write(path)
    path.write_text(edit(path.read_text()))
    assert_kept(path)


def test_a_sealed_plot_is_still_well_formed(tmp_path):
    for suffix in PLOT_SUFFIXES:
        write(tmp_path / f"plot{suffix}")
    Image.open(tmp_path / "plot.png").verify()
    ElementTree.parse(tmp_path / "plot.svg")
    pdf = (tmp_path / "plot.pdf").read_bytes()
    keyword, offset, end = pdf.splitlines()[-3:]
    assert (keyword, end) == (b"startxref", b"%%EOF") and pdf[int(offset) :].startswith(b"xref")


def test_a_file_in_a_run_folder_is_kept_also_behind_a_link(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "manifest.json").write_text('{\n "format": "wgpnn-run"}')
    write(tmp_path / "run" / "ranks.csv")
    (tmp_path / "link.csv").symlink_to(tmp_path / "run" / "ranks.csv")
    assert_kept(tmp_path / "link.csv", "inside the run folder")
    assert (tmp_path / "link.csv").is_symlink()


def test_a_result_that_is_also_the_input_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_table(RANKS, "~/ranks.csv")
    with pytest.raises(InputError, match="input"):
        check_output(tmp_path / "ranks.csv", TABLE_SUFFIXES, inputs=[None, RANKS, "~/ranks.csv"])


@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
def test_a_write_that_runs_out_of_room_names_the_file_and_keeps_it(tmp_path, suffix):
    path = tmp_path / f"ranks{suffix}"
    write(path)
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, limits[1]))
    try:
        with pytest.raises(OSError, match=f"Cannot write {path}: File too large"):
            write(path, 2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("code", "written"), [(errno.EINVAL, True), (errno.EIO, False)])
def test_a_file_system_may_lack_fsync_but_not_fail_it(tmp_path, monkeypatch, code, written):
    def fsync(descriptor):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fsync)
    if written:
        write(tmp_path / "ranks.csv")
    else:
        with pytest.raises(OSError, match="Cannot write"):
            write(tmp_path / "ranks.csv")
    assert (tmp_path / "ranks.csv").exists() == written


def test_the_users_own_columns_of_any_name_and_type_are_written_as_text(tmp_path):
    own = {"=name": pd.Categorical(["=1", "a", None]), 7: [date(2020, 1, 1), 2.5, None]}
    table = pd.concat([RANKS] * 3, ignore_index=True).join(pd.DataFrame(own))
    for name in ("table.csv", "table.parquet") * 2:
        write_table(table, tmp_path / name)
    header, first, *_ = csv.reader((tmp_path / "table.csv").read_text("utf-8-sig").splitlines())
    assert (header[-2:], first[-2:]) == (["'=name", "7"], ["'=1", "2020-01-01"])
    stored = pd.read_parquet(tmp_path / "table.parquet")
    assert stored["7"].dropna().tolist() == ["2020-01-01", "2.5"] and stored["=name"][0] == "=1"
