"""What the evidence model reads from the history for a batch of queries."""

from typing import NamedTuple, Self

import numpy as np

from wgpnn_fast.arrays import Floats, Ints, distinct, rows_of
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

    def renumbered(self, others: Ints) -> tuple[Self, Ints, Ints]:
        """For a table of just the entities that are named here or in `others`. Also those, and `others`."""
        named = self.subjects, self.windows.objects, self.evidence.objects, others
        entities, rows = distinct(np.concatenate(named))
        subjects, in_windows, candidates, others = np.split(rows, np.cumsum([len(x) for x in named[:-1]]))
        windows = self.windows._replace(objects=in_windows)
        evidence = self.evidence._replace(objects=candidates)
        return self._replace(subjects=subjects, windows=windows, evidence=evidence), entities, others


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
