"""A model of your own, trained, calibrated and evaluated like the built-in ones.

Run it as: python own_model.py DATA RUN
"""

import sys

import numpy as np
import torch
from torch import nn

import wgpnn_fast


class RecentDistMult(wgpnn_fast.Model):
    """DistMult, plus a learnt bonus for the objects in each of the pair's last slices."""

    def __init__(self, settings, shape):
        super().__init__(settings, shape)
        self.entities = nn.Parameter(0.1 * torch.randn(len(shape.entities), settings.dim))
        self.relations = nn.Parameter(torch.ones(2 * shape.relation_count, settings.dim))  # with inverses
        self.bonus = nn.Parameter(torch.ones(settings.history))

    def forward(self, inputs):
        """Each object's logit, as a mean and a variance [queries, entities]."""
        queries, windows = inputs
        state = self.entities[queries.subject] * self.relations[queries.relation]
        slots = np.repeat(np.arange(windows.steps.size), np.diff(windows.offsets))
        row, slot = np.divmod(slots, self.settings.history)
        seen = self.tensor(row), self.tensor(windows.objects)
        mean = (state @ self.entities.T).index_put(seen, self.bonus[slot], accumulate=True)
        return mean, torch.full_like(mean, 0.1)


def main(data, run):
    wgpnn_fast.train(data, out=run, model=RecentDistMult, dim=32, epochs=3, learning_rate=0.02)
    forecaster = wgpnn_fast.load(run, model=RecentDistMult)  # a run folder holds no code
    metrics = forecaster.evaluate()
    print(f"MRR {metrics['mrr']:.3f}, against {metrics['baseline']['mrr']:.3f} for the recency baseline")
    return metrics


if __name__ == "__main__":
    main(*sys.argv[1:])
