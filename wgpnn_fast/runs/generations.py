"""Writing a run: new files beside the old, then one manifest that commits them. Hold the lock throughout."""

import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from wgpnn_fast.errors import InputError
from wgpnn_fast.output.files import DRAFT_PREFIX, sync
from wgpnn_fast.runs.disk import replace_text, writing
from wgpnn_fast.runs.manifest import (
    MANIFEST,
    PREVIOUS_MANIFEST,
    STATE,
    STATE_FILE,
    ForeignManifest,
    Manifest,
    StoredFile,
    read_manifest,
)

LOG = "log.jsonl"


def store(run: Path, generation: int, name: str, write: Callable[[Path], object]) -> StoredFile:
    """Write one file of a generation. Nothing reads it until a manifest names it."""
    path = run / STATE / f"{generation:06d}-{name}"
    with writing(run):
        path.parent.mkdir(exist_ok=True)
        write(path)
        # safetensors makes its files private; the folder's mode has the user's umask.
        with suppress(PermissionError):
            path.chmod(path.parent.stat().st_mode & 0o666)
        sync(path)
        return StoredFile.of(path)


def store_json(run: Path, generation: int, role: str, value: Any) -> StoredFile:
    return store(run, generation, f"{role}.json", lambda path: path.write_text(json.dumps(value), "utf-8"))


def commit(run: Path, manifest: Manifest) -> None:
    """Make this the current generation, keep the one before it, and delete the rest."""
    with writing(run):
        sync(run / STATE)
        if not manifest.log:
            (run / LOG).unlink(missing_ok=True)  # of a run that is being overwritten
        with suppress(InputError):  # no run yet, or a damaged one
            replace_text(run / PREVIOUS_MANIFEST, read_manifest(run).to_json())
        replace_text(run / MANIFEST, manifest.to_json())
    tidy(run, manifest)


def tidy(run: Path, manifest: Manifest) -> None:
    """Bring the log level with the committed manifest, and delete the files that no manifest names."""
    with writing(run):
        kept = {file.name for files in manifest.files.values() for file in files}
        with suppress(FileNotFoundError, ValueError):
            previous = (run / PREVIOUS_MANIFEST).read_text("utf-8")
            kept |= {match.group() for match in STATE_FILE.finditer(previous)}
        for path in list((run / STATE).iterdir()):
            # safetensors writes through a `.tmp` file, which a kill leaves behind.
            if path.name.startswith(".tmp") or (STATE_FILE.fullmatch(path.name) and path.name not in kept):
                path.unlink()
        for draft in list(run.glob(f"{DRAFT_PREFIX}*/{MANIFEST.removesuffix('.json')}*")):
            shutil.rmtree(draft.parent)
        _write_log(run / LOG, "".join(json.dumps(line) + "\n" for line in manifest.log).encode())


def last_generation(run: Path) -> int:
    """The highest generation that has a file, committed or not."""
    matches = (STATE_FILE.fullmatch(path.name) for path in run.glob(f"{STATE}/*"))
    return max((int(match["generation"]) for match in matches if match), default=0)


def holds_run(run: Path) -> bool:
    """Whether the folder has a run, whole or damaged. A start that was killed before its commit is none."""
    return (run / MANIFEST).exists() or (run / PREVIOUS_MANIFEST).exists() or last_generation(run) > 1


def check_target(run: Path, *, resume: bool, overwrite: bool) -> None:
    """Refuse to train into a folder if that would replace or mix with something unasked."""
    if resume and overwrite:
        raise InputError("--resume keeps a run and --overwrite replaces it. Pass one of them.")
    if holds_run(run):
        try:
            read_manifest(run)
        except ForeignManifest:
            raise
        except InputError:
            pass  # damage is reported by a resume, and ended by an overwrite
        if not resume and not overwrite:
            raise InputError(
                f"{run} already holds a run. Pass --resume to continue it, --overwrite to replace it, "
                "or another --out."
            )
    elif run.is_dir() and not overwrite:
        others = [path.name for path in run.iterdir() if path.name != STATE and not path.name.startswith(".")]
        if others:
            raise InputError(
                f"{run} is not a run folder, and is not empty: it has {min(others)}. "
                "Pass another --out, or --overwrite to put a run beside its files."
            )


def _write_log(path: Path, text: bytes) -> None:
    """Append what is missing, so that `tail -f` can follow the log."""
    written = path.read_bytes() if path.exists() else b""
    extends = text.startswith(written)
    with path.open("ab" if extends else "wb") as file:
        file.write(text[len(written) :] if extends else text)
