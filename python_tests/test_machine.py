"""The default number of threads."""

import math

import pytest

from wgpnn_fast import machine


@pytest.mark.parametrize(
    ("quota", "ranks", "environment", "expected"),
    [
        (math.inf, 1, {}, 32),
        (math.inf, 3, {}, 10),
        (1.5, 1, {}, 2),
        (1.5, 4, {}, 1),
        (math.inf, 1, {"OMP_NUM_THREADS": "1"}, 1),
        (math.inf, 2, {"OMP_NUM_THREADS": "1", "TORCHELASTIC_RUN_ID": "none"}, 16),
    ],
)
def test_it_follows_the_affinity_the_quota_and_the_user(quota, ranks, environment, expected, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(32, 64)), raising=False)
    monkeypatch.setattr(machine, "cpu_quota", lambda: quota)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert machine.default_threads(ranks) == expected
