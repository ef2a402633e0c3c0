"""Two models of your own, trained, calibrated and evaluated like the built-in ones.

Run it as: python own_model.py DATA RUN
Or as:     wgpnn train DATA --model own_model.py:RecentPartners --set half_life=14 --out RUN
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
        """Each object's logit [queries, entities]."""
        queries, windows = inputs
        state = self.entities[queries.subject] * self.relations[queries.relation]
        slots = np.repeat(np.arange(windows.steps.size), np.diff(windows.offsets))
        row, slot = np.divmod(slots, self.settings.history)
        seen = self.tensor(row), self.tensor(windows.objects)
        return (state @ self.entities.T).index_put(seen, self.bonus[slot], accumulate=True)


class RecentPartners(wgpnn_fast.Model):
    """Counts the subject's latest partners. Old events, and those of other relations, count for less."""

    own_settings = {"half_life": 30.0, "other_relations": 0.1}
    accepts_new_names = True

    def gather(self, history, queries):
        own = self.settings.own
        near = history.neighbours(queries.subject, queries.cutoff, most=256)
        age = queries.cutoff[near.rows] - near.steps
        weight = np.where(near.relations == queries.relation[near.rows], 1, own["other_relations"])
        counts = np.full((len(queries), history.entity_count), 1e-4, np.float32)
        np.add.at(counts, (near.rows, near.objects), weight * 0.5 ** (age / own["half_life"]))
        return counts

    def forward(self, counts):
        return self.tensor(counts).log()


def main(data, run):
    wgpnn_fast.train(data, out=run, model=RecentDistMult, dim=32, epochs=3, learning_rate=0.02)
    forecaster = wgpnn_fast.load(run, model=RecentDistMult)  # a run folder holds no code
    metrics = forecaster.evaluate()
    print(f"MRR {metrics['mrr']:.3f}, against {metrics['baseline']['mrr']:.3f} for the recency baseline")
    return metrics


if __name__ == "__main__":
    main(*sys.argv[1:])
