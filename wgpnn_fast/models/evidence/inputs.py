"""What the evidence model reads from the history for a batch of queries."""

from typing import NamedTuple, Self

import numpy as np

from wgpnn_fast.arrays import Floats, Ints, rows_of
from wgpnn_fast.history.queries import Queries, Targets
from wgpnn_fast.history.windows import Windows
from wgpnn_fast.models.evidence.index import Evidence, EvidenceIndex


class QueryInputs(NamedTuple):
    """Entities are rows of the embedding table. Relations are numbered as in training."""

    subjects: Ints  # [B]
    relations: Ints  # [B]
    kinds: Floats  # [B, kinds] 1 for the kind of entity that answers
    query_time: Floats  # [B]  q = log(1 + t − cut-off)
    windows: Windows
    slice_recency: Floats  # [B, M, 1]
    evidence: Evidence

    def entities(self) -> Ints:
        """Every entity that is named, with repeats."""
        return np.concatenate((self.subjects, self.windows.objects, self.evidence.objects))

    def renumbered(self, table_row: Ints) -> Self:
        """For a table that holds only some of the entities."""
        return self._replace(
            subjects=table_row[self.subjects],
            windows=self.windows._replace(objects=table_row[self.windows.objects]),
            evidence=self.evidence._replace(objects=table_row[self.evidence.objects]),
        )


def gather_queries(index: EvidenceIndex, queries: Queries, slices: int) -> QueryInputs:
    evidence = index.gather(queries)
    windows = index.history.windows(queries, slices, index.description.limits.slice_objects)
    recency = np.maximum(queries.cutoff[:, None] - windows.steps, 1)[:, :, None] ** -0.5
    relations, kinds = index.lister.as_trained[queries.relation], index.kinds.wanted(queries.relation)
    query_time = np.log1p(queries.horizon)
    return QueryInputs(
        queries.subject, relations, kinds.astype(np.float32), query_time, windows, recency, evidence
    )


def mark_answers(evidence: Evidence, targets: Targets, entity_count: int) -> Floats:
    """[C] 1 for each candidate that answers its query, and 0 for the others."""
    answers = np.sort(rows_of(targets.offsets) * entity_count + targets.objects)
    candidates = rows_of(evidence.offsets) * entity_count + evidence.objects
    return (answers.take(answers.searchsorted(candidates), mode="clip") == candidates).astype(np.float32)


def sample_objects(needed: Ints, entity_count: int, size: int, seed: int) -> tuple[Ints, Floats]:
    """The `needed` entities and a uniform sample, sorted, and the log of how many each stands for."""
    log_weights = np.full(entity_count, np.nan, np.float32)
    sample = np.random.default_rng([seed, 1]).choice(entity_count, size, replace=False)
    log_weights[sample] = np.log(entity_count / size)
    log_weights[needed] = 0
    objects = np.flatnonzero(~np.isnan(log_weights))
    return objects, log_weights[objects]
