"""The lock and the atomic writes that a folder needs to survive `kill -9` and a power cut."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from safetensors import SafetensorError

from wgpnn_fast.errors import InputError, RunError
from wgpnn_fast.output.files import replacing

LOCK = ".lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the folder's only writer, making it if need be. The kernel frees the lock when its process dies."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / LOCK, timeout=0)
        lock.acquire()
    except Timeout:
        raise InputError(
            f"{folder} is locked: another process is writing to it. Wait for it to end."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Report a failed write, such as one to a full disk, as a `RunError`."""
    try:
        yield
    except (OSError, SafetensorError) as error:
        raise RunError(
            f"Cannot write to {folder}: {error}. What was saved before is kept. "
            "Free some disk space or mend the cause, then go on with --resume or repeat the command."
        ) from error


def replace_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
