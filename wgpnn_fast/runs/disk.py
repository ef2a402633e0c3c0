"""The lock and the atomic writes that a folder needs to survive `kill -9` and a power cut."""

import errno
import fcntl
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from safetensors import SafetensorError

from wgpnn_fast.errors import InputError, RunError
from wgpnn_fast.output.files import UNSUPPORTED, replacing

LOCK = ".lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the folder's only writer, making it if need be. The kernel frees the lock when its process dies."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / LOCK).open("a")
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    with lock:
        try:
            fcntl.flock(lock.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"{folder} is locked: another process is writing to it. Wait for it to end."
            ) from None
        except OSError as error:
            if error.errno not in (*UNSUPPORTED, errno.ENOLCK):
                raise InputError(f"Cannot lock {folder}: {error.strerror}.") from error
            text = f"The file system of {folder} has no locks. Let only one command at a time write to it."
            warnings.warn(text, stacklevel=1)
        try:
            yield
        finally:
            with suppress(OSError):  # closing is not enough while a forked child has the file
                fcntl.flock(lock.fileno(), fcntl.LOCK_UN)


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Report a failed write, such as one to a full disk, as a `RunError`."""
    try:
        yield
    except (OSError, SafetensorError) as error:
        raise RunError(
            f"Cannot write to {folder}: {error}. What was saved before is kept. "
            "Free some disk space or mend the cause, then try again."
        ) from error


def replace_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
