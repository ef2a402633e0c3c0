"""The default model: each candidate's own evidence gives its pseudo-points, around a prior mean."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wgpnn_fast.arrays import Floats, Ints, rows_of
from wgpnn_fast.events.calendar import CYCLES, cycles_of
from wgpnn_fast.events.events import Events
from wgpnn_fast.history.index import History
from wgpnn_fast.history.queries import Batch, Queries
from wgpnn_fast.history.rhythm import fit_half_lives
from wgpnn_fast.models.base import Model, Shape
from wgpnn_fast.models.encoder import HistoryEncoder
from wgpnn_fast.models.evidence.description import VERSION, EvidenceDescription, Scales
from wgpnn_fast.models.evidence.embeddings import Embeddings, EntityInputs
from wgpnn_fast.models.evidence.features import INPUTS, column_names
from wgpnn_fast.models.evidence.index import EvidenceIndex
from wgpnn_fast.models.evidence.inputs import QueryInputs, gather_queries, mark_answers, sample_objects
from wgpnn_fast.models.evidence.kinds import kinds_of_roles
from wgpnn_fast.models.evidence.pseudo_points import Candidates, Corrections, PseudoPoints
from wgpnn_fast.models.evidence.words import shared_words
from wgpnn_fast.models.listed_events import age_edges_for
from wgpnn_fast.ops.fused import tile_bytes
from wgpnn_fast.ops.ragged import pair_dot, weighted_bag
from wgpnn_fast.ops.sparse_uce import sparse_uce_loss
from wgpnn_fast.settings import Settings

# The default batch gives an epoch at least about this many steps, and the default epochs give these in all.
EPOCH_STEPS, TRAINING_STEPS = 100, 900
# A candidate's evidence in this step and the next, and its activations.
CANDIDATE_BYTES = 1500


class TrainingInputs(NamedTuple):
    queries: QueryInputs
    entities: EntityInputs
    targets: Ints  # as rows of the embedding table
    occurs: Floats  # [C] 1 where a candidate is an answer
    log_weights: Floats | None  # of those rows, when they are a sample


class EvidenceModel(Model):
    """Every object's logit has the prior mean m = u·e_o. A GP of its own corrects each candidate's."""

    description_class, description_version = EvidenceDescription, VERSION
    accepts_new_names = True
    batches_by_time = True

    def __init__(self, settings: Settings, shape: Shape) -> None:
        super().__init__(settings, shape)
        dim, relation_ids = settings.dim, 2 * shape.relation_count + 1
        self.description = description = _with_words(shape.description, shape.entities, settings)
        query_columns, columns = column_names(description.inputs)
        self._partner_share = columns.index("link share decayed 3")
        self._last_index: EvidenceIndex | None = None
        self.embeddings = Embeddings(len(shape.entities), relation_ids, description, dim, settings.backend)
        self.relations = nn.Parameter(0.1 * torch.randn(relation_ids, dim))
        nn.init.zeros_(self.relations[-1])  # of relations that appear after training
        self.encoder = HistoryEncoder(dim, settings.backend, slice_extras=1)
        self.query = nn.Linear(4 * dim + len(query_columns) + 1, 2 * dim)
        self.prior = nn.Linear(2 * dim, dim + description.activity_size)
        self.pseudo_points = PseudoPoints(settings, description, relation_ids, 2 * dim)
        if description.views:
            self.view = nn.Linear(dim, description.link_size, bias=False)

    @property
    def has_hazard(self) -> bool:
        return self.description.version >= 2

    @classmethod
    def default_settings(cls, events: Events) -> dict[str, Any]:
        """Little data needs small steps, and more passes, to get enough updates."""
        queries = 2 * len(events.part("train"))
        batch_size = int(np.clip(queries // EPOCH_STEPS, 16, 512))
        return {
            "batch_size": batch_size,
            "epochs": int(np.clip(round(TRAINING_STEPS * batch_size / max(1, queries)), 2, 4)),
            "dim": 64,
            "learning_rate": 4e-3,
            "weight_decay": 0.05,
            "dropout": 0.4,
            "clip": 2.0,
            "schedule": "one-cycle",
            "horizon_share": 0.4,
        }

    @classmethod
    def describe(cls, events: Events, settings: Settings) -> EvidenceDescription:
        """From the training split alone."""
        facts = events.part("train")
        half_lives = fit_half_lives(facts)
        names = [events.entities[entity] for entity in np.unique(facts[:, 0:3:2])]
        description = EvidenceDescription(
            version=VERSION,
            half_lives=half_lives,
            scales=Scales(duration=half_lives.slowest / 8),
            age_edges=age_edges_for(half_lives),
            role_kinds=kinds_of_roles(facts, len(events.relations)),
            doings=8,
            views=True,
            shared_ages=True,
        )
        description = _with_words(description, names, settings)
        idle = set(CYCLES) - set(cycles_of(events.axis, events.split.valid_start - facts[0, 3]))
        if events.counts[: len(facts)].max() == 1:
            idle.add("amounts")
        if not description.vocabulary:
            idle.add("peers")
        return replace(description, inputs=tuple(name for name in INPUTS if name not in idle))

    def gather(self, history: History, queries: Queries) -> tuple[QueryInputs, EntityInputs]:
        """Entities are described as of the earliest cut-off."""
        return self._gather_queries(history, queries), self._gather_entities(history, queries.cutoff.min())

    def forward(self, inputs: tuple[QueryInputs, EntityInputs]) -> tuple[Tensor, Tensor]:
        return self._all_logits(inputs[0], self._table(inputs[1]))

    @torch.no_grad()
    def predict(self, history: History, queries: Queries) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """As `forward` on each tile, but the table is made once for each cut-off."""
        cutoff = None
        for rows in self._tiles(history, queries):
            if cutoff != queries.cutoff[rows.start]:
                cutoff = queries.cutoff[rows.start]
                table = self._table(self._gather_entities(history, cutoff))
            mean, variance = self._all_logits(self._gather_queries(history, queries[rows]), table)
            yield rows, mean.cpu(), variance.cpu()

    def gather_batch(self, history: History, batch: Batch) -> TrainingInputs:
        queries, targets = self._gather_queries(history, batch.queries), batch.targets.objects
        occurs = mark_answers(queries.evidence, batch.targets, history.entity_count)
        objects = log_weights = None
        if 0 < self.settings.sampled_objects < history.entity_count:
            needed = np.concatenate((queries.entities(), targets))
            size = self.settings.sampled_objects
            objects, log_weights = sample_objects(needed, history.entity_count, size, batch.seed)
            table_row = np.zeros(history.entity_count, np.int64)
            table_row[objects] = np.arange(len(objects))
            queries, targets = queries.renumbered(table_row), table_row[targets]
        entities = self._gather_entities(history, batch.earliest_cutoff, objects)
        return TrainingInputs(queries, entities, targets, occurs, log_weights)

    def loss(self, inputs: TrainingInputs, batch: Batch) -> Tensor:
        table, evidence = self._table(inputs.entities), inputs.queries.evidence
        u, corrections = self._sparse_logits(inputs.queries, table, self._dropout(batch))
        if inputs.log_weights is not None:
            u = nn.functional.pad(u, (0, 1), value=1.0)
            table = torch.cat((table, self.tensor(inputs.log_weights).unsqueeze(1)), dim=1)
        uce = sparse_uce_loss(
            u,
            table,
            corrections.base_variance,
            self.tensor(evidence.offsets),
            self.tensor(evidence.objects),
            corrections.shift,
            corrections.variance,
            self.tensor(batch.targets.offsets),
            self.tensor(inputs.targets),
            approximation=self.settings.approximation,
            backend=self.settings.backend,
        )
        occurs = self.tensor(inputs.occurs)
        occurrence = nn.functional.binary_cross_entropy_with_logits(corrections.odds, occurs, reduction="sum")
        return uce + self.description.occurrence_weight * occurrence

    def step_bytes(self, rows: int) -> int:
        settings, objects = self.settings, len(self.shape.entities)
        candidates = rows * min(objects, self.description.limits.candidates)
        if settings.sampled_objects:
            objects = min(objects, settings.sampled_objects + candidates)
        table = (
            4 * 4 * objects * (settings.dim + self.description.activity_size)
        )  # its parts, itself and their gradients
        scores = tile_bytes(rows, objects, settings.backend)
        return table + scores + CANDIDATE_BYTES * candidates + self.encoder.step_bytes(rows, settings.history)

    def _index(self, history: History) -> EvidenceIndex:
        index = self._last_index
        if index is None or index.history is not history:
            index = EvidenceIndex(history, self.description, self.shape.relation_count)
            self._last_index = index
        return index

    def _gather_queries(self, history: History, queries: Queries) -> QueryInputs:
        return gather_queries(self._index(history), queries, self.settings.history)

    def _gather_entities(self, history: History, cutoff: int, entities: Ints | None = None) -> EntityInputs:
        entities = np.arange(history.entity_count) if entities is None else entities
        return self.embeddings.gather(self._index(history), entities, cutoff)

    def _table(self, entities: EntityInputs) -> Tensor:
        return self.embeddings(*map(self.tensor, entities))

    def _sparse_logits(
        self, inputs: QueryInputs, table: Tensor, drop: Callable[[Tensor], Tensor] = lambda x: x
    ) -> tuple[Tensor, Corrections]:
        """The vectors u of the prior mean, and what the pseudo-points add to it."""
        tensor, backend, evidence = self.tensor, self.settings.backend, inputs.evidence
        offsets, objects, features = map(tensor, (evidence.offsets, evidence.objects, evidence.features))
        names, query_time = table[:, : self.settings.dim].contiguous(), tensor(inputs.query_time)
        subject = names.index_select(0, tensor(inputs.subjects))
        pair = torch.cat((subject, self.relations.index_select(0, tensor(inputs.relations))), dim=1)
        state = self.encoder(pair, names, inputs.windows, tensor(inputs.slice_recency))
        shares = features[:, self._partner_share].expm1() / self.description.scales.share
        partners = weighted_bag(names, offsets, objects, shares, backend)
        learned = drop(torch.cat((pair, state, partners), dim=1))
        counted = torch.cat((tensor(evidence.query_features), query_time.unsqueeze(1)), dim=1)
        query = drop(self.query(torch.cat((learned, counted), dim=1)).relu())
        u = torch.cat((self.prior(query), tensor(inputs.kinds)), dim=1)
        prior = pair_dot(u, table, offsets, objects, backend)
        link_offsets, kinds, weights = map(tensor, evidence.links)
        views = None
        if self.description.views:
            ones = features.new_ones(len(objects))
            views = weighted_bag(self.view(names), torch.arange(len(objects) + 1), objects, ones, backend)
        candidates = Candidates(offsets, features, (link_offsets, kinds, weights), views)
        return u, self.pseudo_points(query, query_time, prior, candidates)

    def _all_logits(self, inputs: QueryInputs, table: Tensor) -> tuple[Tensor, Tensor]:
        u, corrections = self._sparse_logits(inputs, table)
        at = self.tensor(rows_of(inputs.evidence.offsets)), self.tensor(inputs.evidence.objects)
        mean = (u @ table.T).index_put_(at, corrections.shift, accumulate=True)
        variance = corrections.base_variance.unsqueeze(1).repeat(1, len(table))
        return mean, variance.index_put_(at, corrections.variance)

    def _dropout(self, batch: Batch) -> Callable[[Tensor], Tensor]:
        """Masks are drawn for the whole step, so that they do not depend on the number of ranks."""
        random, rate = np.random.default_rng(batch.seed), self.settings.dropout

        def drop(x: Tensor) -> Tensor:
            kept = random.random((batch.size, x.shape[1]), np.float32)[batch.rows] >= rate
            return x * self.tensor(kept / np.float32(1 - rate))

        return drop


def _with_words(
    description: EvidenceDescription, names: Sequence[str], settings: Settings
) -> EvidenceDescription:
    """With the vocabulary of these names, unless it has one."""
    if description.vocabulary is not None:
        return description
    return replace(
        description, vocabulary=shared_words(names, description.word_pattern) if settings.words else ()
    )
