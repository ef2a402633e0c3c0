"""A run's events on disk: the facts and their counts as tensors, and all else about them as JSON."""

import hashlib
import json
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from wgpnn_fast.events.events import Events
from wgpnn_fast.runs.generations import store, store_json
from wgpnn_fast.runs.manifest import Manifest, StoredFile, damaged


def store_events(run: Path, generation: int, events: Events) -> dict[str, list[StoredFile]]:
    facts = {"facts": np.ascontiguousarray(events.facts)}
    if events.repeats is not None:
        facts["counts"] = np.ascontiguousarray(events.repeats)
    return {
        "events": [store(run, generation, "events.safetensors", lambda path: save_file(facts, path))],
        "data": [store_json(run, generation, "data", events.describe())],
    }


def load_events(run: Path, manifest: Manifest) -> Events:
    facts, description = manifest.paths(run, "events")[0], manifest.paths(run, "data")[0]
    try:
        tensors = load_file(facts)
        return Events.from_description(
            json.loads(description.read_bytes()), tensors["facts"], tensors.get("counts")
        )
    except (KeyError, TypeError, ValueError, SafetensorError) as error:
        raise damaged(run, f"its events cannot be read ({error})") from error


def fingerprint(events: Events) -> str:
    """A digest of the facts, names, dates and split: the same however the file was named or laid out."""
    ends = [events.axis.label(int(step)) for step in events.facts[[0, -1], 3]]
    bounds = [int(step) for step in (*events.split.bounds("valid"), events.split.test_end)]
    digest = hashlib.sha256(json.dumps([events.entities, events.relations, ends, bounds]).encode())
    digest.update(np.ascontiguousarray(events.facts).data)
    # Only what version 1 could not be given, so that its runs still know their data.
    if events.end > events.facts[-1, 3] + 1:
        digest.update(str(events.end).encode())
    if events.reading.count_column:
        digest.update(np.ascontiguousarray(events.counts).data)
    return digest.hexdigest()
