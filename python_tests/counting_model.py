"""A model without weights, so that calibration and evaluation can be tested without training."""

import numpy as np
import torch

from wgpnn_fast.history.index import History
from wgpnn_fast.models.base import Model
from wgpnn_fast.settings import Settings


class CountingModel(Model):
    """Logits are `sharpness` times the log of smoothed past counts, so unseen objects tie."""

    def __init__(self, events, sharpness=1.0):
        settings = Settings(model="counting")
        super().__init__(settings, self.shape_for(events, settings))
        self.sharpness = sharpness

    def gather(self, history, queries):
        counts = np.full((len(queries), history.entity_count), 1 / history.entity_count)
        rows, objects = np.indices(counts.shape).reshape(2, -1)
        return counts + history.triple_counts(queries, rows, objects).total.reshape(counts.shape)

    def forward(self, counts):
        mean = self.sharpness * torch.from_numpy(counts).float().log()
        return mean, torch.full_like(mean, 0.1)


class Counts(Model):
    """The same idea as a user's own model, which makes a whole run folder in a moment."""

    accepts_new_names = True
    own_settings = {"most": 64, "noise": 0.0, "note": ""}

    def gather(self, history, queries):
        near = history.neighbours(queries.subject, queries.cutoff, self.settings.own["most"])
        counts = np.full((len(queries), history.entity_count), 0.1)
        np.add.at(counts, (near.rows, near.objects), near.relations == queries.relation[near.rows])
        noise = np.random.default_rng(self.settings.seed).normal(size=history.entity_count)
        return np.log(counts) + self.settings.own["noise"] * noise

    def forward(self, logits):
        return self.tensor(logits)


def counting_run(events, sharpness=1.0):
    return CountingModel(events, sharpness), History(events)
