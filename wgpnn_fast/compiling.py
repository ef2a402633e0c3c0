"""Gives Numba's cache a folder that can be written, and says when Numba compiles.

`njit(cache=True)` looks for that folder as it decorates. So a package with such functions imports this module
in its `__init__`.
"""

import atexit
import logging
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numba
from numba.core import config, event

# The other packages' functions compile in a second or two.
_SLOW_PACKAGES = ("wgpnn_fast.history.", "wgpnn_fast.models.")
_wanted = ContextVar("announce_compiling", default=True)


@contextmanager
def announced(wanted: bool) -> Iterator[None]:
    token = _wanted.set(wanted)
    try:
        yield
    finally:
        _wanted.reset(token)


class _Announcer(event.Listener):
    """Numba calls it only for a function that is not in the cache."""

    said = False

    def on_start(self, started: event.Event) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith(_SLOW_PACKAGES):
            self.said = True
            if _wanted.get():
                logging.getLogger("wgpnn_fast").warning(
                    "Compiling with Numba, which can take a minute. Later runs reuse the result."
                )

    def on_end(self, ended: event.Event) -> None:
        pass


def private_folder() -> Path:
    """A temporary folder that only this user can write, since Numba runs what it finds in its cache."""
    folder = Path(tempfile.gettempdir(), f"wgpnn-fast-{os.getuid()}")
    if not os.path.lexists(folder):
        folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid == os.getuid() and found.st_mode == stat.S_IFDIR | 0o700:
        return folder
    folder = Path(tempfile.mkdtemp(prefix="wgpnn-fast-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _settle_cache() -> None:
    try:
        numba.njit(cache=True)(lambda: None)
    except RuntimeError:  # NUMBA_CACHE_DIR, the package's folder and the user's cache all refuse
        os.environ["NUMBA_CACHE_DIR"] = str(private_folder())
        config.reload_config()


_settle_cache()
event.register("numba:compile", _Announcer())
