"""`wgpnn demo`."""

import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wgpnn_fast.cli import flags, forecast
from wgpnn_fast.cli.printing import labelled, say, show
from wgpnn_fast.errors import InputError
from wgpnn_fast.output.files import PLOT_SUFFIXES, check_output, user_path

if TYPE_CHECKING:
    from wgpnn_fast.events.synthetic import Generated
    from wgpnn_fast.runs.run import Run

SUMMARY = "train, evaluate and forecast on generated events whose true probabilities are known"
WORLD: dict[str, Any] = {
    "entities": 96,
    "relations": 4,
    "pairs": 300,
    "steps": 365,
    "rates": (0.03, 0.8),
    "drift": 1.5,
}
PLOTTED_STEPS = 30


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="RUN", help="keep the run in this folder")
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("--resume", action="store_true", help="continue the run in --out, or start it")
    text = "replace the run in --out, and a --plot file that wgpnn did not write"
    existing.add_argument("--overwrite", action="store_true", help=text)
    parser.add_argument("--plot", metavar="FILE", help="draw the next month's forecast as .png, .svg or .pdf")
    flags.add_computing(parser)


def run(arguments: Namespace) -> None:
    settings, _ = flags.given(arguments)
    if arguments.plot is not None:
        check_output(arguments.plot, PLOT_SUFFIXES, arguments.overwrite)
    from wgpnn_fast.evaluation.evaluate import evaluate
    from wgpnn_fast.events.synthetic import generate
    from wgpnn_fast.forecasting.truth import compare_with_truth
    from wgpnn_fast.runs.run import open_run
    from wgpnn_fast.training.memory import TooLarge
    from wgpnn_fast.training.stopping import StopRequest
    from wgpnn_fast.training.train import Job

    world = generate(**WORLD)
    say(f"Training on {len(world.events):,} generated shipments between {len(world.events.entities)} ports.")
    with tempfile.TemporaryDirectory() as folder:
        out = arguments.out or Path(folder, "run")
        stop, lasts = StopRequest(), arguments.out is not None
        job = Job(
            user_path(out), settings, resume=arguments.resume, overwrite=arguments.overwrite, advises=lasts
        )
        try:
            with stop.listening():
                job.train(world.events, stop)
        except TooLarge as error:  # its remedy names settings that the demo does not take
            raise InputError(error.shortfall) from error
        trained = open_run(out, device=settings.get("device"))
    result = {
        "evaluation": evaluate(trained.model, trained.history, trained.calibration).metrics,
        "truth": compare_with_truth(trained, world),
        "forecast": _forecast_busiest_pair(trained, world, arguments.plot, arguments.overwrite),
    }
    show(arguments, result, _describe)


def _forecast_busiest_pair(
    trained: "Run", world: "Generated", plot: str | None, overwrite: bool
) -> dict[str, Any]:
    from wgpnn_fast.forecasting.answers import answer
    from wgpnn_fast.forecasting.questions import Question
    from wgpnn_fast.forecasting.selection import Selection

    subject, relation = world.pairs[world.rates.argmax()].tolist()
    step = int(world.events.facts[-1, 3]) + 1
    questions = [Question(subject, (relation,), step, step + ahead, step) for ahead in (0, PLOTTED_STEPS - 1)]
    tomorrow, month = answer(trained, questions, Selection(top=4))
    if plot is not None:
        from wgpnn_fast.forecasting.plot import write_plot

        write_plot(month, plot, overwrite)
    truth = dict(
        zip(world.events.entities, world.probabilities(subject, relation, step).tolist(), strict=True)
    )
    for candidate in tomorrow.candidates:
        candidate["true_probability"] = truth[candidate["entity"]]
    return tomorrow.to_json()


def _describe(result: dict[str, Any]) -> Iterator[str]:
    metrics, truth = result["evaluation"], result["truth"]
    yield f"Measured on: {metrics['protocol']['text']}"
    yield from labelled(
        {
            "  MRR of the model": f"{metrics['mrr']:.3f}",
            "  MRR of the recency baseline": f"{metrics['baseline']['mrr']:.3f}",
            "  MRR of the true probabilities": f"{truth['mrr']:.3f}",
            "  misplaced probability, the model": f"{truth['distance']:.1%}",
            "  misplaced probability, past shares": f"{truth['distance_of_past_shares']:.1%}",
            "  90% bands that hold the true share": f"{truth['band_coverage']:.1%}",
            "  90% sets that hold the true answer": f"{metrics['set_coverage']:.1%}",
        }
    )
    yield ""
    yield from forecast.describe(result["forecast"])
    candidates = result["forecast"]["candidates"]
    yield (
        "The truth: "
        + ", ".join(f"{answer['entity']} {answer['true_probability']:.3f}" for answer in candidates)
        + "."
    )
    yield ""
    yield "With a table of your own, start with: wgpnn inspect events.csv"
