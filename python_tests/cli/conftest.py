import json
from typing import NamedTuple

import pytest
from trade_run import own_run, shared_run, table  # noqa: F401

from wgpnn_fast.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


@pytest.fixture
def wgpnn(capsys):
    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def events_csv(table, tmp_path):  # noqa: F811
    table.to_csv(tmp_path / "events.csv", index=False)
    return tmp_path / "events.csv"
