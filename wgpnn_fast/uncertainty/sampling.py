"""A fixed, bounded sample of the validation split's queries."""

import numpy as np

from wgpnn_fast.history.index import History
from wgpnn_fast.history.queries import Queries, Targets, ask_both_ways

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
