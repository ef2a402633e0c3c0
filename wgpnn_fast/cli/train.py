"""`wgpnn train`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from wgpnn_fast.cli import flags
from wgpnn_fast.cli.printing import show
from wgpnn_fast.errors import InputError
from wgpnn_fast.output.text import counted

SUMMARY = "train a model on events, and write a run folder"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_target(parser)
    flags.add_data(parser, optional=True)
    flags.add_settings(parser)


def run(arguments: Namespace) -> None:
    settings, reading = flags.given(arguments)
    if not arguments.data and not arguments.resume:
        raise InputError("Name the DATA to train on, or pass --resume to continue the run in --out.")
    events = flags.read_data(arguments, reading) if arguments.data else None
    from wgpnn_fast.training.train import train_run

    train_run(events, arguments.out, settings, **flags.target(arguments))
    show_trained(arguments)


def show_trained(arguments: Namespace) -> None:
    from wgpnn_fast.runs.manifest import read_manifest
    from wgpnn_fast.training.processes import is_first_rank

    if is_first_rank():
        manifest = read_manifest(Path(arguments.out))
        progress = manifest.progress
        result = {"run": arguments.out, "model": manifest.settings.model, "epochs": progress.epoch}
        show(
            arguments, result | {"best_epoch": progress.best_epoch, "valid_mrr": progress.best_mrr}, _describe
        )


def _describe(result: dict[str, Any]) -> list[str]:
    lines = [
        f"{result['run']} holds the {result['model']} model, after {counted(result['epochs'], 'epoch')}."
    ]
    if result["valid_mrr"] is not None:
        lines.append(
            f"It keeps epoch {result['best_epoch']}, with a validation MRR of {result['valid_mrr']:.4f}."
        )
    return lines
