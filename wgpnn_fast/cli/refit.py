"""`wgpnn refit`."""

from argparse import ArgumentParser, Namespace

from wgpnn_fast.cli import flags
from wgpnn_fast.cli.train import show_trained
from wgpnn_fast.errors import InputError

SUMMARY = "train afresh on all of a run's events but a short tail, which calibrates it"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the run whose events and settings are taken")
    text = "share of the events, at their end, that is kept for calibration (default: 0.05)"
    parser.add_argument("--tail", metavar="SHARE", type=float, default=0.05, help=text)
    flags.add_target(parser)
    flags.add_settings(parser)


def run(arguments: Namespace) -> None:
    settings, reading = flags.given(arguments)
    if reading:
        raise InputError(f"A refit takes the run's events as they are, so {', '.join(reading)} cannot apply.")
    from wgpnn_fast.training.refit import refit_run

    refit_run(arguments.run, arguments.out, settings, tail=arguments.tail, **flags.target(arguments))
    show_trained(arguments)
