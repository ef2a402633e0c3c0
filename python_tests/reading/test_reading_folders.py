import hashlib
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pooch
import pytest

from wgpnn_fast.errors import InputError
from wgpnn_fast.reading.benchmarks import BENCHMARKS, Benchmark
from wgpnn_fast.reading.read import read_events


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "published"
    folder.mkdir()
    for name, days in {"train": range(9), "valid": range(9, 11), "test": range(11, 14)}.items():
        (folder / f"{name}.txt").write_bytes(
            "".join(f"2  \t1\t0\t{24 * day}\t-1\r\n" for day in days).encode()
        )
    return folder


def sizes(events):
    return [len(events.part(name)) for name in ("train", "valid", "test")]


def test_ids_and_names_are_as_published(folder):
    events = read_events(folder)
    assert (events.entities, events.relations, sizes(events)) == (("0", "1", "2"), ("0", "1"), [9, 2, 3])
    assert (events.facts[1].tolist(), events.axis.label(1)) == ([2, 1, 0, 1], 24)
    (folder / "entity2id.txt").write_text("<C>\t2\t1913-##-##\nnan\t0\nB b\t1\n")
    (folder / "stat.txt").write_text("3\t4\t0")
    events = read_events(folder)
    assert (events.entities, len(events.relations)) == (("nan", "B b", "<C>"), 4)


def test_without_a_validation_file_the_test_part_stays(folder):
    (folder / "valid.txt").unlink()
    assert sizes(read_events(folder)) == [8, 1, 3]


def test_a_folder_of_names_and_dates(tmp_path):
    for name, days in {"train": [1, 2], "valid": [3, 4, 5], "test": [6]}.items():
        (tmp_path / f"{name}.txt").write_text("".join(f"A a\tr\tB\t2021-03-0{day}\n" for day in days))
    events = read_events(tmp_path)
    assert (events.entities, events.last, sizes(events)) == (("A a", "B"), "2021-03-06", [2, 3, 1])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("test.txt", "0 0 0 300\n\n0 0 x 300\n", "test.txt, row 3"),
        ("test.txt", "0 -1 0 300\n", "test.txt, row 1"),
        ("test.txt", "0 0 0 24\n", "overlap in time"),
        ("test.txt", "99999999999 0 0 300\n", "entities, and the limit"),
        ("entity2id.txt", "A\t0\n", "no name for the id 2"),
        ("entity2id.txt", "A\t0\nB\t0\n", "row 2"),
        ("stat.txt", "many", "stat.txt must start"),
    ],
)
def test_a_faulty_folder_names_the_cause(folder, name, text, message):
    (folder / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_events(folder)


def test_a_folder_needs_no_table_library(folder):
    code = "import sys; from wgpnn_fast.reading.read import read_events; read_events(sys.argv[1]); "
    code += "print(*{'duckdb', 'pandas', 'pooch', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code, folder], text=True).strip() == ""


@pytest.fixture
def server(folder, tmp_path, monkeypatch):
    """Serves the folder on loopback as the benchmark TOY."""
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    checksums = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir()}
    url = f"http://127.0.0.1:{server.server_port}/"
    monkeypatch.setitem(BENCHMARKS, "TOY", Benchmark(url, "2021-03-01", checksums))
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setattr(pooch.core.time, "sleep", lambda seconds: None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("WGPNN_DATA", raising=False)
    yield server
    server.shutdown()
    server.server_close()


def test_a_benchmark_is_downloaded_once(server, folder):
    assert read_events("TOY").last == "2021-03-14"
    (folder / "train.txt").unlink()
    assert sizes(read_events("toy")) == [9, 2, 3]


def test_a_download_is_tried_again(server, monkeypatch):
    serve, asked = SimpleHTTPRequestHandler.do_GET, []

    def fail_twice(handler):
        asked.append(handler.path)
        handler.send_error(503) if asked.count(handler.path) < 3 else serve(handler)

    monkeypatch.setattr(SimpleHTTPRequestHandler, "do_GET", fail_twice)
    assert sizes(read_events("TOY")) == [9, 2, 3]
    assert asked.count("/train.txt") == 3


def test_a_failed_download_is_refused_and_not_kept(server, folder, tmp_path):
    (folder / "train.txt").write_text("0 0 0 0\n")
    with pytest.raises(InputError, match="wrong checksum"):
        read_events("TOY")
    assert not (tmp_path / "cache" / "TOY" / "train.txt").exists()
    (folder / "train.txt").unlink()
    with pytest.raises(InputError, match="(?s)could not be downloaded.*WGPNN_DATA"):
        read_events("TOY")


def test_the_data_folder_comes_before_a_download(server, folder, tmp_path, monkeypatch):
    folder.rename(tmp_path / "TOY")
    monkeypatch.setenv("WGPNN_DATA", str(tmp_path))
    assert sizes(read_events("TOY")) == [9, 2, 3]


@pytest.mark.parametrize(
    ("name", "counts", "parts", "times"),
    [
        ("ICEWS14", (7128, 230), [74_845, 8514, 7371], ("2014-01-01", "2014-12-31")),
        ("ICEWS18", (23_033, 256), [373_018, 45_995, 49_545], ("2018-01-01", "2018-10-31")),
        ("YAGO", (10_623, 10), [161_540, 19_523, 20_026], (0, 188)),
    ],
)
def test_published_benchmarks(data_dir, name, counts, parts, times):
    events = read_events(data_dir / name)
    assert (len(events.entities), len(events.relations)) == counts
    assert (sizes(events), (events.first, events.last)) == (parts, times)
    for file, checksum in BENCHMARKS[name].checksums.items():
        assert hashlib.sha256((data_dir / name / file).read_bytes()).hexdigest() == checksum
