import os
from pathlib import Path

import pytest
from hypothesis import settings

# Tests run side by side, and OpenMP threads that share a core wait for each other by spinning.
os.environ["OMP_NUM_THREADS"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("WGPNN_DATA"):
        pytest.skip("WGPNN_DATA does not name a folder with the real data")
    return Path(os.environ["WGPNN_DATA"]).resolve()
