"""The default model: each candidate's own evidence gives its pseudo-points, around a prior mean."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wgpnn_fast.arrays import Floats, Ints, rows_of
from wgpnn_fast.events.events import Events
from wgpnn_fast.history.index import History
from wgpnn_fast.history.queries import Batch, Queries
from wgpnn_fast.machine import helper_threads, prefetched
from wgpnn_fast.models.base import Model, Shape
from wgpnn_fast.models.evidence.defaults import default_settings, describe, effort_settings, with_words
from wgpnn_fast.models.evidence.description import VERSION, EvidenceDescription
from wgpnn_fast.models.evidence.embeddings import EntityInputs
from wgpnn_fast.models.evidence.index import EvidenceIndex
from wgpnn_fast.models.evidence.inputs import QueryInputs, gather_queries, mark_answers
from wgpnn_fast.models.evidence.network import Network
from wgpnn_fast.models.evidence.pseudo_points import Corrections
from wgpnn_fast.models.evidence.sampling import Sample, place_candidates, sample_objects
from wgpnn_fast.ops.fused import tile_bytes
from wgpnn_fast.ops.sparse_uce import sparse_uce_loss
from wgpnn_fast.settings import Settings

# A candidate's evidence in this step and the next, and its activations.
CANDIDATE_BYTES = 1500


class TrainingInputs(NamedTuple):
    queries: QueryInputs
    entities: EntityInputs
    targets: Ints  # as columns of the scores
    occurs: Floats  # [C] 1 where a candidate is an answer
    sample: Sample | None
    noise: Floats  # [members, B, dropped units] the factors of dropout


class EvidenceModel(Model):
    """The mean of its members, which start from different weights and train on the same evidence."""

    description_class, description_version = EvidenceDescription, VERSION
    accepts_new_names = True
    batches_by_time = True
    gathers_on_threads = True

    def __init__(self, settings: Settings, shape: Shape) -> None:
        super().__init__(settings, shape)
        self.description = with_words(shape.description, shape.entities, settings)
        self.members: Any = nn.ModuleList(
            Network(settings, shape, self.description) for _ in range(settings.members)
        )
        self._last_index: EvidenceIndex | None = None
        self._last_tables: tuple[tuple[Any, ...], list[Tensor]] | None = None
        self.register_load_state_dict_post_hook(EvidenceModel._forget_tables)

    @classmethod
    def current_name(cls, stored: str) -> str:
        """Format version 1 had one member, and did not number it."""
        return stored if stored.startswith("members.") else f"members.0.{stored}"

    @property
    def has_hazard(self) -> bool:
        return self.description.version >= 2

    @classmethod
    def default_settings(cls, events: Events) -> dict[str, Any]:
        return default_settings(events)

    @classmethod
    def effort_settings(cls, events: Events, effort: str) -> dict[str, Any]:
        return effort_settings(events, effort)

    @classmethod
    def describe(cls, events: Events, settings: Settings) -> EvidenceDescription:
        return describe(events, settings)

    def gather(self, history: History, queries: Queries) -> tuple[QueryInputs, EntityInputs]:
        """Entities are described as of the earliest cut-off."""
        return self._gather_queries(history, queries), self._gather_entities(history, queries.cutoff.min())

    def forward(self, inputs: tuple[QueryInputs, EntityInputs]) -> tuple[Tensor, Tensor]:
        return self._all_logits(inputs[0], [member.table(inputs[1]) for member in self.members])

    @torch.no_grad()
    def predict(self, history: History, queries: Queries) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """As `forward` on each tile, but the tables of the last cut-off are kept."""
        tiles = list(self._tiles(history, queries))
        gathered = prefetched(
            lambda rows: self._gather_queries(history, queries[rows]), tiles, helper_threads()
        )
        for rows, inputs in zip(tiles, gathered, strict=True):
            mean, variance = self._all_logits(inputs, self._tables(history, int(queries.cutoff[rows.start])))
            yield rows, mean.cpu(), variance.cpu()

    def gather_batch(self, history: History, batch: Batch) -> TrainingInputs:
        queries, targets = self._gather_queries(history, batch.queries), batch.targets.objects
        occurs, noise = (
            mark_answers(queries.evidence, batch.targets, history.entity_count),
            self._noise(batch),
        )
        if not 0 < self.settings.sampled_objects < history.entity_count:
            entities = self._gather_entities(history, batch.earliest_cutoff)
            return TrainingInputs(queries, entities, targets, occurs, None, noise)
        objects, log_weights = sample_objects(history, batch, self.settings.sampled_objects)
        queries, named, sampled = queries.renumbered(objects)
        entities = self._gather_entities(history, batch.earliest_cutoff, named).sparse()
        sample = place_candidates(sampled, log_weights, queries.evidence, len(named))
        return TrainingInputs(queries, entities, objects.searchsorted(targets), occurs, sample, noise)

    def loss(self, inputs: TrainingInputs, batch: Batch) -> Tensor:
        self._forget_tables()
        losses = [self._loss_of(member, inputs, batch) for member in range(len(self.members))]
        return torch.stack(losses).mean()

    def step_bytes(self, rows: int) -> int:
        settings, objects = self.settings, len(self.shape.entities)
        candidates, columns = rows * min(objects, self.description.limits.candidates), objects
        if settings.sampled_objects:
            columns = min(objects, 3 * settings.sampled_objects + 2 * rows)
            objects = min(objects, columns + candidates)
        # Its parts, itself and their gradients.
        table = 4 * 4 * objects * (settings.dim + self.description.activity_size)
        kept = (
            table + CANDIDATE_BYTES * candidates + self.members[0].encoder.step_bytes(rows, settings.history)
        )
        return len(self.members) * kept + tile_bytes(rows, columns, settings.backend)

    def _loss_of(self, member: int, inputs: TrainingInputs, batch: Batch) -> Tensor:
        tensor, network, evidence = self.tensor, self.members[member], inputs.queries.evidence
        table, columns = network.table(inputs.entities), tensor(evidence.objects)
        noise = iter(tensor(inputs.noise[member]).split(self._dropped_units, dim=1))
        u, corrections = network(inputs.queries, table, lambda x: x * next(noise))
        shift = corrections.shift
        if inputs.sample:
            objects, log_weights, columns = map(tensor, inputs.sample)
            table = functional.pad(table.index_select(0, objects), (0, 0, 0, len(log_weights) - len(objects)))
            u, table = functional.pad(u, (0, 1), value=1.0), torch.cat((table, log_weights[:, None]), dim=1)
            shift = shift + corrections.prior * (columns >= len(objects)) - log_weights[columns]
        uce = sparse_uce_loss(
            u,
            table,
            corrections.base_variance,
            tensor(evidence.offsets),
            columns,
            shift,
            corrections.variance,
            tensor(batch.targets.offsets),
            tensor(inputs.targets),
            approximation=self.settings.approximation,
            backend=self.settings.backend,
        )
        occurs = tensor(inputs.occurs)
        occurrence = functional.binary_cross_entropy_with_logits(corrections.odds, occurs, reduction="sum")
        return uce + self.description.occurrence_weight * occurrence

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
        return self.members[0].embeddings.gather(self._index(history), entities, cutoff)

    def _tables(self, history: History, cutoff: int) -> list[Tensor]:
        key, kept = (
            (history, cutoff, len(self.members), self._like().dtype, self._like().device),
            self._last_tables,
        )
        if kept is None or kept[0] != key:
            entities = self._gather_entities(history, cutoff)
            kept = self._last_tables = key, [member.table(entities) for member in self.members]
        return kept[1]

    def _forget_tables(self, *_: object) -> None:
        self._last_tables = None

    def _all_logits(self, inputs: QueryInputs, tables: list[Tensor]) -> tuple[Tensor, Tensor]:
        vectors, each = zip(*(m(inputs, t) for m, t in zip(self.members, tables, strict=True)), strict=True)
        corrections = Corrections(*(torch.stack(parts).mean(0) for parts in zip(*each, strict=True)))
        mean = vectors[0] / len(tables) @ tables[0].T
        for u, table in zip(vectors[1:], tables[1:], strict=True):
            mean.addmm_(u / len(tables), table.T)
        at = self.tensor(rows_of(inputs.evidence.offsets)), self.tensor(inputs.evidence.objects)
        variance = corrections.base_variance.unsqueeze(1).repeat(1, mean.shape[1])
        mean.index_put_(at, corrections.shift, accumulate=True)
        return mean, variance.index_put_(at, corrections.variance)

    @property
    def _dropped_units(self) -> list[int]:
        """What a member's query is made from, and the query."""
        return [4 * self.settings.dim, 2 * self.settings.dim]

    def _noise(self, batch: Batch) -> Floats:
        """It is drawn for the whole step, so that it does not depend on the number of ranks."""
        random, rate = np.random.default_rng(batch.seed), self.settings.dropout
        drawn = [
            np.hstack([random.random((batch.size, units), np.float32) for units in self._dropped_units])
            for _ in self.members
        ]
        return (np.stack(drawn)[:, batch.rows] >= rate) / np.float32(1 - rate)
