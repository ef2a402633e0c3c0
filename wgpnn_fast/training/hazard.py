"""Fits the hazard on the training split, as a survival model that is censored where the split ends."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wgpnn_fast.arrays import row_tiles
from wgpnn_fast.history.index import History
from wgpnn_fast.models.hazard.description import HazardDescription
from wgpnn_fast.models.hazard.examples import Examples, Sampler
from wgpnn_fast.models.hazard.features import HazardIndex
from wgpnn_fast.models.hazard.network import Hazard
from wgpnn_fast.settings import Settings
from wgpnn_fast.training.optimizer import one_cycle

LEARNING_RATE, WEIGHT_DECAY, CLIP = 6e-3, 0.1, 1.0
# Steps are this many times the root of the number of facts.
STEPS_FACTOR, MOST_STEPS, BATCH = 4.0, 6000, 1024
STEPS_IN_DRAW = 64
# The far future has many more steps than the near one, and most questions are about a first occurrence.
HORIZON_POWER, AGAIN_WEIGHT = 0.7, 0.25
# The first cut-offs know so little that nothing later is like them.
SKIPPED_SPAN = 0.1


def fit_hazard(
    history: History,
    settings: Settings,
    effort: float = 1.0,
    make: Callable[[HazardDescription, str], Hazard] = Hazard,
    each_step: Callable[[], object] = lambda: None,
) -> Hazard | None:
    """None if the training split has a single step, and so no past to learn from."""
    events = history.events
    description = HazardDescription.of(events, history.half_lives)
    span, facts = events.split.valid_start - description.first_step, len(events.part("train"))
    if span < 2:
        return None
    start = description.first_step + math.ceil(SKIPPED_SPAN * span)
    sampler, index = (
        Sampler(history, description, start, events.split.valid_start),
        HazardIndex(history, description),
    )
    random = np.random.default_rng([settings.seed, 2])
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        hazard = make(description, settings.backend).to(settings.device)
    _standardise(hazard, index.gather(*sampler.draw(4 * BATCH, random)[:2]).features)

    groups = [
        {
            "params": [p for p in hazard.parameters() if (p.ndim >= 2) == decays],
            "weight_decay": WEIGHT_DECAY * decays,
        }
        for decays in (True, False)
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)
    step_weights = (1 + hazard.times[:, None]) ** -HORIZON_POWER * np.array([1, AGAIN_WEIGHT])
    step_weights = hazard.tensor(step_weights[:, :, None])
    steps = math.ceil(effort * min(MOST_STEPS, STEPS_FACTOR * math.sqrt(facts)))
    batch = int(np.clip(facts // 4, BATCH // 8, BATCH))
    for step, examples in zip(range(steps), _batches(sampler, batch, random), strict=False):
        seen, hits = map(hazard.tensor, sampler.outcomes(examples))
        losses = _log_loss(hazard(index.gather(examples.parts, examples.cutoffs)), seen, hits)
        ((losses * step_weights).sum((0, 1)) @ hazard.tensor(examples.weights) / batch).backward()
        torch.nn.utils.clip_grad_norm_(hazard.parameters(), CLIP)
        for group in optimizer.param_groups:
            group["lr"] = LEARNING_RATE * one_cycle(step / steps)
        optimizer.step()
        optimizer.zero_grad()
        each_step()
    return hazard.eval()


def _log_loss(log_odds: Tensor, seen: Tensor, hits: Tensor) -> Tensor:
    return seen * functional.softplus(log_odds) - hits * log_odds


def _standardise(hazard: Hazard, features: np.ndarray) -> None:
    hazard.centre.copy_(hazard.tensor(features.mean(axis=0)))
    hazard.scale.copy_(hazard.tensor(1 / np.maximum(features.std(axis=0), 0.5)))


def _batches(sampler: Sampler, batch: int, random: np.random.Generator) -> Iterator[Examples]:
    while True:
        drawn = sampler.draw(STEPS_IN_DRAW * batch, random)
        for rows in row_tiles(len(drawn.parts), 1, batch):
            yield Examples(*(column[rows] for column in drawn))
