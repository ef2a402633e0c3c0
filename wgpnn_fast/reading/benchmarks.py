"""The published benchmarks: where they are, their checksums, the dates that their files leave out."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from wgpnn_fast.errors import InputError


@dataclass(frozen=True)
class Benchmark:
    url: str  # of the folder
    first_day: str | None  # times are hours from this day on; without it they are plain steps
    checksums: Mapping[str, str]  # SHA-256 by file name


RETRIES = 2  # of each file, after one second and after two more
_GITHUB = "https://raw.githubusercontent.com"
_RECURRENCY = f"{_GITHUB}/nec-research/recurrency_baseline_tkg/5f196393cf1bd7b8faa13a81ceaf1e7957319785"
_RE_NET = f"{_GITHUB}/INK-USC/RE-Net/a0e5f4732c5bb20d939f0f69e34fb9cf156ac1b2"

BENCHMARKS = {
    "ICEWS14": Benchmark(
        f"{_RECURRENCY}/data/ICEWS14/",
        "2014-01-01",
        {
            "entity2id.txt": "0251b09f1c2e56cdc5506f9d7f83e7a88d5d54c3df25609ae8ce4edb7fb3e573",
            "relation2id.txt": "32fcce0906d05205824f03e980981436a71a85feba72a817f5291e4afda9d04e",
            "stat.txt": "590d6632d8efd57bdd13dcab133dc0fcd848103f651766fe47ba4316a1db2547",
            "test.txt": "a72ddd5cc3c86105d48b76620a1c08223fcdc43ef57d1eb9e10b27fd05b471ab",
            "train.txt": "09d9ec8df4b779e9793229d240a79c762c5c6f7846b31ee5f2522413a6595d57",
            "valid.txt": "bb9462c02b6fb56f15822692ab9f80d782d6c2cc89e5ed7a83bae2c6022cab66",
        },
    ),
    "ICEWS18": Benchmark(
        f"{_RE_NET}/data/ICEWS18/",
        "2018-01-01",
        {
            "entity2id.txt": "7d247def04f9e0a70b986da665fce498ef2057779842dd83af1df3df5c5e6d74",
            "relation2id.txt": "6099be14a4bb517019146818704858af040843df4caa77b816552223330dcb49",
            "stat.txt": "0f198e1b76c90bf39428bdd9eb41fe3c84ef287f93f9934d478cf068b0794690",
            "test.txt": "a00d46f993557cf78a8823b0c3a7b3b135f40ffa74150ee8f795794e2b536e33",
            "train.txt": "019cfba096e15abae04e8d8d6f4dbeda2add15f53826681702f25298a9fbc7bf",
            "valid.txt": "aa9966e928768ad3a9fd28c7fe2c078458ec1caa523fc0ddf9d0a38ece349c50",
        },
    ),
    "YAGO": Benchmark(
        f"{_RE_NET}/data/YAGO/",
        None,
        {
            "entity2id.txt": "3a5482d19f80b3936ca735ea105db799f5c500b170c57f7a59f0ea2650231789",
            "relation2id.txt": "83e460205fa11720980c814aa99d70b4ec42ff9571f7ce9915390e262fc8dc34",
            "stat.txt": "49cf9bb1e0340938ab7da557e7c50168d05a8ecdf1207c9425cb1b041f903eed",
            "test.txt": "9b2c808c89f9045ddbc92983b84e88333fa1ce695abacd4f2531d47d9df5248a",
            "train.txt": "31f78c30627ffe143940a5dadf06562602944e58f1c766481e894a366561f7ec",
            "valid.txt": "c99d9d520264a9f0f8ef5774436f0d3941fbb3637181b6f2ad0dd665da9d2bb2",
        },
    ),
}


def recognise(folder: Path) -> Benchmark | None:
    """The benchmark with which a folder shares its entities or a file of facts, whatever it is called."""
    for name in ("entity2id.txt", "test.txt", "train.txt"):
        if (folder / name).is_file():
            with (folder / name).open("rb") as file:
                checksum = hashlib.file_digest(file, "sha256").hexdigest()
            for benchmark in BENCHMARKS.values():
                if benchmark.checksums.get(name) == checksum:
                    return benchmark
    return None


def benchmark_folder(name: str) -> Path:
    """Its folder under WGPNN_DATA, or else in the user's cache, where it is downloaded once."""
    root = os.path.expanduser(os.environ.get("WGPNN_DATA", ""))  # noqa: PTH111 (an unset folder stays empty)
    if root and (Path(root, name) / "train.txt").is_file():
        return Path(root, name)

    import pooch

    benchmark = BENCHMARKS[name]
    folder = Path(pooch.os_cache("wgpnn-fast"), name)
    files = pooch.create(
        path=folder, base_url=benchmark.url, registry=dict(benchmark.checksums), retry_if_failed=RETRIES
    )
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
