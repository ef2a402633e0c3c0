"""`wgpnn search`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from wgpnn_fast.cli import flags
from wgpnn_fast.cli.printing import labelled, say, show
from wgpnn_fast.errors import InputError
from wgpnn_fast.events.provenance import ReadOptions, reading_lines, unlogged

SUMMARY = "search the paper's grid of settings on the validation split; a setting that you give stays fixed"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out", metavar="DIR", required=True, help="the search's folder; a search there goes on"
    )
    parser.add_argument(
        "--trials", metavar="N", type=int, help="stop after this many (default: the whole grid)"
    )
    flags.add_limits(parser)
    flags.add_data(parser)
    flags.add_settings(parser)


def run(arguments: Namespace) -> None:
    settings, reading = flags.given(arguments)
    if flags.own_model(arguments):
        raise InputError("A search covers the built-in models. Train each setting, then run wgpnn compare.")
    with unlogged():
        events = flags.read_data(arguments, reading)
    say(*reading_lines(events.reading, events.report, only_warnings=arguments.quiet))
    from wgpnn_fast.training.search import search

    limits = {"trials": arguments.trials, "max_time": arguments.max_time, "progress": not arguments.quiet}
    options = ReadOptions.from_mapping(reading).given()
    show(arguments, search(events, arguments.out, settings, reading=options, **limits), _describe)


def _describe(result: dict[str, Any]) -> list[str]:
    best = {"trials": len(result["trials"]), "best validation MRR": f"{result['best_mrr']:.4f}"}
    return labelled(best | {"best run": result["best_run"]} | result["best_settings"])
