"""Finds a benchmark by its name."""

import os
from pathlib import Path

from wgpnn_fast.data.reading.catalogue import BENCHMARKS
from wgpnn_fast.errors import InputError


def benchmark_folder(name: str) -> Path:
    """Its folder under WGPNN_DATA, or else in the user's cache, where it is downloaded once."""
    root = os.environ.get("WGPNN_DATA")
    if root and (Path(root, name) / "train.txt").is_file():
        return Path(root, name)

    import pooch

    benchmark = BENCHMARKS[name]
    folder = Path(pooch.os_cache("wgpnn-fast"), name)
    files = pooch.create(path=folder, base_url=benchmark.url, registry=dict(benchmark.checksums))
    advice = (
        f"Try again, or put its files in a folder named {name} and set WGPNN_DATA to that folder's parent."
    )
    for file in benchmark.checksums:
        try:
            files.fetch(file)
        except OSError as error:
            raise InputError(
                f"{name} could not be downloaded from {benchmark.url}: {error}\n{advice}"
            ) from None
        except ValueError:
            raise InputError(f"The download of {name}/{file} has the wrong checksum. {advice}") from None
    return folder
