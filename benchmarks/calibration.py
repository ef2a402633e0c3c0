"""How well each run's probabilities and 90% sets hold, in each direction, single-step and multi-step.

    python benchmarks/calibration.py RUN... [--split valid] [--frozen]

"By chance" is the ECE that exactly right probabilities would show on as many independent facts.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from wgpnn_fast.arrays import Floats, rows_of
from wgpnn_fast.evaluation.evaluate import COVERAGE, DIRECTIONS, groups_of
from wgpnn_fast.evaluation.metrics import calibration_error
from wgpnn_fast.evaluation.outcomes import Outcomes, measure_outcomes
from wgpnn_fast.evaluation.protocol import SPLITS, STEPS, Protocol
from wgpnn_fast.runs.run import open_run

HEADER = ["run", "steps", "asked for", "facts", "ECE", "by chance", "coverage", "set size"]


def error_by_chance(confidence: Floats) -> float:
    random = np.random.default_rng(0)
    draws = ((random.random(len(confidence)) < confidence).astype(float) for _ in range(100))
    return float(np.mean([calibration_error(confidence, correct) for correct in draws]))


def cells(outcomes: Outcomes) -> list[str]:
    return [
        f"{len(outcomes.correct):,}",
        f"{calibration_error(outcomes.confidence, outcomes.correct):.4f}",
        f"{error_by_chance(outcomes.confidence):.4f}",
        f"{outcomes.in_set.mean():.1%}",
        f"{outcomes.set_size.mean():,.0f}",
    ]


def print_row(row: list[str]) -> None:
    print(f"| {' | '.join(row)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--split", choices=SPLITS, default="test")
    parser.add_argument("--steps", choices=STEPS, nargs="+", default=list(STEPS))
    parser.add_argument("--frozen", action="store_true", help="do not follow the events after validation")
    options = parser.parse_args()
    print_row(HEADER)
    print_row(["---"] * len(HEADER))
    for path in options.runs:
        run = open_run(path)
        history, calibration = run.history, run.calibration
        if options.frozen:
            start = run.events.split.test_start
            known = [[each for each in chain if each.start <= start] for chain in calibration.revisions]
            calibration = replace(calibration, revisions=known)
        for steps in options.steps:
            queries, targets = Protocol(options.split, steps, "time").ask(history)
            outcomes = measure_outcomes(run.model, history, calibration, queries, targets, COVERAGE)
            for key, facts in groups_of(queries.relation[rows_of(targets.offsets)] // history.relation_count):
                print_row([path.name, steps, DIRECTIONS[key], *cells(outcomes[facts])])
            print_row([path.name, steps, "both", *cells(outcomes)])


if __name__ == "__main__":
    main()
