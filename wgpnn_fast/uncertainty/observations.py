"""One pass of the model over validation queries, kept small enough to fit everything from."""

from dataclasses import dataclass

import numpy as np

from wgpnn_fast.arrays import Floats, Ints, rows_of
from wgpnn_fast.history.index import History
from wgpnn_fast.history.queries import Queries, Targets, ask_both_ways
from wgpnn_fast.models.base import Model
from wgpnn_fast.uncertainty.bands import draw_next_objects
from wgpnn_fast.uncertainty.scores import LARGEST_GAP, Digest, check_scores, digest_scores

# However many entities there are, a sample may hold this many queries.
FEWEST_QUERIES = 1000
# A model that batches by time pays for each distinct cut-off, so fine time steps are sampled too.
MOST_STEPS = 256


def sample_validation(history: History, most_queries: int, most_scores: float) -> tuple[Queries, Targets]:
    """Single-step queries in order of time: all of them, or as many as `most_scores` scores allow."""
    queries, targets = ask_both_ways(history.events.part("valid"), history.relation_count)
    limit = min(most_queries, max(FEWEST_QUERIES, int(most_scores / history.entity_count)))
    random = np.random.default_rng(0)
    steps = random.permutation(np.unique(queries.cutoff))[:MOST_STEPS]
    rows = np.sort(random.permutation(np.flatnonzero(np.isin(queries.cutoff, steps)))[:limit])
    return queries[rows], targets[rows]


MOST_QUERIES = 20_000
MOST_SCORES = 5e8
# Cut-offs inside the training split. A model that batches by time pays for each.
EARLY_CUTOFFS = 12


@dataclass(frozen=True)
class Observations:
    """B queries and the facts that answer them."""

    queries: Queries
    digest: Digest
    leader_variance: Floats  # [B, K] the model's own
    drawn: Ints  # [B, slices] the pair's next objects within the validation split
    rows: Ints  # [facts] each fact's query
    gaps: Floats  # [facts] the best score minus the true answer's
    correct: Floats  # [facts] 1 where the true answer was the top one


def observe_validation(model: Model, history: History) -> Observations | None:
    """Scores a sample of validation queries a step ahead, and again from earlier cut-offs."""
    queries, targets = sample_validation(history, MOST_QUERIES, MOST_SCORES)
    if not len(queries):
        return None
    queries, targets = _with_earlier_cutoffs(history, queries, targets)
    tiles = []
    for rows, mean, variance in model.predict(history, queries):
        scores, answers = mean.numpy(), targets[rows]
        digest = digest_scores(scores)
        answer_rows = rows_of(answers.offsets)
        best = digest.leaders[answer_rows, 0]
        gaps = np.minimum(scores[answer_rows, best] - scores[answer_rows, answers.objects], LARGEST_GAP)
        leader_variance = np.take_along_axis(variance.numpy(), digest.leaders, axis=1)
        tiles.append((leader_variance, gaps, (best == answers.objects).astype(float), *digest))
    leader_variance, gaps, correct, *digests = map(np.concatenate, zip(*tiles, strict=True))
    check_scores(leader_variance)
    drawn = draw_next_objects(history, queries, stop=history.events.split.test_start)
    return Observations(
        queries, Digest(*digests), leader_variance, drawn, rows_of(targets.offsets), gaps, correct
    )


def _with_earlier_cutoffs(history: History, queries: Queries, targets: Targets) -> tuple[Queries, Targets]:
    """Adds half of the queries again, at log-uniform horizons up to about twice the validation period."""
    start, stop = history.events.split.bounds("valid")
    reach = max(1, min(stop - start, (start - int(history.events.facts[0, 3])) // 2))
    random = np.random.default_rng(0)
    again = random.permutation(len(queries))[: (len(queries) + 1) // 2]
    horizon = np.exp(random.uniform(0, np.log(stop - start + reach), len(again))).astype(np.int64)
    early = np.linspace(start - reach, start, EARLY_CUTOFFS).astype(np.int64)
    allowed = np.union1d(early, queries.cutoff)
    earlier = allowed[
        np.maximum(np.searchsorted(allowed, queries.cutoff[again] - horizon, side="right") - 1, 0)
    ]
    cutoff = np.concatenate((queries.cutoff, earlier))
    order = np.argsort(cutoff, kind="stable")
    rows = np.concatenate((np.arange(len(queries)), again))[order]
    return Queries(queries.subject[rows], queries.relation[rows], queries.time[rows], cutoff[order]), targets[
        rows
    ]
