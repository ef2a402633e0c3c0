"""`wgpnn update`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from wgpnn_fast.cli import flags
from wgpnn_fast.cli.printing import show, some_names
from wgpnn_fast.output.text import counted

SUMMARY = "score the model on newer events, and add them to the run's history"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_run(parser)
    text = "correct the past: DATA replaces the run's events from this time on"
    parser.add_argument("--replace-from", metavar="TIME", help=text)
    parser.add_argument("--dry-run", action="store_true", help="show what would change, and change nothing")
    flags.add_data(parser)


def run(arguments: Namespace) -> None:
    _, reading = flags.given(arguments)
    from wgpnn_fast.forecasting.forecaster import Forecaster

    forecaster = Forecaster(flags.open_given_run(arguments))
    result = forecaster.update(
        flags.source(arguments), replace_from=arguments.replace_from, dry_run=arguments.dry_run, **reading
    )
    show(arguments, result, _describe)


def _describe(result: dict[str, Any]) -> Iterator[str]:
    dry_run, reading = result["dry_run"], result["reading"]
    yield f"Read {counted(reading['rows'], 'row')}, and rejected {reading['rejected']:,}."
    yield from (f"Note: {note}" for note in reading["notes"])
    if not result["added"] and not result["removed"]:
        yield "The run has these events already, so nothing changes."
        return
    if scores := result["scores"]:
        before = (
            "" if result["valid_mrr"] is None else f" (on the validation split: {result['valid_mrr']:.3f})"
        )
        yield f"On the new events, the model's MRR is {scores['mrr']:.3f}{before},"
        yield f"and its 90% sets hold {scores['set_coverage']:.1%} of the true answers."
    add, remove, have = ("Would add", "remove", "would have") if dry_run else ("Added", "removed", "has")
    removed = f" and {remove} {result['removed']:,}" if result["removed"] else ""
    yield f"{add} {counted(result['added'], 'event')}{removed}."
    yield f"The run {have} {result['events']:,}, up to {result['last']}."
    for kind in ("entities", "relations"):
        if names := result[f"new_{kind}"]:
            yield f"New {kind} ({len(names):,}): {some_names(names)}"
    if dry_run:
        yield "This was a dry run: nothing changed."
