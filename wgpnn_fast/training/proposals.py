"""Which point of a grid to try next. Optuna keeps no state here, so a resumed search takes the same path."""

from collections.abc import Mapping
from importlib.util import find_spec
from itertools import product
from typing import Any

import numpy as np

from wgpnn_fast.errors import InputError

Trial = dict[str, Any]  # its number, its `settings` on the grid, and its `mrr`, which is None if it failed


def require_optuna() -> None:
    if find_spec("optuna") is None:
        raise InputError("A search needs Optuna. Install it with: pip install optuna")


def propose(grid: Mapping[str, tuple[int, ...]], done: list[Trial], seed: int) -> dict[str, int]:
    """The untried point that is nearest to what Optuna's TPE sampler suggests after these trials."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    # Positions on each axis, so that the sampler knows that 4 lies between 2 and 6.
    axes: dict[str, Any] = {
        name: optuna.distributions.IntDistribution(0, len(values) - 1) for name, values in grid.items()
    }
    tried = [tuple(values.index(trial["settings"][name]) for name, values in grid.items()) for trial in done]
    sampler = optuna.samplers.TPESampler(seed=int(np.random.default_rng([seed, len(done)]).integers(2**31)))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for place, trial in zip(tried, done, strict=True):
        params = dict(zip(grid, place, strict=True))
        study.add_trial(
            optuna.trial.create_trial(params=params, distributions=axes, value=trial["mrr"] or 0.0)
        )
    wish = study.ask(axes).params
    untried = (place for place in product(*(range(len(v)) for v in grid.values())) if place not in tried)
    nearest = min(
        untried, key=lambda place: sum(abs(i - wish[name]) for name, i in zip(grid, place, strict=True))
    )
    return {name: values[i] for (name, values), i in zip(grid.items(), nearest, strict=True)}
