"""`wgpnn inspect`."""

import sys
import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

from wgpnn_fast.cli import flags
from wgpnn_fast.cli.printing import labelled, show
from wgpnn_fast.events.provenance import reading_lines, unlogged
from wgpnn_fast.output.text import aligned, counted, steps_text

SUMMARY = "show how data is read and split, and the memory that training on it needs"
EXAMPLES = 3


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_data(parser)
    flags.add_settings(parser)


def run(arguments: Namespace) -> None:
    given, reading = flags.given(arguments)
    # The result has the warnings, so a terminal would show them twice.
    with unlogged() if sys.stdout.isatty() else nullcontext():
        events = flags.read_data(arguments, reading)
    from wgpnn_fast.training.memory import estimate_memory, memory_limit
    from wgpnn_fast.training.resolve import resolve_settings

    model_class = flags.own_model(arguments)
    settings = resolve_settings(events, given, model_class)
    spread = events.facts[:: -(-len(events) // EXAMPLES)].tolist()
    result = events.summary() | {
        "examples": [
            {
                "subject": events.entities[s],
                "relation": events.relations[p],
                "object": events.entities[o],
                "time": events.axis.label(step),
            }
            for s, p, o, step in spread
        ],
        "settings": settings.to_dict(),
        "memory_bytes": estimate_memory(events, settings, model_class),
        "memory_limit_bytes": memory_limit(),
    }
    show(arguments, result, lambda result: _describe(result, reading_lines(events.reading, events.report)))


def _describe(result: dict[str, Any], reading: list[str]) -> Iterator[str]:
    span = steps_text(result["steps"], result["time_unit"])
    yield from labelled(
        {
            "rows": f"{result['rows']:,} read, {result['rejected']:,} rejected",
            "events": f"{result['events']:,}, after merging {counted(result['duplicates'], 'duplicate')}",
            "entities": f"{result['entities']:,}",
            "relations": f"{result['relations']:,}",
            "time": f"{result['first']} to {result['last']}, in {span}",
        }
        | ({"observed": f"until {result['observed_until']}"} if "observed_until" in result["reading"] else {})
    )
    yield ""
    columns = ("subject", "relation", "object", "time")
    yield from aligned(
        [columns, *([str(event[name]) for name in columns] for event in result["examples"])], "<<<<"
    )
    yield ""
    parts = [
        (
            name,
            f"{part['events']:,}",
            *(str(part[end]) if part["events"] else "" for end in ("first", "last")),
        )
        for name, part in result["split"].items()
    ]
    yield from aligned([("split", "events", "first", "last"), *parts], "<><<")
    yield from ("", *reading, "")
    need, limit = result["memory_bytes"], result["memory_limit_bytes"]
    yield f"Training needs about {need / 1e9:.1f} GB of memory, and may use {limit / 1e9:.1f} GB."
    if need > limit:
        yield "It will not fit. Lower --dim, --points or --batch-size."
    yield from textwrap.wrap(
        "Its settings: " + ", ".join(f"{name}={value}" for name, value in result["settings"].items()),
        100,
        break_on_hyphens=False,
    )
