"""How often the 90% band holds the true share, on generated data, by the pair's number of past events.

python benchmarks/bands.py [--model paper] [--drift 1] [--seed 1]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from wgpnn_fast.events.synthetic import Generated, generate
from wgpnn_fast.history.queries import Queries
from wgpnn_fast.runs.run import Run, open_run
from wgpnn_fast.training.train import train_run

GROUP_EDGES = [-1, 3, 15, 63, np.inf]
GROUP_NAMES = ["0-3", "4-15", "16-63", "64+"]


def measure(run: Run, generated: Generated, horizon: int) -> pd.DataFrame:
    """A row for each pair and each of its best five answers, as of the middle of the test split."""
    cutoff = np.full(len(generated.pairs), sum(run.events.split.bounds("test")) // 2)
    queries = Queries(*generated.pairs.T, cutoff + float(horizon), cutoff)
    truth = np.array([generated.probabilities(*pair, queries.time[0]) for pair in generated.pairs])
    tiles = []
    for tile, outlook in run.calibration.predict(run.model, run.history, queries):
        rows, places = np.indices(outlook.leaders.shape).reshape(2, -1)
        objects = outlook.leaders.ravel()
        bands, share = outlook.bands(rows, objects), truth[tile][rows, objects]
        columns = {
            "past events": run.history.pair_counts(outlook.queries).total[rows],
            "place": places,
            "held": (bands.low <= share) & (share <= bands.high),
            "width": bands.high - bands.low,
            "variance": bands.variance,
        }
        tiles.append(pd.DataFrame(columns))
    return pd.concat(tiles, ignore_index=True)


def tabulate(answers: pd.DataFrame) -> pd.DataFrame:
    def describe(group: pd.DataFrame) -> dict[str, float]:
        top = group[group["place"] == 0]
        return {
            "pairs": len(top),
            "top answer held": top["held"].mean(),
            "its width": top["width"].mean(),
            "its variance": top["variance"].mean(),
            "top five held": group["held"].mean(),
        }

    groups = answers.groupby(pd.cut(answers["past events"], GROUP_EDGES, labels=GROUP_NAMES), observed=True)
    table = {name: describe(group) for name, group in groups} | {"all": describe(answers)}
    return pd.DataFrame.from_dict(table, orient="index").rename_axis(columns="past events")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="evidence")
    parser.add_argument("--drift", type=float, default=0.0, help="how far the true logits swing over time")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=0)
    options = parser.parse_args()
    generated = generate(entities=400, relations=4, pairs=1200, drift=options.drift, seed=options.seed)
    with TemporaryDirectory() as folder:
        settings = {"model": options.model, "seed": options.seed, "threads": options.threads}
        train_run(generated.events, Path(folder) / "run", settings)
        run = open_run(Path(folder) / "run")
        for horizon in (0, 29):
            table = tabulate(measure(run, generated, horizon))
            print(f"\nSteps ahead: {horizon + 1}\n{table.round(3).to_string()}")


if __name__ == "__main__":
    main()
