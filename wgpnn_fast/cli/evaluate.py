"""`wgpnn evaluate`."""

from argparse import ArgumentParser, Namespace

from wgpnn_fast.cli import flags
from wgpnn_fast.cli.printing import show

SUMMARY = "measure a run's ranks, calibration and answer sets, beside a recency baseline"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_run(parser)
    add = parser.add_argument
    add("--split", choices=("valid", "test"), default="test", help="default: test")
    text = "single (default) sees all facts before each query; multi sees none of the split's"
    add("--steps", choices=("single", "multi"), default="single", help=text)
    text = "time (default) ignores a query's other true answers at that time; raw does not"
    add("--filter", choices=("time", "raw"), default="time", help=text)
    add("--coverage", metavar="SHARE", type=float, default=0.9, help="of the answer sets (default: 0.9)")
    add("--ranks", metavar="FILE", help="write every fact's rank as .csv, .tsv or .parquet")
    add("--report", metavar="FILE", help="write a self-contained .html page")


def run(arguments: Namespace) -> None:
    from wgpnn_fast.evaluation.presentation import summarize
    from wgpnn_fast.forecasting.forecaster import Forecaster

    options = {
        name: getattr(arguments, name) for name in ("split", "steps", "filter", "coverage", "ranks", "report")
    }
    metrics = Forecaster(flags.open_given_run(arguments)).evaluate(**options)
    show(arguments, metrics, lambda result: summarize(result).split("\n"))
