"""`wgpnn forecast`."""

import io
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wgpnn_fast.cli import flags
from wgpnn_fast.cli.printing import say, show
from wgpnn_fast.errors import InputError
from wgpnn_fast.output.files import PLOT_SUFFIXES, TABLE_SUFFIXES, check_output
from wgpnn_fast.output.text import aligned, counted, steps_text

if TYPE_CHECKING:
    from wgpnn_fast.forecasting.forecast import Forecast

SUMMARY = "forecast the objects of a subject and a relation, or the subjects of an object"


def add_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("the question")
    end = group.add_mutually_exclusive_group()
    end.add_argument("--subject", metavar="NAME", help="ask for this subject's objects")
    end.add_argument("--object", metavar="NAME", help="ask for this object's subjects")
    add = group.add_argument
    add("--relation", metavar="NAME")
    add("--at", metavar="TIME", help="default: the first step after the history")
    add("--until", metavar="TIME", help="rank by the mean probability from --at to this time, inclusive")
    add("--as-of", metavar="TIME", help="use only the events before this time, for a back-test")
    text = "a table of questions, with columns subject or object, relation and time; the flags fill its gaps"
    add("--queries", metavar="FILE", help=text)
    add("--encoding", help="of that file, if it is not UTF-8, such as cp1252 or utf-16")

    add = parser.add_argument_group("the answers").add_argument
    add("--top", metavar="N", type=int, help="most answers to show (default: 10, or all of a set or a list)")
    text = "show only these; their probabilities remain shares of all events"
    add("--candidates", metavar="NAME", nargs="+", action="extend", help=text)
    text = "show a set that holds the true answer this often, such as 0.9"
    add("--coverage", metavar="SHARE", type=float, help=text)
    text = "abstain if the best answer is less likely; wgpnn evaluate lists thresholds and their risks"
    add("--min-probability", metavar="P", type=float, help=text)
    add("--plot", metavar="FILE", help="draw the answers and their bands as .png, .svg or .pdf")
    add("--out", metavar="FILE", help="write the answers as .csv, .tsv or .parquet")
    flags.add_run(parser)


def run(arguments: Namespace) -> None:
    _check_files(arguments)
    from wgpnn_fast.forecasting.answers import Selection, answer
    from wgpnn_fast.forecasting.forecast import batch_table
    from wgpnn_fast.forecasting.query_rows import FIELDS
    from wgpnn_fast.forecasting.questions import Interpreter
    from wgpnn_fast.output.tables import write_table

    trained = flags.open_given_run(arguments)
    interpreter = Interpreter(trained.events)
    asked = {name: getattr(arguments, name) for name in FIELDS}
    if arguments.queries is None:
        questions = [interpreter.question(asked, arguments.until, arguments.as_of)]
    else:
        questions = interpreter.questions(
            arguments.queries, asked, arguments.until, arguments.as_of, arguments.encoding
        )
    candidates = interpreter.shortlist(arguments.candidates)
    selection = Selection(arguments.top, candidates, arguments.coverage, arguments.min_probability)
    forecasts = answer(trained, questions, selection)
    if arguments.out is not None:
        write_table(batch_table(forecasts), arguments.out)
    if arguments.plot is not None:
        from wgpnn_fast.forecasting.plot import write_plot

        write_plot(forecasts[0], arguments.plot)
    if arguments.queries is None:
        show(arguments, forecasts[0].to_json(), describe)
    else:
        _show_many(arguments, forecasts)


def describe(result: dict[str, Any]) -> Iterator[str]:
    from wgpnn_fast.forecasting.forecast import event_text, headline

    yield f"{headline(result)}, from the events before {result['cutoff']}"
    if answers := result["candidates"]:
        rows = [
            (
                answer["entity"],
                _share(answer["probability"]),
                f"{_share(answer['low'])} to {_share(answer['high'])}",
                f"{answer['variance']:.2f}",
                f"{answer['past_events']:,}",
                event_text(answer["support"][0]) if answer["support"] else "",
            )
            for answer in answers
        ]
        asked = "subject" if result["subject"] is None else "object"
        yield ""
        yield from aligned(
            [(asked, "probability", "90% band", "variance", "past events", "latest support"), *rows], "<>>>><"
        )
        yield ""
        yield "A probability is a share of this pair's events, given that one happens."
    yield _describe_activity(result["pair_activity"], result["time_unit"])
    if result["until"] is not None:
        yield "The numbers are means over the period."
    if answer_set := result.get("answer_set"):
        size = answer_set["size"]
        shown = f" The first {len(answers):,} are shown." if len(answers) < size else ""
        percent = 100 * answer_set["coverage"]
        yield f"The {percent:g}% answer set has {counted(size, 'entity', 'entities')}.{shown}"
        yield answer_set["assumption"]
    yield from (f"Warning: {sentence}" for sentence in result["warnings"])


def _describe_activity(pair: dict[str, Any], unit: str) -> str:
    if not pair["events"]:
        return "The pair has no event before the cut-off."
    recently = f", and in {pair['recent_active_steps']} of the last {pair['recent_steps']}"
    return (
        f"The pair had an event in {pair['active_steps']:,} of {steps_text(pair['steps'], unit)}"
        f"{recently if pair['recent_steps'] < pair['steps'] else ''}. Its last was at {pair['last']}."
    )


def _share(share: float) -> str:
    """Rounding never turns a possibility into 0 or 1."""
    return "<0.001" if share < 0.001 else ">0.999" if share > 0.999 else f"{share:.3f}"


def _show_many(arguments: Namespace, forecasts: "list[Forecast]") -> None:
    from wgpnn_fast.forecasting.forecast import batch_table, distinct_warnings
    from wgpnn_fast.output.tables import write_csv

    say(*(f"Warning: {sentence}" for sentence in distinct_warnings(forecasts)))
    if arguments.json or arguments.out is not None:
        result = {"forecasts": [forecast.to_json() for forecast in forecasts]}
        show(
            arguments, result, lambda _: [f"Wrote {counted(len(forecasts), 'forecast')} to {arguments.out}."]
        )
    elif sys.stdout.isatty():
        text = io.StringIO()
        write_csv(batch_table(forecasts), text)
        show(arguments, {}, lambda _: text.getvalue().rstrip("\n").split("\n"))
    else:
        write_csv(batch_table(forecasts), sys.stdout)


def _check_files(arguments: Namespace) -> None:
    if arguments.plot is not None:
        if arguments.queries is not None:
            raise InputError("A plot shows one question: drop --plot or --queries.")
        check_output(arguments.plot, PLOT_SUFFIXES)
    if arguments.out is not None:
        check_output(arguments.out, TABLE_SUFFIXES)
        if (
            arguments.queries is not None
            and Path(arguments.out).resolve() == Path(arguments.queries).resolve()
        ):
            raise InputError(f"The answers would replace the queries in {arguments.out}. Pass another --out.")
