import json
import sys

import pytest

from wgpnn_fast.cli import main


@pytest.fixture
def wgpnn(capsys, monkeypatch):
    """Runs a command on runs of `Counts`. Gives its text or JSON, or with `status=2` its message."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments, status=0):
        capsys.readouterr()
        found = main([*map(str, arguments), "--model", "counting_model:Counts", "--threads", "1"])
        out, err = capsys.readouterr()
        assert found == status, err
        if status:
            return err
        return json.loads(out, parse_constant=pytest.fail) if "--json" in arguments else out

    return run
