"""Small events, models and child processes for the tests of the trainer and the run folder."""

import multiprocessing
import os
import signal
import sys
from functools import cache

import torch
from safetensors.torch import load_file
from torch import nn

from wgpnn_fast.errors import InputError, RunError, Unfinished
from wgpnn_fast.events.synthetic import generate
from wgpnn_fast.models.base import Model
from wgpnn_fast.runs.manifest import read_manifest
from wgpnn_fast.training.train import train_run

SMALL = {"dim": 8, "epochs": 2, "batch_size": 64, "threads": 1}
PAPER = {**SMALL, "model": "paper"}
EVIDENCE = {**SMALL, "model": "evidence"}


@cache
def small_events(seed=0):
    """23 entities, which neither two nor three ranks divide."""
    return generate(entities=23, relations=2, pairs=30, steps=30, rates=(0.1, 0.8), seed=seed).events


class Bilinear(Model):
    """A researcher's own model, with tied weights and dropout from torch's global generator."""

    accepts_new_names = True

    def __init__(self, settings, shape):
        super().__init__(settings, shape)
        self.entities = nn.Embedding(len(shape.entities), settings.dim)
        self.relations = nn.Embedding(2 * shape.relation_count, settings.dim)
        self.objects = nn.Linear(settings.dim, len(shape.entities))
        self.objects.weight = self.entities.weight
        self.dropout = nn.Dropout(0.2)

    def gather(self, history, queries):
        return queries

    def forward(self, queries):
        pair = self.entities(self.tensor(queries.subject)) * self.relations(self.tensor(queries.relation))
        mean = self.objects(self.dropout(pair))
        return mean, torch.full_like(mean, 0.5)


def train_own(run, given=None, **options):
    options = {"model_class": Bilinear, "progress": False, **options}
    train_run(options.pop("events", small_events()), run, {**SMALL, **(given or {})}, **options)


def checksums(run):
    """Equal for two runs only if their weights, optimisers and calibrations have the same bits."""
    return {role: [file.sha256 for file in files] for role, files in read_manifest(run).files.items()}


def losses(run):
    return [(line["epoch"], line["loss"], line["valid_mrr"]) for line in read_manifest(run).log]


def stored_tensors(run, role):
    return [load_file(path) for path in read_manifest(run).paths(run, role)]


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in files}


def signal_at(owner, name, call, number=signal.SIGKILL, patch=setattr):
    """Send this process a real signal just before the `call`-th call of a function."""
    original, calls = getattr(owner, name), iter(range(1, 10**9))

    def wrapped(*arguments, **options):
        if next(calls) == call:
            os.kill(os.getpid(), number)
        return original(*arguments, **options)

    patch(owner, name, wrapped)


def start(function, *arguments):
    """Run a function in a child that has torch imported already, and that exits as the command does."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["wgpnn_fast.training.train", "torch._dynamo", "pytest"])
    process = context.Process(target=_exit_as_command, args=(function, arguments), daemon=True)
    process.start()
    return process


def status_of(process):
    process.join(180)
    if process.is_alive():
        process.kill()
        raise AssertionError("the child process hangs")
    return process.exitcode


def _exit_as_command(function, arguments):
    try:
        function(*arguments)
    except InputError:
        sys.exit(2)
    except (RunError, Unfinished) as error:
        sys.exit(error.exit_status)
