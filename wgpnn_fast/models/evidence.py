"""The default model: each candidate's own evidence gives its pseudo-points, around a prior mean."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wgpnn_fast.data import candidate_features as columns
from wgpnn_fast.data.arrays import Floats, Ints, rows_of
from wgpnn_fast.data.events import Events
from wgpnn_fast.data.evidence import Evidence, EvidenceIndex
from wgpnn_fast.data.history import History
from wgpnn_fast.data.queries import Batch, Queries
from wgpnn_fast.data.windows import Windows
from wgpnn_fast.data.words import shared_words, words_of
from wgpnn_fast.models.base import Model, Shape
from wgpnn_fast.models.embeddings import ACTIVITY_SIZE, Embeddings, EntityInputs
from wgpnn_fast.models.encoder import HistoryEncoder
from wgpnn_fast.ops import weighted_gp
from wgpnn_fast.ops.ragged import pair_dot, weighted_bag
from wgpnn_fast.ops.sparse_uce import sparse_uce_loss
from wgpnn_fast.settings import Settings

SLICE_OBJECTS = 64
WIDTH = 64
LINK = 32
HORIZON_INPUT = 0
ROWDIRECT = 1
HIDDEN = 2
COND = 1.0


class EvidenceInputs(NamedTuple):
    subjects: Ints
    relations: Ints
    query_time: Floats
    windows: Windows
    recency: Floats
    evidence: Evidence
    entities: EntityInputs


class EvidenceModel(Model):
    accepts_new_names = True
    batches_by_time = True

    def __init__(self, settings: Settings, shape: Shape) -> None:
        super().__init__(settings, shape)
        dim, points = settings.dim, settings.points
        self.vocabulary = shared_words(shape.entities) if settings.words else {}
        self.index: EvidenceIndex | None = None
        self.embeddings = Embeddings(len(shape.entities), len(self.vocabulary), dim, settings.backend)
        self.relations = nn.Parameter(0.1 * torch.randn(2 * shape.relation_count + 1, dim))
        self.links = nn.Parameter(0.1 * torch.randn((2 * shape.relation_count + 1) * columns.AGE_BUCKETS, LINK))
        self.encoder = HistoryEncoder(dim, settings.backend, slice_extras=1)
        F, O = columns.CANDIDATE_FEATURES, 1 + 3 * points
        self.mix = nn.Linear(4 * dim + columns.QUERY_FEATURES + 1, HIDDEN * dim)
        self.to_prior = nn.Linear(HIDDEN * dim, dim + ACTIVITY_SIZE)
        self.sizes = [LINK, WIDTH, WIDTH, WIDTH, F, O]
        self.to_conditions = nn.Linear(HIDDEN * dim, sum(self.sizes))
        self.first = nn.Linear(F + 1 + LINK, WIDTH, bias=False)
        self.second = nn.Linear(WIDTH, WIDTH, bias=False)
        self.last = nn.Linear(WIDTH, O, bias=False)
        self.gamma = nn.Parameter(torch.tensor(0.5))
        with torch.no_grad():
            self.last.weight.zero_()
            self.to_conditions.weight.zero_()
            self.to_conditions.bias.zero_()
            gate, scale, _, _, direct, base = self.to_conditions.bias.split(self.sizes)
            gate.fill_(1)
            scale.fill_(1)
            direct[columns.TRIPLE_SHARE : columns.TRIPLE_SHARE + 5] = 0.2
            direct[columns.TRIPLE + columns.RECENCY] = 0.7
            direct[columns.LINK + columns.RECENCY] = 0.7
            direct[columns.POPULARITY + columns.TOTAL] = 0.3
            base[0] = 1.0
            base[1 : 1 + points] = torch.linspace(-1, 2.5, points)

    @classmethod
    def default_settings(cls, events: Events) -> dict[str, Any]:
        return {"epochs": 2, "learning_rate": 4e-3, "weight_decay": 0.05, "dropout": 0.3, "clip": 2.0,
                "schedule": "one-cycle", "horizon_share": 0.25}

    def gather(self, history: History, queries: Queries, cutoff=None) -> EvidenceInputs:
        if self.index is None or self.index.history is not history:
            self.index = EvidenceIndex(history, words_of(history.events.entities, self.vocabulary))
        evidence = self.index.gather(queries)
        windows = history.windows(queries, self.settings.history, SLICE_OBJECTS)
        recency = np.maximum(queries.cutoff[:, None] - windows.steps, 1)[:, :, None] ** -0.5
        cutoff = int(queries.cutoff.min()) if cutoff is None else cutoff
        entities = self.embeddings.gather(history, self.index.words, np.arange(history.entity_count), cutoff)
        return EvidenceInputs(queries.subject, queries.relation, np.log1p(queries.horizon), windows, recency, evidence, entities)

    def gather_batch(self, history: History, batch: Batch) -> Any:
        return self.gather(history, batch.queries, batch.earliest_cutoff)

    def parts(self, inputs, drop):
        T, backend, ev, dim, N = self.tensor, self.settings.backend, inputs.evidence, self.settings.dim, self.settings.points
        table = self.embeddings(*map(T, inputs.entities))
        named = table[:, :dim].contiguous()
        offsets, objects, x = T(ev.offsets), T(ev.objects), T(ev.features)
        pair = torch.cat((named.index_select(0, T(inputs.subjects)), self.relations.index_select(0, T(inputs.relations))), 1)
        state = self.encoder(pair, named, inputs.windows, T(inputs.recency))
        context = weighted_bag(named, offsets, objects, torch.expm1(x[:, columns.LINK_SHARE + 3]) / 30, backend)
        q = T(inputs.query_time)
        hidden = drop(self.mix(torch.cat((drop(torch.cat((pair, state, context), 1)), T(ev.query_features), HORIZON_INPUT * q[:, None]), 1)).relu())
        u = self.to_prior(hidden)
        cond = functional.linear(hidden * COND, self.to_conditions.weight, self.to_conditions.bias)
        rows = T(rows_of(ev.offsets))
        gate, scale, b1, b2, direct, base = (c.index_select(0, rows) for c in cond.split(self.sizes, 1))
        if not ROWDIRECT:
            direct = self.to_conditions.bias.split(self.sizes)[4]
        prior = pair_dot(u, table, offsets, objects, backend)
        links = weighted_bag(self.links, *map(T, ev.links), backend)
        h = torch.addcmul(b1, self.first(torch.cat((x, 0.2 * prior[:, None], links * gate), 1)), scale).relu_()
        h = torch.addmm(b2, h, self.second.weight.T).relu_()
        out = torch.addmm(base, h, self.last.weight.T).T
        shift = out[0] + (x * direct).sum(1)
        if not self.settings.gp:
            return u, table, torch.zeros_like(q), shift, torch.zeros_like(shift)
        def gp(raw, q):
            tau, y, w = raw.unflatten(0, (3, 1, N))
            mean, variance = weighted_gp(functional.softplus(tau) - q, y, w.sigmoid(), q.new_zeros(1, 1), self.gamma, backend=backend)
            return mean.flatten(), variance.flatten()
        mean, variance = gp(out[1:], q[rows])
        return u, table, gp(cond[:, -3 * N :].T, q)[1], shift + mean, variance

    def forward(self, inputs):
        u, table, base, shift, own = self.parts(inputs, lambda x: x)
        mean = u @ table.T
        at = self.tensor(rows_of(inputs.evidence.offsets)), self.tensor(inputs.evidence.objects)
        return mean.index_put_(at, shift, accumulate=True), base[:, None].expand_as(mean).contiguous().index_put_(at, own)

    def loss(self, inputs, batch):
        random = np.random.default_rng(batch.seed)
        p = self.settings.dropout
        def drop(x):
            return x * self.tensor((random.random((batch.size, x.shape[1]), np.float32)[batch.rows] >= p) / np.float32(1 - p))
        u, table, base, shift, variance = self.parts(inputs, drop)
        T, ev = self.tensor, inputs.evidence
        return sparse_uce_loss(u, table, base, T(ev.offsets), T(ev.objects), shift, variance, T(batch.targets.offsets), T(batch.targets.objects), approximation=self.settings.approximation, backend=self.settings.backend)
