"""The quick check after each epoch."""

from wgpnn_fast.data.history import History
from wgpnn_fast.evaluation.ranks import Ranks, rank_answers, rank_metrics
from wgpnn_fast.models.base import Model
from wgpnn_fast.uncertainty.sampling import sample_validation

MOST_QUERIES = 8000
MOST_SCORES = 1.5e8


def validate(model: Model, history: History) -> dict[str, float]:
    """Time-aware, single-step MRR and Hits@k on the validation split, or on a fixed sample of a large one.

    Call `model.eval()` first. Without validation facts the result is empty.
    """
    queries, targets = sample_validation(history, MOST_QUERIES, MOST_SCORES)
    if not len(queries):
        return {}
    tiles = [rank_answers(mean.numpy(), targets[rows]) for rows, mean, _ in model.predict(history, queries)]
    return rank_metrics(Ranks.join(tiles).time)
