"""The paper's seven steps, written out naively with torch's own GRU and a dense solve."""

import math

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from trainer_kit import small_events

from wgpnn_fast.history.queries import with_inverses
from wgpnn_fast.models.paper import PaperModel
from wgpnn_fast.runs.building import build_model
from wgpnn_fast.settings import Settings
from wgpnn_fast.training.batches import Batches, Epoch


def naive_state(model, past, subject, relation):
    encoder, cell = model.encoder, nn.GRUCell(3 * model.settings.dim, model.settings.dim)
    cell.weight_ih.data = torch.cat((encoder.from_pair.weight, encoder.from_slice.weight), dim=1)
    cell.bias_ih, cell.weight_hh, cell.bias_hh = encoder.from_pair.bias, *encoder.from_state.parameters()
    pair = torch.cat((model.entities[subject], model.relations[relation]))
    state = cell(functional.pad(pair, (0, model.settings.dim)))
    for step in np.unique(past[:, 3])[-model.settings.history :]:
        state = cell(torch.cat((pair, model.entities[past[past[:, 3] == step, 2]].mean(0))), state)
    return state


def naive_posterior(model, state, time):
    tau, y, w = (model.head_weight @ state + model.head_bias).mT.unsqueeze(-1)  # each [E, N, 1]
    tau, y, w = functional.softplus(tau), y.relu(), w.sigmoid()
    covariance = torch.minimum(w, w.mT) * torch.exp(-((model.gamma * (tau - tau.mT)) ** 2))
    k = w * torch.exp(-((model.gamma * (tau - time)) ** 2))
    solved = torch.linalg.solve(covariance + 0.1 * torch.eye(3, dtype=torch.float64), k)
    return (solved * y).sum((1, 2)), 1 - (solved * k).sum((1, 2))


@torch.no_grad()
def test_the_loss_follows_the_papers_equations():
    events = small_events()
    settings = Settings(model="paper", dim=6, points=3, history=3, batch_size=30, approximation="taylor")
    model = build_model(PaperModel, settings, PaperModel.shape_for(events, settings)).double()
    batch, facts = Epoch(Batches(events, settings, by_time=False), 0)[0], with_inverses(events.facts, 2)
    queries, expected = batch.queries, 0
    for row, penalty_time in enumerate(np.random.default_rng(batch.seed).uniform(0, 3, batch.size)):
        subject, relation, time = queries.subject[row], queries.relation[row], queries.time[row]
        past = facts[(facts[:, 0] == subject) & (facts[:, 1] == relation) & (facts[:, 3] < time)]
        state, since = naive_state(model, past, subject, relation), time - past[:, 3].max(initial=0)
        query_time = 2 * math.log1p(since) / math.log1p(events.split.valid_start)
        mean, variance = naive_posterior(model, state, query_time)
        z = torch.exp(mean + variance / 2).sum()
        x = (variance.expm1() * torch.exp(2 * mean + variance)).sum() / z**2
        penalty_mean, penalty_variance = naive_posterior(model, state, penalty_time)
        regulariser = 1e-3 * (penalty_mean**2 + (1 - penalty_variance) ** 2).mean()
        expected += (z.log() - x / 2 + regulariser - mean[batch.targets[row : row + 1].objects]).sum()
    torch.testing.assert_close(
        model.loss(model.gather_batch(model.history_of(events), batch), batch), expected
    )
