"""A generated table with awkward names, and a run trained on it, for tests of the user's interfaces."""

import shutil

import pandas as pd
import pytest

import wgpnn_fast
from wgpnn_fast.events.synthetic import generate

AWKWARD = ("=SUM(A1)", "_$5 to $9^{", "0042", "nan", "Côte, d'Or", "<b>&amp;</b>", "red\x1b[31m", "-minus")
QUICK = {"dim": 16, "epochs": 2, "threads": 1, "progress": False}
# Every day, Mill sells to Baker on four days in five and else to the first awkward name.
MILL = {"subject": "Mill", "relation": "sells to"}
LAST_DAY, NEXT_DAY = "2020-04-29", "2020-04-30"


def trade_table():
    events = generate(entities=24, relations=2, pairs=40, steps=120, rates=(0.1, 0.8)).events
    names = AWKWARD + events.entities[len(AWKWARD) :]
    rows = [
        (names[s], events.relations[p], names[o], events.axis.label(t))
        for s, p, o, t in events.facts.tolist()
    ]
    rows += [("Mill", "sells to", "Baker" if t % 5 else AWKWARD[0], events.axis.label(t)) for t in range(120)]
    return pd.DataFrame(rows, columns=["subject", "relation", "object", "time"])


@pytest.fixture(scope="session")
def table():
    return trade_table()


@pytest.fixture(scope="session")
def shared_run(tmp_path_factory, table):
    """Trained once, whichever folder's tests ask first. No test may change it."""
    path = tmp_path_factory.getbasetemp() / "trade-run"
    wgpnn_fast.train(table, out=path, resume=True, **QUICK)
    return path


@pytest.fixture
def own_run(shared_run, tmp_path):
    return shutil.copytree(shared_run, tmp_path / "run")


def contents(folder):
    return {
        path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "lock" not in path.name
    }
